//! The commands of `docs/first-crew.md`, typed at a terminal, with the real Claude Code as each bot.

use std::collections::BTreeMap;

use serde_json::json;

use crate::project::{Project, blocks};
use crate::support::*;

const PAGE: &str = include_str!("../../docs/first-crew.md");

/// As Claude Code's own instructions have a model write it.
const COMMIT: &str = "git add -A && git commit -m \"$(cat <<'EOF'\nSay hello\n\nIt is kinder.\nEOF\n)\"";

fn bash(command: &str) -> Reply {
    Reply::tool("Bash", json!({"command": command}))
}

fn work(request: &Request) -> Reply {
    let step = items_of(&request.body["messages"]).iter().filter(|message| message["role"] == "assistant").count();
    let task = task_id(request.conversation.lines().rfind(|line| line.contains("· task ")).unwrap());
    match (request.bot.as_str(), step) {
        ("builder", 0) => Reply::tool("Read", json!({"file_path": "greeting.txt"})),
        ("builder", 1) => {
            Reply::tool("Edit", json!({"file_path": "greeting.txt", "old_string": "goodbye", "new_string": "hello"}))
        }
        ("builder", 2) => bash("make test 2>&1 | tail -20; cat later.txt; git diff trunk"),
        ("builder", 3) => bash(COMMIT),
        ("builder", 4) => bash("git push origin HEAD"),
        ("builder", 6) => bash("echo 'hello!' > greeting.txt"),
        ("builder", _) => Reply::complete(&task, "It is done."),
        (_, 0) => bash("git diff trunk && make test"),
        _ => Reply::crew_tool("complete_task", json!({"task_id": task, "result": "Fine.", "verdict": "approve"})),
    }
}

#[test]
fn a_new_owner_gets_a_reviewed_commit_on_their_branch_and_is_asked_for_no_other_approval() {
    let model = Model::start(work);
    let fx = Fixture::new().on_model(&model);
    let shop = Project::new(&fx, "shop");
    shop.sh("git init --bare ../origin && git remote add origin ../origin");

    let (mut screens, mut id) = (BTreeMap::new(), String::new());
    for line in blocks(PAGE, "sh").into_iter().flat_map(str::lines) {
        let mut terminal = Pty::start(shop.shell(&line.replace("ID", &id)).env("GIT_PAGER", "cat"), 300, 200);
        if line == "crewline up" {
            terminal.await_text("[y/N]");
            terminal.press("y\r");
        }
        assert_eq!(terminal.await_exit(), 0, "{line}");
        if line == "crewline up" {
            shop.write("later.txt", "Committed after the crew was made.\n");
            shop.sh("git add later.txt && git commit -m Later");
        } else if line.starts_with("crewline change add") {
            id = ids(&terminal.text(), "chg_").next().unwrap().into();
        } else if line.starts_with("crewline change diff") {
            assert_eq!(shop.read("greeting.txt"), "goodbye\n");
            assert_eq!(fx.log().into_iter().find(|line| line["kind"] == "approval" || line["kind"] == "notice"), None);
        }
        screens.insert(line, terminal.text());
    }

    for command in ["crewline init", "crewline up"] {
        assert_says(&screens[command], &["make test"]);
    }
    assert_says(&screens["crewline change diff ID"], &["-goodbye", "+hello"]);
    assert_says(&screens["crewline change diff ID --since-review"], &["-hello", "+hello!"]);
    assert_says(&screens["git log -1"], &["Say hello", "It is kinder.", &id]);
    assert_eq!(shop.read("greeting.txt"), "hello!\n");
    assert_eq!(shop.sh("git ls-remote origin"), "");

    let results = |bot| model.requests_of(bot).into_iter().flat_map(|request| request.tool_results).collect::<Vec<_>>();
    assert_in_order(
        &results("builder").join("\n"),
        ["\ngreeting-test-passed", "Committed after", "Say hello", "denied"],
    );
    assert_says(&results("reviewer")[0], &["+hello", "\ngreeting-test-passed"]);
    assert_eq!(model.requests_of("lead").len(), 0);
}
