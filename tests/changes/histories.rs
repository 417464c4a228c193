//! Random histories of a backlog and its owner on the real broker and git, beside a model of what may land.

use std::collections::{BTreeMap, BTreeSet};

use crate::support::shop::*;
use crate::support::*;

const STEPS: usize = 24;

/// What the owner has done to a change.
#[derive(Default)]
struct Known {
    after: Option<String>,
    approved: BTreeSet<u64>,
    is_dropped: bool,
}

fn request(random: &mut fastrand::Rng, n: usize) -> String {
    let (mend, fine) = ("MEND: sed -i '/^[<=>]/d' list.txt", format!("echo fine > {n}.txt"));
    let first = match random.u8(..5) {
        0 => format!("echo broken > {n}.txt"),
        1 => format!("echo ugly > {n}.txt"),
        2 => format!("{fine}; echo {n} >> list.txt"),
        3 => format!("{fine}; exit 3"),
        _ => fine.clone(),
    };
    format!("Add {n}\nDO: {first}\nFIX: {fine}\n{mend}\nHEED: echo heeded >> {n}.txt")
}

/// Approves the revision that it is at, which is refused unless it is ready.
fn try_to_approve(shop: &Shop, id: &str, known: &mut Known) {
    let change = shop.listed(id);
    let Some(commit) = change["commit"].as_str() else { return };
    if shop.run(&["change", "approve", id, "--commit", commit]).code == Some(0) {
        known.approved.extend(change["revision"].as_u64());
    }
}

fn play(seed: u64) {
    let (shop, mut random, mut changes) =
        (Shop::new(&[REVIEWED]), fastrand::Rng::with_seed(seed), BTreeMap::<_, Known>::new());
    shop.git("echo mine > scratch");
    let mut order: Vec<String> = Vec::new();
    for n in 0..STEPS {
        let id = random.choice(&order).cloned();
        match (random.u8(..10), id) {
            (0..3, after) | (_, after @ None) => {
                let after = after.filter(|id| random.bool() && !changes[id].is_dropped);
                let id = shop
                    .add(&request(&mut random, n), &after.iter().flat_map(|id| ["--after", id]).collect::<Vec<_>>());
                order.push(id.clone());
                changes.insert(id, Known { after, ..Known::default() });
            }
            (3 | 4, Some(id)) => {
                shop.run(&["change", "wait", &id]);
                try_to_approve(&shop, &id, changes.get_mut(&id).unwrap());
            }
            (5, Some(id)) if shop.listed(&id)["state"] == "needs_owner" => {
                drop(shop.ok(&["change", "comment", &id, "Again"]))
            }
            (6, Some(id)) => {
                changes.get_mut(&id).unwrap().is_dropped |= shop.run(&["change", "drop", &id]).code == Some(0)
            }
            (7, _) => drop(
                Running::start(shop.program("git").args(["-C", "shop", "commit", "--allow-empty", "-m", "Mine"]))
                    .finish(),
            ),
            _ => shop.kill_broker(),
        }
    }
    // An owner who approves and retries whatever comes back gets all the rest.
    for _ in 0..STEPS {
        shop.run(&["change", "wait"]);
        for change in items_of(&shop.json(&["change", "list"])) {
            let id = text_of(&change["id"]);
            match change["state"].as_str() {
                Some("stuck") => drop(shop.run(&["change", "retry", &id])),
                _ => try_to_approve(&shop, &id, changes.get_mut(&id).unwrap()),
            }
        }
        if shop.json(&["change", "list"])[0].is_null() {
            break;
        }
    }
    let trailers = shop.git("git log --reverse --format='%(trailers:key=Change,valueonly)' main");
    let landed: Vec<_> = trailers.split_whitespace().collect();
    for (id, known) in &changes {
        let (change, places) = (shop.listed(id), landed.iter().filter(|landed| *landed == id).count());
        let expected = if known.is_dropped { ("dropped", 0) } else { ("merged", 1) };
        assert_eq!((&*text_of(&change["state"]), places), expected, "seed {seed}: {change}");
        assert!(
            known.is_dropped || known.approved.contains(&change["revision"].as_u64().unwrap()),
            "seed {seed}: {change}"
        );
        let place = |id: &String| landed.iter().position(|landed| landed == id);
        assert!(known.is_dropped || known.after.as_ref().and_then(place) < place(id), "seed {seed}: {landed:?}");
    }
    assert_eq!(shop.git("git status --short; cat scratch; ! git grep -E 'broken|^<<<' -- '*.txt'"), "?? scratch\nmine");
    if !landed.is_empty() {
        shop.assert_only_checked_commits_landed();
    }
}

/// `CHANGE_HISTORIES` sets how many, and `CHANGE_SEED` where they start.
#[test]
fn whatever_the_owner_does_each_change_lands_once_as_approved_or_is_dropped() {
    let number = |name| std::env::var(name).ok().map(|number| number.parse::<u64>().unwrap());
    let first = number("CHANGE_SEED").unwrap_or(fastrand::u64(..1 << 32));
    for seed in first..first + number("CHANGE_HISTORIES").unwrap_or(2) {
        eprintln!("CHANGE_SEED={seed}");
        play(seed);
    }
}
