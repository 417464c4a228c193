//! Turns a linked worktree, as format 1 has them, into a clone. No file of the bot's moves, so its conversation goes on.

use std::fs;
use std::path::{Path, PathBuf};

use tokio::process::Command;
use walkdir::WalkDir;

use super::SharedClone;
use super::git::{Git, LONG_LIMIT};
use crate::error::Result;

/// Where the owner's repository keeps its records of a linked worktree in `dir`, if it has one there.
pub fn linked_worktree(common: &Path, dir: &Path) -> Option<PathBuf> {
    let mut all = fs::read_dir(common.join("worktrees")).ok()?.flatten().map(|entry| entry.path());
    let points_here = |linked: &PathBuf| {
        let named = fs::read_to_string(linked.join("gitdir")).unwrap_or_default();
        linked
            .join(named.trim_end_matches('\n'))
            .parent()
            .and_then(|folder| folder.canonicalize().ok())
            .is_some_and(|folder| folder == dir)
    };
    all.find(points_here)
}

/// Copies what is in one folder into another.
pub(super) async fn copy(from: &Path, to: &Path) -> Result<()> {
    Git::new(Command::new("cp")).args(["-pR".as_ref(), &*from.join("."), to]).within(LONG_LIMIT).bytes().await.map(drop)
}

impl SharedClone {
    /// The owner's records go last, so a conversion that is cut short is done again.
    pub(super) async fn convert(&mut self, linked: &Path) -> Result<()> {
        let (git_dir, new) = (self.dir.join(".git"), self.records.join("converted.git"));
        if !git_dir.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            crate::host::remove_all(&new)?;
            self.init(&new, ["--bare"]).await?;
            let config = fs::read(new.join("config"))?;
            // Its HEAD and index, and any merge or rebase that is under way.
            copy(linked, &new).await?;
            fs::write(new.join("config"), config)?;
            fs::write(
                new.join("objects/info/alternates"),
                format!("{}\n", self.tree.common_dir().join("objects").display()),
            )?;
            for name in ["commondir", "gitdir", "locked", "config.worktree", "modules", "crewline-objects"] {
                crate::host::remove_all(&new.join(name))?;
            }
            let head = fs::read_to_string(new.join("HEAD"))?;
            let branches = [format!("refs/heads/{}", self.tree.branch), head.trim().trim_start_matches("ref: ").into()];
            let updates =
                self.owners().args(["for-each-ref", "--format=update %(refname) %(objectname)"]).args(branches);
            Git::at(&new)
                .without_settings()
                .args(["update-ref", "--stdin"])
                .input(updates.bytes().await?)
                .bytes()
                .await?;
            // A commit takes staged objects along, and nothing else keeps these from the owner's gc.
            let staged = Git::at(&new).without_settings().args([
                "pack-objects",
                "--quiet",
                "--revs",
                "--indexed-objects",
                "objects/pack/pack",
            ]);
            staged.input("--not\nHEAD\n").within(LONG_LIMIT).bytes().await?;
            self.move_submodules(&linked.join("modules")).await?;
            crate::host::remove_all(&git_dir)?;
            fs::rename(&new, &git_dir)?;
        }
        self.furnish(true).await?;
        self.adopt_snapshots(linked).await?;
        // The branch was the owner's own until now.
        self.keep(
            &Default::default(),
            &self.owners_tip().await.map(|tip| ("published".into(), tip)).into_iter().collect(),
        )
        .await?;
        self.save_refs().await?;
        Ok(fs::remove_dir_all(linked)?)
    }

    /// Each submodule's repository goes into the submodule's own folder.
    async fn move_submodules(&self, modules: &Path) -> Result<()> {
        let walk = WalkDir::new(modules).into_iter().filter_entry(|entry| entry.file_name() != "objects");
        let configs: Vec<_> =
            walk.flatten().filter(|entry| entry.file_name() == "config" && entry.file_type().is_file()).collect();
        for config in configs.iter().map(|entry| entry.path()) {
            let setting = |file: &Path| Git::at("/".as_ref()).args(["config".as_ref(), "--file".as_ref(), file]);
            let (module, named) = (config.with_file_name(""), setting(config).args(["core.worktree"]).text().await);
            let Some(folder) = named.ok().and_then(|named| module.join(named).canonicalize().ok()) else { continue };
            let (git_dir, new) = (folder.join(".git"), self.records.join("submodule.git"));
            if folder.starts_with(&self.dir) && git_dir.is_file() {
                crate::host::remove_all(&new)?;
                copy(&module, &new).await?;
                setting(&new.join("config")).args(["--unset", "core.worktree"]).bytes().await?;
                fs::remove_file(&git_dir)?;
                fs::rename(&new, &git_dir)?;
            }
        }
        Ok(())
    }

    /// Format 1 kept a worktree's snapshots with git's records of it.
    pub(super) async fn adopt_snapshots(&self, linked: &Path) -> Result<()> {
        let old = fs::read_dir(linked.join("crewline-objects")).into_iter().flatten().flatten();
        for folder in old.filter(|folder| folder.file_name().len() == 2) {
            let new = self.snapshots().join("objects").join(folder.file_name());
            fs::create_dir_all(&new)?;
            for object in fs::read_dir(folder.path())?.flatten().filter(|object| !new.join(object.file_name()).exists())
            {
                fs::copy(object.path(), new.join(object.file_name()))?;
            }
        }
        Ok(())
    }
}
