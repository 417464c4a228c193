//! Tool calls as models really make them.

use std::time::Duration;

use crewline_shared::time::Time;
use serde_json::{Value, json};

use crate::support::*;

fn time_allowed(task: &Value) -> Duration {
    let time = |field| serde_json::from_value::<Time>(task[field].clone()).unwrap();
    time("deadline").since(time("created"))
}

#[test]
fn loosely_typed_arguments_mean_what_clean_ones_do() {
    let fx = Fixture::new().with_crew(&[]);
    let mut lead = fx.join("lead");
    fx.add_external("helper");
    let cases = [
        (json!("task"), json!(30), 30),
        (json!("task"), json!("30"), 30),
        (json!("task"), json!(30.0), 30),
        (json!("Task"), json!(1), 1),
        (json!(" TASK "), json!(10080), 10080),
        (json!("task"), json!(null), 120),
        (json!("task"), json!("null"), 120),
        (json!("task"), json!(""), 120),
    ];
    for (n, (kind, deadline, minutes)) in cases.into_iter().enumerate() {
        let call = json!({"to": "helper", "body": format!("job {n}"), "kind": kind, "deadline_minutes": deadline});
        let task = fx.task(&task_id(&lead.ok("send_message", call.clone())));
        assert_eq!(time_allowed(&task), Duration::from_secs(60 * minutes), "{call}");
    }
}

#[test]
fn an_empty_optional_argument_counts_as_absent() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut lead, mut helper) = (fx.join("lead"), fx.join("helper"));
    for empty in [json!(null), json!("null"), json!("")] {
        let note = json!({"to": "helper", "body": "a note", "kind": empty, "deadline_minutes": empty});
        assert_omits(&lead.ok("send_message", note), &["tsk_"]);

        let task = lead.task("helper", "a job");
        assert_says(&helper.ok("my_tasks", json!({"role": empty, "wait_seconds": empty})), &[&task]);
        helper.ok("complete_task", json!({"task_id": task, "result": "did it", "status": empty}));
        assert_eq!(fx.task(&task)["status"], "done");
    }
}

#[test]
fn a_task_id_and_a_status_are_read_as_models_copy_them() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut lead, mut helper) = (fx.join("lead"), fx.join("helper"));
    let task = lead.task("helper", "a job");
    let copied = format!("`{}`.", task.to_uppercase());
    helper.ok("complete_task", json!({"task_id": copied, "result": "no luck", "status": "Failed"}));
    assert_eq!(fx.task(&task)["status"], "failed");
}

#[test]
fn the_same_open_task_sent_again_is_one_task() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("lead");
    let mut helper = fx.join("helper");
    let task = fx.shim(&token).task("helper", "Review the patch.");

    let mut restarted = fx.shim(&token);
    let again = restarted.ok("send_message", json!({"to": "helper", "body": "Review the patch.", "kind": "task"}));
    assert_says(&again, &[&task, "already"]);
    assert_eq!((fx.tasks().len(), fx.log().len()), (1, 1));

    helper.complete(&task, "Fine.");
    assert_ne!(restarted.task("helper", "Review the patch."), task, "a settled task can be asked for anew");
}

#[test]
fn a_bot_is_reached_by_handle_or_name_in_any_case() {
    let fx = Fixture::new().with_crew(&[]);
    let mut lead = fx.join("lead");
    fx.add_external("helper");
    let reviewer = fx.add_bot("Code Reviewer", &["--engine", "external"]);
    let cases = [
        ("@Helper", "helper"),
        ("HELPER", "helper"),
        (" @helper ", "helper"),
        ("Code Reviewer", &reviewer),
        ("@code reviewer", &reviewer),
        ("@Owner", "owner"),
    ];
    for (to, handle) in cases {
        lead.note(to, "hello");
        assert_eq!(fx.log().last().unwrap()["to"], handle, "{to}");
    }
}

#[test]
fn a_misspelt_handle_gets_the_crews_handles_with_the_nearest_first() {
    let fx = Fixture::new().with_crew(&[]);
    let mut lead = fx.join("lead");
    for name in ["archivist", "helper", "zookeeper"] {
        fx.add_external(name);
    }
    let refusal = lead.refused("send_message", json!({"to": "helpr", "body": "hello"}));
    assert_in_order(&refusal, ["helper", "archivist"]);
    assert_in_order(&refusal, ["helper", "zookeeper"]);
    assert!(fx.log().is_empty());
}

#[test]
fn a_deadline_without_a_kind_is_never_a_silent_note() {
    let fx = Fixture::new().with_crew(&[]);
    let mut lead = fx.join("lead");
    fx.add_external("helper");
    let answer = lead.call("send_message", json!({"to": "helper", "body": "soon", "deadline_minutes": 30}));
    assert_says(&answer.text, &["task"]);
    assert_eq!(fx.tasks().len(), usize::from(!answer.is_error));
    assert!(fx.log().iter().all(|line| line["kind"] == "task"));
}

#[test]
fn a_wrong_call_is_refused_with_what_is_allowed_and_changes_nothing() {
    let fx = Fixture::new().with_crew(&[]);
    let mut lead = fx.join("lead");
    fx.add_external("helper");
    let task = fx.ask("lead", "a job", &[]);
    let due = |minutes: Value| json!({"to": "helper", "body": "x", "kind": "task", "deadline_minutes": minutes});
    let cases: [(_, _, &[&str]); _] = [
        ("send_message", json!({"to": "helper", "message": "x"}), &["message", "body"]),
        ("send_message", json!({"to": "helper", "body": "x", "from": "owner"}), &["from", "body", "deadline_minutes"]),
        ("send_message", json!({"body": "x"}), &["to"]),
        ("send_message", json!({"to": "helper"}), &["body"]),
        ("send_message", json!({"to": "helper", "body": ""}), &["body"]),
        ("send_message", json!({"to": "helper", "body": " \n\t"}), &["body"]),
        ("send_message", json!({"to": "helper", "body": "x", "kind": "memo"}), &["note", "task"]),
        ("send_message", json!({"to": "lead", "body": "x", "kind": "task"}), &["yourself"]),
        ("send_message", json!({"to": "all", "body": "x", "kind": "task"}), &["task", "note"]),
        ("send_message", due(json!(0)), &["deadline_minutes", "10080"]),
        ("send_message", due(json!(-5)), &["deadline_minutes", "10080"]),
        ("send_message", due(json!(10081)), &["deadline_minutes", "10080"]),
        ("send_message", due(json!(1e300)), &["deadline_minutes", "10080"]),
        ("send_message", due(json!("soon")), &["deadline_minutes", "10080"]),
        ("complete_task", json!({"id": task, "result": "x"}), &["task_id"]),
        ("complete_task", json!({"task_id": task}), &["result"]),
        ("complete_task", json!({"task_id": task, "result": "x", "status": "maybe"}), &["done", "failed"]),
        ("complete_task", json!({"task_id": "the first one", "result": "x"}), &["my_tasks"]),
        ("my_tasks", json!({"role": "boss"}), &["assigned", "requested"]),
        ("my_tasks", json!({"wait_seconds": "a while"}), &["wait_seconds"]),
        ("crew_roster", json!({"crew": "Another"}), &["crew"]),
    ];
    for (tool, arguments, facts) in cases {
        assert_says(&lead.refused(tool, arguments), facts);
    }
    assert_eq!(fx.log().len(), 1);
    assert_eq!(fx.task(&task)["status"], "open");
}

#[test]
fn a_note_to_all_reaches_every_crewmate_but_its_sender() {
    let fx = Fixture::new().with_crew(&[]);
    let [mut lead, mut first, mut second] = ["lead", "first", "second"].map(|name| fx.join(name));
    lead.note("all", "The build is green.");
    for bot in [&mut first, &mut second] {
        assert_says(&bot.mail(), &["[crewline] from @lead", "The build is green."]);
    }
    assert!(fx.deliveries_to("lead").is_empty());
}

#[test]
fn the_roster_gives_each_crewmates_role_and_state() {
    let fx = Fixture::new().with_crew(&[]);
    let mut lead = fx.join("lead");
    fx.add_bot("tester", &["--role", "Runs the suite"]);
    fx.add_bot("writer", &["--role", "Keeps the manual", "--engine", "external"]);
    fx.ok(&["bot", "stop", "@writer"]);
    lead.task("writer", "Describe the flag.");

    let roster = lead.roster();
    let line_of = |handle| roster.lines().find(|line| line.contains(handle)).unwrap();
    assert_says(&roster, &["@lead", CREW]);
    assert_says(line_of("@tester"), &["Runs the suite", "asleep"]);
    assert_says(line_of("@writer"), &["Keeps the manual", "stopped", "1"]);
}
