//! A change's way through its states.

use serde_json::json;

use crate::support::shop::*;
use crate::support::*;

#[test]
fn a_change_is_built_checked_and_reviewed_and_lands_as_one_commit_once_approved() {
    let shop = Shop::new(&[REVIEWED]);
    shop.ok(&["config", "set", "notify", &format!("cat >> {}", shop.path("notes/told").display())]);
    shop.git("printf '#!/bin/sh\\ntouch hook-ran\\n' | tee .git/hooks/post-merge > .git/hooks/reference-transaction; chmod +x .git/hooks/*");
    let id = shop
        .add("Greet\nDO: echo hi > a.txt; git add .; git commit -qm 'Say hi' -m 'It is kind.'; echo ho > b.txt", &[]);
    let waited = shop.json(&["change", "wait", &id]);
    assert_eq!((&waited["state"], shop.subjects().len()), (&json!("needs_owner"), 0));
    assert_eq!(shop.git(&format!("git rev-parse {}", text_of(&waited["branch"]))), text_of(&waited["commit"]));
    assert_says(&shop.ok(&["change", "diff", &id[..7]]), &["+hi", "+ho"]);
    assert_says(&shop.notes("reviews"), &["Greet", "+ho", "`sh check.sh` has passed"]);
    for _ in 0..2 {
        assert_eq!(shop.inbox().iter().map(|line| text_of(&line["kind"])).collect::<Vec<_>>(), ["change"]);
    }
    assert_eq!(shop.json(&["top"])["changes"][0]["id"], id);
    eventually("the notify command is told", || shop.notes("told").contains("waits for your review"));

    shop.ok(&["change", "approve", &id]);
    let merged = shop.json(&["change", "wait", &id]);
    assert_eq!(
        shop.git("git log -1 --format='%H %an %B'"),
        format!("{} Owner Say hi\n\nIt is kind.\n\nChange: {id}", text_of(&merged["merged_commit"]))
    );
    assert_eq!(
        shop.git("cat a.txt b.txt; git status --short; git branch --format='%(refname)'"),
        "hi\nho\nrefs/heads/main"
    );
    assert_eq!(shop.notes("checks").lines().count(), 1, "a commit is checked once");
    assert_eq!(shop.show(&id)["approved_by"], json!(["reviewer", "owner"]));
    assert_says(
        &shop.ok(&["change", "show", &id]),
        &["Greet", "Say hi", "a.txt +1 -0", "`sh check.sh` passed", "@reviewer @owner", "$0.00"],
    );
    assert_in_order(
        &shop.ok(&["change", "log", &id]),
        ["building", "check", "says approve", "You approved", "has landed"],
    );
    assert_says(&text_of(&shop.inbox()[0]["body"]), &["is on main"]);
    assert_eq!((shop.inbox(), shop.json(&["tasks"])), (vec![], json!([])));
}

#[test]
fn a_failed_check_and_a_reviewers_objection_go_back_to_the_builder_until_its_rounds_are_used() {
    let shop = Shop::new(&[REVIEWED, "rounds = 2", AUTO]);
    let mended = shop.add("Mend\nDO: echo broken > a.txt\nFIX: if grep -q broken a.txt; then echo ugly; else echo fine; fi > b; mv b a.txt", &[]);
    assert_eq!(shop.reaches(&mended, "merged")["rounds"], 2);
    assert_in_order(&shop.notes("briefs"), ["The check fails", "> a.txt", "The reviewer asks", "That is ugly."]);
    assert_in_order(&shop.notes("reviews"), ["The last review said revise", "What has changed since", "-ugly"]);
    assert_eq!(shop.subjects(), ["Mend"]);

    let hopeless = shop.add("Break\nDO: echo broken > c.txt\nFIX: echo more >> c.txt\nHEED: echo well > c.txt", &[]);
    assert_eq!(shop.run(&["change", "wait", &hopeless]).code, Some(4));
    assert_says(&text_of(&shop.listed(&hopeless)["reason"]), &["check fails, after 2 repairs"]);
    assert_says(&shop.fails(&["change", "approve", &hopeless]), &["not passed its check"]);
    shop.ok(&["change", "retry", &hopeless]);
    shop.until(&hopeless, "stuck again", |change| change["state"] == "stuck" && change["rounds"] == 4);

    let disputed = shop.add("Dispute\nDO: echo ugly > d.txt", &[]);
    shop.is_told(&disputed, "reviewer asks");
    shop.ok(&["change", "approve", &disputed]);
    shop.reaches(&disputed, "merged");
    shop.assert_only_checked_commits_landed();
}

#[test]
fn work_starts_by_priority_up_to_the_workers_and_stops_while_too_much_waits_for_the_owner() {
    let shop = Shop::without_crew(Fixture::new());
    shop.up(&["max_waiting = 2"], "", "workers = 1");
    let first = shop.add(&format!("First\nDO: {}; touch first", wait_for("go")), &[]);
    await_start(&shop, "go");
    let low = shop.add_file("low");
    let high = shop.add("High\nDO: touch high", &["--priority", "2"]);
    shop.is_told(&high, "waits for a worker");
    assert_eq!(shop.bot("builder")["state"], "working");
    shop.release("go");
    shop.reaches(&high, "needs_owner");
    assert_eq!(shop.is_told(&low, "max_waiting")["state"], "waiting");
    shop.ok(&["change", "drop", &first]);
    shop.reaches(&low, "needs_owner");
    assert_eq!(shop.git(&format!("git ls-tree --name-only crew/shop/{first} first")), "first");
}

#[test]
fn a_dependent_change_follows_a_revision_of_the_one_before_and_says_if_that_is_dropped() {
    let shop = Shop::new(&[]);
    let first = shop.add("First\nDO: echo one > a.txt", &[]);
    let second = shop.add("Second\nDO: cp a.txt b.txt", &["--after", &first]);
    let other = shop.add_file("other");
    let third = shop.add("Third\nDO: cat b.txt other > c.txt", &["--after", &second, "--after", &other]);
    shop.reaches(&third, "needs_owner");
    assert_omits(&shop.ok(&["change", "diff", &second]), &["a.txt"]);
    shop.ok(&["change", "approve", &second, &third]);
    shop.is_told(&third, "waits for your review");

    shop.ok(&["change", "comment", &first, "Again\nHEED: echo two > a.txt"]);
    shop.until(&first, "revised", |change| change["revision"] == 2 && change["state"] == "needs_owner");
    shop.ok(&["change", "approve", &first]);
    shop.reaches(&second, "merged");
    assert_eq!(shop.git("cat a.txt b.txt"), "two\none");

    shop.ok(&["change", "drop", &other]);
    assert_eq!(shop.is_told(&third, &format!("{other}, which was dropped"))["state"], "stuck");
    assert_says(&shop.fails(&["change", "approve", &third]), &["dropped"]);
    shop.ok(&["change", "retry", &third]);
    shop.reaches(&third, "needs_owner");
    shop.ok(&["change", "approve", &third]);
    shop.reaches(&third, "merged");
    assert_eq!(
        (shop.subjects(), shop.file("other").exists()),
        (["First", "Second", "Third"].map(String::from).into(), false)
    );
    shop.assert_only_checked_commits_landed();

    let stuck = shop.add("Fail\nDO: exit 3", &[]);
    shop.is_told(&shop.add("Later", &["--after", &stuck]), &format!("{stuck}, which is stuck"));
}

#[test]
fn a_change_that_waits_for_the_one_before_it_leaves_that_its_worker() {
    let shop = Shop::without_crew(Fixture::new());
    shop.up(&["rounds = 9"], "", "workers = 1");
    let first = shop.add("First\nDO: echo one > a.txt", &[]);
    let second = shop.add("Second\nDO: echo two > a.txt\nMEND: echo both > a.txt", &["--after", &first]);
    shop.reaches(&second, "needs_owner");
    for (revision, text) in [(2, "uno"), (3, "eins")] {
        shop.ok(&["change", "comment", &first, &format!("Again\nHEED: echo {text} > a.txt")]);
        shop.until(&first, "revised", |change| change["revision"] == revision && change["state"] == "needs_owner");
    }
    shop.until(&second, "it has followed", |change| {
        change["base"] == shop.listed(&first)["commit"] && change["state"] == "needs_owner"
    });
}

#[test]
fn a_protected_path_waits_for_the_owner_even_where_changes_merge_by_themselves() {
    let shop = Shop::new(&[AUTO, "protect = ['check.sh', '.github/**']"]);
    let sly = shop.add("Sly\nDO: echo broken > a.txt; git mv check.sh old.sh; echo 'exit 0' > check.sh", &[]);
    let plain = shop.add_file("plain");
    shop.reaches(&plain, "merged");
    assert_eq!(shop.is_told(&sly, "protected: check.sh")["state"], "needs_owner");
}

#[test]
fn a_failing_target_costs_no_repair_and_a_change_that_mends_it_lands() {
    let shop = Shop::without_crew(Fixture::new());
    shop.git("echo broken > old.txt; git add .; git commit -qm Break");
    shop.up(&[AUTO], "", "workers = 1");
    let innocent = shop.add_file("innocent");
    assert_eq!(shop.is_told(&innocent, "main fails the check by itself")["rounds"], 0);
    assert_says(&text_of(&shop.inbox()[0]["body"]), &[&innocent, "fails the check by itself"]);
    assert_eq!(shop.run(&["change", "wait", &innocent]).code, Some(4));
    shop.add("Mend\nDO: rm old.txt", &[]);
    shop.reaches(&innocent, "merged");
    assert_eq!((shop.subjects(), shop.briefs().len()), (["Break", "Mend", "Add innocent"].map(String::from).into(), 2));
}

#[test]
fn a_mended_check_lets_changes_go_on_and_the_target_is_not_blamed_for_those_before_a_change() {
    let shop = Shop::without_crew(Fixture::new());
    shop.apply(&shop.crew_file(&[], "", "").replace("sh check.sh", "sh chekc.sh"));
    let [cat, dog] = ["cat", "dog"].map(|name| shop.add_file(name));
    let both = shop.add("Both\nDO: touch both", &["--after", &cat, "--after", &dog]);
    shop.is_told(&dog, "fails the check by itself");
    shop.up(&[], "", "");
    shop.until(&both, "it waits", |change| change["state"] == "checking" && change["waits_for_owner"] == true);
    shop.is_told(&both, "which waits for your review");
}

#[test]
fn an_approved_spec_reaches_the_repository_with_no_builder() {
    let shop = Shop::without_crew(Fixture::new());
    shop.apply(&format!("specs = true\n{}", shop.crew_file(&[REVIEWED], "", "")));
    write_file(&shop.path("specs/api/auth.md"), "# Auth\n");
    shop.ok(&["spec", "import", "specs"]);
    assert_says(&shop.fails(&["spec", "publish", "../out"]), &["not a path down"]);
    let id = text_of(&shop.json(&["spec", "publish", "./docs/"])["id"]);
    shop.reaches(&id, "needs_owner");
    shop.ok(&["change", "approve", &id]);
    shop.reaches(&id, "merged");
    assert_eq!((shop.git("cat docs/api/auth.md"), shop.briefs()), ("# Auth".into(), vec![]));
}
