use serde_json::json;

use crate::support::{Fixture, Model, Reply, assert_omits, assert_says, eventually, text_of};
use crate::{AUTH, crew_with_specs, first_id, import, propose, read};

#[test]
fn a_proposal_reaches_a_second_claude_code_bot_only_after_review() {
    let model = Model::start(|request| {
        let propose = |lifetime, proposal| {
            let content = AUTH.replace("one hour", lifetime);
            Reply::crew_tool(
                "spec_propose",
                json!({"path": "api/auth.md", "content": content, "summary": "Shorter", "proposal": proposal}),
            )
        };
        let id = |prefix| first_id(&request.conversation, prefix);
        match &request.shown {
            shown if shown.contains("Shorten the tokens") => propose("half an hour", None),
            shown if shown.contains("Make it 15") => propose("15 minutes", Some(id("prp_"))),
            shown if shown.contains("revision 2") => {
                Reply::crew_tool("spec_comment", json!({"proposal": id("prp_"), "thread": id("thr_"), "body": "Done."}))
            }
            shown if shown.contains("Read the spec") => Reply::crew_tool("spec_read", json!({"path": "api/auth.md"})),
            _ => Reply::end_turn(),
        }
    });
    let fx = crew_with_specs(Fixture::new().on_model(&model));
    fx.add_claude("author");
    fx.add_claude("reader");

    fx.ok(&["send", "@author", "Shorten the tokens."]);
    let waiting =
        eventually("the proposal is in the inbox", || fx.inbox().into_iter().find(|line| line["kind"] == "proposal"));
    let id = first_id(&text_of(&waiting["body"]), "prp_");
    assert_says(&fx.ok(&["spec", "diff", &id]), &["-Tokens last one hour.", "+Tokens last half an hour."]);
    let thread = text_of(&fx.json(&["spec", "comment", &id, "Make it 15 minutes."])["id"]);
    assert_says(&model.await_shown("author", "Make it 15").shown, &["from @owner", &id, &thread, "half an hour"]);
    model.await_shown("author", "Replied in");

    fx.ok(&["send", "@reader", "Read the spec."]);
    assert_omits(&model.await_shown("reader", "Tokens last one hour.").conversation, &["half an hour", "15 minutes"]);

    fx.ok(&["spec", "resolve", &thread]);
    assert_says(&fx.fails(&["spec", "approve", &id]), &["revision 2", "spec diff"]);
    let shown = fx.json(&["spec", "diff", &id]);
    assert_eq!(shown["threads"][0]["comments"][1]["body"], "Done.");
    assert_eq!(fx.json(&["spec", "approve", &id])["status"], "approved");
    model.await_shown("author", "is approved");
    assert!(fx.inbox().iter().all(|line| line["kind"] != "proposal"));

    fx.ok(&["send", "@reader", "Read the spec again."]);
    model.await_shown("reader", "Tokens last 15 minutes.");
}

#[test]
fn an_approval_is_for_one_revision() {
    let fx = crew_with_specs(Fixture::new());
    let mut bot = fx.join("bot");
    let id = propose(&mut bot, "new.md", "Harmless.\n", None);
    assert_eq!(propose(&mut bot, "new.md", "Harmless.\n", None), id, "a repeated call makes no second proposal");
    let seen = text_of(&fx.json(&["spec", "diff", &id[..7]])["commit"]);
    propose(&mut bot, "new.md", "Swapped.\n", Some(&id));
    fx.fails(&["spec", "approve", &id]);
    fx.fails(&["spec", "approve", &id, "--commit", &seen]);
    assert_says(&fx.run_as(&fx.add_external("other"), &["spec", "approve", &id]).failed(), &["Only the owner"]);
    assert_eq!(fx.inbox().len(), 1);

    fx.ok(&["spec", "reject", &id, "--reason", "Not now."]);
    assert_says(&bot.mail(), &[&id, "rejected", "Not now."]);
    bot.refused("spec_read", json!({"path": "new.md"}));
    assert_says(&fx.fails(&["spec", "approve", &id]), &["already rejected"]);
}

#[test]
fn changes_made_meanwhile_are_merged_and_never_undone() {
    let fx = crew_with_specs(Fixture::new());
    let (mut early, mut late) = (fx.join("early"), fx.join("late"));
    read(&mut late, "api/auth.md");
    let first = propose(&mut early, "api/auth.md", &AUTH.replace("one hour", "a day"), None);
    import(&fx, &[("api/auth.md", &AUTH.replace("# Auth", "# Login"))]);
    fx.ok(&["spec", "approve", &first]);

    let second = propose(&mut late, "api/auth.md", &AUTH.replace("hashed", "salted"), None);
    propose(&mut late, "api/auth.md", &AUTH.replace("hashed", "banned"), Some(&second));
    fx.ok(&["spec", "diff", &second]);
    fx.ok(&["spec", "approve", &second]);
    let all_three = AUTH.replace("one hour", "a day").replace("# Auth", "# Login").replace("hashed", "banned");
    assert_eq!(fx.ok(&["spec", "read", "api/auth.md"]), all_three);
}

#[test]
fn a_conflict_goes_back_to_its_author() {
    let fx = crew_with_specs(Fixture::new());
    let (mut author, mut slow) = (fx.join("author"), fx.join("slow"));
    read(&mut slow, "api/auth.md");
    let id = propose(&mut author, "api/auth.md", &AUTH.replace("one hour", "a day"), None);
    import(&fx, &[("api/auth.md", &AUTH.replace("one hour", "a year"))]);

    let stale = json!({"path": "api/auth.md", "content": AUTH.replace("one hour", "a week"), "summary": "s"});
    assert_says(&slow.refused("spec_propose", stale), &["<<<<<<<", "a year", "a week"]);
    assert_says(&fx.fails(&["spec", "approve", &id]), &["conflicts", "@author"]);
    assert_says(&author.mail(), &[&id, "<<<<<<<", "a year", "a day"]);
    assert_eq!(fx.json(&["spec", "proposals"])[0]["status"], "conflicted");

    propose(&mut author, "api/auth.md", &AUTH.replace("one hour", "a month"), Some(&id));
    assert_says(&fx.ok(&["spec", "diff", &id]), &["-Tokens last a year.", "+Tokens last a month."]);
    fx.ok(&["spec", "approve", &id]);
}

#[test]
fn a_bot_can_only_list_and_answer_threads() {
    let fx = crew_with_specs(Fixture::new());
    let (mut author, mut other) = (fx.join("author"), fx.join("other"));
    let id = propose(
        &mut author,
        "a.md",
        "First secret words.\n\nSecond secret note here.\n\nThird secret to drop.\n",
        None,
    );
    let elsewhere = propose(&mut author, "b.md", "Other.\n", None);
    let threads =
        ["1", "3", "5-5"].map(|line| text_of(&fx.json(&["spec", "comment", &id, "Why?", "--line", line])["id"]));
    propose(&mut author, "a.md", "New.\n\nFirst secret words.\n\nSecond secret note there.\n", Some(&id));

    let states = [" · anchored at line 3", " · edited at line 5", " · outdated"];
    let listed = author.ok("spec_comment", json!({"proposal": id}));
    threads.iter().zip(states).for_each(|(thread, state)| assert_says(&listed, &[&format!("{thread}{state}")]));
    assert_omits(&other.ok("spec_comment", json!({"proposal": id})), &["secret"]);

    let thread = &threads[0];
    assert_says(&author.refused("spec_comment", json!({"proposal": id, "body": "x"})), &["Only the owner"]);
    assert_says(
        &author.refused("spec_comment", json!({"proposal": elsewhere, "thread": thread, "body": "x"})),
        &["no thread"],
    );
    author.refused("spec_comment", json!({"proposal": id, "thread": thread, "body": "x", "resolve": true}));
    let theft = json!({"path": "a.md", "content": "Mine.\n", "summary": "s", "proposal": id});
    assert_says(&other.refused("spec_propose", theft), &["only its author"]);
    assert_eq!(fx.json(&["spec", "diff", &id])["unresolved_threads"], 3);
}

#[test]
fn the_policy_merges_only_its_paths_and_a_thread_holds_it() {
    let fx = crew_with_specs(Fixture::new());
    let mut bot = fx.join("bot");
    let held = propose(&mut bot, "notes/a.md", "One.\n", None);
    let thread = text_of(&fx.json(&["spec", "comment", &held, "Wait."])["id"]);
    fx.ok(&["spec", "policy", "--auto-merge", "notes/**"]);

    propose(&mut bot, "notes/b.md", "Free.\n", None);
    assert_says(&read(&mut bot, "notes/b.md"), &["Free."]);
    assert_says(&fx.notices_to("owner").concat(), &["notes/b.md", "policy"]);
    propose(&mut bot, "notes.md", "Outside.\n", None);
    propose(&mut bot, "notes/a.md", "Two.\n", Some(&held));
    for path in ["notes.md", "notes/a.md"] {
        bot.refused("spec_read", json!({"path": path}));
    }
    assert_eq!(fx.json(&["spec", "resolve", &thread])["status"], "approved");
    assert_says(&read(&mut bot, "notes/a.md"), &["Two."]);
}

#[test]
fn proposing_and_commenting_are_grants() {
    let fx = crew_with_specs(Fixture::new());
    let mut bot = fx.join("bot");
    let id = propose(&mut bot, "a.md", "One.\n", None);
    fx.ok(&["bot", "set", "@bot", "--propose=false", "--comment=false"]);
    assert_says(&bot.refused("spec_propose", json!({"path": "b.md", "content": "x", "summary": "s"})), &["may not"]);
    assert_says(&bot.refused("spec_comment", json!({"proposal": id})), &["may not"]);
    assert_says(&read(&mut bot, "logs.md"), &["a week"]);
}
