//! What goes wrong in a request, a builder or a check.

use serde_json::json;

use crate::support::shop::*;
use crate::support::*;

#[test]
fn a_bad_request_or_setting_is_refused_with_its_cause_and_adds_nothing() {
    let shop = Shop::new(&[]);
    write_file(&shop.path("cycle.md"), "1. One\n2. Two (after 3)\n3. Three (after 2)");
    write_file(&shop.path("unknown.md"), "- One\n- Two (after chg_00000000)");
    for (arguments, cause) in [
        (&["One", "--after", "chg_nope"][..], "no change"),
        (&["--from", "cycle.md"], "cycle"),
        (&["--from", "unknown.md"], "no change"),
        (&["--from", "missing.md"], "missing.md"),
        (&[" "], "empty"),
        (&["One", "--to", "@biulder"], "@builder"),
        (&["One", "--attach", "missing.png"], "missing.png"),
        (&["One", "--attach", "shop"], "not a file"),
    ] {
        assert_says(&shop.fails(&[&["change", "add"], arguments].concat()), &[cause]);
    }
    for (setting, cause) in [
        ("target = 'trunk'", "no branch trunk"),
        ("reviewer = 'reviewr'", "@reviewer"),
        ("protect = ['a[']", "a["),
        ("merge = 'yes'", "auto"),
    ] {
        write_file(&shop.file("crew.toml"), shop.crew_file(&[setting], "", ""));
        assert_says(&shop.fails(&["up", "--yes", "shop/crew.toml"]), &["crew.toml:", cause]);
    }
    shop.git("git branch -m trunk");
    assert_says(&shop.fails(&["change", "add", "One"]), &["no branch main"]);
    assert_eq!(shop.json(&["change", "list", "--all"]), json!([]));
    assert_says(&Fixture::new().with_crew(&[]).fails(&["change", "add", "One"]), &["takes no changes", "[changes]"]);
}

#[test]
fn a_backlog_file_is_read_however_it_was_saved() {
    let shop = Shop::new(&[]);
    shop.ok(&["crew", "pause"]);
    let list = "# Tonight\r\n\r\n1. [ ] Café\r\n   - with milk\r\n2. [x] Done\r\n3. Tea (after 1)\r\n";
    let utf16: Vec<u8> = format!("\u{feff}{list}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [format!("\u{feff}{list}").into_bytes(), utf16] {
        write_file(&shop.path("list.md"), bytes);
        let added = shop.json(&["change", "add", "--from", "list.md"]);
        assert_eq!(
            (&added[1]["title"], &added[1]["after"], &added[2]),
            (&json!("Tea"), &json!([added[0]["id"]]), &json!(null))
        );
        assert_eq!(shop.show(&text_of(&added[0]["id"]))["request"], "Café\n   - with milk");
    }
}

#[test]
fn a_builder_that_does_nothing_fails_or_leaves_conflict_marks_makes_its_change_stuck_and_loses_no_work() {
    let shop = Shop::new(&[AUTO, "rounds = 1"]);
    let idle = shop.add("Idle\nDO: echo It is so already.", &[]);
    let failing = shop.add("Fail\nDO: touch half; echo No luck >&2; exit 3\nFIX: test -e half && touch whole", &[]);
    let marked = shop.add("Mark\nDO: printf '<<<<<<< HEAD\\na\\n=======\\nb\\n>>>>>>> theirs\\n' > a.txt", &[]);
    let wrecking = shop.add("Wreck\nDO: touch precious; rm -rf .git", &[]);
    assert_eq!(shop.is_told(&idle, "changed nothing, and says: It is so already.")["state"], "stuck");
    shop.reaches(&shop.add("Nest\nDO: git init -q inner; touch inner/a\nFIX: rm -rf inner", &[]), "stuck");
    assert_says(&shop.notes("briefs"), &["nested repository cannot be committed"]);
    assert_eq!(shop.is_told(&marked, "conflict marks")["state"], "stuck");
    let reason = text_of(&shop.is_told(&wrecking, "could not be committed")["reason"]);
    let folder = reason.split_once("files are in ").unwrap().1.split_once(". ").unwrap().0;
    assert!(std::path::Path::new(folder).join("precious").exists());
    shop.is_told(&failing, "No luck");
    shop.ok(&["change", "retry", &failing]);
    shop.reaches(&failing, "merged");
    assert_eq!(shop.git("git show --format= --name-only"), "half\nwhole");
}

#[test]
fn a_check_that_hangs_is_ended_and_its_log_is_kept() {
    let shop = Shop::new(&["rounds = 0", "check_seconds = 2"]);
    let id = shop.add("Hang\nDO: echo 'echo about to hang; sleep 1000' > hook", &[]);
    shop.reaches(&id, "stuck");
    assert_says(&shop.ok(&["change", "log", &id]), &["was ended after 2", "about to hang"]);
    assert!(
        processes::descendants(shop.broker_pid()).iter().all(|process| !process.command_line.contains("sleep 1000"))
    );
}

#[test]
fn a_check_that_prints_a_gigabyte_and_a_huge_or_binary_diff_get_through() {
    let shop = Shop::new(&[REVIEWED, AUTO]);
    let noisy = "echo 'head -c 1000000000 /dev/zero; echo; echo the end' > hook";
    let id = shop.add(
        &format!(
            "Big\nDO: {noisy}; seq 50000 > big.txt; head -c 99999 /dev/urandom > photo; echo '* -diff' > .gitattributes"
        ),
        &[],
    );
    shop.reaches(&id, "merged");
    let log = shop.ok(&["change", "log", &id]);
    assert!(log.contains("the end") && log.len() < 200_000, "{}", excerpt(&log));
    assert_says(&shop.notes("reviews"), &["too long", "big.txt: +50000", "photo: +binary"]);
    assert_says(&shop.ok(&["change", "diff", &id]), &["\n+50000\n", "Binary files"]);
}
