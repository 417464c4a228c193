//! Where tokens and bodies may and may not be found.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

#[test]
fn no_log_level_shows_a_body_an_argument_or_a_token() {
    let model = Model::start(|request| match request.opens_turn() {
        true => Reply::complete(&task_id(&request.shown), "MARKED result of a model"),
        false => Reply::text("MARKED last words"),
    });
    let fx = Fixture::new().on_model(&model).env("CREWLINE_LOG", "trace").with_crew(&[]);
    let token = fx.add_external("lead");
    let mut lead = fx.shim(&token);
    fx.add_claude("thinker");
    fx.add_script("teller", r#"cat >&2; echo "$CREWLINE_TOKEN""#);

    lead.note("owner", "MARKED note");
    fx.await_settled(&lead.task("thinker", "MARKED task"));
    let programs_token = fx.ok(&["ask", "@teller", "MARKED task for a program"]);
    lead.refused("send_message", json!({"to": "MARKED handle", "body": "MARKED", "kind": "MARKED"}));
    lead.refused("send_message", json!({"to": "MARKED handle", "body": "MARKED"}));
    lead.refused("my_tasks", json!({"MARKED": "MARKED"}));
    fx.shim("MARKED token").refused("crew_roster", json!({}));
    fx.raw_socket().exchange(&RawSocket::frame(&token, json!({"bot": "MARKED request"})));
    fx.ok(&["log", "--search", "MARKED"]);
    fx.await_delivery("MARKED task", "received");
    fx.stop_broker();

    let logs = fx.log_files();
    let key = fs::read_to_string(fx.private().join("owner.key")).unwrap();
    assert_says(&logs, &["send_message"]);
    assert_omits(&logs, &["MARKED", &token, programs_token.trim(), key.trim()]);
}

#[test]
fn a_token_is_stored_nowhere_and_the_home_is_private() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("bot");
    fx.shim(&token).note("owner", "Hello.");
    assert!(token.len() >= 43, "256 bits need 43 characters or more");
    for (path, content) in files_under(&fx.home()) {
        assert!(!content.contains(&token), "the token is in {}", path.display());
    }
    for folder in [fx.home(), fx.private()] {
        assert_eq!(fs::metadata(&folder).unwrap().permissions().mode() & 0o777, 0o700, "{}", folder.display());
    }
}

#[test]
fn a_bot_is_given_neither_the_owners_key_nor_a_parent_claude_codes_variables() {
    let parents = ["CLAUDECODE", "CLAUDE_CODE_SESSION_ID", "CLAUDE_CODE_MESSAGING_TOKEN", "CLAUDE_CODE_ENTRYPOINT"];
    let fx = parents.iter().fold(Fixture::new(), |fx, name| fx.env(name, "from-the-parent"));
    let fx = fx.env("ANTHROPIC_API_KEY", "dummy-api-key").with_crew(&[]);
    fx.add_script("probe", "env");
    let key = fs::read_to_string(fx.private().join("owner.key")).unwrap();
    assert_omits(&fx.ok(&["ask", "@probe", "Show it."]), &["from-the-parent", key.trim()]);

    let status = fx.ok(&["status"]);
    assert_says(&status, &["ANTHROPIC_API_KEY"]);
    assert_omits(&status, &["dummy-api-key"]);
}

#[test]
fn a_broker_that_a_bot_starts_gets_none_of_that_bots_environment() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("starter");
    fx.add_script("probe", "env");
    fx.stop_broker();

    let mut ask = fx.command(&["ask", "@probe", "Show it."]);
    ask.env("CREWLINE_TOKEN", &token).env("ANTHROPIC_MODEL", "planted").env("PATH", "/planted:/usr/bin:/bin");
    let environment = Running::start(&mut ask).finish().ok();
    assert_says(&environment, &["PATH=/usr/bin:/bin"]);
    assert_omits(&environment, &["planted", &token]);
}
