//! Each tool over HTTP, on connections that stay open.

#[path = "../../tests/http/client.rs"]
pub mod client;

use std::time::Duration;

use client::{Client, Served, allow_many_files};
use serde_json::{Value, json};

use crate::bench::{Bench, body, timed};
use crate::memory::mebibytes;
use crate::support::{Era, envelopes, task_id};

pub fn tools(bench: &Bench) {
    let fx = bench.crew();
    let served = Served::start(&fx);
    let tokens: Vec<String> = (0..20).map(|n| fx.add_external(&format!("bot{n}"))).collect();
    let connect = |bot: usize| served.client(Era::Modern, &tokens[bot]);
    let body = body(200);
    let message = |kind: &str| json!({"to": "bot1", "body": body, "kind": kind});

    let mut lead = connect(0);
    bench.latency("crew_roster, 20 bots", 2000, || call(&mut lead, "crew_roster", json!({})).0);
    bench.latency("my_tasks, nothing waiting", 2000, || call(&mut lead, "my_tasks", json!({})).0);
    bench.latency("my_tasks, on a new connection", 2000, || timed(|| connect(0).mail()));

    let (mut lead, mut helper) = (connect(0), connect(1));
    // Gives how long it took to send a note, and to fetch it.
    let mut note = || (call(&mut lead, "send_message", message("note")).0, call(&mut helper, "my_tasks", json!({})).0);
    bench.latency("send_message, a note of 200 B", 2000, || note().0);
    bench.latency("my_tasks, one note waiting", 2000, || note().1);

    // Gives how long it took to send a task, and to complete it.
    let mut hand_off = || {
        let (sending, answer) = call(&mut lead, "send_message", message("task"));
        helper.mail();
        let (completing, _) = call(&mut helper, "complete_task", json!({"task_id": task_id(&answer), "result": body}));
        while !envelopes(&lead.mail()).is_empty() {}
        (sending, completing)
    };
    bench.latency("send_message, a task of 200 B", 1000, || hand_off().0);
    bench.latency("complete_task, 200 B", 1000, || hand_off().1);
}

/// One broker, with a large crew that waits for mail.
pub fn crowd(bench: &Bench) {
    allow_many_files();
    let fx = bench.crew();
    let served = Served::start(&fx);
    let (count, body) = (bench.samples(1000), body(200));
    let join = |name: &str| {
        let mut bot = served.client(Era::Modern, &fx.add_external(name));
        bot.begin_wait();
        bot
    };
    let mut bots: Vec<Client> = (0..count).map(|n| join(&format!("bot{n}"))).collect();
    let mut lead = served.client(Era::Modern, &fx.add_external("lead"));
    let mut turns = (0..count).cycle();
    bench.latency(&format!("send to receipt, {count} bots waiting"), 2000, || {
        let n = turns.next().unwrap();
        let note = lead.tool("send_message", json!({"to": format!("bot{n}"), "body": body}));
        let time = timed(|| {
            lead.send(&note);
            bots[n].answer().text()
        });
        lead.answer().text();
        bots[n].begin_wait();
        time
    });
    if cfg!(target_os = "linux") {
        let rss = mebibytes(served.broker.pid(), "Rss:");
        bench.row(&format!("broker, {count} bots waiting"), &format!("RSS {rss:7.2} MiB"));
    }
}

fn call(client: &mut Client, tool: &str, arguments: Value) -> (Duration, String) {
    let (post, mut text) = (client.tool(tool, arguments), String::new());
    (timed(|| text = client.post(&post).text()), text)
}
