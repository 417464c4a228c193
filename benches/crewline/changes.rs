//! A backlog on real Claude Code, and the broker's own part of a change: workspaces, landing and the owner's commands.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use serde_json::json;

use crate::bench::{Bench, body, timed};
use crate::common::{disk, output_of};
use crate::support::{Fixture, Model, Reply, Request, items_of, task_id, text_of, write_file};

const REPLY_TIME: Duration = Duration::from_secs(1);
const WORKERS: usize = 8;

fn repository(fx: &Fixture, files: usize) {
    (0..files).for_each(|n| write_file(&fx.path(&format!("repo/{}/{n}.txt", n % 100)), format!("{n} {}", body(2000))));
    write_file(&fx.path("repo/large.txt"), format!("{}\n", body(79)).repeat(250));
    write_file(&fx.path("repo/test.sh"), "sleep 2\n");
    fx.sh("git config --global user.name Owner; git config --global user.email owner@example.com; \
           cd repo; git init -q -b main; git add .; git -c gc.auto=0 commit -qm Start; git gc -q");
}

/// With no limit on its time.
fn run(fx: &Fixture, arguments: &[&str]) -> String {
    output_of(fx.command(arguments).current_dir(fx.path("repo")))
}

fn add_all(fx: &Fixture, requests: impl Iterator<Item = String>) -> Vec<String> {
    write_file(&fx.path("list.md"), requests.map(|request| format!("- {request}\n")).collect::<String>());
    items_of(&fx.json(&["change", "add", "--from", "list.md"])).iter().map(|change| text_of(&change["id"])).collect()
}

/// The builder reads 20 KB, writes a file, runs a test of 2 s and finishes. The reviewer reads the diff and approves.
fn reply(request: &Request) -> Reply {
    let task = task_id(request.conversation.lines().rfind(|line| line.contains("· task ")).unwrap());
    match (request.bot.as_str(), request.last_tool()) {
        ("builder", None) => Reply::tool("Read", json!({"file_path": "large.txt"})),
        ("builder", Some("Read")) => {
            Reply::tool("Write", json!({"file_path": format!("{task}.txt"), "content": body(500)}))
        }
        ("builder", Some("Write")) => Reply::tool("Bash", json!({"command": "sh test.sh"})),
        ("builder", _) => Reply::complete(&task, "Add a file"),
        _ => Reply::crew_tool("complete_task", json!({"task_id": task, "result": "Fine.", "verdict": "approve"})),
    }
}

pub fn backlog(bench: &Bench) {
    for count in [8, 64].map(|count| bench.samples(count)) {
        let bytes = Arc::new(AtomicU64::new(0));
        let sent = bytes.clone();
        let model = Model::unrecorded(move |request| {
            sent.fetch_add(request.headers["content-length"].parse().unwrap(), Relaxed);
            std::thread::sleep(REPLY_TIME);
            reply(request)
        });
        let fx = Fixture::under(disk()).on_model(&model);
        repository(&fx, 200);
        run(&fx, &["init", "--test", "sh test.sh"]);
        let file = std::fs::read_to_string(fx.path("repo/crew.toml"))
            .unwrap()
            .replace("merge = \"owner\"", "merge = \"auto\"");
        write_file(&fx.path("repo/crew.toml"), file.replace("workers = 4", "workers = 8") + "workers = 8\n");
        run(&fx, &["up", "--yes", "--no-test"]);
        fx.ok(&["config", "set", "max-runs", &WORKERS.to_string()]);
        let wall = timed(|| {
            add_all(&fx, (0..count).map(|n| format!("Add file {n}")));
            run(&fx, &["change", "wait"])
        });
        assert_eq!(fx.sh("git -C repo rev-list --count main").trim(), (count + 1).to_string());
        let (seconds, each) = (wall.as_secs_f64(), count as f64);
        let (requests, megabytes) = (model.served() as f64 / each, bytes.load(Relaxed) as f64 / 1e6 / each);
        let figures =
            format!("{seconds:.1} s; each {:.2} s, {requests:.1} requests, {megabytes:.3} MB", seconds / each);
        bench.row(&format!("{count} changes merged, {WORKERS} workers"), &figures);
    }
}

fn crew_of_scripts(files: usize, check: &str) -> Fixture {
    let fx = Fixture::under(disk());
    repository(&fx, files);
    write_file(
        &fx.path("repo/crew.toml"),
        format!("name = 'shop'\n[changes]\ncheck = '{check}'\n[bots.builder]\nprogram = ['sh']\n"),
    );
    run(&fx, &["up", "--yes"]);
    fx
}

pub fn broker_alone(bench: &Bench) {
    for files in [200, bench.samples(20_000)] {
        let (fx, label) = (crew_of_scripts(files, "true"), |what: &str| format!("{what}, {files} files"));
        let mut names = (0..).map(|n| format!("touch new{n}"));
        let mut last = String::new();
        let mut to_review = || {
            timed(|| {
                last = text_of(&fx.json(&["change", "add", &names.next().unwrap()])["id"]);
                while fx
                    .json(&["change", "list"])
                    .as_array()
                    .unwrap()
                    .iter()
                    .any(|change| change["state"] != "needs_owner")
                {}
            })
        };
        bench.row(&label("add to review, cold"), &format!("{:.0} ms", to_review().as_secs_f64() * 1e3));
        bench.latency(&label("add to review, warm"), 10, &mut to_review);
        for command in ["show", "diff", "log"] {
            bench.latency(&label(&format!("change {command}")), 10, || timed(|| fx.ok(&["change", command, &last])));
        }

        let (fx, count) = (crew_of_scripts(files, "sleep 2"), bench.samples(16));
        let ids = add_all(&fx, (0..count).map(|n| format!("touch new{n}")));
        run(&fx, &["change", "wait"]);
        let landing = timed(|| {
            fx.ok(&["change", "approve"].into_iter().chain(ids.iter().map(String::as_str)).collect::<Vec<_>>());
            run(&fx, &["change", "wait"])
        });
        bench.row(&label(&format!("landing {count}, 2 s check")), &format!("{:.2} s", landing.as_secs_f64()));
    }
    let (fx, count) = (crew_of_scripts(200, "true"), bench.samples(1000));
    fx.ok(&["bot", "stop", "@builder"]);
    let adding = timed(|| add_all(&fx, (0..count).map(|n| format!("touch new{n}"))));
    bench.row(&format!("change add, a list of {count}"), &format!("{:.0} ms", adding.as_secs_f64() * 1e3));
    bench.latency(&format!("change list, {count} open"), 10, || timed(|| fx.ok(&["change", "list"])));
}
