//! `kill -9` of the broker, in every state of a change and at random.

use std::collections::BTreeSet;

use crate::support::shop::*;
use crate::support::*;

fn assert_each_landed_once(shop: &Shop, ids: &[String]) {
    let trailers = shop.git("git log --format='%(trailers:key=Change,valueonly)' main");
    assert_eq!(trailers.split_whitespace().count(), ids.len(), "{trailers}");
    assert_eq!(trailers.split_whitespace().collect::<BTreeSet<_>>(), ids.iter().map(String::as_str).collect());
    assert_eq!(shop.git("tail -qn 1 list.txt scratch; git status --short"), "mine\nmine\n M list.txt\n?? scratch");
    shop.assert_only_checked_commits_landed();
    shop.git("git fsck --no-dangling");
}

#[test]
fn a_kill_in_each_state_loses_nothing_and_lands_nothing_early() {
    let shop = Shop::without_crew(Fixture::new());
    let hook = format!(
        "if [ -e a ] && [ -e moved ]; then {}; elif [ -e a ]; then {}; fi",
        wait_for("merging"),
        wait_for("checking")
    );
    shop.git(&format!("echo '{hook}' > hook; git add .; git commit -qm Hook; echo mine | tee scratch >> list.txt"));
    let file = shop.crew_file(&[REVIEWED], "", "workers = 1");
    shop.apply(&file.replace("cat >> \"$NOTES/reviews\"", &wait_for("reviewing")));
    let first = shop.add(&format!("Add a\nDO: {}; touch a", wait_for("building")), &[]);
    let stuck = shop.add("Fail\nDO: exit 3", &[]);
    let dropped = shop.add("Later\nDO: touch later", &["--after", &first]);
    let kill_in = |id: &str, state: &str| {
        shop.reaches(id, state);
        shop.kill_broker();
        assert_eq!(shop.listed(id)["state"], state);
    };
    kill_in(&dropped, "waiting");
    for state in ["building", "checking", "reviewing"] {
        await_start(&shop, state);
        kill_in(&first, state);
        shop.release(state);
    }
    kill_in(&first, "needs_owner");
    kill_in(&stuck, "stuck");
    shop.ok(&["change", "drop", &dropped]);
    kill_in(&dropped, "dropped");
    shop.git("touch moved; git add moved; git commit -qm Moved moved");
    shop.ok(&["change", "approve", &first]);
    await_start(&shop, "merging");
    kill_in(&first, "merging");
    assert_eq!(shop.subjects(), ["Hook", "Moved"]);
    shop.release("merging");
    kill_in(&first, "merged");
    assert_says(
        &shop.inbox().iter().map(|line| text_of(&line["body"])).collect::<String>(),
        &[&format!("{stuck} (Fail) is stuck")],
    );
    assert_each_landed_once(&shop, &[first]);
}

#[test]
fn a_kill_between_moving_the_target_and_recording_that_lands_the_change_once() {
    let shop = Shop::new(&[]);
    shop.git("echo mine | tee scratch >> list.txt");
    let id = shop.add_file("a");
    shop.reaches(&id, "needs_owner");
    // git runs this filter as it writes the merged file, and then goes on without the broker.
    let broker = shop.broker_pid();
    shop.git(&format!(
        "git config filter.kill.smudge 'kill -9 {broker}; cat'; echo 'a filter=kill' > .git/info/attributes"
    ));
    shop.run(&["change", "approve", &id]);
    processes::await_end(broker);
    eventually("git has moved the target", || shop.subjects() == ["Add a"]);
    shop.git("git config --unset filter.kill.smudge");
    assert_eq!(shop.listed(&id)["state"], "merged");
    assert_each_landed_once(&shop, &[id]);
}

/// `CHANGE_KILLS` sets how many changes there are, each with a kill or more.
#[test]
fn with_a_kill_at_every_step_each_change_lands_once() {
    let count = std::env::var("CHANGE_KILLS").map_or(6, |count| count.parse().unwrap());
    let shop = Shop::new(&[REVIEWED, AUTO]);
    shop.git("echo mine | tee scratch >> list.txt");
    let mut ids: Vec<String> = Vec::new();
    for n in 0..count {
        let (text, after) = (if n % 3 == 0 { "broken" } else { "fine" }, ids.last().filter(|_| n % 3 == 1));
        let flags = after.map_or(vec![], |id| vec!["--after", id]);
        ids.push(shop.add(&format!("Add {n}\nDO: echo {text} > {n}.txt\nFIX: echo fine > {n}.txt"), &flags));
    }
    let states =
        || items_of(&shop.json(&["change", "list"])).iter().map(|change| text_of(&change["state"])).collect::<Vec<_>>();
    let mut before = states();
    while !before.is_empty() {
        before = eventually("a change moves on", || Some(states()).filter(|now| *now != before));
        shop.kill_broker();
    }
    assert_each_landed_once(&shop, &ids);
}
