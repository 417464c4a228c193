//! A property: whatever bots and the owner do, in any order, the read tools show only approved text.
//!
//! Every revision holds a word of its own. `SPEC_HISTORIES` sets how many seeded histories run.

use std::collections::{HashMap, HashSet};

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::{Fixture, Shim, ids, items_of, text_of};

const PATHS: [&str; 4] = ["a.md", "b.md", "deep/c.md", "free/d.md"];
const STEPS: usize = 60;

struct History {
    fx: Fixture,
    rng: Rng,
    bots: Vec<Shim>,
    /// Each proposal's author, path, and the word of its latest revision.
    proposals: HashMap<String, (usize, &'static str, String)>,
    order: Vec<String>,
    /// The word that the owner last saw of each.
    seen: HashMap<String, String>,
    revised: HashSet<String>,
    threads: Vec<(String, String)>,
    approved: HashSet<String>,
    /// Everything that might be taken for a revision.
    revs: Vec<String>,
    words_read: usize,
}

impl History {
    fn any_proposal(&mut self) -> Option<String> {
        self.rng.choice(&self.order).cloned()
    }

    fn propose(&mut self, step: usize) {
        let revises = self.any_proposal().filter(|_| self.rng.bool());
        let fresh = (self.rng.usize(..self.bots.len()), PATHS[self.rng.usize(..PATHS.len())]);
        let (bot, path) = revises.as_ref().map_or(fresh, |id| (self.proposals[id].0, self.proposals[id].1));
        let word = format!("word{step}x");
        let mut blocks = ["# Title".to_owned(), "one".into(), "two".into(), "[link](/a.md)".into()];
        let block = self.rng.usize(..3);
        blocks[block] = format!("{} {word}", blocks[block]);
        let arguments = json!({"path": path, "content": blocks.join("\n\n"), "summary": word, "proposal": revises});
        let result = self.bots[bot].call("spec_propose", arguments);
        let Some(id) = ids(&result.text, "prp_").next().filter(|_| !result.is_error).map(str::to_owned) else { return };
        self.proposals.insert(id.clone(), (bot, path, word));
        if revises.is_some() {
            self.revised.insert(id.clone());
        } else {
            self.order.push(id.clone());
        }
        self.by_policy(&id);
        let listed = items_of(&self.fx.json(&["spec", "proposals", "--all"]));
        let commit = text_of(&listed.iter().find(|proposal| proposal["id"] == id).unwrap()["commit"]);
        self.revs.extend([format!("{commit}^{{}}"), commit[..10].to_owned(), commit, format!("refs/proposals/{id}")]);
    }

    fn by_policy(&mut self, id: &str) {
        let (_, path, word) = &self.proposals[id];
        if path.starts_with("free/") && self.threads.iter().all(|(proposal, _)| proposal != id) {
            self.approved.insert(word.clone());
        }
    }

    fn review(&mut self) {
        let Some(id) = self.any_proposal() else { return };
        let word = self.proposals[&id].2.clone();
        match self.rng.usize(..8) {
            0..3 => {
                if self.fx.run(&["spec", "approve", &id]).code == Some(0) {
                    // Only what the owner saw is approved, whatever the broker did.
                    let meant = if self.revised.contains(&id) { self.seen.get(&id).cloned() } else { Some(word) };
                    self.approved.extend(meant);
                    self.revs.push(text_of(&self.fx.json(&["spec", "list"])["commit"]));
                }
            }
            3..5 => {
                self.fx.ok(&["spec", "diff", &id]);
                self.seen.insert(id, word);
            }
            5 => drop(self.fx.run(&["spec", "reject", &id])),
            6 => {
                let said = self.fx.run(&["spec", "comment", &id, "Hm."]).stdout;
                self.threads.extend(ids(&said, "thr_").next().map(|thread| (id, thread.to_owned())));
            }
            _ => {
                if let Some((id, thread)) = self.threads.pop()
                    && self.fx.json(&["spec", "resolve", &thread])["status"] == "approved"
                {
                    self.by_policy(&id);
                }
            }
        }
    }

    fn read_everything(&mut self, seed: u64) {
        let mut calls = vec![("spec_list", json!({})), ("spec_search", json!({"query": "word"}))];
        for path in PATHS {
            let rev = self.rng.choice(&self.revs).map_or(Value::Null, |rev| rev.as_str().into());
            calls.extend([("spec_read", json!({"path": path})), ("spec_read", json!({"path": path, "rev": rev}))]);
        }
        let bot = self.rng.usize(..self.bots.len());
        for (tool, arguments) in calls {
            let text = self.bots[bot].call(tool, arguments.clone()).text;
            for word in text.split(|c: char| !c.is_alphanumeric()).filter(|word| word.starts_with("word")) {
                assert!(self.approved.contains(word), "seed {seed}: {tool} {arguments} showed {word}:\n{text}");
                self.words_read += 1;
            }
        }
    }
}

#[test]
fn no_sequence_of_calls_gets_unapproved_text_out_of_the_read_tools() {
    let histories = std::env::var("SPEC_HISTORIES").map_or(6, |count| count.parse().unwrap());
    let mut words_read = 0;
    for seed in 0..histories {
        let fx = Fixture::new().with_crew(&["--specs"]);
        fx.ok(&["spec", "policy", "--auto-merge", "free"]);
        let mut history = History {
            bots: vec![fx.join("a"), fx.join("b")],
            fx,
            rng: Rng::with_seed(seed),
            proposals: HashMap::new(),
            order: Vec::new(),
            seen: HashMap::new(),
            revised: HashSet::new(),
            threads: Vec::new(),
            approved: HashSet::new(),
            revs: vec!["main".into(), "HEAD".into(), ":/Proposal".into()],
            words_read: 0,
        };
        for step in 0..STEPS {
            match history.rng.usize(..20) {
                0 => history.fx.kill_broker(),
                1..9 => history.propose(step),
                _ => history.review(),
            }
            history.read_everything(seed);
        }
        words_read += history.words_read;
    }
    assert!(words_read > 0, "nothing was ever approved, so nothing was shown");
}
