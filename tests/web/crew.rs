//! Bots, tasks, mail and spend.

use serde_json::json;

use crate::on_both_screens;
use crate::support::*;

#[test]
fn a_bot_is_given_a_task_watched_stopped_and_started_and_its_spend_is_charted() {
    on_both_screens(|browser, screen| {
        let gate = Gate::default();
        let model = Model::start({
            let gate = gate.clone();
            move |request| match request.last_tool() {
                None if request.shown.contains("Look around") => {
                    Reply::tool("Bash", json!({"command": "echo looking"}))
                }
                Some("Bash") => Reply::complete(&request.last_task(), "All is well.").after(&gate),
                _ => Reply::end_turn(),
            }
        });
        let fx = Fixture::new().on_model(&model).with_crew(&[NO_SANDBOX]);
        fx.add_claude("bot");
        let tab = browser.signed_in(&fx, screen);
        tab.click("#to-crew").choose("main", "Pause crew").says("h2", "paused").choose("main", "Resume crew");
        tab.choose("main", "Stop").says(".rows", "stopped").choose("main", "@bot").says("main", "No steps yet");
        tab.fill("#send textarea", "Look around").choose("#send", "Send as a task").says("#subject", "1 open task");
        tab.choose("#subject", "Start").says("#steps", "echo looking").says("#subject", "working");
        gate.open();
        tab.says("#steps", "All is well.").fill("#send textarea", "Thanks.").choose("#send", "Send as a note");
        fx.await_delivery("Thanks.", "received");
        fx.await_state("bot", "idle");

        let spent = crewline_shared::text::dollars(fx.json(&["spend"])["crews"][0]["cost_usd"].as_f64().unwrap());
        assert_ne!(spent, "$0.00");
        tab.open("/spend")
            .says(".cap", &format!("{spent} of its cap of $50.00"))
            .says("#shares", &format!("@bot{spent}"));
        tab.says("#chart li:last-child", &spent)
            .choose("#toolbar", "30 days")
            .says("#toolbar", &format!("{spent} in 30 days"));
        tab.fill(".cap input", "0.0001").choose(".cap", "Set cap").sees(".cap-line").click("#to-board");
        tab.says("#hold-ups", "has reached its daily cap");
    });
}

#[test]
fn tasks_form_a_tree_and_can_be_added_to_and_cancelled() {
    on_both_screens(|browser, screen| {
        let fx = Fixture::new().with_crew(&[]);
        let [mut lead, mut helper] = ["lead", "helper"].map(|name| fx.join(name));
        let whole = fx.ask("lead", "Ship it", &[]);
        lead.mail();
        let part = lead.task("helper", "Test it");
        let tab = browser.signed_in(&fx, screen);
        tab.open("/tasks").says(".depth-0", "Ship it").says(".depth-1", "Test it open @lead → @helper");
        tab.choose("main", "Ship it").fill("#answering textarea", "By Friday.").choose("main", "Add to the task");
        lead.mail_until("By Friday.");
        // A form takes no click until the page has heard back.
        tab.lacks("form[aria-busy]")
            .choose("#answering", "Cancel the task")
            .choose("#question", "Cancel the task")
            .says(".depth-1", "cancelled");
        assert_eq!([&whole, &part].map(|task| fx.task(task)["status"].clone()), ["cancelled"; 2]);
        helper.drain();
    });
}

#[test]
fn mail_is_searched_and_paged_and_a_chosen_crew_stays_chosen() {
    let fx = Fixture::new().with_crew(&["--note-budget", "0"]);
    let mut lead = fx.join("lead");
    fx.add_external("helper");
    (0..60).for_each(|n| drop(lead.note("helper", &format!("Note {n} & \"more\" #{}", n % 2))));
    fx.ok(&["crew", "add", "C# team"]);
    fx.add_external_to("C# team", "C++");
    fx.ok(&["send", "@c++", "Elsewhere"]);
    on_both_screens(|browser, screen| {
        let tab = browser.signed_in(&fx, screen);
        tab.open("/mail").says("#mail li >> nth=0", "Elsewhere").fill("#search", "& \"more\" #").press("Enter");
        tab.says("#mail li >> nth=0", "Note 59").choose("main", "Older").says("#mail li >> nth=0", "Note 9 ");
        assert_eq!(tab.reload().count("#mail li"), 10);
        tab.fill("#search", "zebra").press("Enter").says("main", "No message holds that text");
        tab.click("#crew-menu summary").choose("#crew-menu", "C# team").choose("main", "@c++").says("h1", "@c++");
        tab.click("#to-crew").choose("#tabs", "Mail").says("#mail", "Elsewhere");
        assert_eq!(tab.count("#mail li"), 1);
    });
}
