//! The workspaces that changes share. One is made ready for a change, gives up that change's work, and stays warm.
//!
//! Only named caches outlast a change. Its `.git` is made anew each time, and its `HOME` is as the set-up left it.

use std::fs;
use std::path::{Path, PathBuf};

use crewline_shared::home::Home;
use crewline_shared::ids::ChangeId;

use super::git::LONG_LIMIT;
use super::refs::{self, Refs, is_object_id, send_objects};
use super::{SharedClone, convert, guarded};
use crate::context::off_thread;
use crate::error::{Result, refuse};
use crate::host::{self, process};

const MOST_SIDE_COMMITS: usize = 100;

/// What a workspace is to hold.
pub struct Checkout<'a> {
    pub commit: &'a str,
    /// The target's name leads to `base` there, so that a diff against it shows the change alone.
    pub target: &'a str,
    pub base: &'a str,
    pub caches: &'a [String],
    /// A change that comes back to its builder's workspace finds its ignored files again.
    pub keeps_files_of: Option<ChangeId>,
}

pub struct Collected {
    pub tree: String,
    /// That of the first commit that the bot made, if any, and whether it has rewritten the one that it was given.
    pub message: Option<(String, bool)>,
    /// The submodules and nested repositories that hold more than the tree shows.
    pub nested: Vec<String>,
}

impl SharedClone {
    /// For the lock of the commands that the broker runs here.
    pub fn process_folder(&self) -> PathBuf {
        self.records.join("process")
    }

    fn own_home(&self) -> PathBuf {
        self.home.homes().join(&self.site.name).join("home")
    }

    fn record(&self, name: &str) -> Option<String> {
        fs::read_to_string(self.records.join(name)).ok()
    }

    /// Returns what the owner should know.
    pub async fn reset(
        &mut self,
        Checkout { commit, target, base, caches, keeps_files_of }: Checkout<'_>,
    ) -> Result<Vec<String>> {
        let change = keeps_files_of.map(|change| change.to_string());
        let stays = change.is_some() && change == self.record("change");
        let (dir, private) = (self.dir.clone(), self.process_folder());
        let mut gone = vec![dir.join(".git"), self.records.join("change")];
        if !stays {
            gone.extend([self.own_home(), self.records.join("set-up-for-now")]);
        }
        // git cleans no submodule, so each is filled anew.
        let submodules: Vec<_> = self.owners_submodules().await?.into_iter().flatten().map(|(path, _)| path).collect();
        off_thread(move || {
            process::wait_for_keeper(&private);
            let is_plain = |path: &PathBuf| path.canonicalize().is_ok_and(|real| real == *path);
            gone.extend(submodules.iter().map(|path| dir.join(path)).filter(is_plain));
            Ok(gone.iter().try_for_each(|path| host::remove_all(path))?)
        })
        .await?;
        self.init(&self.dir, []).await?;
        // Some builds name their version after a tag.
        let tags = self.owners().args(["for-each-ref", "--format=%(objectname) %(refname)", "refs/tags"]);
        fs::write(self.dir.join(".git/packed-refs"), tags.bytes().await?)?;
        let mut problems = self.furnish(true).await?;
        let resetting = self.script(include_str!("scripts/reset.sh"))?.args([commit, target, base]).within(LONG_LIMIT);
        let resetting = if stays { resetting } else { resetting.args(cleaning_all_but(caches)) };
        resetting.bytes().await?;
        self.copy_included().await?;
        problems.extend(self.follow_submodules().await?);
        if !stays && self.records.join("home").is_dir() {
            fs::create_dir_all(self.own_home())?;
            convert::copy(&self.records.join("home"), &self.own_home()).await?;
        }
        change.map_or(Ok(()), |change| fs::write(self.records.join("change"), change))?;
        Ok(problems)
    }

    /// Whether the set-up has run here for this state of its command and lock files, and all that it made is still there.
    pub fn is_set_up(&self, state: &str) -> bool {
        ["set-up", "set-up-for-now"].iter().any(|name| self.record(name).is_some_and(|done| done == state))
    }

    pub fn forget_setup(&self) -> Result<()> {
        Ok(["set-up", "set-up-for-now", "home"]
            .iter()
            .try_for_each(|name| host::remove_all(&self.records.join(name)))?)
    }

    /// Records what the caches are filled for from now on.
    pub fn dedicate_caches(&self, state: &str) -> Result<()> {
        Ok(fs::write(self.records.join("caches"), state)?)
    }

    pub fn has_caches_of_other_than(&self, state: &str) -> bool {
        self.record("caches").is_some_and(|old| old != state)
    }

    /// All that the next reset for another change would take away.
    pub async fn loose_files(&self, caches: &[String]) -> Result<String> {
        let listing = self.script(r#"git clean -ndx "$@"; git diff --name-only"#)?.args(cleaning_all_but(caches));
        listing.within(LONG_LIMIT).text().await
    }

    /// It `lasts` beyond this change if it has written only to caches and `HOME`.
    pub async fn remember_setup(&self, state: &str, lasts: bool) -> Result<()> {
        if lasts && self.own_home().is_dir() {
            fs::create_dir_all(self.records.join("home"))?;
            convert::copy(&self.own_home(), &self.records.join("home")).await?;
        }
        Ok(fs::write(self.records.join(if lasts { "set-up" } else { "set-up-for-now" }), state)?)
    }

    /// Brings the files as they are, committed or not, into the owner's repository. `start` is what the bot was given.
    pub async fn collect(&self, start: &str) -> Result<Collected> {
        host::remove_all(&self.records.join("scratch/index.lock"))?;
        let with_own_index =
            |script| Result::<_>::Ok(self.script(script)?.env("GIT_INDEX_FILE", self.records.join("scratch/index")));
        // `git add --force` and `git rm --cached` show only in the bot's index.
        let script = concat!(
            r#"staged=$(cp .git/index "$TMPDIR/staged" && GIT_INDEX_FILE="$TMPDIR/staged" git write-tree) || staged=HEAD"#,
            "\n",
            include_str!("scripts/snapshot.sh")
        );
        let taking = with_own_index(script)?.env("LFS_STORAGE", "lfs");
        let taken = taking.input(guarded::listing(self.site.package())).within(LONG_LIMIT).text().await?;
        let mut lines = taken.lines().map(String::from);
        let mut tree = lines.next().unwrap_or_default();
        // The owner's private files stay out, whatever the bot has done to .gitignore.
        let private: Vec<_> = self.included().await?.into_iter().filter(|path| path.file_name().is_some()).collect();
        if !private.is_empty() {
            let script = r#"git --literal-pathspecs reset --quiet --pathspec-from-file=- --pathspec-file-nul "$1"; git write-tree"#;
            let names: Vec<_> = private.iter().map(|path| path.as_os_str().as_encoded_bytes()).collect();
            tree = with_own_index(script)?.args([start]).input(names.join(&0)).text().await?;
        }
        if !is_object_id(&tree) {
            refuse!("git gave no tree of the files.");
        }
        let known = format!("{start}^{{tree}}");
        send_objects(self.git()?, self.owners(), [&tree].into_iter(), [&known].into_iter()).await?;
        if self.dir.join(".git/lfs").exists() {
            self.save_large_files().await?;
        }
        let asking = r#"own=$(git rev-list --no-merges HEAD --not "$1" --remotes | tail -n 1); [ -n "$own" ] || exit 0
            if git merge-base --is-ancestor "$1" HEAD; then echo added; else echo rewritten; fi
            git log -1 --format=%B "$own" | head -c 65536"#;
        let said = self.script(asking)?.args([start]).text().await.unwrap_or_default();
        let message = said.split_once('\n').map(|(how, message)| (message.into(), how == "rewritten"));
        Ok(Collected { tree, message, nested: lines.collect() })
    }

    /// Keeps the bot's stashes and side branches in the owner's repository, below `prefix`. Returns their names there.
    pub async fn keep_side_work(&self, start: &str, prefix: &str) -> Result<Vec<String>> {
        let listing = r#"git for-each-ref --no-merged HEAD --no-merged "$1" --format='%(objectname)' refs/heads
            git stash list --format=%H"#;
        let listed = self.script(listing)?.args([start]).text().await.unwrap_or_default();
        let commits = listed.lines().filter(|id| is_object_id(id)).take(MOST_SIDE_COMMITS);
        let kept: Refs = commits.map(|id| (id[..12].to_owned(), id.to_owned())).collect();
        if !kept.is_empty() {
            send_objects(self.git()?, self.owners(), kept.values(), [&start.to_owned()].into_iter()).await?;
            refs::update(|| Ok(self.owners()), prefix, &Refs::new(), &kept).await?;
        }
        Ok(kept.keys().map(|name| format!("{prefix}{name}")).collect())
    }
}

/// The arguments of `git clean`. The first keeps the list from being empty.
fn cleaning_all_but(caches: &[String]) -> impl Iterator<Item = String> {
    ["--force".into()].into_iter().chain(caches.iter().map(|pattern| format!("--exclude={pattern}")))
}

/// For a crew none of whose changes has a workspace. `crew` is its handle.
pub fn remove_pool(home: &Home, crew: &Path) -> Result<()> {
    // The records go first, since they say that the rest is in order.
    for parent in [home.workspace_records(), home.homes(), home.project_copies().join("targets"), home.work()] {
        for entry in fs::read_dir(parent.join(crew)).into_iter().flatten().flatten() {
            // No handle has this shape.
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.rsplit_once('_').is_some_and(|(_, number)| number.parse::<u32>().is_ok()) {
                host::remove_all(&entry.path())?;
            }
        }
    }
    Ok(())
}
