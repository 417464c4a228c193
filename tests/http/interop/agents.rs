//! Real coding agents, on a scripted model or on none.

use serde_json::{Value, json};

use super::{Stage, TOOLS, TRANSPORTS, run, words_in};
use crate::client::Rig;
use crate::support::*;

#[test]
fn claude_code_completes_a_hand_off() {
    let model = Model::start(|request| {
        let wait = || Reply::crew_tool("my_tasks", json!({"wait_seconds": 30}));
        match request.body["messages"].to_string().matches(r#""type":"tool_result""#).count() {
            0 | 2 => wait(),
            1 => Reply::task("shouter", words_in(&request.tool_results[0])),
            3 => Reply::complete(&task_id(&request.conversation), words_in(&request.tool_results[0])),
            _ => Reply::end_turn(),
        }
    });
    let stage = Stage::on(Rig::on(Fixture::new().on_model(&model), &[], &["--http", "0"]));
    for transport in TRANSPORTS {
        let config = stage.configure("mcp.json", &[&["--client", "claude"], transport].concat());
        let mut claude = stage.program(claude_code());
        claude.args(["-p", "Do your tasks.", "--allowedTools", "mcp__crewline", "--mcp-config"]).arg(config);
        stage.hand_off(|| run(&mut claude).ok());
    }
}

/// The agent's first request to its model shows the tools that it got from us.
fn offers_the_tools(stage: &Stage, agent: &mut std::process::Command) {
    let outcome = run(agent);
    let sent = stage.sink.bodies();
    assert!(TOOLS.iter().all(|tool| sent.contains(tool)), "{outcome}\nsent to the model: {}", excerpt(&sent));
}

#[test]
#[ignore = "a large download: run `just interop`"]
fn codex_lists_the_tools() {
    for transport in TRANSPORTS {
        let stage = Stage::new();
        stage.configure("home/.codex/config.toml", &[&["--client", "codex"], transport].concat());
        let provider = format!(r#"model_providers.sink={{name="sink", base_url="{}"}}"#, stage.sink.url);
        let settings = [
            &provider,
            "model_provider=sink",
            "model=sink",
            "analytics.enabled=false",
            "features.plugins=false",
            "check_for_update_on_startup=false",
            // Or its first turn may start before the server has.
            "mcp_servers.crewline.required=true",
        ];
        let mut codex = stage.pinned("codex");
        codex.args(["exec", "--skip-git-repo-check"]).args(settings.iter().flat_map(|setting| ["-c", setting]));
        offers_the_tools(&stage, codex.arg("Hello."));
    }
}

#[test]
#[ignore = "a large download: run `just interop`"]
fn gemini_cli_lists_the_tools() {
    for transport in TRANSPORTS {
        let stage = Stage::new();
        let file = stage.configure("home/.gemini/settings.json", &[&["--client", "gemini"], transport].concat());
        let mut settings: Value = serde_json::from_slice(&std::fs::read(&file).unwrap()).unwrap();
        settings["general"] = json!({"enableAutoUpdate": false, "enableAutoUpdateNotification": false});
        settings["privacy"] = json!({"usageStatisticsEnabled": false});
        settings["security"] = json!({"auth": {"selectedType": "gemini-api-key"}});
        write_file(&file, settings.to_string());
        let mut gemini = stage.pinned("gemini");
        gemini.env("GEMINI_API_KEY", "dummy").env("GOOGLE_GEMINI_BASE_URL", &stage.sink.url);
        // It starts no MCP server in a folder that is not trusted.
        gemini.env("GEMINI_CLI_TRUST_WORKSPACE", "true");
        offers_the_tools(&stage, gemini.args(["-m", "sink", "--allowed-mcp-server-names", "crewline", "-p", "Hello."]));
    }
}
