//! Moving a branch of the owner's forward, without disturbing what they are doing. No hook runs.

use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

use super::OwnersRepo;
use super::git::{Git, LONG_LIMIT};
use crate::error::{Result, refuse};

/// The files that name a branch which git will come back to, each with what is going on.
const CLAIMS: [(&str, &str); 4] = [
    ("rebase-merge/head-name", "rebase"),
    ("rebase-merge/update-refs", "rebase"),
    ("rebase-apply/head-name", "rebase"),
    ("BISECT_START", "bisection"),
];
/// The files that show something unfinished on the branch that is checked out.
const UNFINISHED: [(&str, &str); 5] = [
    ("MERGE_HEAD", "merge"),
    ("CHERRY_PICK_HEAD", "cherry-pick"),
    ("REVERT_HEAD", "revert"),
    ("sequencer", "cherry-pick or revert"),
    ("rebase-apply", "git am"),
];

/// A checkout of a branch, and the owner's uncommitted work there.
pub struct InUse {
    pub folder: PathBuf,
    /// Tracked files only.
    pub edited: HashSet<String>,
}

impl OwnersRepo {
    /// Where the branch is checked out. A refusal says what the owner is in the middle of.
    async fn checkout_of(&self, branch: &str) -> Result<Option<PathBuf>> {
        let full = format!("refs/heads/{branch}");
        let linked = fs::read_dir(self.git_dir.join("worktrees")).into_iter().flatten().flatten();
        for git_dir in linked.map(|entry| entry.path()).chain([self.git_dir.clone()]) {
            let names = |file| {
                fs::read_to_string(git_dir.join(file))
                    .is_ok_and(|text| text.lines().any(|line| line == full || line == branch))
            };
            if let Some((_, what)) = CLAIMS.iter().find(|(file, _)| names(file)) {
                refuse!("you are in the middle of a {what} of {branch}");
            }
        }
        let listing = self.git().args(["worktree", "list", "--porcelain", "-z"]).text().await?;
        let has_branch = |entry: &&str| entry.split('\0').any(|line| line.strip_prefix("branch ") == Some(&full));
        let folders = listing
            .split("\0\0")
            .filter(has_branch)
            .filter_map(|entry| entry.strip_prefix("worktree ")?.split('\0').next());
        let Some(folder) = folders.map(PathBuf::from).find(|folder| folder.is_dir()) else { return Ok(None) };
        let git_dir = PathBuf::from(Git::at(&folder).args(["rev-parse", "--absolute-git-dir"]).text().await?);
        if let Some((_, what)) = UNFINISHED.iter().find(|(file, _)| git_dir.join(file).exists()) {
            refuse!("you are in the middle of a {what} on {branch}");
        }
        Ok(Some(folder))
    }

    /// None if the branch is not checked out. A refusal says why it cannot move at all.
    pub async fn use_of(&self, branch: &str) -> Result<Option<InUse>> {
        let Some(folder) = self.checkout_of(branch).await? else { return Ok(None) };
        let status = Git::at(&folder).args(["status", "--porcelain", "-z", "--no-renames", "--untracked-files=no"]);
        let status = status.args(["--ignore-submodules=all"]).text().await?;
        let edited = status.split_terminator('\0').filter_map(|entry| entry.get(3..)).map(String::from).collect();
        Ok(Some(InUse { folder, edited }))
    }

    /// The owner's files that going from one commit to the other would write over, untracked and ignored ones too.
    pub async fn in_the_way(&self, InUse { folder, edited }: &InUse, from: &str, to: &str) -> Result<Vec<String>> {
        let is_file = |path: &str| folder.join(path).symlink_metadata().is_ok_and(|found| !found.is_dir());
        let mut paths = Vec::new();
        for added in self.paths(from, to, "--diff-filter=A").await? {
            let mut folders = added.match_indices('/').map(|(end, _)| &added[..end]);
            let is_there = folder.join(&added).symlink_metadata().is_ok();
            paths.extend(folders.find(|path| is_file(path)).map(String::from).or(is_there.then(|| added.clone())));
        }
        // A tracked file may give way to a folder, and the reverse.
        if !paths.is_empty() {
            let deleted = self.paths(from, to, "--diff-filter=D").await?;
            paths.dedup();
            let gives_way = |path: &mut String| deleted.iter().any(|deleted| Path::new(deleted).starts_with(&*path));
            let tracked: Vec<_> = paths.extract_if(.., gives_way).collect();
            if !tracked.is_empty() {
                let listing =
                    Git::at(folder).args(["--literal-pathspecs", "ls-files", "--others", "-z", "--"]).args(&tracked);
                paths.extend(listing.text().await?.split_terminator('\0').map(String::from));
            }
        }
        if !edited.is_empty() {
            paths.extend(
                self.paths(from, to, "--diff-filter=a").await?.into_iter().filter(|path| edited.contains(path)),
            );
        }
        Ok(paths)
    }

    /// `old` is where the branch stands, if it exists. Where it is checked out, its files follow.
    pub async fn fast_forward(&self, branch: &str, old: Option<&str>, new: &str) -> Result<()> {
        let folder = if old.is_some() { self.checkout_of(branch).await? } else { None };
        let moving = match folder {
            // git refuses this before it would write over any file, or leave a commit behind.
            Some(folder) => Git::at(&folder)
                .args([
                    "-c",
                    &format!("branch.{branch}.mergeOptions="),
                    "merge",
                    "--quiet",
                    "--ff-only",
                    "--no-autostash",
                ])
                .args(["--no-overwrite-ignore", "--no-verify-signatures", new])
                .env("GIT_REFLOG_ACTION", "crewline"),
            None => self.git().args([
                "update-ref",
                "-m",
                "crewline",
                &format!("refs/heads/{branch}"),
                new,
                old.unwrap_or_default(),
            ]),
        };
        moving.within(LONG_LIMIT).bytes().await.map(drop)
    }

    /// git keeps one that is checked out.
    pub async fn delete_branches(&self, branches: &[String]) {
        if !branches.is_empty() {
            self.git().args(["branch", "--delete", "--force"]).args(branches).succeeds().await;
        }
    }

    /// What a builder will not see of the owner's work.
    pub async fn remarks_on_checkout(&self, target: &str) -> Vec<String> {
        let status = self.git().args(["status", "--porcelain=v2", "--branch", "--no-ahead-behind"]).text().await;
        let status = status.unwrap_or_default();
        let head = status.lines().find_map(|line| line.strip_prefix("# branch.head ")).filter(|&head| head != target);
        let elsewhere = head.map(|head| {
            let place = if head == "(detached)" { "no branch" } else { head };
            format!("You are on {place}. Changes start from {target}, and land there.")
        });
        // The broker has the crew's file already.
        let is_work = |line: &&str| !line.starts_with('#') && !line.ends_with(" crew.toml");
        let uncommitted =
            status.lines().find(is_work).map(|_| "You have uncommitted work, which builders do not see.".into());
        elsewhere.into_iter().chain(uncommitted).collect()
    }
}
