//! When a port is open, and which.

use std::net::TcpListener;

use serde_json::{Value, json};

use crate::client::{Client, Rig, Served, address_in};
use crate::support::Era::Modern;
use crate::support::*;

fn url(fx: &Fixture) -> Option<String> {
    fx.json(&["status"])["http"].as_str().map(Into::into)
}

fn turn_on(fx: &Fixture, address: &str) -> String {
    let before = url(fx);
    fx.ok(&["config", "set", "http", address]);
    eventually("HTTP listens", || url(fx).filter(|url| Some(url) != before.as_ref()))
}

#[cfg(target_os = "linux")]
#[test]
fn no_tcp_socket_is_open_unless_the_owner_asks() {
    let fx = Fixture::new().with_crew(&[]);
    let pid = fx.broker_pid();
    let tcp_sockets = || {
        let tables = ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/{pid}/net/{name}")));
        let rows = tables.iter().flatten().flat_map(|table| table.lines());
        let sockets: Vec<_> = rows.map(|row| format!("socket:[{}]", row.split_whitespace().nth(9).unwrap())).collect();
        let open = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten().flat_map(|fd| fd.path().read_link());
        open.filter(|target| sockets.iter().any(|socket| target.as_os_str() == &**socket)).count()
    };
    assert_eq!((url(&fx), tcp_sockets()), (None, 0));
    turn_on(&fx, "0");
    eventually("one port is open", || tcp_sockets() == 1);
    fx.ok(&["config", "unset", "http"]);
    eventually("the port is closed", || url(&fx).is_none() && tcp_sockets() == 0);
}

#[test]
fn the_stored_address_applies_at_once_and_to_a_broker_that_starts_by_itself() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("remote");
    let mut first = Client::connect(&turn_on(&fx, "127.0.0.1:0"), Modern, &token);
    first.begin_wait();
    fx.await_state("remote", "idle");
    let moved = turn_on(&fx, "localhost:0");
    assert_says(&first.answer().body, &["try again"]);
    Client::connect(&moved, Modern, &token).mail();

    fx.stop_broker();
    fx.shim(&token).roster();
    Client::connect(&url(&fx).unwrap(), Modern, &token).mail();
}

#[test]
fn origins_change_without_disturbing_a_wait() {
    let rig = Rig::start();
    let mut waiting = rig.client(Modern);
    waiting.begin_wait();
    let status = || rig.roster(Modern, |post| post.header("host", "crew.test")).status;
    rig.fx.ok(&["config", "set", "origins", "https://crew.test"]);
    eventually("the host is allowed", || status() == 200);
    rig.fx.ok(&["config", "set", "origins", "https://other.test"]);
    eventually("the host is forbidden", || status() == 403);
    rig.fx.ok(&["send", "@remote", "undisturbed"]);
    assert_says(&waiting.answer().text(), &["undisturbed"]);
}

#[test]
fn flags_replace_the_stored_settings_for_one_run() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("remote");
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    fx.run(&["config", "set", "http", &taken.local_addr().unwrap().to_string()]);
    fx.ok(&["config", "set", "origins", "https://stored.test"]);
    let served = Served::with(&fx, &["--http", "0", "--origin", "https://given.test"]);
    assert_eq!(url(&fx), Some(served.url.clone()));
    for (host, status) in [("given.test", 200), ("stored.test", 403)] {
        let mut client = served.client(Modern, &token);
        let post = client.tool("crew_roster", json!({})).header("host", host);
        assert_eq!(client.post(&post).status, status);
    }
}

#[test]
fn a_taken_port_fails_serve_but_not_a_broker_that_only_has_it_stored() {
    let fx = Fixture::new();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    assert_says(&fx.fails(&["serve", "--http", &address]), &["cannot listen on", &address, "in use"]);

    fx.run(&["config", "set", "http", &address]);
    fx.stop_broker();
    let status = fx.json(&["status"]);
    assert_eq!(status["http"], Value::Null);
    assert_says(&fx.log_files(), &[&address, "in use"]);
    assert_says(&text_of(&status["http_problem"]), &[&address, "in use"]);

    drop(taken);
    assert_eq!(address_in(&turn_on(&fx, &address)), address);
    assert_eq!(fx.json(&["status"])["http_problem"], Value::Null);
}

#[test]
fn a_bad_address_or_origin_is_refused_and_leaves_the_running_broker_alone() {
    let rig = Rig::start();
    let pid = rig.fx.broker_pid();
    assert_says(&rig.fx.fails(&["serve", "--replace", "--http", "localhost"]), &["localhost", "127.0.0.1:8787"]);
    assert_says(&rig.fx.fails(&["serve", "--replace", "--origin", "*"]), &["not an origin"]);
    assert_says(&rig.fx.fails(&["serve", "--http", "0"]), &["already runs", "--replace"]);
    assert_says(&rig.fx.fails(&["config", "set", "http", "localhost"]), &["localhost"]);
    assert_says(&rig.fx.fails(&["config", "set", "origins", "crew.test"]), &["crew.test"]);
    assert_eq!(rig.fx.broker_pid(), pid);
}
