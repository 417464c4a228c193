//! Backup, restore and prune.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::support::*;

#[test]
fn a_backup_taken_under_load_is_whole_and_holds_all_that_was_acknowledged() {
    let fx = Fixture::new().with_crew(&["--sends-per-minute", "0"]);
    let mut lead = fx.join("lead");
    fx.add_external("helper");
    let mut bodies = (0..).map(|n| format!("task {n}"));
    bodies.by_ref().take(50).for_each(|body| drop(lead.task("helper", &body)));
    let backup = fx.spawn(&["backup", "copy"]);
    while backup.stdout().is_empty() && backup.stderr().is_empty() {
        lead.task("helper", &bodies.next().unwrap());
    }
    backup.finish().ok();
    assert_eq!(fs::metadata(fx.path("copy")).unwrap().permissions().mode() & 0o777, 0o600);

    let elsewhere = Fixture::new();
    elsewhere.ok(&["restore", fx.path("copy").to_str().unwrap()]);
    let copied = elsewhere.bodies();
    assert!(copied.len() >= 50 && fx.bodies().starts_with(&copied));
    elsewhere.assert_store_is_whole();
}

#[test]
fn a_backup_replaces_no_file() {
    let fx = Fixture::new().with_crew(&[]);
    write_file(&fx.path("precious"), "Mine.");
    assert_says(&fx.fails(&["backup", "precious"]), &["exists"]);
    assert_says(&fx.fails(&["backup", "no/such/folder"]), &["no/such/folder"]);
    assert_eq!(fs::read_to_string(fx.path("precious")).unwrap(), "Mine.");
}

#[test]
fn restore_checks_its_file_before_it_touches_anything() {
    let fx = Fixture::new().with_crew(&[]);
    fx.ok(&["backup", "good"]);
    let (good, broker) = (fs::read(fx.path("good")).unwrap(), fx.broker_pid());
    let changed = |at: usize, bytes: &[u8]| [&good[..at], bytes, &good[at + bytes.len()..]].concat();
    const USER_VERSION: usize = 60;
    let bad = [
        (Vec::new(), "empty"),
        ("Some text. ".repeat(100).into_bytes(), "not a database"),
        (good[..good.len() / 2].to_vec(), "malformed"),
        (changed(3 * 4096, &[0xee; 100]), "damaged"),
        (changed(USER_VERSION, &999u32.to_be_bytes()), "newer crewline"),
    ];
    for (content, complaint) in bad {
        fs::write(fx.path("bad"), content).unwrap();
        assert_says(&fx.fails(&["restore", "bad"]), &[complaint]);
    }
    assert_says(&fx.fails(&["restore", "absent"]), &["absent"]);
    assert_eq!(fx.broker_pid(), broker);
    assert_eq!(items_of(&fx.json(&["crew", "list"])).len(), 1);
}

#[test]
fn restore_keeps_what_it_replaces_and_revives_no_revoked_token() {
    let fx = Fixture::new().with_crew(&[]);
    let old_token = fx.add_external("bot");
    fx.ok(&["send", "@bot", "Early."]);
    fx.ok(&["backup", "copy"]);
    fx.ok(&["send", "@bot", "Late."]);
    let new_token = fx.new_token("bot");
    // So that the newest mail is in the write-ahead log alone.
    fx.kill_broker();

    let kept = text_of(&fx.json(&["restore", "copy"])["kept"]);
    assert_eq!(fx.bodies(), ["Early."]);
    fx.shim(&old_token).refused("crew_roster", json!({}));
    fx.shim(&new_token).roster();

    fx.ok(&["restore", &kept]);
    assert_eq!(fx.bodies(), ["Early.", "Late."]);
}

#[test]
fn restore_does_not_bring_back_the_token_of_a_bot_that_was_removed_since() {
    let fx = Fixture::new().with_crew(&[]);
    let token = fx.add_external("bot");
    fx.ok(&["backup", "copy"]);
    fx.ok(&["bot", "remove", "@bot"]);
    fx.ok(&["restore", "copy"]);
    fx.shim(&token).refused("crew_roster", json!({}));
    fx.shim(&fx.new_token("bot")).roster();
}

#[test]
fn prune_says_what_it_will_remove_keeps_all_that_is_unsettled_and_gives_the_space_back() {
    let fx = Fixture::new().with_crew(&[]);
    let (mut lead, mut helper) = (fx.join("lead"), fx.join("helper"));
    fx.add_external("absent");
    for n in 0..10 {
        helper.complete(&lead.task("helper", &format!("Old {n} {}", "x".repeat(200_000))), "Old result.");
    }
    // A settled task stays while its chain goes on, or its result is unread.
    let open = fx.ask("lead", "Open.", &[]);
    helper.complete(&lead.task("helper", "Settled, in an open chain."), "Read.");
    lead.mail_until("Read.");
    lead.complete(&helper.task("lead", "Settled, but unread."), "Unread.");
    lead.note("absent", "Waiting.");
    lead.note("owner", "In the inbox.");
    fx.ok(&["log", "--search", "Old result"]);
    let size = || {
        ["db", "db-wal"].map(|end| fs::metadata(fx.database().with_extension(end)).unwrap().len()).iter().sum::<u64>()
    };
    let (everything, old_size) = (fx.bodies(), size());

    assert_eq!(fx.json(&["prune", "--older-than", "1h", "--yes"])["messages"], 0);
    let plan = fx.json(&["prune", "--older-than", "0s", "--dry-run"]);
    assert_eq!((&plan["messages"], &plan["tasks"]), (&json!(20), &json!(10)));
    assert_says(&fx.fails(&["prune", "--older-than", "0s"]), &["20 messages", "--yes"]);
    assert!(fx.bodies() == everything);

    let pruned = fx.json(&["prune", "--older-than", "0s", "--yes"]);
    assert_eq!((&pruned["messages"], &pruned["tasks"]), (&plan["messages"], &plan["tasks"]));
    assert_eq!(fx.bodies(), everything[20..]);
    assert!(pruned["freed_bytes"].as_u64() > Some(2_000_000) && size() + 2_000_000 < old_size, "{pruned}");
    assert!(fx.run(&["log", "--json", "--search", "Old result"]).json_lines().is_empty());
    fx.assert_store_is_whole();
    lead.complete(&open, "Still works.");
}
