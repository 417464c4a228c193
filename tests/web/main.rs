//! The web page in real Chromium, against the real broker.

mod board;
mod crew;
mod inbox;
mod live;
mod phone;
mod review;
mod specs;
mod tour;
mod trust;

use std::io::{Read, Write};
use std::net::TcpStream;

use crewline_test_support as support;
use serde_json::json;
use support::*;

/// Runs the test at a desk and on a phone.
fn on_both_screens(test: impl Fn(&Browser, Screen)) {
    let browser = Browser::start();
    [DESK, PHONE].into_iter().for_each(|screen| test(&browser, screen));
}

/// A model that runs the command of a task `Run: COMMAND`, and answers with what came of it.
fn runs_commands(request: &Request) -> Reply {
    match request.shown.lines().find_map(|line| line.strip_prefix("Run: ")) {
        Some(command) => Reply::tool("Bash", json!({"command": command})),
        None if request.last_tool() == Some("Bash") => Reply::complete(&request.last_task(), &request.tool_results[0]),
        None => Reply::end_turn(),
    }
}

/// Makes these the approved specs of the only crew that has any.
fn import(fx: &Fixture, files: &[(&str, &str)]) {
    files.iter().for_each(|(path, text)| write_file(&fx.path("specs").join(path), text));
    fx.ok(&["spec", "import", "specs", "--force"]);
}

/// Returns the proposal's id.
fn propose(bot: &mut Shim, path: &str, content: &str, summary: &str, revises: Option<&str>) -> String {
    bot.call("spec_read", json!({"path": path}));
    let answer =
        bot.ok("spec_propose", json!({"path": path, "content": content, "summary": summary, "proposal": revises}));
    ids(&answer, "prp_").next().unwrap().into()
}

/// One request to the page at `url`, as no browser would send it. Returns the whole reply.
fn raw(url: &str, line: &str, headers: &[&str]) -> String {
    let mut stream = TcpStream::connect(url.trim_start_matches("http://")).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    let host = (!headers.iter().any(|header| header.starts_with("Host:"))).then(|| url.replace("http://", "Host: "));
    let headers: String =
        headers.iter().copied().chain(host.as_deref()).map(|header| format!("{header}\r\n")).collect();
    let form = "Content-Type: application/x-www-form-urlencoded\r\nContent-Length: 0";
    write!(stream, "{line} HTTP/1.1\r\n{headers}{form}\r\nConnection: close\r\n\r\n").unwrap();
    let mut reply = Vec::new();
    stream.read_to_end(&mut reply).unwrap();
    String::from_utf8_lossy_owned(reply)
}

/// The header with which this tab asks.
fn session_of(tab: &Tab) -> String {
    format!("Crewline-Session: {}", text_of(&tab.evaluate("localStorage.session")))
}
