//! Who a caller is, and how far it reaches.

use serde_json::json;

use crate::support::*;

#[test]
fn another_crews_bot_and_task_get_the_answer_that_made_up_ones_get() {
    let fx = Fixture::new().with_crew(&[]);
    fx.ok(&["crew", "add", "Rivals"]);
    fx.add_external_to("Rivals", "spy");
    let theirs = fx.ask("spy", "Their business.", &[]);
    let token = fx.add_external("lead");
    let mut lead = fx.shim(&token);
    fx.add_external("helper");

    let mut send_to = |to: &str| lead.refused("send_message", json!({"to": to, "body": "hi"})).replace(to, "X");
    assert_eq!(send_to("spy"), send_to("spz"));
    let made_up = "tsk_0123456789";
    let mut complete = |id: &str| lead.refused("complete_task", json!({"task_id": id, "result": "x"})).replace(id, "X");
    assert_eq!(complete(&theirs), complete(made_up));
    for action in ["show", "cancel"] {
        let attempt = |id: &str| fx.run_as(&token, &["task", action, id]).failed().replace(id, "X");
        assert_eq!(attempt(&theirs), attempt(made_up));
    }

    lead.note("all", "For our crew only.");
    fx.run_as(&token, &["send", "@spy", "hi", "--crew", "Rivals"]).failed();
    assert_eq!(fx.deliveries_to("spy").len(), 1);
    assert_omits(&(lead.roster() + &lead.mail()), &["@spy", "Rivals", &theirs]);
    for listing in [&["tasks", "--all"][..], &["tasks", "--all", "--crew", "Rivals"]] {
        assert_omits(&fx.run_as(&token, listing).stdout, &[&theirs]);
    }
}

#[test]
fn one_handle_in_two_crews_is_two_bots() {
    let fx = Fixture::new().with_crew(&[]);
    fx.ok(&["crew", "add", "Rivals"]);
    let [mut ours, mut theirs] = [CREW, "Rivals"].map(|crew| fx.shim(&fx.add_external_to(crew, "helper")));

    assert_says(&fx.fails(&["send", "@helper", "Which one?"]), &["--crew", CREW, "Rivals"]);
    fx.ok(&["send", "@helper", "For the rival.", "--crew", "Rivals"]);
    assert_says(&theirs.mail(), &["For the rival."]);
    assert_omits(&ours.mail(), &["For the rival."]);
    assert_says(&fx.fails(&["bot", "add", "Helper", "--crew", CREW]), &["helper"]);
}

#[test]
fn a_new_token_revokes_the_last_at_once_even_in_mid_wait() {
    let fx = Fixture::new().with_crew(&[]);
    let mut old = fx.join("helper");
    let waiting = old.begin("my_tasks", json!({"wait_seconds": 600}));
    fx.await_state("helper", "idle");

    let mut new = fx.shim(&fx.new_token("helper"));
    assert!(old.finish(waiting).is_error);
    assert_says(&old.refused("crew_roster", json!({})), &["token"]);
    assert_says(&new.roster(), &["@helper"]);

    fx.ok(&["bot", "remove", "@helper"]);
    assert_says(&new.refused("crew_roster", json!({})), &["token"]);
}

#[test]
fn with_a_token_the_command_line_is_that_bot_and_never_the_owner() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("helper");
    fx.run_as(&token, &["send", "@owner", "From a script."]).ok();
    assert_eq!(fx.log()[0]["from"], "helper");

    let broker = fx.broker_pid();
    for token in [token.as_str(), ""] {
        for command in [&["crew", "add", "Mine"][..], &["bot", "token", "@helper"], &["log"], &["inbox"], &["stop"]] {
            assert_says(&fx.run_as(token, command).failed(), &["owner"]);
        }
    }
    assert_eq!(fx.broker_pid(), broker);
}

#[test]
fn the_socket_does_not_take_a_bots_token_for_the_owners_key() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("helper");
    let mut socket = fx.raw_socket();
    let send = json!({"send": {"to": {"handle": "helper", "crew": null}, "body": "Approved.", "deadline": null}});
    for request in [json!({"owner": "status"}), json!({"owner": "stop"}), json!({"as_owner": send})] {
        let reply = socket.exchange(&RawSocket::frame(&token, request));
        assert_says(&text_of(&reply["outcome"]["Err"]["refused"]), &["owner"]);
    }
    assert!(fx.log().is_empty());
}
