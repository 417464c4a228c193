//! A clone's files as they are, committed or not. Snapshots are kept in a repository of the broker's own, out of the
//! reach of the owner's `git gc` and `git push`.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use super::clone::REBUILT;
use super::git::{self, Git, LONG_LIMIT};
use super::refs::{is_object_id, send_objects};
use super::{SharedClone, convert, guarded, making};
use crate::error::{Result, refuse};
use crate::host;

const TOOLS_CACHES: &str = ".next/ .nuxt/ .turbo/ .gradle/ .mypy_cache/ .ruff_cache/ .coverage";
/// A result waits for its snapshot, and past this goes without.
const SNAPSHOT_WITHIN: Duration = Duration::from_secs(20);

pub(super) struct Snapshot {
    /// None if the files are those of the commit.
    pub tree: Option<String>,
    /// The submodules and nested repositories that hold more than the tree shows.
    pub nested: Vec<String>,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Ignored {
    LeftOut,
    /// All but what a tool chain makes again.
    Included,
}

impl SharedClone {
    pub(super) fn snapshots(&self) -> PathBuf {
        self.records.join("snapshots.git")
    }

    pub(super) fn in_snapshots(&self) -> Git {
        let git = Git::at(&self.snapshots()).without_settings();
        git.args(["--git-dir=.", "-c", "user.name=crewline", "-c", "user.email=crewline@localhost"])
    }

    pub(super) async fn open_snapshots(&self) -> Result<()> {
        if !self.snapshots().join("objects/info").is_dir() {
            self.init(&self.snapshots(), ["--bare"]).await?;
        }
        if let Some(linked) = convert::linked_worktree(self.tree.common_dir(), &self.dir) {
            self.adopt_snapshots(&linked).await?;
        }
        let objects = self.tree.common_dir().join("objects");
        Ok(fs::write(self.snapshots().join("objects/info/alternates"), format!("{}\n", objects.display()))?)
    }

    /// `commit` is the clone's HEAD, which the owner's repository has already.
    pub(super) async fn snapshot(&self, commit: &str, ignored: Ignored) -> Result<Snapshot> {
        let (scratch, own) = (self.records.join("scratch"), self.dir.join(".git/objects"));
        host::remove_all(&scratch.join("objects"))?;
        host::remove_all(&scratch.join("index.lock"))?;
        fs::create_dir_all(scratch.join("objects/info"))?;
        fs::write(scratch.join("objects/info/alternates"), format!("{}\n", own.display()))?;
        let apart = |git: Git| {
            git.env("GIT_OBJECT_DIRECTORY", scratch.join("objects")).env("GIT_INDEX_FILE", scratch.join("index"))
        };
        let taking =
            apart(self.script(include_str!("scripts/snapshot.sh"))?).input(guarded::listing(self.site.package()));
        let mut taking = taking.env("LFS_STORAGE", scratch.join("objects/lfs")).within(SNAPSHOT_WITHIN);
        if ignored == Ignored::Included {
            let patterns = self.records.join("given/replaceable");
            fs::write(&patterns, self.replaceable())?;
            taking = taking
                .args([format!("--exclude-from={}", patterns.display())])
                .env("LFS_STORAGE", "lfs")
                .within(LONG_LIMIT);
        }
        let mut lines: Vec<String> = taking.text().await?.lines().map(String::from).collect();
        if !lines.first().is_some_and(|tree| is_object_id(tree)) {
            refuse!("git gave no tree of the files.");
        }
        let (tree, committed) =
            (lines.remove(0), self.owners().args(["rev-parse", &format!("{commit}^{{tree}}")]).text().await?);
        if tree != committed {
            send_objects(apart(self.git()?), self.in_snapshots(), [&tree].into_iter(), [&committed].into_iter())
                .await?;
        }
        host::remove_all(&scratch.join("objects"))?;
        lines.sort();
        lines.dedup();
        Ok(Snapshot { tree: Some(tree).filter(|tree| *tree != committed), nested: lines })
    }

    /// Patterns for the ignored files that a tool chain makes again, or that are still as they were copied in.
    fn replaceable(&self) -> String {
        let (repo, copies) = (&self.tree.repo, fs::read_to_string(self.records.join("included")).unwrap_or_default());
        let is_cargos = repo.join("Cargo.toml").exists() || repo.join(self.site.package()).join("Cargo.toml").exists();
        let rebuilt = REBUILT.split(' ').chain(TOOLS_CACHES.split(' ')).chain(is_cargos.then_some("target/"));
        let copies = copies.lines().filter_map(|line| line.split_once(' '));
        let unchanged =
            copies.filter(|&(digest, name)| making::digest_of(&self.dir.join(name)).is_some_and(|now| now == digest));
        let patterns = rebuilt.map(String::from).chain(unchanged.map(|(_, name)| git::pattern(name.as_ref())));
        patterns.map(|pattern| pattern + "\n").collect()
    }

    /// Deletes every snapshot but these.
    pub async fn keep_only_snapshots(&self, ids: &[String]) -> Result<()> {
        let is_here =
            |id: &&String| is_object_id(id) && self.snapshots().join("objects").join(&id[..2]).join(&id[2..]).exists();
        let refs: String = ids
            .iter()
            .filter(is_here)
            .map(|id| format!("{id} refs/kept/{id}\n"))
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect();
        fs::write(self.snapshots().join("packed-refs"), refs)?;
        let pruned = self.in_snapshots().args(["prune", "--expire=now"]).within(LONG_LIMIT).bytes().await;
        fs::remove_file(self.snapshots().join("packed-refs"))?;
        pruned.map(drop)
    }
}
