use std::fs;
use std::path::PathBuf;

use serde_json::json;

use crate::support::{Fixture, Running, assert_says, text_of};
use crate::{crew_with_specs, import, propose, read};

fn repository(fx: &Fixture) -> PathBuf {
    fs::read_dir(fx.private().join("specs")).unwrap().next().unwrap().unwrap().path()
}

fn git(fx: &Fixture, arguments: &[&str]) -> String {
    Running::start(fx.program("git").arg("--git-dir").arg(repository(fx)).args(arguments))
        .finish()
        .ok()
        .trim()
        .to_owned()
}

#[test]
fn neither_git_nor_the_database_is_ahead_after_a_crash() {
    let fx = crew_with_specs(Fixture::new());
    let old = git(&fx, &["rev-parse", "main"]);
    let head = import(&fx, &[("logs.md", "Approved.\n")]);
    let mut bot = fx.join("bot");
    let id = propose(&mut bot, "logs.md", "Unapproved.\n", None);
    let proposed = git(&fx, &["rev-parse", &format!("refs/proposals/{id}")]);

    for main in [proposed.as_str(), &old] {
        fx.kill_broker();
        git(&fx, &["update-ref", "refs/heads/main", main]);
        git(&fx, &["update-ref", "refs/proposals/prp_00000000", &proposed]);
        fs::write(repository(&fx).join("refs/heads/main.lock"), "").unwrap();
        assert_says(&read(&mut bot, "logs.md"), &["\nApproved.", &head]);
        assert_eq!(git(&fx, &["for-each-ref", "--format=%(objectname)"]), format!("{head}\n{proposed}"));
    }
    git(&fx, &["fsck", "--strict"]);
}

#[test]
fn a_broken_repository_is_a_fault_with_no_detail() {
    let fx = crew_with_specs(Fixture::new());
    let mut bot = fx.join("bot");
    fx.stop_broker();
    let tree = git(&fx, &["rev-parse", "main:api"]);
    fs::remove_file(repository(&fx).join("objects").join(&tree[..2]).join(&tree[2..])).unwrap();
    for lost_whole in [false, true] {
        if lost_whole {
            fs::remove_dir_all(repository(&fx)).unwrap();
        }
        let calls = [
            ("spec_read", json!({"path": "api/auth.md"})),
            ("spec_list", json!({})),
            ("spec_search", json!({"query": "tokens"})),
            ("spec_propose", json!({"path": "a.md", "content": "x", "summary": "s"})),
        ];
        for (name, arguments) in calls {
            let response = bot.request("tools/call", json!({"name": name, "arguments": arguments}));
            assert_eq!(response["error"], json!({"code": -32603, "message": "Internal error"}), "{name}");
        }
        assert_says(&bot.note("owner", "Mail still works."), &["msg_"]);
    }
}

#[test]
fn a_backup_holds_the_specs_their_history_and_open_proposals() {
    let fx = crew_with_specs(Fixture::new());
    let old = text_of(&fx.json(&["spec", "list"])["commit"]);
    import(&fx, &[("logs.md", "At the backup.\n")]);
    let mut bot = fx.join("bot");
    let id = propose(&mut bot, "a.md", "First.\n", None);
    fx.ok(&["spec", "comment", &id, "Hm."]);
    propose(&mut bot, "a.md", "Second.\n", Some(&id));
    let backup = fx.path("backup.db").to_str().unwrap().to_owned();
    fx.ok(&["backup", &backup]);

    let fresh = Fixture::new();
    fresh.ok(&["restore", &backup]);
    assert_says(&fresh.ok(&["spec", "read", "logs.md", "--rev", &old]), &["a week"]);
    assert_says(&fresh.ok(&["spec", "diff", &id]), &["+Second.", "First.", "Hm."]);
    fresh.ok(&["spec", "approve", &id]);
    git(&fresh, &["fsck", "--strict"]);

    import(&fx, &[("logs.md", "After it.\n")]);
    fx.ok(&["restore", &backup]);
    assert_eq!(fx.ok(&["spec", "read", "logs.md"]), "At the backup.\n");
    let mut kept = fs::read_dir(fx.private()).unwrap().map(|entry| entry.unwrap().path());
    let kept = kept.find(|path| path.to_string_lossy().contains("replaced-")).unwrap();
    fx.ok(&["restore", kept.join("crewline.db").to_str().unwrap()]);
    assert_eq!(fx.ok(&["spec", "read", "logs.md"]), "After it.\n");
}

#[test]
fn a_damaged_repository_is_named_and_does_not_cost_the_mail_its_backup() {
    let fx = crew_with_specs(Fixture::new());
    propose(&mut fx.join("bot"), "a.md", "Lost.\n", None);
    fx.ok(&["send", "@bot", "Kept."]);
    fs::remove_dir_all(repository(&fx).join("objects")).unwrap();
    assert_says(&fx.run(&["doctor"]).stdout, &["specs/1.git", "damaged"]);
    let backup = fx.path("backup.db").to_str().unwrap().to_owned();
    assert_says(&fx.fails(&["backup", &backup]), &["lacks", "specs/1.git"]);
    fx.ok(&["restore", &backup]);
    assert_says(&fx.ok(&["log"]), &["Kept."]);
    assert!(fx.inbox().is_empty());
    import(&fx, &[("a.md", "Anew.\n")]);
}

#[test]
fn a_new_database_leaves_an_old_ones_repository_whole() {
    let fx = crew_with_specs(Fixture::new());
    let head = git(&fx, &["rev-parse", "main"]);
    fx.stop_broker();
    fs::remove_file(fx.private().join("crewline.db")).unwrap();
    let fx = crew_with_specs(fx);
    let mut folders = fs::read_dir(fx.private().join("specs")).unwrap().map(|entry| entry.unwrap().path());
    let old = folders.find(|path| path.to_string_lossy().contains("before-")).unwrap();
    assert_eq!(fs::read_to_string(old.join("refs/heads/main")).unwrap().trim(), head);
}
