//! What git says about the owner's checkout.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, ensure};

pub struct Repository {
    pub top: PathBuf,
}

impl Repository {
    pub fn holding(folder: &Path) -> Result<Self> {
        let top = git(folder, &["rev-parse", "--show-toplevel"])
            .with_context(|| format!("A worktree needs a git repository, and {} is not in one", folder.display()))?;
        Ok(Self { top: top.into() })
    }

    pub fn has_commit(&self) -> bool {
        git(&self.top, &["rev-parse", "--verify", "HEAD"]).is_ok()
    }

    pub fn branch(&self) -> Option<String> {
        git(&self.top, &["symbolic-ref", "--short", "HEAD"]).ok()
    }

    pub fn has_branch(&self, name: &str) -> bool {
        git(&self.top, &["show-ref", "--verify", &format!("refs/heads/{name}")]).is_ok()
    }

    /// The paths of the tracked files, from the top.
    pub fn files(&self) -> Vec<String> {
        git(&self.top, &["ls-files", "-z"]).unwrap_or_default().split_terminator('\0').map(String::from).collect()
    }

    /// The folder of the hooks, where the project names one of its own.
    pub fn hooks_folder(&self) -> Option<String> {
        git(&self.top, &["config", "core.hooksPath"]).ok().filter(|path| !path.starts_with(['/', '~']))
    }

    pub fn crew_branches(&self) -> Vec<String> {
        let listed = git(&self.top, &["for-each-ref", "--format=%(refname:lstrip=2)", "refs/heads/crew"]);
        listed.unwrap_or_default().lines().map(String::from).collect()
    }

    /// Only if the owner's own branch has all of it.
    pub fn delete_merged_branch(&self, branch: &str) {
        let _ = git(&self.top, &["branch", "--delete", branch]);
    }

    pub fn knows_committer(&self) -> bool {
        git(&self.top, &["var", "GIT_COMMITTER_IDENT"]).is_ok()
    }
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String> {
    let output = Command::new("git").arg("-C").arg(folder).args(arguments).output().context("cannot run git")?;
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr).trim());
    Ok(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n').to_owned())
}
