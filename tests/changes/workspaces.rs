//! The pool: what a workspace keeps from one change to the next, and what a check can reach.

use crate::support::shop::*;
use crate::support::*;

#[test]
fn a_workspace_stays_warm_and_shows_nothing_else_of_the_last_change() {
    let shop = Shop::without_crew(Fixture::new());
    shop.git("echo my.local > .worktreeinclude; echo secret > my.local; git add .; git commit -qm Include; git tag v1");
    shop.up(&[], r#"setup = 'mkdir -p node_modules; basename "$PWD" >> "$NOTES/setups"'"#, "workers = 1");
    let litter = "touch node_modules/warm a; git branch litter; git tag litter; echo x >> my.local; echo x >> check.sh; git stash -q; echo junk > .gitignore; touch junk; \
                  git update-index --assume-unchanged list.txt; echo hidden >> list.txt; git config alias.litter status";
    let first = shop.add(&format!("Litter\nDO: {litter}"), &[]);
    shop.reaches(&first, "needs_owner");
    let diff = shop.ok(&["change", "diff", &first]);
    assert!(diff.contains("+hidden") && !diff.contains("secret"), "{diff}");
    let look = r#"{ ls -A . node_modules; git status -s; git for-each-ref; git config -l; cat *.local list.txt; git describe --tags; } > "$NOTES/seen"; touch b"#;
    shop.reaches(&shop.add(&format!("Look\nDO: {look}"), &[]), "needs_owner");
    assert_says(&shop.notes("seen"), &["warm", "secret\n1\n", "20\nv1"]);
    assert_omits(&shop.notes("seen"), &["junk", "litter", "stash", "hidden", "\na\n", &first]);
    assert_eq!(shop.notes("setups"), "builder_1\n_check_1\n");
}

#[test]
fn a_set_up_that_makes_other_files_runs_for_each_change_and_one_that_fails_is_told() {
    let shop = Shop::without_crew(Fixture::new());
    shop.up(&[], r#"setup = 'test ! -e "$NOTES/outage" && touch made.local'"#, "workers = 1");
    for name in ["a", "b"] {
        shop.reaches(&shop.add(&format!("Use\nDO: cp made.local {name}"), &[]), "needs_owner");
    }
    shop.release("outage");
    assert_eq!(shop.is_told(&shop.add_file("c"), "set-up command exited")["state"], "stuck");
}

#[test]
fn an_ordinary_users_check_is_confined_and_sees_only_what_is_committed() {
    let fx = Fixture::new().env("DEPLOY_SECRET", "dummy-secret").as_ordinary_user();
    let shop = Shop::without_crew(fx);
    let (home, outside) = (shop.owner_home(), shop.file("planted"));
    let check = format!(
        "test ! -e my.local && test ! -e {}/.gitconfig && test -z \"$DEPLOY_SECRET\" && test -e a; was=$?; touch {}; exit $was",
        home.display(),
        outside.display()
    );
    shop.apply(&format!(
        "name = 'shop'\n[changes]\ncheck = '{check}'\n{AUTO}\n[bots.builder]\nprogram = ['bash']\nsandbox = true"
    ));
    write_file(&shop.path("mock.png"), "an image");
    let id = shop.add("touch my.local; tail -n 1 | xargs -I FILE cp FILE a; exit", &["--attach", "mock.png"]);
    shop.until(&id, "it has ended", |change| change["waits_for_owner"] == true || change["state"] == "merged");
    assert_eq!((shop.git("cat a"), outside.exists()), ("an image".into(), false));
}

#[test]
fn a_check_has_no_package_that_only_another_commit_asked_for() {
    let shop = Shop::without_crew(Fixture::new());
    shop.git("echo six > requirements.txt; git add .; git commit -qm Require");
    shop.up(&[], "setup = 'mkdir -p node_modules; cd node_modules; xargs touch < ../requirements.txt'", "workers = 1");
    shop.reaches(&shop.add("Require\nDO: echo idna >> requirements.txt", &[]), "needs_owner");
    shop.is_told(&shop.add("Use\nDO: echo 'test -e node_modules/idna || exit 1' > hook", &[]), "its check fails");
}

#[test]
fn what_a_builder_has_staged_counts_and_what_it_has_put_aside_is_kept() {
    let shop = Shop::new(&[AUTO]);
    let aside = "echo stashed >> list.txt; git stash -q; git switch -qc side; echo branched >> list.txt; git commit -qam Side; git switch -q -";
    let staging =
        "echo list.txt >> .gitignore; git rm -q --cached list.txt; touch kept.local other.local; git add -f kept.local";
    let id = shop.add(&format!("Stage\nDO: {aside}; {staging}"), &[]);
    shop.reaches(&id, "merged");
    assert_eq!(shop.git("git ls-files"), ".gitignore\ncheck.sh\nkept.local");
    let kept = format!("git for-each-ref --format='%(refname):list.txt' refs/crewline/shop/{id} | xargs git show");
    assert_says(&shop.git(&kept), &["stashed", "branched"]);
    assert_says(&shop.ok(&["inbox"]), &["stashes or side branches"]);
}

#[test]
fn where_the_sandbox_fails_no_check_runs_before_the_owners_consent() {
    let fx = Fixture::new();
    fx.sh("mkdir broken; printf '#!/bin/sh\\nexit 1' > broken/bwrap; chmod +x broken/bwrap");
    let path = format!("{}:/usr/bin:/bin", fx.path("broken").display());
    let shop = Shop::without_crew(fx.env("PATH", path));
    shop.apply(&shop.crew_file(&[AUTO], "", "").replace("enabled = false", ""));
    let answer = |command| {
        let asked = eventually("the owner is asked", || {
            items_of(&shop.json(&["inbox", "--keep"])).into_iter().find(|line| line["kind"] == "approval")
        });
        assert_eq!(shop.notes("checks"), "");
        shop.ok(&[command, &text_of(&asked["id"])]);
    };
    let id = shop.add_file("a");
    answer("deny");
    shop.is_told(&id, "you denied");
    shop.ok(&["change", "retry", &id]);
    answer("approve");
    shop.reaches(&id, "merged");
    shop.reaches(&shop.add_file("b"), "merged");
}
