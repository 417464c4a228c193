//! What becomes of the last mail of a client that leaves, and lines that the shim cannot read.

use std::io::Write;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::*;

fn my_tasks_line() -> String {
    let meta = json!({"io.modelcontextprotocol/protocolVersion": "2026-07-28", "io.modelcontextprotocol/clientCapabilities": {}});
    json!({"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "my_tasks", "_meta": meta}})
        .to_string()
}

#[test]
fn mail_that_a_client_never_read_from_its_pipe_comes_again() {
    for closes_first in [true, false] {
        let fx = Fixture::new().with_crew(&[]);
        let token = fx.add_external("bot");
        fx.ok(&["send", "@bot", "Unread."]);
        let mut command = fx.command(&["mcp"]);
        let mut shim =
            command.env("CREWLINE_TOKEN", &token).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let _unread = shim.stdout.take().filter(|_| !closes_first);
        writeln!(shim.stdin.as_ref().unwrap(), "{}", my_tasks_line()).unwrap();
        fx.await_delivery("Unread.", "handed");
        shim.wait().unwrap();
        assert_says(&fx.shim(&token).mail_until("Unread."), &["repeat"]);
    }
}

#[test]
fn a_client_that_ends_its_shim_with_a_signal_has_had_its_mail() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("bot");
    fx.ok(&["send", "@bot", "Read."]);
    let mut shim = fx.shim(&token);
    shim.mail_until("Read.");
    kill(Pid::from_raw(shim.pid().cast_signed()), Signal::SIGINT).unwrap();
    assert!(shim.close().success());
    assert_omits(&fx.shim(&token).mail(), &["Read."]);
    assert_eq!(fx.await_delivery("Read.", "received")["failed_attempts"], 0);
}

#[test]
fn a_line_that_cannot_be_read_is_answered() {
    let fx = Fixture::new().with_crew(&[]);
    let mut shim = fx.join("bot");
    shim.write(br#"{"jsonrpc":"2.0","id":900,"method":"tools/call","params":{"name":"x","arguments":{"a":"\ud83d"}}}"#);
    shim.write(b"\n");
    assert_eq!(shim.response(900)["error"]["code"], -32700);

    let answers = Running::with_input(&mut fx.command(&["mcp"]), format!("{{bad\n\n{}\n", my_tasks_line()).as_bytes());
    let answers = answers.finish().json_lines();
    assert_eq!((&answers[0]["id"], &answers[0]["error"]["code"]), (&Value::Null, &json!(-32700)));
    assert_eq!((answers.len(), &answers[1]["id"]), (2, &json!(1)));
}

#[test]
fn many_waits_do_not_hold_up_other_calls() {
    let fx = Fixture::new().with_crew(&[]);
    let mut shim = fx.join("bot");
    for _ in 0..100 {
        shim.begin("my_tasks", json!({"wait_seconds": 3600}));
    }
    assert_says(&shim.roster(), &["@bot"]);
}
