//! The merge queue, and an owner who goes on working meanwhile.

use crate::support::shop::*;
use crate::support::*;

/// Has them wait for the owner, and then approves them in one step.
fn approve_all(shop: &Shop, ids: &[&String]) {
    ids.iter().for_each(|id| drop(shop.reaches(id, "needs_owner")));
    shop.ok(&["change", "approve"].into_iter().chain(ids.iter().map(|id| id.as_str())).collect::<Vec<_>>());
}

#[test]
fn a_batch_shares_one_check() {
    let shop = Shop::new(&[]);
    let ids = ["a", "b", "c", "d"].map(|name| shop.add_file(name));
    approve_all(&shop, &ids.each_ref());
    assert_eq!(shop.run(&["change", "wait", &ids[3]]).code, Some(0));
    assert_eq!(shop.subjects(), ["Add a", "Add b", "Add c", "Add d"]);
    assert_eq!(shop.notes("checks").lines().count(), 4 + 1);
    shop.assert_only_checked_commits_landed();
}

#[test]
fn of_two_that_fail_together_the_later_goes_back_and_the_rest_land() {
    let shop = Shop::new(&[]);
    let (a, cat) = (shop.add_file("a"), shop.add_file("cat"));
    let dog = shop.add("Add dog\nDO: touch dog\nFIX: test -e cat && mv dog puppy", &[]);
    let b = shop.add_file("b");
    approve_all(&shop, &[&a, &cat, &dog, &b]);
    shop.reaches(&b, "merged");
    let back = shop.until(&dog, "revised", |change| change["revision"] == 2 && change["state"] == "needs_owner");
    assert_eq!((shop.subjects(), &back["rounds"]), (["Add a", "Add cat", "Add b"].map(String::from).into(), &1.into()));
    assert_says(&shop.notes("briefs"), &["passes alone"]);
    let since = shop.ok(&["change", "diff", &dog, "--since-review"]);
    assert_says(&since, &["rename to puppy"]);
    assert_omits(&since, &["cat"]);
    shop.ok(&["change", "approve", &dog]);
    shop.reaches(&dog, "merged");
    shop.assert_only_checked_commits_landed();
}

#[test]
fn a_conflict_goes_back_to_the_builder_uses_no_round_and_needs_a_new_approval() {
    let shop = Shop::new(&[]);
    let first = shop.add("One\nDO: echo one >> list.txt", &[]);
    let second = shop.add("Two\nDO: echo two >> list.txt\nMEND: sed -i '/^[<=>]/d' list.txt", &[]);
    approve_all(&shop, &[&first, &second]);
    let back = shop.until(&second, "revised", |change| change["revision"] == 2 && change["state"] == "needs_owner");
    assert_eq!(back["rounds"], 0);
    shop.ok(&["change", "approve", &second]);
    shop.reaches(&second, "merged");
    assert_eq!((shop.git("tail -n 3 list.txt"), shop.subjects().len()), ("20\none\ntwo".into(), 2));
}

#[test]
fn on_a_target_that_has_begun_to_fail_the_change_that_mends_it_lands_first() {
    let shop = Shop::new(&[]);
    let first = shop.add("One\nDO: echo one >> list.txt\nMEND: sed -i '/^[<=>]/d' list.txt", &[]);
    shop.reaches(&first, "needs_owner");
    shop.git("echo broken > old.txt; git add .; git commit -qm Break");
    shop.ok(&["change", "approve", &first]);
    assert_eq!(shop.is_told(&first, "main fails the check by itself")["rounds"], 0);
    let mending = shop.add("Mend\nDO: rm old.txt; echo two >> list.txt", &[]);
    approve_all(&shop, &[&mending]);
    shop.reaches(&mending, "merged");
    shop.reaches(&first, "needs_owner");
    shop.assert_only_checked_commits_landed();
}

#[test]
fn a_flaky_check_is_run_again_and_reported() {
    let shop = Shop::new(&[AUTO]);
    let id = shop.add(
        r#"Flake
DO: echo 'if mkdir "$NOTES/flaked"; then echo unlucky; exit 1; fi' > hook"#,
        &[],
    );
    assert_eq!(shop.reaches(&id, "merged")["rounds"], 0);
    assert_eq!(shop.show(&id)["checks"][1]["flaky"], true);
    assert_says(&shop.notices_to("owner").concat(), &["flaky"]);
    assert_says(&shop.ok(&["change", "log", &id]), &["unlucky"]);
}

#[test]
fn an_owner_who_commits_or_rewrites_the_target_during_the_check_loses_nothing() {
    let shop = Shop::new(&[]);
    shop.git(&format!(
        "echo 'if [ -e slow ]; then {}; fi' > hook; touch regret; git add .; git commit -qm Hook",
        wait_for("go")
    ));
    let id = shop.add_file("a");
    shop.reaches(&id, "needs_owner");
    shop.git("touch slow; git add slow; git commit -qm Slow");
    shop.ok(&["change", "approve", &id]);
    await_start(&shop, "go");
    shop.git("git reset -q --soft HEAD~2; git rm -qf regret; git commit -qm Rewritten");
    shop.release("go");
    shop.reaches(&id, "merged");
    assert_eq!((shop.subjects(), shop.file("regret").exists()), (vec!["Rewritten".into(), "Add a".into()], false));
    shop.assert_only_checked_commits_landed();
}

#[test]
fn a_merge_waits_for_the_owners_uncommitted_work_and_lets_others_pass() {
    let shop = Shop::new(&[AUTO]);
    shop.git("git config merge.autostash true; git config branch.main.mergeOptions --no-ff; echo mine >> list.txt; echo mine | tee new > my.local");
    let added = shop.run(&["change", "add", "Edit\nDO: sed -i 1d list.txt", "--json"]);
    assert_says(&added.stderr, &["uncommitted work"]);
    let edit = text_of(&added.json()["id"]);
    let (new, ignored) = (
        shop.add_file("new"),
        shop.add("Force\nDO: touch my.local; git add -f my.local; git commit -qm 'Force it'", &[]),
    );
    for (id, path) in [(&edit, "list.txt"), (&new, "new"), (&ignored, "my.local")] {
        assert_eq!(shop.is_told(id, &format!("your uncommitted work on {path}"))["state"], "merging");
    }
    shop.is_told(&shop.add("Nest\nDO: mkdir new; touch new/a", &[]), "your uncommitted work on new,");
    shop.reaches(&shop.add_file("free"), "merged");
    assert_eq!(shop.git("tail -qn 1 list.txt new my.local free"), "mine\nmine\nmine\nfree");

    // No command of crewline's tells it of this.
    shop.git("git commit -qam Mine");
    eventually("the edit lands", || shop.subjects().contains(&"Edit".into()));
    assert_eq!(shop.git("sed -n '1p;$p' list.txt"), "2\nmine");
}

#[test]
fn a_target_in_a_rebase_waits_and_one_that_is_not_checked_out_moves() {
    let shop = Shop::new(&[AUTO]);
    shop.git("git commit -qm Empty --allow-empty; GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD~1");
    let id = shop.add_file("a");
    shop.is_told(&id, "in the middle of a rebase");
    shop.git("git rebase --continue; git switch -qc side");
    shop.reaches(&id, "merged");
    let added = shop.run(&["change", "add", "Add b\nDO: touch b", "--json"]);
    assert_says(&added.stderr, &["You are on side"]);
    shop.reaches(&text_of(&added.json()["id"]), "merged");
    assert_eq!(
        (shop.subjects().len(), shop.file("b").exists(), shop.git("git status --short")),
        (3, false, String::new())
    );
}

#[test]
fn what_lands_is_signed_if_the_owner_signs() {
    let shop = Shop::new(&[AUTO]);
    shop.git("git config commit.gpgSign true; git config gpg.format ssh; git config user.signingKey \"$HOME/key\"");
    let id = shop.add_file("a");
    assert_eq!(shop.is_told(&id, "git says")["state"], "merging");
    shop.sh("ssh-keygen -q -t ed25519 -N '' -f \"$HOME/key\"");
    shop.reaches(&id, "merged");
    assert_says(&shop.git("git cat-file commit main"), &["BEGIN SSH SIGNATURE"]);
    shop.assert_only_checked_commits_landed();
}

#[test]
fn a_conflict_that_has_no_marks_is_not_settled_by_doing_nothing() {
    let shop = Shop::new(&[]);
    let ids = ["Logo\nDO: touch a; printf 'new\\0' > logo", "List\nDO: echo 21 >> list.txt", "Docs\nDO: echo x > docs"]
        .map(|text| shop.add(text, &[]));
    ids.iter().for_each(|id| drop(shop.reaches(id, "needs_owner")));
    shop.git(r"printf 'mine\0' > logo; git rm -q list.txt; mkdir docs; touch docs/a; git add .; git commit -qm Mine");
    for (id, path) in ids.iter().zip(["logo", "list.txt", "docs"]) {
        shop.ok(&["change", "approve", id]);
        shop.is_told(id, &format!("its conflict in {path}"));
        assert_says(&shop.ok(&["change", "diff", id, "--since-review"]), &["CONFLICT", path]);
        shop.ok(&["change", "retry", id]);
        shop.reaches(id, "needs_owner");
        assert_says(shop.briefs().last().unwrap(), &[&format!("conflict in {path}"), "HEAD^1"]);
    }
}

#[test]
fn a_change_whose_commit_is_gone_holds_up_no_other() {
    let shop = Shop::new(&[]);
    let [lost, other] = ["a", "b"].map(|name| shop.add_file(name));
    let [change, _] = [&lost, &other].map(|id| shop.reaches(id, "needs_owner"));
    shop.git(&format!(
        "git branch -qD {}; git reflog expire --expire=now --all; git gc -q --prune=now",
        text_of(&change["branch"])
    ));
    shop.ok(&["change", "approve", &other]);
    shop.reaches(&other, "merged");
    assert_eq!(shop.is_told(&lost, "is gone from the repository")["state"], "stuck");
}

#[test]
fn a_file_that_both_sides_renamed_is_settled_by_choosing_a_name() {
    let shop = Shop::new(&[]);
    let id = shop.add("Rename\nDO: mv list.txt new.txt\nMEND: rm mine.txt", &[]);
    shop.reaches(&id, "needs_owner");
    shop.git("git mv list.txt mine.txt; git commit -qm Mine");
    shop.ok(&["change", "approve", &id]);
    shop.until(&id, "it is settled", |change| change["state"] == "needs_owner" && change["revision"] == 2);
}

#[test]
fn an_untracked_file_keeps_its_folder_from_becoming_a_file() {
    let shop = Shop::new(&[AUTO]);
    shop.git("mkdir old; touch old/a old/my.local; git add .; git commit -qm Folder");
    shop.is_told(&shop.add("Replace\nDO: rm -r old; echo new > old", &[]), "your uncommitted work on old/my.local");
    shop.reaches(&shop.add_file("other"), "merged");
}
