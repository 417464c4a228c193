//! The owner's commands.

use serde_json::{Value, json};

use crate::support::*;

#[track_caller]
fn assert_has_fields(value: &Value, fields: &[&str]) {
    for field in fields {
        assert!(value.get(field).is_some(), "no {field} in {value}");
    }
}

#[test]
fn json_output_has_its_public_fields() {
    let fx = Fixture::new().with_crew(&[]);
    assert_eq!(fx.add_bot("Helper", &["--engine", "external"]), "helper");
    fx.ask("helper", "A job.", &[]);

    let status = fx.json(&["status"]);
    assert_has_fields(&status, &["pid", "socket", "http", "bots"]);
    assert_eq!(status["http"], Value::Null);
    assert_has_fields(&status["bots"][0], &["handle", "crew", "state"]);
    let task_fields = ["id", "crew", "from", "to", "body", "status", "result", "hops", "origin", "deadline"];
    assert_has_fields(&fx.json(&["tasks"])[0], &task_fields);
    assert_has_fields(&fx.log()[0], &["id", "crew", "from", "to", "kind", "body", "delivery", "failed_attempts"]);
}

#[test]
fn crews_and_bots_can_be_changed_and_removed() {
    let fx = Fixture::new().with_crew(&[]);
    let limits = || {
        let crew = &fx.json(&["crew", "list"])[0];
        json!([crew["max_hops"], crew["note_budget"], crew["sends_per_minute"]])
    };
    assert_eq!(limits(), json!([4, 20, 600]));
    fx.ok(&["crew", "set", CREW, "--max-hops", "7"]);
    assert_eq!(limits(), json!([7, 20, 600]));
    assert_says(&fx.fails(&["crew", "add", CREW]), &[CREW]);
    assert_says(&fx.fails(&["bot", "add", "stray", "--crew", "Nowhere"]), &["Nowhere"]);

    fx.add_external("helper");
    fx.ok(&["bot", "set", "@helper", "--role", "Sweeps up"]);
    assert_eq!(fx.bot("helper")["role"], "Sweeps up");
    let work = fx.bot_dir("helper").join("work.txt");
    write_file(&work, "hours of it");
    fx.ok(&["bot", "remove", "@helper"]);
    assert!(work.exists(), "removing a bot keeps its work");
    fx.ok(&["crew", "remove", CREW]);
    assert_eq!(fx.json(&["crew", "list"]), json!([]));
}

#[test]
fn ask_waits_prints_the_result_and_succeeds_only_if_the_task_is_done() {
    let fx = Fixture::new().with_crew(&[]);
    let mut helper = fx.join("helper");
    let mut answer = |status: &str| {
        let asking = fx.spawn(&["ask", "@helper", status]);
        let task = task_id(&helper.mail_until(status));
        helper.ok("complete_task", json!({"task_id": task, "result": "The answer.", "status": status}));
        asking.finish()
    };
    assert_eq!(answer("done").ok(), "The answer.\n");
    assert_says(&answer("failed").failed(), &["The answer."]);
    assert_says(&fx.fails(&["ask", "@helper", "Too slow.", "--deadline", "1s"]), &["expired"]);

    assert_eq!(fx.json(&["tasks"]), json!([]));
    assert_eq!(fx.tasks().len(), 3);
    assert_eq!(fx.inbox(), [Value::Null; 0], "what ask has shown does not wait as mail");
}

#[test]
fn ask_keeps_waiting_through_a_broker_crash() {
    let fx = Fixture::new().with_crew(&[]);
    let mut helper = fx.join("helper");
    let asking = fx.spawn(&["ask", "@helper", "A long job."]);
    let task = task_id(&helper.mail_until("A long job."));
    fx.kill_broker();
    helper.complete(&task, "Finished.");
    assert_eq!(asking.finish().ok(), "Finished.\n");
    assert_eq!(fx.tasks().len(), 1);
}

#[test]
fn the_owner_reads_notes_once_and_answers_tasks() {
    let fx = Fixture::new().with_crew(&[]);
    let mut bot = fx.join("bot");
    bot.note("owner", "The build is green.");
    let [yes, no] = ["May I ship?", "May I delete it?"].map(|body| bot.task("owner", body));
    let bodies = || fx.inbox().iter().map(|line| text_of(&line["body"])).collect::<Vec<_>>();
    assert_eq!(bodies(), ["The build is green.", "May I ship?", "May I delete it?"]);
    assert_eq!(bodies(), ["May I ship?", "May I delete it?"]);

    fx.ok(&["task", "complete", &yes, "Ship it."]);
    fx.ok(&["task", "complete", &no, "Keep it.", "--failed"]);
    assert_says(&bot.mail_until("Keep it."), &["[crewline] from @owner", "Ship it."]);
    assert_eq!([&fx.task(&yes)["status"], &fx.task(&no)["status"]], ["done", "failed"]);
    assert_eq!(bodies(), [""; 0]);
}

#[test]
fn the_log_can_be_limited_searched_and_followed() {
    let fx = Fixture::new().with_crew(&[]);
    fx.add_external("bot");
    for body in ["100% sure", "100 percent", "it's \"quoted\""] {
        fx.run_with_input(&["send", "@bot", "-"], body).ok();
    }
    let bodies = |flags: &[&str]| {
        let lines = fx.run(&[&["log", "--json"], flags].concat()).json_lines();
        lines.iter().map(|line| text_of(&line["body"])).collect::<Vec<_>>()
    };
    assert_eq!(bodies(&["--limit", "2"]), ["100 percent", "it's \"quoted\""]);
    assert_eq!(bodies(&["--search", "100%"]), ["100% sure"]);
    assert_eq!(bodies(&["--search", "'s \"q"]), ["it's \"quoted\""]);

    let following = fx.spawn(&["log", "--follow"]);
    eventually("the past is shown", || following.stdout().contains("100% sure"));
    fx.ok(&["send", "@bot", "Fresh news."]);
    eventually("the news is shown", || following.stdout().contains("Fresh news."));
}

#[test]
fn a_mistake_is_explained_on_stderr() {
    let fx = Fixture::new().with_crew(&[]);
    fx.add_external("helper");
    let cases: [(&[&str], &str); _] = [
        (&["send", "@helpr", "Hello."], "@helper"),
        (&["send", "@helper", ""], "empty"),
        (&["ask", "@helper", "Go.", "--deadline", "soon"], "deadline"),
        (&["ask", "@helper", "Go.", "--deadline", "8d"], "deadline"),
        (&["task", "show", "tsk_0123456789"], "tsk_0123456789"),
        (&["retry", "msg_0123456789a"], "msg_0123456789a"),
        (&["bot", "add", "idle", "--crew", CREW, "--engine", "command"], "program"),
    ];
    for (command, fact) in cases {
        let outcome = fx.run(command);
        assert_eq!(outcome.stdout, "", "{command:?}");
        assert_says(&outcome.failed(), &[fact]);
    }
    assert!(fx.log().is_empty());
}
