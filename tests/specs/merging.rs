//! No approved change is undone by someone who has not seen it.

use serde_json::json;

use crate::support::{CREW, Fixture, assert_says, text_of, write_file};
use crate::{AUTH, crew_with_specs, import, propose, read};

const PATH: &str = "api/auth.md";

fn approve(fx: &Fixture, id: &str) -> String {
    fx.ok(&["spec", "diff", id]);
    fx.ok(&["spec", "approve", id]);
    fx.ok(&["spec", "read", PATH])
}

#[test]
fn importing_a_folder_again_keeps_what_was_approved_since() {
    let fx = crew_with_specs(Fixture::new());
    approve(&fx, &propose(&mut fx.join("bot"), PATH, &AUTH.replace("one hour", "a day"), None));
    let import = |text: String, flags: &[&str]| {
        write_file(&fx.path("docs").join(PATH), text);
        fx.run(&[&["spec", "import", fx.path("docs").to_str().unwrap()], flags].concat())
    };
    assert_says(&import(AUTH.into(), &[]).ok(), &["Imported 0 specs"]);
    assert_says(&import(AUTH.replace("hashed", "salted"), &[]).ok(), &["changed api/auth.md"]);
    assert_says(&fx.ok(&["spec", "read", PATH]), &["a day", "salted"]);
    assert_says(&import(AUTH.replace("one hour", "a year"), &[]).failed(), &["conflicts", PATH, "--force"]);
    import(AUTH.into(), &["--force"]).ok();
    assert_eq!(fx.ok(&["spec", "read", PATH]), AUTH);
}

#[test]
fn a_draft_is_merged_from_the_version_that_it_was_made_from() {
    let fx = crew_with_specs(Fixture::new());
    let mut bot = fx.join("bot");
    read(&mut bot, PATH);
    let first = propose(&mut bot, PATH, &AUTH.replace("one hour", "a day"), None);
    let second = propose(&mut bot, PATH, &AUTH.replace("hashed", "salted"), None);
    approve(&fx, &first);
    read(&mut bot, PATH);
    propose(&mut bot, PATH, &AUTH.replace("hashed", "banned"), Some(&second));
    assert_says(&approve(&fx, &second), &["a day", "banned"]);

    let head = text_of(&fx.json(&["spec", "list"])["commit"]);
    assert_says(&bot.refused("spec_propose", json!({"path": PATH, "content": AUTH, "summary": "s"})), &["base", &head]);
    let undo = bot.ok("spec_propose", json!({"path": PATH, "content": AUTH, "summary": "s", "base": head}));
    assert_eq!(approve(&fx, &crate::first_id(&undo, "prp_")), AUTH);
}

#[test]
fn no_policy_merges_over_text_that_its_author_has_not_seen() {
    let fx = crew_with_specs(Fixture::new());
    import(&fx, &[("long.md", &"line\n".repeat(20_000))]);
    fx.ok(&["spec", "policy", "--auto-merge", "."]);
    let (mut one, mut two) = (fx.join("one"), fx.join("two"));
    two.refused("spec_read", json!({"path": "todo.md"}));
    propose(&mut one, "todo.md", "Mine.\n", None);
    let conflict = two.refused("spec_propose", json!({"path": "todo.md", "content": "Ours.\n", "summary": "s"}));
    let marked = &conflict[conflict.find("<<<<<<<").unwrap()..];
    assert_says(
        &two.refused("spec_propose", json!({"path": "todo.md", "content": marked, "summary": "s"})),
        &["marks"],
    );

    read(&mut two, "long.md");
    propose(&mut two, "long.md", "Only its first part.\n", None);
    propose(&mut two, "logs.md", "Never read.\n", None);
    assert_eq!(fx.json(&["spec", "proposals"]).as_array().unwrap().len(), 2);
    assert_eq!(fx.ok(&["spec", "read", "todo.md"]), "Mine.\n");
}

#[test]
fn a_conflict_sent_again_unchanged_does_not_undo_the_rest() {
    let fx = crew_with_specs(Fixture::new());
    let mut bot = fx.join("bot");
    read(&mut bot, PATH);
    import(&fx, &[(PATH, &AUTH.replace("one hour", "a year").replace("hashed", "salted"))]);
    for _ in 0..2 {
        let draft = json!({"path": PATH, "content": AUTH.replace("one hour", "a day"), "summary": "s"});
        assert_says(&bot.refused("spec_propose", draft), &["<<<<<<<"]);
    }
}

#[test]
fn the_owner_is_shown_every_character_that_a_bot_would_read() {
    let fx = crew_with_specs(Fixture::new());
    let id = propose(&mut fx.join("bot"), "a.md", "Be nice.\u{e0073}\u{200b} 👩\u{200d}💻\n", None);
    assert_says(&fx.ok(&["spec", "diff", &id]), &[r"Be nice.\u{e0073}\u{200b}", "👩\u{200d}💻"]);
    fx.ok(&["crew", "set", CREW, "--specs=false"]);
    assert!(fx.inbox().is_empty(), "no proposal waits where it cannot be settled");
}
