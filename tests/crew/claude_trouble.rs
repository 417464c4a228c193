//! When Claude Code cannot work, mail waits and someone is told.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{SystemTime, UNIX_EPOCH};

use crate::support::*;

fn usage_limit_for(seconds: u64) -> Reply {
    Reply::usage_limit(SystemTime::now().duration_since(UNIX_EPOCH).unwrap().as_secs() + seconds)
}

fn on_a_subscription(model: &Model) -> Fixture {
    Fixture::new().on_model(model).without_env("ANTHROPIC_API_KEY").env("CLAUDE_CODE_OAUTH_TOKEN", "dummy")
}

/// Fails its first request, and then completes the task that it was given.
fn failing_once(failure: fn() -> Reply) -> Model {
    let failed = AtomicBool::new(false);
    Model::start(move |request| match request.opens_turn() {
        true if !failed.swap(true, Ordering::SeqCst) => failure(),
        true => Reply::complete(&task_id(&request.conversation), "Got there."),
        false => Reply::end_turn(),
    })
}

#[test]
fn at_a_usage_limit_mail_waits_with_no_attempts_spent_and_the_roster_says_until_when() {
    let model = Model::start(|_| usage_limit_for(3600));
    let fx = on_a_subscription(&model).with_crew(&[]);
    fx.add_claude("bot");
    let mut lead = fx.join("lead");
    lead.note("bot", "Hits the limit.");
    let bot = fx.await_state("bot", "out_of_quota");
    let until = serde_json::from_value::<crewline_shared::time::Time>(bot["until"].clone()).unwrap().to_string();

    assert_says(&lead.note("bot", "Waits."), &["out of quota", &until]);
    assert_says(&lead.roster(), &["out of quota", &until]);
    outlast("3s");
    assert_eq!(model.requests().len(), 1);
    assert_eq!(fx.await_delivery("Waits.", "waiting")["failed_attempts"], 0);
    assert_eq!(fx.log()[0]["failed_attempts"], 0);
}

#[test]
fn work_goes_on_by_itself_once_the_usage_limit_resets() {
    let model = failing_once(|| usage_limit_for(3));
    let fx = on_a_subscription(&model).with_crew(&[]);
    fx.add_claude("bot");
    assert_eq!(fx.ok(&["ask", "@bot", "A job."]), "Got there.\n");
    assert_eq!(fx.await_delivery("A job.", "received")["failed_attempts"], 0);
}

#[test]
fn work_goes_on_by_itself_after_an_error_of_the_models_service() {
    let model = failing_once(|| Reply::error(529, &[]));
    let fx = Fixture::new().on_model(&model).with_crew(&[]);
    fx.add_claude("bot");
    let job = "A long brief. ".repeat(100) + "Its last line.";
    assert_eq!(fx.ok(&["ask", "@bot", &job]), "Got there.\n");
    let conversation = model.requests().pop().unwrap().conversation;
    assert_eq!(conversation.matches("Its last line.").count(), 1, "the brief is paid for once");
}

#[test]
fn without_a_login_there_is_no_restart_loop_and_the_owner_is_told_what_to_run() {
    let model = Model::silent();
    let fx = Fixture::new().on_model(&model).without_env("ANTHROPIC_API_KEY").with_crew(&[]);
    fx.add_claude("bot");
    let mut lead = fx.join("lead");
    lead.note("bot", "Finds no login.");
    fx.await_state("bot", "logged_out");
    assert_says(&lead.note("bot", "Waits."), &["logged out"]);
    outlast("3s");

    let notices = fx.notices_to("owner");
    assert_eq!(notices.len(), 1, "{notices:?}");
    assert_says(&notices[0], &["@bot", "claude", "login"]);
    assert_eq!(fx.bot("bot")["state"], "logged_out");
    assert!(fx.deliveries_to("bot").iter().all(|line| line["failed_attempts"] == 0 && line["delivery"] != "received"));
}

#[test]
fn a_missing_claude_code_is_reported_at_once_to_the_requester_and_the_owner() {
    let fx = Fixture::new().with_crew(&[]);
    fx.add_claude("bot");
    let mut lead = fx.join("lead");
    let task = lead.task("bot", "Anyone there?");
    assert_says(&lead.mail_until("no-claude"), &[&task]);
    assert_says(&fx.notices_to("owner").concat(), &["@bot", "no-claude"]);
}
