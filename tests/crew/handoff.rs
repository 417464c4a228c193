//! The main job: one bot hands another a task and is woken with the result.

use crate::support::*;

/// The sum of the numbers in the first `add A and B` of the text.
fn sum_asked_in(text: &str) -> Option<u64> {
    text.to_lowercase().split("add ").skip(1).find_map(|rest| {
        let mut words = rest.split(|c: char| !c.is_alphanumeric());
        let (a, _and, b) = (words.next()?, words.next()?, words.next()?);
        Some(a.parse::<u64>().ok()? + b.parse::<u64>().ok()?)
    })
}

#[test]
fn two_claude_code_bots_hand_off_a_task() {
    let model = Model::start(|request| match (request.bot.as_str(), sum_asked_in(&request.shown)) {
        ("alice", Some(_)) if request.shown.contains("Have @bob") => Reply::task("bob", "Please add 17 and 25."),
        ("bob", Some(sum)) if request.opens_turn() => {
            Reply::complete(&task_id(&request.shown), &format!("It is {sum}."))
        }
        _ => Reply::end_turn(),
    });
    let fx = Fixture::new().on_model(&model).with_crew(&[]);
    fx.add_claude("Alice");
    fx.add_bot("Bob", &["--role", "Does the sums"]);

    fx.ok(&["send", "@alice", "Have @bob add 17 and 25."]);
    let woken = model.await_shown("alice", "It is 42.");

    let [task] = &fx.tasks()[..] else { panic!("expected one task") };
    let id = text_of(&task["id"]);
    assert_eq!([&task["from"], &task["to"], &task["status"], &task["result"]], ["alice", "bob", "done", "It is 42."]);
    assert_eq!(task["hops"], 1);

    let alice = model.requests_of("alice");
    assert_says(envelopes(&alice[0].shown)[0], &["from @owner", CREW]);
    assert_says(&alice[1].tool_results[0], &[&id, "msg_", "@bob"]);
    assert_says(&woken.shown, &["[crewline] from @bob", &id]);
    assert_says(&woken.conversation, &["Have @bob add 17 and 25."]);

    let bob = &model.requests_of("bob")[0];
    assert_eq!(envelopes(&bob.shown), [format!("[crewline] from @alice · crew {CREW} · task {id} · due in 2 h")]);
    assert_says(&bob.shown, &["Please add 17 and 25.", "complete_task"]);
    assert_says(&bob.system, &["Does the sums", CREW]);
    assert_omits(&bob.conversation, &["Have @bob"]);

    eventually("all mail is confirmed", || fx.log().iter().all(|line| line["delivery"] == "received"));
    assert_eq!(fx.log().iter().map(|line| text_of(&line["kind"])).collect::<Vec<_>>(), ["note", "task", "result"]);
}

#[test]
fn the_owner_asks_a_claude_code_bot_and_gets_its_result() {
    let model = Model::start(|request| match sum_asked_in(&request.shown) {
        Some(sum) if request.opens_turn() => Reply::complete(&task_id(&request.shown), &sum.to_string()),
        _ => Reply::end_turn(),
    });
    let fx = Fixture::new().on_model(&model).with_crew(&[]);
    fx.add_claude("adder");
    assert_eq!(fx.ok(&["ask", "@adder", "Add 1200 and 34"]), "1234\n");
    assert_eq!(fx.ok(&["ask", "@adder", "Add 5 and 6"]), "11\n");
}

#[test]
fn the_demo_needs_no_account_and_leaves_nothing_behind() {
    let fx = Fixture::new();
    assert_says(&fx.ok(&["demo"]), &["its check fails", "it conflicts", "cake 4", "coffee 5", "tea 3"]);
    assert!(!fx.home().exists(), "the demo has a home of its own");
    assert_eq!(files_under(&fx.path("tmp")), []);
    assert_eq!(files_under(&fx.owner_home()), []);
}

#[test]
fn the_demo_runs_on_claude_code() {
    let model = Model::start(|request| match (request.bot.as_str(), sum_asked_in(&request.shown)) {
        ("lead", _) if request.shown.contains("It is 42.") && request.shown.contains("from @helper") => {
            Reply::complete(&task_id(&request.conversation), "@helper makes it 42.")
        }
        ("lead", Some(_)) if request.opens_turn() => Reply::task("helper", "Please add 17 and 25."),
        ("helper", Some(sum)) if request.opens_turn() => {
            Reply::complete(&task_id(&request.shown), &format!("It is {sum}."))
        }
        _ => Reply::end_turn(),
    });
    let fx = Fixture::new().on_model(&model);
    assert_in_order(&fx.ok(&["demo", "--claude"]), ["Please add 17 and 25.", "It is 42.", "@helper makes it 42."]);
    assert!(!fx.home().exists(), "the demo has a home of its own");
}

#[test]
fn the_demo_on_claude_code_ends_with_the_reason_when_it_cannot_work() {
    let model = Model::silent();
    let logged_out = Fixture::new().on_model(&model).without_env("ANTHROPIC_API_KEY");
    assert_says(&logged_out.fails(&["demo", "--claude"]), &["logged out"]);
    assert_says(&Fixture::new().fails(&["demo", "--claude"]), &["no-claude"]);
}
