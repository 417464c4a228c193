//! Mail for bots that pull it: in order, at least once, and confirmed.

use serde_json::json;

use crate::support::*;

#[test]
fn mail_is_received_only_once_the_bots_next_call_confirms_it() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut sender, mut reader) = (fx.join("sender"), fx.join("reader"));
    let state = || fx.log()[0]["delivery"].clone();
    let answer = sender.note("reader", "Lunch is ready.");
    assert_says(&answer, &[&text_of(&fx.log()[0]["id"]), "@reader"]);

    let roster = reader.roster();
    assert_says(&roster, &["my_tasks"]);
    assert_omits(&roster, &["Lunch is ready."]);
    assert_eq!(state(), "waiting");

    let mail = reader.mail();
    assert_says(envelopes(&mail)[0], &["from @sender", CREW]);
    assert_says(&mail, &["Lunch is ready."]);
    assert_omits(&mail, &["repeat"]);
    assert_eq!(state(), "handed");

    assert_omits(&reader.mail(), &["Lunch is ready."]);
    assert_eq!(state(), "received");
}

#[test]
fn a_wait_ends_when_mail_arrives_or_its_time_is_up() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut sender, mut reader) = (fx.join("sender"), fx.join("reader"));
    assert_eq!(envelopes(&reader.ok("my_tasks", json!({"wait_seconds": 1}))), [""; 0]);

    let waiting = reader.begin("my_tasks", json!({"wait_seconds": 3600}));
    fx.await_state("reader", "idle");
    sender.note("reader", "Wake up.");
    assert_says(&reader.finish(waiting).text, &["Wake up."]);
}

#[test]
fn a_burst_of_notes_arrives_whole_and_in_order_twins_too() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut sender, mut reader) = (fx.join("sender"), fx.join("reader"));
    let bodies: Vec<String> = (0..100).map(|n| format!("note {}.", n / 2)).chain(["the last".into()]).collect();
    for body in &bodies {
        sender.note("reader", body);
    }
    let mail = reader.mail_until("the last");
    assert_in_order(&mail, &bodies);
    assert_eq!(envelopes(&mail).len(), bodies.len());
}

#[test]
fn mail_waits_for_a_stopped_bot_and_the_sender_is_told() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut sender, mut reader) = (fx.join("sender"), fx.join("reader"));
    fx.ok(&["bot", "stop", "@reader"]);
    assert_says(&sender.note("reader", "For later."), &["stopped"]);
    assert_omits(&reader.call("my_tasks", json!({})).text, &["For later."]);

    fx.ok(&["bot", "start", "@reader"]);
    reader.mail_until("For later.");
    assert_eq!(fx.log()[0]["failed_attempts"], 0);
}

#[test]
fn mail_handed_to_a_shim_that_is_killed_comes_again_marked_as_a_repeat() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("reader");
    fx.ok(&["send", "@reader", "Do not lose this."]);
    let mut doomed = fx.shim(&token);
    doomed.mail_until("Do not lose this.");
    doomed.kill();

    assert_says(&fx.shim(&token).mail_until("Do not lose this."), &["repeat"]);
    assert!(fx.log()[0]["failed_attempts"].as_u64() >= Some(1));
}

#[test]
fn the_next_generation_gets_what_the_last_never_confirmed() {
    let fx = Fixture::new().with_crew(&[]);
    let mut old = fx.join("reader");
    fx.ok(&["send", "@reader", "Confirmed in time."]);
    old.mail_until("Confirmed in time.");
    fx.ok(&["send", "@reader", "Never confirmed."]);
    old.mail_until("Never confirmed.");

    let mut new = fx.shim(&fx.new_token("reader"));
    let mail = new.mail_until("Never confirmed.");
    assert_says(&mail, &["repeat"]);
    assert_omits(&mail, &["Confirmed in time."]);
    assert_eq!(fx.log()[1]["failed_attempts"], 1);
}

#[test]
fn a_client_that_starts_a_shim_for_each_call_sees_its_mail_once() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("reader");
    fx.ok(&["send", "@reader", "Once is enough."]);
    let mut first = fx.shim(&token);
    first.mail_until("Once is enough.");
    assert!(first.close().success());

    assert_omits(&fx.shim(&token).mail(), &["Once is enough."]);
    assert_eq!(fx.await_delivery("Once is enough.", "received")["failed_attempts"], 0);
}

#[test]
fn a_cancelled_call_takes_no_mail_with_it() {
    let fx = Fixture::new().with_crew(&[]);
    let mut reader = fx.join("reader");
    let waiting = reader.begin("my_tasks", json!({"wait_seconds": 600}));
    fx.await_state("reader", "idle");
    reader.cancel(waiting);
    fx.await_state("reader", "away");
    fx.ok(&["send", "@reader", "After the cancellation."]);
    assert_omits(&reader.mail_until("After the cancellation."), &["repeat"]);
    assert!(!reader.answered(waiting));

    // The client gives up just as the reply is on its way.
    fx.ok(&["send", "@reader", "Crossed in the post."]);
    let crossed = reader.begin("my_tasks", json!({}));
    reader.finish(crossed);
    reader.cancel(crossed);
    fx.await_delivery("Crossed in the post.", "waiting");
    reader.mail_until("Crossed in the post.");
}

#[test]
fn a_cancellation_outweighs_the_receipt_that_a_parallel_call_gave() {
    let fx = Fixture::new().with_crew(&[]);
    let mut reader = fx.join("reader");
    for (body, parallel) in [("Short.".into(), "crew_roster"), (format!("Long. {}", "x".repeat(30_000)), "my_tasks")] {
        fx.ok(&["send", "@reader", &body]);
        let dropped = reader.begin("my_tasks", json!({}));
        reader.finish(dropped);
        reader.ok(parallel, json!({}));
        reader.cancel(dropped);
        fx.await_delivery(&body, "waiting");
        assert_says(&reader.mail(), &[&body[..6], "repeat"]);
    }
}

/// Frames that are written together reach the store in one transaction.
#[test]
fn a_wait_that_ends_just_as_mail_comes_strands_none() {
    let fx = Fixture::new().with_crew(&[]);
    let [sender, token] = ["sender", "reader"].map(|name| fx.add_external(name));
    let mut reader = fx.shim(&token);
    let orders = ["wait cancel send", "wait send cancel", "send wait cancel", "wait send", "send wait"];
    for (round, order) in orders.iter().cycle().take(50).enumerate() {
        let body = format!("Note {round}, {order}.");
        let wait = RawSocket::tool_frame(&token, "my_tasks", json!({"wait_seconds": 3600}));
        let frames = order.split(' ').map(|step| match step {
            "wait" => wait.clone(),
            "cancel" => RawSocket::frame(&token, json!({"bot": {"cancel": wait["id"]}})),
            _ => RawSocket::tool_frame(&sender, "send_message", json!({"to": "reader", "body": body})),
        });
        let mut socket = fx.raw_socket();
        socket.write(frames.map(|frame| format!("{frame}\n")).collect::<String>().as_bytes());
        // Without a cancellation, the wait ends with its connection.
        if order.contains("cancel") {
            (0..3).for_each(|_| drop(socket.reply()));
        }
        drop(socket);
        eventually(&body, || reader.mail().contains(&body));
    }
}

#[test]
fn two_shims_with_one_token_see_each_message_once_between_them() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("reader");
    let mut sender = fx.join("sender");
    let mut shims = [fx.shim(&token), fx.shim(&token)];
    let mut read = String::new();
    for round in 0..30 {
        sender.note("reader", &format!("note {round}."));
        let calls = shims.each_mut().map(|shim| shim.begin("my_tasks", json!({})));
        for (shim, call) in shims.iter_mut().zip(calls) {
            read += &(shim.finish(call).text + "\n");
        }
    }
    eventually("all mail is confirmed", || {
        read.extend(shims.iter_mut().map(|shim| shim.mail() + "\n"));
        fx.log().iter().all(|line| line["delivery"] == "received")
    });
    for round in 0..30 {
        assert_eq!(read.matches(&format!("note {round}.")).count(), 1, "note {round} in:\n{read}");
    }
}

#[test]
fn a_message_that_never_gets_through_dies_with_everyone_told_and_can_be_retried() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut sender, mut reader) = (fx.join("sender"), fx.join("reader"));
    let answer = sender.note("reader", "Poison.");
    let id = ids(&answer, "msg_").next().unwrap();
    for attempt in 1..=8 {
        reader.mail_until("Poison.");
        if attempt == 8 {
            sender.note("reader", "Behind it.");
        }
        reader = fx.shim(&fx.new_token("reader"));
    }

    assert_eq!(fx.await_delivery("Poison.", "dead")["failed_attempts"], 8);
    assert_omits(&reader.mail_until("Behind it."), &["Poison."]);
    assert_says(&sender.mail_until(id), &["@reader"]);
    assert!(fx.inbox().iter().any(|line| line.to_string().contains(id)));

    fx.ok(&["retry", id]);
    reader.mail_until("Poison.");
    reader.mail();
    fx.await_delivery("Poison.", "received");
}

#[test]
fn mail_and_tasks_survive_kill_9_of_the_broker() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut lead, mut helper) = (fx.join("lead"), fx.join("helper"));
    lead.note("helper", "Handed over before the crash.");
    helper.mail_until("Handed over before the crash.");
    helper.kill();
    let broker = fx.broker_pid();
    let task = lead.task("helper", "Accepted just before the crash.");
    processes::kill(broker);

    let mut helper = fx.shim(&fx.new_token("helper"));
    let mail = helper.mail_until("from @lead") + &helper.mail();
    assert_in_order(&mail, ["Handed over before the crash.", &task, "Accepted just before the crash."]);
    assert_says(envelopes(&mail)[0], &["repeat"]);

    let broker = fx.broker_pid();
    helper.complete(&task, "Completed just before the next.");
    processes::kill(broker);
    lead.mail_until("Completed just before the next.");
}

#[test]
fn sends_in_flight_when_the_broker_is_killed_each_take_effect_once() {
    let fx = Fixture::new().with_crew(&[]);
    let mut sender = fx.join("sender");
    fx.add_external("reader");
    let broker = fx.broker_pid();
    let bodies: Vec<String> = (0..200).map(|n| format!("note {n:03}")).collect();
    let calls: Vec<u64> =
        bodies.iter().map(|body| sender.begin("send_message", json!({"to": "reader", "body": body}))).collect();
    assert!(!sender.finish(calls[0]).is_error);
    processes::signal(broker, nix::sys::signal::Signal::SIGKILL);

    for &call in &calls[1..] {
        let result = sender.finish(call);
        assert!(!result.is_error, "{result:?}");
    }
    let mut stored: Vec<String> = fx.log().iter().map(|line| text_of(&line["body"])).collect();
    stored.sort();
    assert_eq!(stored, bodies);
}

#[test]
fn a_repeated_call_takes_effect_once_even_across_a_crash() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("sender");
    fx.add_external("reader");
    let frame = RawSocket::tool_frame(&token, "send_message", json!({"to": "reader", "body": "Only once."}));

    let mut socket = fx.raw_socket();
    socket.send(&frame);
    socket.send(&frame);
    let mut replies = vec![socket.reply(), socket.reply(), fx.raw_socket().exchange(&frame)];
    fx.kill_broker();
    fx.start_broker();
    replies.push(fx.raw_socket().exchange(&frame));

    let [line] = &fx.log()[..] else { panic!("expected one message") };
    for reply in replies {
        assert_says(&text_of(&reply["outcome"]["Ok"]["text"]), &[&text_of(&line["id"])]);
    }
}
