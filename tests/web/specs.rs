//! Reading specs, and reviewing proposals.

use serde_json::json;

use crate::support::*;
use crate::{import, on_both_screens, propose};

const AUTH: &str =
    "# Auth\n\nTokens last one hour.\n\nSee [the logs](../log%20files.md#how-long).\n\nPasswords are hashed.\n";

fn crew() -> Fixture {
    let fx = Fixture::new().with_crew(&["--specs"]);
    import(&fx, &[("api/auth.md", AUTH), ("log files.md", "# Logs\n\n## How long\n\nKept for a week.\n")]);
    fx
}

#[test]
fn links_backlinks_search_and_history_lead_to_approved_text_only() {
    let fx = crew();
    import(&fx, &[("api/auth.md", &AUTH.replace("one hour", "two hours"))]);
    let id = propose(&mut fx.join("writer"), "api/auth.md", &AUTH.replace("hashed", "unguarded"), "Loosen", None);
    let unapproved = text_of(&fx.json(&["spec", "proposals"])[0]["commit"]);
    on_both_screens(|browser, screen| {
        let tab = browser.signed_in(&fx, screen);
        tab.click("#to-specs").choose("main", "Auth").says("#document", "two hours").says("#related", &id);
        assert_omits(&tab.text("main"), &["unguarded"]);
        tab.choose("#document", "the logs")
            .says(":target, #heading-how-long", "How long")
            .choose("#related", "api/auth.md");
        tab.choose("#subject", "History").click("#versions a >> nth=1").says("#document", "one hour");
        tab.says("#subject", "A later one may have replaced it");
        tab.open("/specs").fill("#search", "week kept").press("Enter").says(".rows", "log files.mdKept for a week.");
        tab.fill("#search", "unguarded").press("Enter").says("main", "No spec holds all");
        tab.open(&format!("/specs/real-test/api/auth.md?rev={unapproved}")).says("main", "is not an approved revision");
    });
}

#[test]
fn a_proposal_is_commented_on_in_rendered_form_revised_and_approved_and_another_rejected() {
    on_both_screens(|browser, screen| {
        let fx = crew();
        let (mut writer, tab) = (fx.join("writer"), browser.signed_in(&fx, screen));
        let id = propose(&mut writer, "api/auth.md", &AUTH.replace("one hour", "**a year**"), "Last longer", None);
        tab.open("/inbox")
            .choose("main", "Review")
            .says("#subject", "This text is not approved")
            .says(".added", "a year");
        tab.choose("#toolbar", "Rendered").says(".passage.removed", "one hour").says(".passage.added strong", "a year");
        assert_eq!([".passage.added", ".passage.removed", ".passage.same"].map(|kind| tab.count(kind)), [1, 1, 3]);
        tab.click(".passage.added button").type_text("Too long.").click("#send-comments").lacks(".draft");
        let thread = ids(&writer.mail_until("Too long."), "thr_").next().unwrap().to_owned();

        tab.fill(".note textarea", "A day at");
        writer.ok("spec_comment", json!({"proposal": id, "thread": thread, "body": "How long, then?"}));
        tab.says(".passage.added + .notes", "How long, then?").type_text(" most.").choose(".note", "Reply");
        writer.mail_until("A day at most.");
        propose(&mut writer, "api/auth.md", &AUTH.replace("one hour", "a day"), "Last longer", Some(&id));
        tab.sees("#revised").click("#approve").says(".error", "not the one you saw");
        tab.click(".passage.added button").type_text("Was bold.").choose("#revised", "Show it");
        tab.says(".passage.added", "a day").choose(".note", "Resolve").says(".note", "resolved");
        tab.says(".draft", "an earlier commit").click("#send-comments").lacks(".draft");
        assert_says(&writer.mail_until("Was bold."), &["Tokens last a year."]);
        tab.click("#approve").says("#subject", "approved").lacks("#review");
        assert_says(&fx.ok(&["spec", "read", "api/auth.md"]), &["a day"]);

        let id = propose(&mut writer, "new.md", "# New\n", "Add one", None);
        tab.open(&format!("/proposals/{id}")).fill("#review textarea", "Not needed.").click("#reject");
        tab.choose("#question", "Reject").says("#subject", "rejected").lacks("#review");
        writer.mail_until("Not needed.");
    });
}
