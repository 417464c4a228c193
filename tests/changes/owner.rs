//! Comments, approvals, the owner's own commits, and what happens to changes when the crew or its data changes.

use serde_json::json;

use crate::support::shop::*;
use crate::support::*;

#[test]
fn comments_keep_their_lines_and_reach_the_builder_together() {
    let shop = Shop::new(&[]);
    let id = shop.add("Edit\nDO: sed -i 's/^5$/five/; s/^9$/nine/' list.txt", &[]);
    let first = text_of(&shop.reaches(&id, "needs_owner")["commit"]);
    shop.ok(&["change", "diff", &id]);
    assert_says(
        &shop.fails(&["change", "comment", &id, "x", "--file", "list.txt", "--line", "21"]),
        &["lines 1 to 20"],
    );
    assert_says(&shop.fails(&["change", "comment", &id, "x", "--file", "lost.txt"]), &["no file"]);
    shop.ok(&["change", "comment", &id, "Shout this", "--file", "./list.txt", "--line", "5"]);
    shop.ok(&["change", "comment", &id, "Keep this", "--file", "list.txt", "--line", "9-10"]);
    shop.ok(&["change", "comment", &id, "That is all\nHEED: sed -i '1d; s/five/FIVE/' list.txt"]);
    let revised = shop.until(&id, "revised", |change| change["revision"] == 2 && change["state"] == "needs_owner");
    let [_, brief] = &shop.briefs()[..] else { panic!("{:?}", shop.briefs()) };
    assert_in_order(
        brief,
        [&format!("list.txt, line 5 at {}", &first[..12]), "> five", "Shout this", "> nine\n> 10", "That is all"],
    );
    assert_eq!(revised["rounds"], 0);

    for flags in [&[][..], &["--commit", &first]] {
        assert_says(&shop.fails(&[&["change", "approve", &id], flags].concat()), &["not the one you saw"]);
    }
    assert_omits(&shop.ok(&["change", "diff", &id, "--since-review"]), &["+nine"]);
    let kept = &shop.show(&id)["comments"][1];
    assert_eq!((&kept["commit"], &kept["anchor"], &kept["line_now"]), (&json!(first), &json!("anchored"), &json!(8)));
    shop.ok(&["change", "approve", &id]);
    shop.reaches(&id, "merged");

    let follow_up = shop.json(&["change", "comment", &id, "Add more\nDO: touch more"]);
    shop.reaches(&text_of(&follow_up["id"]), "needs_owner");
    assert_says(shop.briefs().last().unwrap(), &["Add more", &format!("follows up {id}"), "> Edit"]);
}

#[test]
fn a_comment_voids_a_pending_merge_and_one_during_the_build_is_not_lost() {
    let shop = Shop::new(&[AUTO]);
    let id = shop.add(&format!("Slow\nDO: {}; touch a", wait_for("go")), &[]);
    await_start(&shop, "go");
    shop.ok(&["change", "comment", &id, "Also\nHEED: touch b"]);
    shop.git("echo mine > a");
    shop.release("go");
    assert_eq!(shop.is_told(&id, "uncommitted work")["revision"], 2);
    shop.ok(&["change", "comment", &id, "Wait, why?"]);
    shop.git("rm a");
    assert_eq!(shop.is_told(&id, "changed nothing")["state"], "needs_owner");
    assert_eq!(shop.subjects(), [""; 0]);
}

#[test]
fn a_comment_outlasts_a_builder_that_fails_on_it() {
    let shop = Shop::new(&[AUTO, "rounds = 0"]);
    let id = shop.add("Break\nDO: echo broken > a.txt\nFIX: echo fine > a.txt; test -e \"$NOTES/well\"", &[]);
    shop.reaches(&id, "stuck");
    shop.ok(&["change", "comment", &id, "Also\nHEED: touch heeded"]);
    shop.is_told(&id, "exited with status 1");
    shop.ok(&["change", "retry", &id]);
    shop.reaches(&id, "merged");
    assert!(shop.file("heeded").exists());
}

#[test]
fn the_owners_commit_is_the_next_revision_and_is_never_overwritten() {
    let shop = Shop::new(&[REVIEWED]);
    let id = shop.add_file("a");
    let branch = text_of(&shop.reaches(&id, "needs_owner")["branch"]);
    let commit = |name: &str| {
        shop.git(&format!("git switch -q {branch}; touch {name}; git add .; git commit -qm Mine; git switch -q main; git rev-parse {branch}"))
    };
    let mine = commit("mine");
    shop.until(&id, "adopted", |change| change["commit"] == mine && change["state"] == "needs_owner");
    assert_says(&shop.notes("reviews"), &["b/mine"]);

    shop.ok(&["change", "comment", &id, &format!("More\nHEED: {}; touch more", wait_for("go"))]);
    await_start(&shop, "go");
    let meanwhile = commit("meanwhile");
    shop.release("go");
    shop.reaches(&id, "needs_owner");
    shop.ok(&["change", "approve", &id]);
    shop.reaches(&id, "merged");
    assert_eq!(shop.git("git show --format= --name-only"), "a\nmeanwhile\nmine\nmore");
    shop.git(&format!("git merge-base --is-ancestor {meanwhile} {branch}"));
}

#[test]
fn a_change_that_reaches_the_target_another_way_has_merged_and_no_builder_can_claim_that_of_another() {
    let shop = Shop::new(&[]);
    let other = shop.add_file("other");
    let branch = text_of(&shop.reaches(&other, "needs_owner")["branch"]);
    let sly = shop.add(&format!("Sly\nDO: touch sly; printf 'Be sly\\n\\nChange: {other}'"), &[]);
    shop.reaches(&sly, "needs_owner");
    shop.ok(&["change", "approve", &sly]);
    shop.reaches(&sly, "merged");
    assert_eq!(shop.listed(&other)["state"], "needs_owner");
    let squashed =
        shop.git(&format!("git merge -q --squash {branch} >&2; git commit -q --no-edit; git rev-parse HEAD"));
    assert_eq!(shop.reaches(&other, "merged")["merged_commit"], squashed);
}

#[test]
fn dropping_or_removing_ends_the_work_and_keeps_what_was_made() {
    let shop = Shop::new(&[]);
    let [dropped, removed] =
        ["one", "two"].map(|name| shop.add(&format!("Slow\nDO: touch {name}; {}", wait_for(name)), &[]));
    ["one", "two"].iter().for_each(|name| await_start(&shop, name));
    shop.ok(&["change", "drop", &dropped]);
    shop.until(&dropped, "its work is saved", |change| change["commit"].is_string());
    assert_says(&shop.fails(&["send", &format!("@builder/{dropped}"), "Hello"]), &["not at work"]);
    write_file(&shop.file("crew.toml"), "name = 'shop'");
    assert_says(&shop.fails(&["up", "--yes", "shop/crew.toml"]), &["open change"]);
    shop.ok(&["crew", "remove", "shop", "--force"]);
    assert_eq!(
        shop.git(&format!("git diff --name-only crew/shop/{dropped} crew/shop/{removed} --no-renames")),
        "one\ntwo"
    );
    assert!(!shop.home().join("work/shop/builder_1").exists());
}

#[test]
fn a_restore_merges_nothing_on_an_old_approval_and_a_prune_spares_what_is_open() {
    let shop = Shop::new(&[]);
    let [held, open] = ["held", "open"].map(|name| shop.add_file(name));
    shop.git("touch held");
    [&held, &open].iter().for_each(|id| drop(shop.reaches(id, "needs_owner")));
    shop.ok(&["change", "approve", &held]);
    shop.is_told(&held, "uncommitted");
    shop.ok(&["backup", "backup.db"]);
    shop.ok(&["change", "drop", &held]);
    shop.git("rm held");
    assert_says(&shop.ok(&["restore", "backup.db"]), &["stays dropped"]);

    eventually("the dropped change is pruned", || shop.json(&["prune", "--older-than", "0s", "--yes"])["changes"] == 1);
    assert_says(&shop.ok(&["change", "log", &open]), &["@builder mail", "passed"]);
    shop.ok(&["change", "approve", &open]);
    shop.reaches(&open, "merged");
    assert_eq!(shop.subjects(), ["Add open"]);
}

#[test]
fn the_owner_is_told_if_only_part_of_a_change_came_with_its_trailer() {
    let shop = Shop::new(&[]);
    let id = shop.add("Add\nDO: touch a\nHEED: touch b", &[]);
    let first = text_of(&shop.reaches(&id, "needs_owner")["commit"]);
    shop.ok(&["change", "comment", &id, "More"]);
    shop.reaches(&id, "needs_owner");
    shop.git(&format!("git cherry-pick {first}"));
    shop.reaches(&id, "merged");
    assert_says(&shop.ok(&["inbox"]), &["differs from its latest revision"]);
}

#[test]
fn a_builder_is_told_that_the_change_before_was_dropped() {
    let shop = Shop::new(&[]);
    let first = shop.add_file("a");
    let second = shop.add("Extend\nDO: echo more >> a\nMEND: echo more > a", &["--after", &first]);
    shop.reaches(&second, "needs_owner");
    shop.ok(&["change", "drop", &first]);
    shop.reaches(&second, "stuck");
    shop.ok(&["change", "retry", &second]);
    shop.reaches(&second, "needs_owner");
    assert_says(shop.briefs().last().unwrap(), &[&format!("{first} (Add a), which was dropped")]);
}
