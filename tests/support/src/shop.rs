//! A repository whose crew takes changes, with scripts as its bots.

use std::ops::Deref;
use std::path::PathBuf;

use serde_json::Value;

use crate::*;

/// It runs the request's `DO:` line first, and its `FIX:`, `MEND:` or `HEED:` line after a fault, a conflict or a comment.
const BUILDER: &str = r#"task=$(cat); printf '%s\n====\n' "$task" >> "$NOTES/briefs"
case $task in *"conflicts with your"*) word=MEND;; "The owner comments"*) word=HEED;; *"The request was:"*) word=FIX;; *) word=DO;; esac
printf '%s\n' "$task" | sed -n "s/^$word: //p" > "$NOTES/$CREWLINE_TASK"; . "$NOTES/$CREWLINE_TASK""#;
/// It objects to any file that holds `ugly`.
const REVIEWER: &str =
    r#"cat >> "$NOTES/reviews"; if git grep -l ugly; then echo 'That is ugly.'; exit 1; fi; echo Fine."#;
/// A commit fails if a file holds `broken`, or if it has both `cat` and `dog`. Each run is noted with its outcome.
const CHECK: &str = r#"if [ -e hook ]; then . ./hook; fi
if grep -l broken *.txt || { [ -e cat ] && [ -e dog ]; }; then echo "fail $(git rev-parse HEAD)" >> "$NOTES/checks"; exit 1; fi
echo "pass $(git rev-parse HEAD)" >> "$NOTES/checks"
"#;

pub const AUTO: &str = "merge = 'auto'";
pub const REVIEWED: &str = "reviewer = 'reviewer'";

pub struct Shop(Fixture);

impl Deref for Shop {
    type Target = Fixture;

    fn deref(&self) -> &Fixture {
        &self.0
    }
}

impl Shop {
    /// These lines go under `[changes]`. Nothing is confined, so that scripts can leave notes.
    pub fn new(settings: &[&str]) -> Self {
        let shop = Self::without_crew(Fixture::new());
        shop.up(settings, "", "");
        shop
    }

    pub fn without_crew(fx: Fixture) -> Self {
        fx.sh("mkdir shop");
        write_file(&fx.path("shop/check.sh"), CHECK);
        fx.sh("git config --global user.name Owner; git config --global user.email owner@example.com; mkdir notes; cd shop; \
               git init -q -b main; seq 1 20 > list.txt; printf 'crew.toml\n*.local\nnode_modules/\n' > .gitignore; git add .; git commit -qm Start");
        Self(fx)
    }

    /// `workspace` and `builder` go under their tables.
    pub fn up(&self, settings: &[&str], workspace: &str, builder: &str) {
        self.apply(&self.crew_file(settings, workspace, builder));
    }

    pub fn crew_file(&self, settings: &[&str], workspace: &str, builder: &str) -> String {
        format!(
            "name = 'shop'\n[sandbox]\nenabled = false\n[workspace]\nenv.NOTES = '{}'\n{workspace}\n[changes]\ncheck = 'sh check.sh'\n{}\n\
             [bots.builder]\nprogram = ['sh', '-c', '''{BUILDER}''']\n{builder}\n[bots.reviewer]\nprogram = ['sh', '-c', '''{REVIEWER}''']\n",
            self.path("notes").display(),
            settings.join("\n"),
        )
    }

    pub fn apply(&self, file: &str) {
        write_file(&self.file("crew.toml"), file);
        self.ok(&["up", "--yes", "--no-test", "shop/crew.toml"]);
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.path("shop").join(name)
    }

    /// Runs in the owner's checkout.
    #[track_caller]
    pub fn git(&self, script: &str) -> String {
        self.sh(&format!("cd shop; {script}")).trim().to_owned()
    }

    pub fn notes(&self, name: &str) -> String {
        std::fs::read_to_string(self.path("notes").join(name)).unwrap_or_default()
    }

    /// Lets scripts that wait for this note go on.
    pub fn release(&self, name: &str) {
        write_file(&self.path("notes").join(name), "");
    }

    #[track_caller]
    pub fn add(&self, request: &str, flags: &[&str]) -> String {
        text_of(&self.json(&[&["change", "add", request], flags].concat())["id"])
    }

    /// A change that adds a file of this name.
    #[track_caller]
    pub fn add_file(&self, name: &str) -> String {
        self.add(&format!("Add {name}\nDO: echo {name} > {name}"), &[])
    }

    #[track_caller]
    pub fn show(&self, id: &str) -> Value {
        self.json(&["change", "show", id])
    }

    /// Unlike `show`, this does not count as having seen it.
    #[track_caller]
    pub fn listed(&self, id: &str) -> Value {
        items_of(&self.json(&["change", "list", "--all"])).into_iter().find(|change| change["id"] == id).unwrap()
    }

    #[track_caller]
    pub fn reaches(&self, id: &str, state: &str) -> Value {
        self.until(id, state, |change| change["state"] == state)
    }

    #[track_caller]
    pub fn is_told(&self, id: &str, reason: &str) -> Value {
        self.until(id, reason, |change| change["reason"].as_str().is_some_and(|said| said.contains(reason)))
    }

    #[track_caller]
    pub fn until(&self, id: &str, what: &str, test: impl Fn(&Value) -> bool) -> Value {
        eventually(&format!("{id}: {what}"), || Some(self.listed(id)).filter(&test))
    }

    /// The subjects of the target's commits after the first, oldest first.
    pub fn subjects(&self) -> Vec<String> {
        self.git("git log --reverse --format=%s main").lines().skip(1).map(String::from).collect()
    }

    pub fn briefs(&self) -> Vec<String> {
        self.notes("briefs").split_terminator("\n====\n").map(String::from).collect()
    }

    /// The check has passed on each commit that the broker has moved the target to.
    #[track_caller]
    pub fn assert_only_checked_commits_landed(&self) {
        let (moves, checks) = (self.git("git reflog main --format='%H %gs'"), self.notes("checks"));
        let landed: Vec<_> =
            moves.lines().filter(|line| line[41..].starts_with("crewline")).map(|line| &line[..40]).collect();
        assert!(!landed.is_empty(), "{moves}");
        for commit in landed {
            assert!(checks.contains(&format!("pass {commit}")), "{commit} was not checked:\n{checks}");
        }
    }
}

impl Drop for Shop {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let listed = self.run(&["change", "list", "--all"]).stdout;
            eprintln!("{listed}");
            for id in ids(&listed, "chg_").take(4) {
                eprintln!("--- {id}\n{}", excerpt(&self.run(&["change", "log", id]).stdout));
            }
        }
    }
}

/// A line of shell that notes `NAME-began`, and then waits for `Shop::release`.
pub fn wait_for(name: &str) -> String {
    format!(r#"echo > "$NOTES/{name}-began"; until [ -e "$NOTES/{name}" ]; do sleep 0.05; done"#)
}

#[track_caller]
pub fn await_start(shop: &Shop, name: &str) {
    eventually(&format!("{name} has begun"), || !shop.notes(&format!("{name}-began")).is_empty());
}
