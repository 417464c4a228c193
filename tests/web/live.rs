//! A page that stays open: through updates, restarts, lost replies and a second tab.

use serde_json::json;

use crate::on_both_screens;
use crate::support::shop::*;
use crate::support::*;

#[test]
fn a_restart_under_an_open_page_loses_neither_the_session_nor_what_is_typed() {
    on_both_screens(|browser, screen| {
        let fx = Fixture::new().with_crew(&[]);
        let token = fx.add_external("lead");
        let question = task_id(&fx.run_as(&token, &["ask", "@owner", "Which one?", "--no-wait"]).ok());
        let tab = browser.signed_in(&fx, screen);
        tab.open("/inbox").fill("main textarea", "The second");
        for end in [Fixture::kill_broker, Fixture::stop_broker] {
            end(&fx);
            tab.says("#offline", "The broker is not answering")
                .choose("main", "Answer")
                .says(".error", "not answering");
            let note = format!("Back after {}", fx.broker_pid());
            fx.run_as(&token, &["send", "@owner", &note]).ok();
            tab.call("mouse", json!(["move", 0, 0]));
            tab.says("main", &note);
            assert_eq!(tab.text("#offline"), "");
        }
        tab.choose("main", "Answer").lacks(".error");
        assert_eq!(fx.await_settled(&question)["result"], "The second");
    });
}

#[test]
fn a_page_that_cannot_be_shown_says_why_and_comes_by_itself_once_it_can() {
    let fx = Fixture::new().with_crew(&[]);
    let tab = Browser::start().signed_in(&fx, DESK);
    tab.open("/changes/chg_00000000").says("main", "There is no change").open("/nowhere").says("main", "no such page");
    tab.choose("main", "Go to the board").says("h1", "Board");
    fx.stop_broker();
    tab.click("#to-inbox").says("main", "The broker is not answering");
    fx.start_broker();
    tab.says("h1", "Inbox").evaluate("history.back()");
    tab.says("h1", "Board");
}

#[test]
fn an_action_that_is_sent_again_after_a_lost_reply_takes_effect_once() {
    let fx = Fixture::new().with_crew(&[]);
    fx.add_external("lead");
    let tab = Browser::start().signed_in(&fx, DESK);
    tab.open("/bots/real-test/lead").fill("#send textarea", "Once.").call("loseReply", json!(["**/mail?*"]));
    tab.choose("#send", "Send as a note")
        .says(".error", "not answering")
        .choose("#send", "Send as a note")
        .sees("#toasts p");
    assert_eq!(fx.bodies(), ["Once."]);
}

#[test]
fn an_update_keeps_the_text_the_caret_and_the_button_under_the_pointer() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut lead, tab) = (fx.join("lead"), Browser::start().signed_in(&fx, Screen { height: 1200, ..DESK }));
    lead.note("owner", "A note.");
    tab.open("/inbox").click("main textarea").type_text("Thnks").press("ArrowLeft ArrowLeft ArrowLeft");
    let first = lead.task("owner", "A question, which goes above it.");
    tab.says("main", "A question").type_text("a");
    assert_eq!(tab.value("[id^=reply-text-]"), "Thanks");

    let button = "button:text-is('Mark as read')";
    tab.call("element", json!([button, "hover"]));
    let place = || tab.call("element", json!([button, "boundingBox"]));
    let before = place();
    let second = lead.task("owner", "Another.");
    tab.sees("#held").says("#to-inbox", "2 waiting");
    assert_eq!(place(), before);
    tab.call("mouse", json!(["move", 0, 0]));
    tab.says("main", "Another.");

    // The second click of a double click must not land on the question that has moved up.
    tab.fill(&format!("#answer-text-{first}"), "Yes.").fill(&format!("#answer-text-{second}"), "Not sure yet");
    tab.choose(&format!("#answer-{first}"), "Answer").lacks(&format!("#answer-{first}"));
    for step in ["down", "up"] {
        tab.call("mouse", json!([step, {"clickCount": 2}]));
    }
    tab.says("#toasts", "that click did nothing");
    assert_eq!(fx.task(&second)["status"], "open");
}

#[test]
fn two_tabs_share_drafts_and_neither_acts_on_what_the_other_has_settled() {
    let shop = Shop::new(&[]);
    let (id, mut lead) = (shop.add_file("a"), shop.shim(&shop.add_external_to("shop", "lead")));
    shop.reaches(&id, "needs_owner");
    let one = Browser::start().signed_in(&shop, DESK);
    let (other, path) = (one.sibling(), format!("/changes/{id}"));
    other.open(&path);
    one.open(&path).click(".row button").type_text("Shared.");
    eventually("the other tab has the draft", || other.value(".draft textarea") == "Shared.");
    other.choose(".draft", "Delete");
    one.lacks(".draft").click("#approve");
    other.says("#subject", "merged as").lacks("#approve");

    lead.task("owner", "Which?");
    other.open("/inbox");
    one.open("/inbox").fill("[id^=answer-text]", "Mine.");
    eventually("the other tab has the text", || other.value("[id^=answer-text]") == "Mine.");
    other.fill("[id^=answer-text]", "Theirs.").choose("main", "Answer");
    one.says(".error", "This no longer waits for you").lacks("button:text-is('Answer')");
    assert_eq!(one.value("[id^=answer-text]"), "Mine.");
}

#[test]
fn an_idle_page_makes_no_request_but_the_one_that_waits() {
    let shop = Shop::new(&[]);
    let id = shop.add_file("a");
    shop.reaches(&id, "needs_owner");
    // A merge that is held is tried again whenever the owner looks, which must not count as news.
    shop.git("echo mine > a");
    shop.ok(&["change", "approve", &id]);
    shop.is_told(&id, "a");
    let tab = Browser::start().signed_in(&shop, DESK);
    tab.open(&format!("/changes/{id}")).sees("#retry");
    eventually("the page waits", || tab.requests().last().is_some_and(|url| url.contains("/live?")));
    outlast("2s");
    assert_eq!(tab.requests(), [""; 0]);
}
