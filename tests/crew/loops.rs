//! The note budget stops chatter, and only chatter.

use serde_json::json;

use crate::support::*;

const NAMES: [&str; 3] = ["ann", "ben", "cat"];

/// Each bot reads its mail and thanks the next, for up to 60 notes. Gives how many went, and the refusal.
fn thank_in_a_ring(bots: &mut [Shim]) -> (usize, Option<String>) {
    let size = bots.len();
    for sent in 0..60 {
        let bot = &mut bots[sent % size];
        bot.mail();
        let answer = bot.call("send_message", json!({"to": NAMES[(sent + 1) % size], "body": "Thanks!"}));
        if answer.is_error {
            return (sent, Some(answer.text));
        }
    }
    (60, None)
}

fn ring(fx: &Fixture, size: usize) -> Vec<Shim> {
    NAMES[..size].iter().map(|name| fx.join(name)).collect()
}

#[test]
fn bots_that_thank_each_other_are_stopped_and_the_owner_is_told_once() {
    for size in [2, 3] {
        let fx = Fixture::new().with_crew(&[]);
        let mut bots = ring(&fx, size);
        let (sent, refusal) = thank_in_a_ring(&mut bots);
        // The first note answers nothing.
        assert!(matches!(sent, 20 | 21), "{sent} notes went round a ring of {size}");
        assert_says(&refusal.unwrap(), &["20", "note"]);

        let stuck = &mut bots[sent % size];
        for _ in 0..3 {
            stuck.refused("send_message", json!({"to": NAMES[(sent + 1) % size], "body": "Thanks again!"}));
        }
        let notices = fx.notices_to("owner");
        assert_eq!(notices.len(), 1, "{notices:?}");
        assert_says(&notices[0], &[NAMES[sent % size]]);
    }
}

#[test]
fn a_word_from_the_owner_a_task_or_a_result_starts_the_count_afresh() {
    for fresh_start in ["owner", "task", "result"] {
        let fx = Fixture::new().with_crew(&["--note-budget", "4"]);
        let mut bots = ring(&fx, 2);
        let mut outsider = fx.join("outsider");
        let (sent, _) = thank_in_a_ring(&mut bots);
        assert!(matches!(sent, 4 | 5), "{sent} notes went");
        let (name, stuck) = (NAMES[sent % 2], &mut bots[sent % 2]);

        match fresh_start {
            "owner" => fx.ok(&["send", &format!("@{name}"), "Carry on."]),
            "task" => outsider.task(name, "Real work."),
            _ => outsider.complete(&stuck.task("outsider", "Real work."), "Done."),
        };
        stuck.mail();
        stuck.note(NAMES[(sent + 1) % 2], &format!("Free again after the {fresh_start}."));
    }
}

#[test]
fn a_budget_of_zero_lifts_the_limit() {
    let fx = Fixture::new().with_crew(&["--note-budget", "0"]);
    assert_eq!(thank_in_a_ring(&mut ring(&fx, 2)), (60, None));
}

#[test]
fn a_lead_may_hand_out_200_tasks_one_after_another() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut lead, mut helper) = (fx.join("lead"), fx.join("helper"));
    for n in 0..200 {
        let task = lead.task("helper", &format!("Job {n}."));
        helper.mail_until(&task);
        helper.note("lead", "On it.");
        helper.complete(&task, &format!("Result {n}."));
        lead.mail_until(&format!("Result {n}."));
    }
    assert!(fx.tasks().iter().all(|task| task["status"] == "done" && task["hops"] == 1));
    assert_eq!(fx.notices_to("owner"), [""; 0]);
}
