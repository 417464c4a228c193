//! The owner's repository, as changes need it: merging, committing and comparing, all without a checkout.
//!
//! What reads a bot's files runs in an empty repository of the broker's, on the owner's objects. So no merge driver or
//! text converter of the owner's runs on them, and no `.gitattributes` of a bot's can hide a diff.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use crewline_shared::home::Home;
use crewline_shared::protocol::{FileChange, Worktree};
use tokio::sync::OwnedMutexGuard;

use super::git::{Git, LONG_LIMIT};
use super::refs::{self, is_object_id};
use crate::error::{Result, refuse};
use crate::host;

const CONFLICT_MARK: &str = "^(<{7}|>{7})( |\r?$)";

#[derive(Clone)]
pub struct OwnersRepo {
    pub(super) top: PathBuf,
    pub(super) git_dir: PathBuf,
    neutral: PathBuf,
}

#[derive(Default)]
pub struct Merge {
    /// With conflict marks in it, if there are conflicts.
    pub tree: String,
    /// git's words on each.
    pub conflicts: Vec<String>,
    pub conflicted_paths: BTreeSet<String>,
}

impl OwnersRepo {
    pub async fn open(home: &Home, top: &Path) -> Result<Self> {
        let asked = ["rev-parse", "--path-format=absolute", "--show-object-format", "--git-common-dir"];
        let Ok(found) = Git::at(top).args(asked).text().await else {
            refuse!("The repository {} is gone, or has moved. In its new place, run `crewline up`.", top.display())
        };
        let (format, git_dir) = found.split_once('\n').unwrap_or_default();
        let neutral = home.workspace_records().join(format!("_empty-{format}.git"));
        let _making = super::lock(&neutral).await;
        if !neutral.join("objects/info").is_dir() {
            let init = Git::at("/".as_ref()).without_settings().args(["init", "--quiet", "--bare", "--template="]);
            init.args(["--object-format", format]).args([&neutral]).bytes().await?;
        }
        Ok(Self { top: top.into(), git_dir: git_dir.into(), neutral })
    }

    /// Held from reading a branch until what follows from that is recorded.
    pub async fn lock(&self) -> OwnedMutexGuard<()> {
        super::lock(&self.git_dir).await
    }

    pub fn worktree(&self, branch: String) -> Worktree {
        Worktree { repo: self.top.clone(), branch, git_dir: self.git_dir.clone() }
    }

    pub(super) fn git(&self) -> Git {
        Git::at(&self.top)
    }

    fn neutral(&self) -> Git {
        let git = Git::at(&self.neutral).without_settings().env("GIT_OBJECT_DIRECTORY", self.git_dir.join("objects"));
        git.env("GIT_LITERAL_PATHSPECS", "1").env("LC_ALL", "C").args(["--git-dir=."])
    }

    /// The commits of the branches with these names, or below them.
    pub async fn branches(&self, names: &[&str]) -> Result<BTreeMap<String, String>> {
        let listing = self.git().args(["for-each-ref", "--format=%(objectname) %(refname:lstrip=2)"]);
        Ok(refs::parse(&listing.args(names.iter().map(|name| format!("refs/heads/{name}"))).text().await?))
    }

    pub async fn tip(&self, branch: &str) -> Result<String> {
        let Some(tip) = self.branches(&[branch]).await?.remove(branch) else {
            refuse!("{} has no branch {branch}. Make it, or change `target` under [changes].", self.top.display())
        };
        Ok(tip)
    }

    pub async fn trees<const N: usize>(&self, commits: [&str; N]) -> Result<[String; N]> {
        let trees = self.neutral().args(["rev-parse"]).args(commits.map(|id| format!("{id}^{{tree}}"))).text().await?;
        let mut lines = trees.lines();
        Ok(commits.map(|_| lines.next().unwrap_or_default().to_owned()))
    }

    pub async fn is_ancestor(&self, older: &str, newer: &str) -> bool {
        older == newer || self.git().args(["merge-base", "--is-ancestor", older, newer]).succeeds().await
    }

    /// The newest commit that all of these come from.
    pub async fn fork_point(&self, commits: &[&str]) -> Option<String> {
        self.git().args(["merge-base", "--octopus"]).args(commits).text().await.ok()
    }

    /// Puts what lies between `base` and `commit` on `onto`, whose attributes count.
    pub async fn merge(&self, base: &str, commit: &str, onto: &str) -> Result<Merge> {
        if base == onto {
            return self.trees([commit]).await.map(|[tree]| Merge { tree, ..Merge::default() });
        }
        // Before 2.40, git takes no base but the one that it finds. So it is given a history that has only this one.
        let root = self.stand_in(base, None).await?;
        let (ours, theirs) = tokio::try_join!(self.stand_in(onto, Some(&root)), self.stand_in(commit, Some(&root)))?;
        let merging = self.neutral().env("GIT_ATTR_SOURCE", onto).within(LONG_LIMIT);
        let merging = merging.args(["-c", "core.quotePath=false", "merge-tree", "--write-tree", &ours, &theirs]);
        let said = String::from_utf8_lossy_owned(merging.exiting_with(&[0, 1]).await?);
        let Some(tree) = said.lines().next().filter(|tree| is_object_id(tree)) else {
            refuse!("git cannot merge {commit}. The repository may have lost it.")
        };
        // After a clean merge it prints only the tree.
        let mut conflicts: Vec<_> = said
            .lines()
            .filter(|line| line.starts_with("CONFLICT"))
            .map(|line| line.replace(&ours, "the target").replace(&theirs, "the change"))
            .collect();
        conflicts.extend((conflicts.is_empty() && said.lines().count() > 1).then(|| "CONFLICT".into()));
        // A path is listed once for each version of it. One with a single version has merely been renamed,
        // unless git made its name up, to get it out of a folder's way.
        let versions =
            said.lines().take_while(|line| !line.is_empty()).filter_map(|line| Some(line.split_once('\t')?.1));
        let versions: Vec<_> = versions.collect();
        let made_up = versions.iter().copied().filter(|path| path.contains(&ours) || path.contains(&theirs));
        let conflicted_paths = versions
            .array_windows()
            .filter(|[one, next]| one == next)
            .map(|&[path, _]| path)
            .chain(made_up)
            .map(String::from)
            .collect();
        Ok(Merge { tree: tree.into(), conflicts, conflicted_paths })
    }

    /// A commit with the same files. It is the same each time, so that few are left for git to collect.
    async fn stand_in(&self, commit: &str, parent: Option<&str>) -> Result<String> {
        let committing = self.neutral().env("GIT_AUTHOR_DATE", "@1 +0000").env("GIT_COMMITTER_DATE", "@1 +0000");
        let committing =
            committing.args(["-c", "user.name=crewline", "-c", "user.email=crewline@localhost", "commit-tree"]);
        committing
            .args(["-m", "stand-in", &format!("{commit}^{{tree}}")])
            .args(parent.iter().flat_map(|parent| ["-p", parent]))
            .text()
            .await
    }

    /// With the owner's identity.
    pub async fn commit(&self, tree: &str, parents: &[&str], message: &str, is_signed: bool) -> Result<String> {
        let committing = self.git().args(["commit-tree", tree]).args(parents.iter().flat_map(|parent| ["-p", parent]));
        committing.args(is_signed.then_some("-S")).input(message).text().await
    }

    pub async fn signs_commits(&self) -> bool {
        self.git().args(["config", "--bool", "commit.gpgSign"]).text().await.is_ok_and(|value| value == "true")
    }

    pub async fn knows_committer(&self) -> bool {
        self.git().args(["var", "GIT_COMMITTER_IDENT"]).succeeds().await
    }

    pub async fn diff(&self, from: &str, to: &str, whole_files: bool) -> Result<Vec<u8>> {
        let context = if whole_files { "--unified=1000000" } else { "--unified=3" };
        self.neutral().args(["diff", "--no-ext-diff", "--no-color", context, from, to, "--"]).bytes().await
    }

    /// A renamed file counts under both of its names.
    pub async fn files(&self, from: &str, to: &str) -> Result<Vec<FileChange>> {
        let listing = self.neutral().args(["diff", "--numstat", "--no-renames", "-z", from, to, "--"]).text().await?;
        let file = |entry: &str| {
            let mut fields = entry.splitn(3, '\t');
            let (added, removed) = (fields.next()?.parse().ok(), fields.next()?.parse().ok());
            Some(FileChange { path: fields.next()?.into(), added, removed })
        };
        Ok(listing.split_terminator('\0').filter_map(file).collect())
    }

    pub async fn changed_paths(&self, from: &str, to: &str) -> Result<Vec<String>> {
        self.paths(from, to, "--ignore-submodules=none").await
    }

    /// `filter` is as for `git diff`.
    pub(super) async fn paths(&self, from: &str, to: &str, filter: &str) -> Result<Vec<String>> {
        let listing = self.neutral().args(["diff", "--name-only", "--no-renames", "-z", filter, from, to, "--"]);
        Ok(listing.text().await?.split_terminator('\0').map(String::from).collect())
    }

    /// The files that have more conflict marks than they had.
    pub async fn with_conflict_marks(&self, from: &str, to: &str) -> Result<Vec<String>> {
        let mut marked = Vec::new();
        for path in self.paths(from, to, &format!("-G{CONFLICT_MARK}")).await?.into_iter().take(100) {
            if self.conflict_marks(to, &path).await > self.conflict_marks(from, &path).await {
                marked.push(path);
            }
        }
        Ok(marked)
    }

    async fn conflict_marks(&self, commit: &str, path: &str) -> Option<u64> {
        let counting = self.neutral().args(["grep", "-h", "-c", "-E", CONFLICT_MARK, commit, "--", path]);
        counting.text().await.ok()?.parse().ok()
    }

    /// None if the commit has no such file.
    pub async fn read(&self, commit: &str, path: &str) -> Option<String> {
        let reading = self.neutral().args(["cat-file", "blob", &format!("{commit}:{path}")]);
        reading.bytes().await.ok().map(String::from_utf8_lossy_owned)
    }

    /// The commits that lead to `tip` and not to `since`, and have one of these texts in their message. Newest first.
    pub async fn messages_with(
        &self,
        texts: &[String],
        tip: &str,
        since: Option<&str>,
    ) -> Result<Vec<(String, String)>> {
        let searching = self.git().args(["rev-list", "--no-commit-header", "--format=%H %B%x00", "--fixed-strings"]);
        let searching = searching.args(texts.iter().map(|text| format!("--grep={text}"))).args([tip]);
        let found = searching.args(since.map(|since| format!("^{since}"))).args(["--"]).text().await?;
        let entries = found.split('\0').filter_map(|entry| entry.trim_start().split_once(' '));
        Ok(entries.map(|(id, message)| (id.into(), message.into())).collect())
    }

    /// The commit's tree with these files of the broker's put in at these paths.
    pub async fn tree_with(&self, commit: &str, files: &[(PathBuf, String)]) -> Result<String> {
        let (folder, mut entries) = (tempfile::tempdir_in(&self.neutral)?, String::new());
        let git = || self.neutral().env("GIT_INDEX_FILE", folder.path().join("index"));
        let sources: String = files.iter().map(|(file, _)| format!("{}\n", file.display())).collect();
        let blobs = git().args(["hash-object", "-w", "--no-filters", "--stdin-paths"]).input(sources).text().await?;
        entries.extend(blobs.lines().zip(files).map(|(blob, (_, path))| format!("100644 {blob}\t{path}\0")));
        git().args(["read-tree", commit]).bytes().await?;
        git().args(["update-index", "-z", "--index-info"]).input(entries).bytes().await?;
        git().args(["write-tree"]).text().await
    }

    /// Makes a folder that no bot can write to hold the commit's files. Only what differs is written.
    pub async fn copy_files(&self, commit: &str, folder: &Path, index: &Path) -> Result<()> {
        std::fs::create_dir_all(folder)?;
        host::remove_all(&index.with_added_extension("lock"))?;
        let copying = self.neutral().env("GIT_INDEX_FILE", index).env("GIT_WORK_TREE", folder).within(LONG_LIMIT);
        copying.args(["read-tree", "--reset", "-u", commit]).bytes().await.map(drop)
    }
}
