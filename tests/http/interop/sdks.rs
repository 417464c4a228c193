//! The official SDKs and the Inspector each complete a hand-off over stdio and over HTTP.

use std::path::Path;
use std::process::Command;

use serde_json::json;

use super::{Stage, TOOLS, TRANSPORTS, install, run, words_in};
use crate::support::Era::{Legacy, Modern};
use crate::support::*;

pub fn typescript(stage: &Stage, config: &Path, mode: &str) -> Command {
    let mut command = stage.program(system("node"));
    command.arg(install::typescript().join("hand_off.mjs")).arg(config).arg(mode);
    command
}

fn python(stage: &Stage, config: &Path, mode: &str) -> Command {
    let folder = install::python();
    let mut command = stage.program(folder.join("venv/bin/python"));
    command.arg(folder.join("hand_off.py")).arg(config).arg(mode);
    command
}

fn hands_off(script: fn(&Stage, &Path, &str) -> Command, mode: &str, era: Option<Era>) {
    let stage = Stage::new();
    for transport in TRANSPORTS {
        let config = stage.configure("mcp.json", &[&["--client", "generic"], transport].concat());
        let report = stage.hand_off(|| run(&mut script(&stage, &config, mode)).json());
        assert_eq!(report["tools"], json!(TOOLS));
        assert!(era.is_none_or(|era| report["version"] == era.version()), "{report}");
    }
}

#[test]
fn typescript_sdk_1() {
    // It has only the legacy era, and does not tell the version on stdio.
    hands_off(typescript, "sdk-1", None);
}

#[test]
fn typescript_sdk_2_in_the_legacy_era() {
    hands_off(typescript, "legacy", Some(Legacy));
}

#[test]
fn typescript_sdk_2_in_the_modern_era() {
    hands_off(typescript, Modern.version(), Some(Modern));
    hands_off(typescript, "auto", Some(Modern));
}

#[test]
#[ignore = "needs Python: run `just interop`"]
fn python_sdk_in_both_eras() {
    hands_off(python, "legacy", Some(Legacy));
    hands_off(python, "auto", Some(Modern));
}

#[test]
#[ignore = "a large download: run `just interop`"]
fn inspector() {
    let stage = Stage::new();
    for transport in TRANSPORTS {
        let config = stage.configure("mcp.json", &[&["--client", "generic"], transport].concat());
        let inspect = |arguments: &[&str]| {
            let mut command = stage.pinned("mcp-inspector");
            run(command.args(["--cli", "--server", "crewline", "--config"]).arg(&config).args(arguments)).json()
        };
        let call = |tool: &str, arguments: &[&str]| {
            let result = inspect(&[&["--method", "tools/call", "--tool-name", tool, "--tool-arg"], arguments].concat());
            text_of(&result["content"][0]["text"])
        };
        // With `--strict` it also fails on a schema that some client would not accept.
        assert_says(&inspect(&["--method", "tools/list", "--strict"]).to_string(), &TOOLS);
        stage.hand_off(|| {
            let mail = call("my_tasks", &["wait_seconds=30"]);
            call("send_message", &["to=shouter", "kind=task", &format!("body={}", words_in(&mail))]);
            let result = call("my_tasks", &["wait_seconds=30"]);
            call("complete_task", &[&format!("task_id={}", task_id(&mail)), &format!("result={}", words_in(&result))]);
        });
    }
}
