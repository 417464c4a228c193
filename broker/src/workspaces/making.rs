//! Making a clone: its checkout, its submodules, and the ignored files that the project names.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use crewline_shared::protocol::Worktree;
use sha2::{Digest, Sha256};

use super::git::{Git, LONG_LIMIT};
use super::{SharedClone, convert};
use crate::error::{Result, keep_refusal, refuse};

/// Each submodule of the owner's checkout with its git folder. An error is the path of one that is not checked out.
pub(super) type Submodules = Vec<Result<(String, PathBuf), String>>;

/// The repository that holds this path, if it can have a worktree on this branch.
pub async fn repository(inside: &Path, branch: String) -> Result<Worktree> {
    let found = Git::at(inside).args(["rev-parse", "--path-format=absolute", "--show-toplevel", "--git-common-dir"]);
    let found = found.text().await?;
    let (repo, git_dir) = found.split_once('\n').unwrap_or_default();
    let git = || Git::at(repo.as_ref());
    if !git().args(["rev-parse", "--verify", "HEAD"]).succeeds().await {
        refuse!("{repo} has no commit yet, and a worktree starts from one. Commit something first.");
    }
    let others = git().args(["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/crew"]).text().await?;
    check_branch(&branch, others.lines())?;
    Ok(Worktree { repo: repo.into(), branch, git_dir: git_dir.into() })
}

pub fn check_branch<'a>(branch: &str, mut others: impl Iterator<Item = &'a str>) -> Result<()> {
    let nests = |outer: &str, inner: &str| inner.starts_with(&format!("{outer}/"));
    if let Some(other) = others.find(|other| nests(other, branch) || nests(branch, other)) {
        refuse!(
            "git cannot have the branch {branch} beside your branch {other}. Rename that: git branch -m {other} NEW-NAME"
        );
    }
    Ok(())
}

/// What the owner should know, if these are the settings of a partial clone.
pub(super) fn partial_clone(settings: &[(String, String)]) -> Option<String> {
    let remote =
        settings.iter().find_map(|(key, _)| key.strip_prefix("remote.")?.strip_suffix(".partialclonefilter"))?;
    Some(format!(
        "Your repository is a partial clone, and bots cannot read the files or the history that it lacks. To fetch \
         them: git config --unset remote.{remote}.partialclonefilter && git fetch --refetch {remote}"
    ))
}

/// None for a link, or a file too large to be settings.
pub(super) fn digest_of(file: &Path) -> Option<String> {
    crate::host::read_without_links(file, 16 << 20).ok().map(|bytes| crate::text::hex(&Sha256::digest(bytes)))
}

impl SharedClone {
    /// Makes the clone in its empty folder, at this revision of the owner's.
    pub async fn make(&mut self, revision: &str) -> Result<()> {
        let commit = self.owners().args(["rev-parse", "--verify", revision]).text().await?;
        self.retire().await?;
        // Known from the start, so that nothing of it is ever copied back.
        self.keep(&Default::default(), &[("published".into(), commit.clone())].into()).await?;
        self.init(&self.dir, []).await?;
        let problems = self.furnish(true).await?.concat();
        let checkout = "git update-ref HEAD \"$1\"; git reset --quiet --hard; cp -p .git/index \"$TMPDIR/index\"";
        let checking_out = self.script(checkout)?.args([commit]).within(LONG_LIMIT);
        checking_out.bytes().await.or_else(|why| refuse!("{why} {problems}"))?;
        self.copy_included().await?;
        self.show_owners_refs().await?;
        self.furnish(false).await.map(drop)
    }

    /// For a folder that an earlier bot of this name left, or whose repository has moved.
    pub(super) async fn take_over(&mut self) -> Result<()> {
        if let Some(linked) = convert::linked_worktree(self.tree.common_dir(), &self.dir) {
            return self.convert(&linked).await;
        }
        if self.kept_refs().await?.is_empty() {
            refuse!("{} holds a worktree of another repository. Move it away first.", self.dir.display());
        }
        self.furnish(true).await.map(drop)
    }

    pub(super) async fn init<const N: usize>(&self, folder: &Path, flags: [&str; N]) -> Result<()> {
        let format = self.owners().args(["rev-parse", "--show-object-format"]).text().await?;
        let init = Git::at("/".as_ref()).without_settings().env("GIT_DEFAULT_REF_FORMAT", "files");
        let init = init.args(["init", "--quiet", "--template=", "--object-format", &format, "-b", &self.tree.branch]);
        init.args(flags).args([folder]).bytes().await.map(drop)
    }

    /// The ignored files of the owner's checkout that `.worktreeinclude` names.
    pub(super) async fn included(&self) -> Result<Vec<PathBuf>> {
        if !self.tree.repo.join(".worktreeinclude").is_file() {
            return Ok(Vec::new());
        }
        let named = self.owners().args(["ls-files", "-z", "--others", "--ignored", "--exclude-from=.worktreeinclude"]);
        let ignored = self.owners().args(["check-ignore", "-z", "--stdin"]).input(named.bytes().await?);
        let ignored = ignored.exiting_with(&[0, 1]).await?;
        Ok(ignored.split(|&byte| byte == 0).map(|name| std::ffi::OsStr::from_bytes(name).into()).collect())
    }

    /// No bot is at work here.
    pub(super) async fn copy_included(&self) -> Result<()> {
        let (names, from, to) = (self.included().await?, self.tree.repo.clone(), self.dir.clone());
        let (list, mut copies) = (self.records.join("included"), String::new());
        crate::context::off_thread(move || {
            for name in &names {
                // The branch may be an earlier bot's, with a link where the checkout has a folder.
                let (copy, is_link) = (to.join(name), |path: &Path| path.starts_with(&to) && path.is_symlink());
                if from.join(name).is_file() && !copy.exists() && !copy.ancestors().any(is_link) {
                    fs::create_dir_all(copy.parent().unwrap_or(&to))?;
                    fs::copy(from.join(name), &copy)?;
                    copies.extend(digest_of(&copy).map(|digest| format!("{digest} {}\n", name.display())));
                }
            }
            Ok(fs::write(list, copies)?)
        })
        .await
    }

    /// Each comes before those that lie inside it.
    pub(super) async fn owners_submodules(&self) -> Result<Submodules> {
        let (mut found, mut parents) = (Vec::new(), vec![PathBuf::new()]);
        while let Some(parent) = parents.pop() {
            let folder = self.tree.repo.join(&parent);
            if !folder.join(".gitmodules").is_file() {
                continue;
            }
            let listing =
                Git::at(&folder).args(["config", "--null", "--file", ".gitmodules", "--get-regexp", r"\.path$"]);
            let listing = listing.exiting_with(&[0, 1]).await?;
            for (_, path) in String::from_utf8_lossy(&listing).split('\0').filter_map(|entry| entry.split_once('\n')) {
                let (path, name) = (folder.join(path), parent.join(path));
                if !path.canonicalize().is_ok_and(|real| real == path && real != folder) {
                    continue;
                }
                if !path.join(".git").exists() {
                    found.push(Err(name.to_string_lossy().into()));
                    continue;
                }
                let git_dir = Git::at(&path).args(["rev-parse", "--absolute-git-dir"]).text().await?;
                found.push(Ok((name.to_string_lossy().into(), git_dir.into())));
                parents.push(name);
            }
        }
        Ok(found)
    }

    /// Moves each submodule that the bot has not touched to the commit that its branch names.
    pub async fn follow_submodules(&self) -> Result<Vec<String>> {
        self.fill(self.owners_submodules().await?).await
    }

    /// Returns what keeps a submodule from being filled.
    pub(super) async fn fill(&self, submodules: Submodules) -> Result<Vec<String>> {
        let mut problems = Vec::new();
        for submodule in submodules {
            let (path, why) = match submodule {
                Ok((path, git_dir)) => {
                    let filling = self.script(include_str!("scripts/submodule.sh"))?.within(LONG_LIMIT);
                    let filling =
                        filling.args([path.as_ref(), &*git_dir.join("objects"), &*self.records.join("given")]);
                    let Err(why) = keep_refusal(filling.bytes().await)? else { continue };
                    (path, why.to_string())
                }
                Err(path) => (path, "your checkout lacks it".into()),
            };
            problems.push(format!(
                "The submodule {path} is not up to date in bots' worktrees ({why}). They fill it from {}, so run \
                 `git submodule update --init --recursive` there.",
                self.tree.repo.display()
            ));
        }
        Ok(problems)
    }
}
