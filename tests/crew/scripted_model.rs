//! The test rig itself, with no broker: when these fail, the fault is not crewline's.

use serde_json::json;

use crate::support::*;

#[test]
fn the_pinned_claude_code_runs_a_tool_for_the_scripted_model() {
    let model = Model::start(|request| match request.opens_turn() {
        true => Reply::tool("Bash", json!({"command": "echo forty-two"})),
        false => Reply::text(&format!("It printed {}", request.tool_results[0])),
    });
    let fx = Fixture::new().on_model(&model);
    let claude = |arguments: &[&str]| Running::start(fx.program(claude_code()).args(arguments)).finish();

    let version = claude(&["--version"]).ok();
    assert_says(include_str!("../claude-code/package.json"), &[version.split(' ').next().unwrap()]);

    let result =
        claude(&["-p", "Go on.", "--output-format", "json", "--append-system-prompt", "You are @probe."]).json();
    assert_says(&text_of(&result["result"]), &["It printed forty-two"]);
    assert_eq!(result["usage"]["output_tokens"], 2 * Model::OUTPUT_TOKENS);
    let requests = model.requests_of("probe");
    assert_eq!(requests.len(), 2);
    assert_says(&requests[0].shown, &["Go on."]);
    assert_omits(&requests[1].shown, &["Go on."]);
}
