//! Sixteen senders at full speed, while the broker, the shims and a bot get `kill -9`. `KILLS` sets how many.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread;
use std::time::Duration;

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::support::*;

const SENDERS: usize = 16;
const READERS: usize = 4;
const LAST_NOTE: &str = "That is all.";

#[derive(Default)]
struct Storm {
    acknowledged: AtomicUsize,
    /// The senders' shims, then the readers'.
    doomed: [AtomicBool; SENDERS + READERS],
    over: AtomicBool,
}

/// Ends the storm even if the test fails, so that its threads do too.
struct Calm<'a>(&'a Storm);

impl Drop for Calm<'_> {
    fn drop(&mut self) {
        self.0.over.store(true, SeqCst);
    }
}

/// An external bot, whose shim is killed in mid-call when its turn comes.
struct Bot<'a> {
    fx: &'a Fixture,
    token: &'a str,
    doomed: &'a AtomicBool,
    shim: Shim,
}

impl Bot<'_> {
    /// None if it was not acknowledged, and so may or may not have taken effect.
    fn call(&mut self, tool: &str, arguments: Value) -> Option<String> {
        let call = self.shim.begin(tool, arguments);
        if self.doomed.load(SeqCst) {
            thread::sleep(Duration::from_micros(fastrand::u64(..20_000)));
            processes::signal(self.shim.pid(), Signal::SIGKILL);
            self.shim = self.fx.shim(self.token);
            self.doomed.store(false, SeqCst);
            return None;
        }
        let result = self.shim.finish(call);
        (!result.is_error).then_some(result.text)
    }
}

/// Gives the bodies that were acknowledged, in order.
fn send(mut bot: Bot, sender: usize, storm: &Storm) -> Vec<String> {
    let to = format!("reader-{}", sender % READERS);
    let acknowledged = |n: usize| {
        let (body, kind) = (format!("{sender} says {n}"), if n.is_multiple_of(16) { "task" } else { "note" });
        bot.call("send_message", json!({"to": to, "body": body, "kind": kind}))?;
        storm.acknowledged.fetch_add(1, SeqCst);
        Some(body)
    };
    (0..).take_while(|_| !storm.over.load(SeqCst)).filter_map(acknowledged).collect()
}

/// Completes each task that it is shown. Gives each body when it was first shown, and the count of repeats.
fn read(mut bot: Bot) -> (Vec<String>, usize) {
    let (mut shown, mut known, mut repeats) = (Vec::new(), HashSet::new(), 0);
    let mut last_mail = std::time::Instant::now();
    while !known.contains(LAST_NOTE) {
        assert!(last_mail.elapsed() < PATIENCE, "the mail has stopped");
        let Some(mail) = bot.call("my_tasks", json!({"wait_seconds": 1})) else { continue };
        for envelope in mail.split("[crewline] from ").skip(1) {
            last_mail = std::time::Instant::now();
            let [facts, body] = [0, 1].map(|line| envelope.lines().nth(line).unwrap());
            if !known.insert(body.to_owned()) {
                assert!(facts.contains("repeat"), "shown twice, and not marked: {envelope}");
                repeats += 1;
                continue;
            }
            shown.push(body.to_owned());
            if let Some(task) = ids(facts, "tsk_").next() {
                let result = json!({"task_id": task, "result": format!("done: {body}")});
                eventually("the task is completed", || bot.call("complete_task", result.clone()));
            }
        }
    }
    (shown, repeats)
}

/// Half of the kills hit the broker.
fn kill_one(fx: &Fixture, storm: &Storm, turn: usize) {
    let moment = storm.acknowledged.load(SeqCst) + fastrand::usize(1..40);
    eventually("sends are acknowledged", || storm.acknowledged.load(SeqCst) >= moment);
    match turn % 10 {
        0 | 2 | 4 | 6 | 8 => fx.kill_broker(),
        9 => {
            let (task, broker) = (fx.ask("sleeper", &format!("Sleep {turn}."), &[]), fx.broker_pid());
            let program = || processes::descendants(broker).into_iter().find(|p| p.command_line.starts_with("sleep"));
            processes::kill(eventually("the bot runs", program).pid);
            assert_eq!(fx.await_settled(&task)["status"], "failed");
        }
        shim => {
            let doomed =
                &storm.doomed[if shim < 4 { fastrand::usize(..SENDERS) } else { SENDERS + fastrand::usize(..READERS) }];
            doomed.store(true, SeqCst);
            eventually("the shim is killed", || !doomed.load(SeqCst));
        }
    }
}

#[test]
fn nothing_acknowledged_is_lost_or_doubled_whoever_is_killed() {
    let kills = std::env::var("KILLS").map_or(20, |kills| kills.parse().expect("KILLS is a number"));
    let fx = &Fixture::new().with_crew(&["--sends-per-minute", "0", "--note-budget", "0"]);
    let names = (0..SENDERS).map(|n| format!("sender-{n}")).chain((0..READERS).map(|n| format!("reader-{n}")));
    let tokens: Vec<String> = names.map(|name| fx.add_external(&name)).collect();
    fx.add_script("sleeper", "exec sleep 600");
    let storm = &Storm::default();
    let bot = |n: usize| Bot { fx, token: &tokens[n], doomed: &storm.doomed[n], shim: fx.shim(&tokens[n]) };

    let (sent, read): (Vec<_>, Vec<_>) = thread::scope(|threads| {
        let calm = Calm(storm);
        let senders: Vec<_> = (0..SENDERS).map(|n| threads.spawn(move || send(bot(n), n, storm))).collect();
        let readers: Vec<_> = (0..READERS).map(|n| threads.spawn(move || read(bot(SENDERS + n)))).collect();
        (0..kills).for_each(|turn| kill_one(fx, storm, turn));
        drop(calm);
        let sent = senders.into_iter().map(|sender| sender.join().unwrap()).collect();
        (0..READERS).for_each(|n| drop(fx.ok(&["send", &format!("@reader-{n}"), LAST_NOTE])));
        (sent, readers.into_iter().map(|reader| reader.join().unwrap()).collect())
    });

    let mut stored: HashMap<String, usize> = HashMap::new();
    let from_bots = fx.log().into_iter().filter(|line| line["from"] != "owner" && line["to"] != "owner");
    from_bots.for_each(|line| *stored.entry(text_of(&line["body"])).or_default() += 1);
    assert_eq!(stored.iter().find(|&(_, &times)| times > 1), None, "a call took effect twice");
    for (sender, bodies) in sent.iter().enumerate() {
        assert_eq!(bodies.iter().find(|body| !stored.contains_key(*body)), None, "acknowledged, and not stored");
        let mut shown = read[sender % READERS].0.iter();
        assert_eq!(bodies.iter().find(|&body| !shown.any(|shown| shown == body)), None, "not shown, or out of order");
    }
    for task in fx.tasks().iter().filter(|task| task["to"] != "sleeper") {
        assert_eq!(task["result"], format!("done: {}", text_of(&task["body"])), "{task}");
    }
    fx.assert_store_is_whole();
    let repeats: usize = read.iter().map(|(_, repeats)| repeats).sum();
    println!("{kills} kills, {} sends acknowledged, {repeats} marked repeats", storm.acknowledged.load(SeqCst));
}
