//! The official conformance suite. What does not apply must be named in the manual, with its reason.

use std::fs;

use serde_json::Value;

use super::{MANUAL, Stage, run};
use crate::client::Rig;
use crate::support::*;

const APPLY: [&str; 7] = [
    "server-initialize",
    "server-stateless",
    "ping",
    "tools-list",
    "caching",
    "http-header-validation",
    "dns-rebinding-protection",
];

/// Whether the first column of the manual's table has the name, or a pattern such as `tasks-*` for it.
fn excused(name: &str) -> bool {
    let table = MANUAL.split_once("| Does not apply |").expect("the manual has the table").1;
    let first_cells = table.lines().take_while(|line| !line.is_empty()).filter_map(|row| row.split('|').nth(1));
    let mut patterns = first_cells.flat_map(|cell| cell.split('`').skip(1).step_by(2));
    patterns.any(|pattern| pattern.strip_suffix('*').map_or(pattern == name, |start| name.starts_with(start)))
}

#[test]
#[ignore = "a large download, and needs nginx: run `just interop`"]
fn every_scenario_that_applies_passes() {
    let port = free_port();
    // The suite checks that its own origin is let in.
    let origin = format!("http://127.0.0.1:{port}");
    let stage = Stage::on(Rig::on(Fixture::new(), &[], &["--http", "0", "--origin", &origin]));
    let Rig { fx, served, token } = &stage.rig;
    // The suite cannot send a token.
    let proxy = format!(
        "proxy_pass http://{}; proxy_set_header Host $http_host; proxy_set_header Authorization 'Bearer {token}';",
        served.address()
    );
    let _nginx = nginx(fx, port, &format!("server {{ listen 127.0.0.1:{port}; location / {{ {proxy} }} }}"));
    let mut suite = stage.pinned("conformance");
    let outcome = run(suite.args(["server", "--suite", "all", "-o", "results", "--url", &format!("{origin}/mcp")]));

    let mut judged = Vec::new();
    for folder in fs::read_dir(fx.path("results")).unwrap_or_else(|_| panic!("{outcome}")).flatten() {
        // Named like server-ping-2027-01-04T12-17-50-311Z.
        let name = folder.file_name().into_string().unwrap();
        let scenario = name["server-".len()..].rsplitn(7, '-').last().unwrap();
        if !APPLY.contains(&scenario) {
            assert!(excused(scenario), "the manual does not say why {scenario} does not apply");
            continue;
        }
        let checks: Vec<Value> = serde_json::from_slice(&fs::read(folder.path().join("checks.json")).unwrap()).unwrap();
        let (passed, others): (Vec<_>, Vec<_>) = checks.iter().partition(|check| check["status"] == "SUCCESS");
        assert!(!passed.is_empty(), "{scenario} checked nothing");
        for check in others.iter().filter(|check| check["status"] != "INFO") {
            assert!(excused(&text_of(&check["id"])), "{scenario}: {check:#}");
        }
        println!("{scenario}: {} checks pass", passed.len());
        judged.push(scenario.to_owned());
    }
    assert_eq!(judged.len(), APPLY.len(), "only {judged:?} ran: {outcome}");
}
