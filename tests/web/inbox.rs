//! Answering what waits for the owner.

use serde_json::json;

use crate::support::*;
use crate::{on_both_screens, runs_commands};

#[test]
fn an_approval_shows_its_exact_command_and_is_approved_denied_or_granted_for_good() {
    let model = Model::start(runs_commands);
    let fx = Fixture::new().on_model(&model).with_crew(&[NO_SANDBOX]);
    fx.add_claude("bot");
    on_both_screens(|browser, screen| {
        let tab = browser.signed_in(&fx, screen);
        tab.click("#to-inbox").says("h1", "Inbox");
        let task = fx.ask("bot", "Run: printenv TERM  # *not* <b>bold</b>", &[]);
        tab.sees(".command").says("#to-inbox", "1 waiting");
        assert_says(
            &text_of(&tab.evaluate("document.querySelector('.command').textContent")),
            &["printenv TERM  # *not* <b>bold</b>"],
        );
        assert_eq!(tab.evaluate("document.title"), "(1) Inbox · crewline");
        tab.choose("main", "Approve").lacks(".command");
        assert_says(&text_of(&fx.await_settled(&task)["result"]), &["dumb"]);

        let task = fx.ask("bot", "Run: printenv HOME", &[]);
        tab.fill("[id^=reason-]", "Not today.").press("Control+Enter").lacks(".command");
        assert_says(&text_of(&fx.await_settled(&task)["result"]), &["denied", "Not today."]);

        let task = fx.ask("bot", "Run: printenv PATH", &[]);
        tab.choose("main", "Approve always").says("#toasts", "From now on");
        fx.await_settled(&task);
        fx.ok(&["bot", "grants", "@bot", "--revoke", &text_of(&fx.bot("bot")["settings"]["grants"][0])]);
    });
}

#[test]
fn questions_results_and_notes_are_each_dealt_with_in_place() {
    on_both_screens(|browser, screen| {
        let fx = Fixture::new().with_crew(&[]);
        let (mut lead, tab) = (fx.join("lead"), browser.signed_in(&fx, screen));
        let item = |text: &str| format!(".item:has-text({text:?})");
        let [which, budget] = ["Which **database**?", "More budget?"].map(|text| lead.task("owner", text));
        lead.note("owner", "Good morning.");
        tab.open("/inbox").says(".prose strong", "database");
        tab.fill(&format!("#answer-text-{which}"), "Staging.").choose(&item("Which"), "Answer").lacks(&item("Which"));
        tab.fill(&format!("#answer-text-{budget}"), "No.").choose(&item("budget"), "Decline").lacks(&item("budget"));
        assert_holds(&fx.task(&which), &json!({"status": "done", "result": "Staging."}), "the answer");
        assert_holds(&fx.task(&budget), &json!({"status": "failed", "result": "No."}), "the refusal");
        tab.fill("[id^=reply-text-]", "And to you.").choose("main", "Mark as read");
        tab.says("#question", "not sent what you typed")
            .choose("#question", "Go back")
            .choose("main", "Reply")
            .says("main", "Nothing waits for you");
        lead.mail_until("And to you.");

        for result in ["First result.", "Second result.", "Third result."] {
            lead.complete(&fx.ask("lead", result, &[]), result);
        }
        tab.says("main", "Third result.").choose(&item("First"), "Mark as read").lacks(&item("First"));
        tab.choose("main", "Mark these 2 as read").says("main", "Nothing waits for you");
    });
}

#[test]
fn undelivered_mail_is_sent_again_or_dismissed() {
    on_both_screens(|browser, screen| {
        let fx = Fixture::new().with_crew(&[]);
        let (tab, mut reader) = (browser.signed_in(&fx, screen), fx.join("reader"));
        tab.open("/inbox");
        for (body, action) in [("Poison.", "Send again"), ("Venom.", "Dismiss")] {
            fx.ok(&["send", "@reader", body]);
            // Each new token ends a client that has not confirmed it.
            for _ in 0..8 {
                reader.mail_until(body);
                reader = fx.shim(&fx.new_token("reader"));
            }
            tab.says("#group-3", body).choose("#group-3", action).lacks("#group-3");
            assert_eq!(reader.mail().contains(body), action == "Send again");
            reader.drain();
        }
    });
}
