//! Each limit, at it, just past it and at ten times, against a broker that dies if it swells.

use std::fs;
use std::io::Write;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::linux::*;
use crate::support::*;

const KIB: usize = 1024;
const MIB: usize = KIB * KIB;
const MEMORY: usize = 48 * MIB;

/// A raw connection starts no other broker, so its replies show that this one has stayed under its cap.
fn capped_broker(flags: &[&str]) -> (Fixture, RawSocket, String) {
    let fx = Fixture::new().with_crew(flags);
    let (token, _) = (fx.add_external("sender"), fx.add_external("reader"));
    limit(&fx, fx.broker_pid(), "data", MEMORY);
    let socket = fx.raw_socket();
    (fx, socket, token)
}

#[track_caller]
fn assert_refused(reply: &Value, limit: &str) {
    assert_says(&text_of(&reply["outcome"]["Err"]["refused"]), &[limit]);
}

/// Gives how many were accepted. The rest must be refused with the limit's name.
#[track_caller]
fn flood(socket: &mut RawSocket, token: &str, hundreds: usize, limit: &str) -> usize {
    let hundred = |_| {
        (0..100).for_each(|_| socket.send(&note(token, "reader", "More.")));
        let refusals: Vec<Value> = (0..100).map(|_| socket.reply()).filter(|reply| !accepted(reply)).collect();
        refusals.iter().for_each(|reply| assert_refused(reply, limit));
        100 - refusals.len()
    };
    (0..hundreds).map(hundred).sum()
}

#[test]
fn a_body_a_deadline_and_a_request_stop_at_their_limits() {
    let (fx, mut socket, token) = capped_broker(&[]);
    let mut try_around = |most: usize, name, frame: &dyn Fn(usize) -> String| {
        for size in [most - 1, most, most + 1, 10 * most] {
            socket.write(format!("{}\n", frame(size)).as_bytes());
            let reply = socket.reply();
            if size <= most { assert!(accepted(&reply), "{size}: {reply}") } else { assert_refused(&reply, name) }
        }
    };
    try_around(256 * KIB, "256 KiB", &|bytes| note(&token, "reader", &"x".repeat(bytes)).to_string());
    try_around(10_080, "10080", &|minutes| {
        let task = json!({"to": "reader", "body": minutes, "deadline_minutes": minutes});
        RawSocket::tool_frame(&token, "send_message", task).to_string()
    });
    try_around(2 * MIB, "2 MiB", &|bytes| {
        let frame = note(&token, "reader", "Padded.").to_string();
        " ".repeat(bytes - frame.len()) + &frame
    });
    assert_eq!(fx.log().len(), 6);
}

#[test]
fn a_line_with_no_end_is_not_kept() {
    let (_fx, mut socket, token) = capped_broker(&[]);
    socket.write(&vec![b'x'; 2 * MEMORY]);
    assert_refused(&socket.reply(), "2 MiB");
    socket.write(b"\n");
    assert!(accepted(&socket.exchange(&note(&token, "reader", "Still there."))));
}

#[test]
fn ten_times_the_rate_is_refused() {
    let (_fx, mut socket, token) = capped_broker(&[]);
    let started = std::time::Instant::now();
    assert_eq!(flood(&mut socket, &token, 6, ""), 600);
    let more = flood(&mut socket, &token, 54, "600 sends a minute");
    assert!(more as u64 <= 600 * (started.elapsed().as_secs() / 60), "{more} more were accepted");
}

#[test]
#[ignore = "100,000 calls: part of `just torture`"]
fn ten_times_a_full_mailbox_is_refused() {
    let (_fx, mut socket, token) = capped_broker(&["--sends-per-minute", "0"]);
    assert_eq!(flood(&mut socket, &token, 1000, "10000"), 10_000);
}

#[test]
fn a_bot_that_floods_and_never_reads_holds_up_nobody_else() {
    let (fx, mut socket, token) = capped_broker(&[]);
    let hog = fx.add_external("hog");
    fx.run_with_input(&["ask", "@hog", "-", "--no-wait"], &"x".repeat(200 * KIB)).ok();
    let mut clogged = UnixStream::connect(fx.socket_path()).unwrap();
    clogged.set_write_timeout(Some(std::time::Duration::from_secs(1))).unwrap();
    let large_reply = || format!("{}\n", RawSocket::tool_frame(&hog, "my_tasks", json!({"role": "assigned"})));
    let taken = (0..100_000).take_while(|_| clogged.write_all(large_reply().as_bytes()).is_ok()).count();
    assert!(taken < 100_000, "the broker reads calls whose replies it cannot send");

    let mut reader = fx.shim(&fx.new_token("reader"));
    assert!(accepted(&socket.exchange(&note(&token, "reader", "Past the hog."))));
    reader.mail_until("Past the hog.");
}

#[test]
fn long_traffic_leaves_the_logs_the_write_ahead_log_and_memory_bounded() {
    let (fx, mut socket, token) = capped_broker(&["--sends-per-minute", "0"]);
    let (body, logged) = ("x".repeat(128 * KIB), fx.log_files().len());
    for _ in 0..3 * MEMORY / 2 / body.len() {
        assert!(accepted(&socket.exchange(&note(&token, "reader", &body))));
        assert!(fs::metadata(fx.database().with_extension("db-wal")).unwrap().len() <= 8 * MIB as u64);
    }
    assert_eq!(fx.log_files().len(), logged);

    fx.stop_broker();
    let logs = fx.private().join("logs");
    (1..=28).for_each(|day| write_file(&logs.join(format!("broker.2020-02-{day:02}.log")), "old"));
    fx.start_broker();
    assert!(files_under(&logs).len() <= 7);
}
