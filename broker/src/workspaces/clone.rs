//! A bot's worktree: a clone that borrows the objects of the owner's repository.
//!
//! All in it is the bot's to change, its `.git` too. So git runs there only in the sandbox, and the broker opens none
//! of its files. What the broker knows of it is in the records folder, which no bot sees.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use crewline_shared::home::Home;
use crewline_shared::protocol::Worktree;
use tokio::process::Command;
use tokio::sync::OwnedMutexGuard;

use super::git::{self, Git};
use super::{Site, checked, making, self_test};
use crate::error::{Result, refuse};
use crate::host::{self, write_private};
use crate::sandbox::{self, Policy};

/// What tool chains make again by themselves. It is ignored, and it is not saved when a workspace goes.
pub(super) const REBUILT: &str = "node_modules/ .venv/ .tox/ __pycache__/ *.egg-info/ .pytest_cache/ .pnpm-store/";

type Lock = tokio::sync::Mutex<()>;
static LOCKS: Mutex<BTreeMap<PathBuf, Weak<Lock>>> = Mutex::new(BTreeMap::new());

/// While this value lives, the broker does nothing else with the clone.
pub struct SharedClone {
    pub(super) home: Home,
    pub(super) site: Site,
    pub(super) tree: Worktree,
    pub(super) dir: PathBuf,
    pub(super) records: PathBuf,
    /// None where the owner has lifted the sandbox, or this machine has none.
    policy: Option<Policy>,
    _lock: OwnedMutexGuard<()>,
}

/// The owner's folders of objects that the clone with these records reads.
pub(super) fn borrowed(records: &Path) -> Vec<PathBuf> {
    fs::read_to_string(records.join("borrowed")).unwrap_or_default().lines().map(PathBuf::from).collect()
}

impl SharedClone {
    /// None for a site with no worktree. A linked worktree of format 1 becomes a clone.
    pub async fn open(home: &Home, site: &Site) -> Result<Option<Self>> {
        let Some(mut clone) = Self::without_folder(home, site).await? else { return Ok(None) };
        checked(home, &clone.dir)?;
        if let Some(linked) = super::convert::linked_worktree(clone.tree.common_dir(), &clone.dir) {
            clone.convert(&linked).await?;
        }
        Ok(Some(clone))
    }

    /// For what needs only the records and the owner's repository.
    pub async fn without_folder(home: &Home, site: &Site) -> Result<Option<Self>> {
        let Some(tree) = site.workspace.worktree.clone() else { return Ok(None) };
        if !tree.common_dir().join("objects").is_dir() || !tree.repo.is_dir() {
            refuse!(
                "The repository {} is gone, or has moved. In its new place, run `crewline up`, or \
                 `crewline bot set @BOT --worktree`.",
                tree.repo.display()
            );
        }
        let (dir, lock) = (site.workspace.dir.clone(), lock(&site.records(home)).await);
        fs::create_dir_all(site.records(home))?;
        let (home, site, records) = (home.clone(), site.clone(), site.records(home).canonicalize()?);
        let confined = site.crew.sandbox.enabled && self_test::of_runner(&home).await.is_ok();
        let mut clone = Self { policy: confined.then(Policy::default), home, site, tree, dir, records, _lock: lock };
        clone.open_snapshots().await?;
        clone.renew_policy()?;
        Ok(Some(clone))
    }

    fn renew_policy(&mut self) -> Result<()> {
        let [given, scratch] = ["given", "scratch"].map(|name| self.records.join(name));
        [&given, &scratch].into_iter().try_for_each(fs::create_dir_all)?;
        if let Some(policy) = &mut self.policy {
            *policy = self.site.narrow_policy(&self.home);
            policy.allow_reading([given]);
            policy.allow_writing([scratch]);
        }
        Ok(())
    }

    /// git in the owner's repository.
    pub(super) fn owners(&self) -> Git {
        Git::at(&self.tree.repo)
    }

    /// git in the clone.
    pub(super) fn git(&self) -> Result<Git> {
        self.inside("git")
    }

    /// A script that calls git in the clone.
    pub(super) fn script(&self, text: &str) -> Result<Git> {
        Ok(self.inside("/bin/sh")?.args(["-euc", text, "sh"]))
    }

    pub(super) fn inside(&self, program: &str) -> Result<Git> {
        let mut words =
            self.policy.as_ref().map_or(Ok(Vec::new()), |policy| sandbox::command_line(policy, &self.dir, None))?;
        words.push(program.into());
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).current_dir(&self.dir).env_clear();
        command.envs(self.policy.as_ref().map_or_else(|| self.site.inherited(), |policy| policy.variables.clone()));
        let git = Git::new(command).env("GIT_CEILING_DIRECTORIES", self.dir.parent().unwrap_or(&self.dir));
        Ok(git.env("GIT_LFS_SKIP_DOWNLOAD_ERRORS", "1").env("TMPDIR", self.records.join("scratch")))
    }

    /// Gives the clone what it has from the owner's repository: its objects, its settings and its submodules.
    /// An unconfined bot keeps the settings that it has, unless the clone `is_new`. Returns what the owner should know.
    pub async fn furnish(&mut self, is_new: bool) -> Result<Vec<String>> {
        let (common, given) = (self.tree.common_dir().to_owned(), self.records.join("given"));
        let submodules = self.owners_submodules().await?;
        let stores = submodules.iter().flatten().map(|(_, git_dir)| &**git_dir).chain([&*common]);
        let mut borrowed: Vec<_> =
            stores.flat_map(|git_dir| [git_dir.join("objects"), git_dir.join("lfs/objects")]).collect();
        // The owner's repository may borrow in its turn.
        let further = fs::read_to_string(common.join("objects/info/alternates")).unwrap_or_default();
        borrowed.extend(further.lines().map(|line| common.join("objects").join(line)));
        write_private(
            &self.records.join("borrowed"),
            borrowed.iter().map(|path| format!("{}\n", path.display())).collect::<String>().as_bytes(),
        )?;
        self.renew_policy()?;

        let settings = self.owners().settings().await?;
        let read = |file: &Path| fs::read(file).unwrap_or_default();
        let files = [
            ("alternates", format!("{}\n", common.join("objects").display()).into_bytes()),
            ("shallow", read(&common.join("shallow"))),
            ("attributes", read(&common.join("info/attributes"))),
            (
                "exclude",
                [git::owners_ignored(&settings), read(&common.join("info/exclude")), REBUILT.replace(' ', "\n").into()]
                    .join(&b'\n'),
            ),
            ("config", [read(&self.snapshots().join("config")), self.config(&settings).into()].concat()),
        ];
        files.iter().try_for_each(|(name, content)| fs::write(given.join(name), content))?;
        let with_settings = if is_new || self.site.confined { "yes" } else { "no" };
        self.script(include_str!("scripts/furnish.sh"))?.args([&*given, with_settings.as_ref()]).bytes().await?;
        let mut problems = if is_new { Vec::new() } else { self.fill(submodules).await? };
        problems.extend(making::partial_clone(&settings));
        Ok(problems)
    }

    /// Of the owner's settings, those that a bot needs and that tell it no secret.
    fn config(&self, owners: &[(String, String)]) -> String {
        let confined = self.site.confined;
        let hooks = if confined { self.dir.join(".git/hooks") } else { self.tree.common_dir().join("hooks") };
        let ours = [
            ("core.bare", "false"),
            ("core.logAllRefUpdates", "true"),
            ("core.hooksPath", &hooks.to_string_lossy()),
            ("core.fsmonitor", "false"),
            // A new branch would otherwise write to this file, which is read-only in the sandbox.
            ("branch.autoSetupMerge", "false"),
            ("gc.auto", "0"),
        ];
        let is_taken = |(key, value): &&(String, String)| {
            let is_remote = (key.starts_with("remote.") || key.starts_with("submodule."))
                && [".url", ".pushurl", ".fetch", ".active"].iter().any(|end| key.ends_with(end));
            let has_login = value.starts_with("http") && value.contains('@');
            let layout =
                ["core.bare", "core.worktree", "core.repositoryformatversion", "core.sparsecheckout", "core.fsmonitor"];
            let is_layout = layout.contains(&&**key)
                || ["extensions.", "include", "gc."].iter().any(|start| key.starts_with(start));
            git::is_harmless(key)
                || key.starts_with("filter.lfs.")
                || (is_remote && !has_login)
                || !(confined || is_layout)
        };
        let taken = owners.iter().filter(is_taken).map(|(key, value)| (&**key, &**value));
        ours.into_iter().chain(taken).map(|(key, value)| git::setting(key, value)).collect()
    }

    /// Ends the clone, whatever is in it. Its snapshots stay.
    pub(super) async fn delete(&self) -> Result<()> {
        let folders = [self.dir.clone(), self.records.join("scratch"), self.records.join("given")];
        crate::context::off_thread(move || folders.iter().try_for_each(|folder| Ok(host::remove_all(folder)?))).await
    }
}

/// Whoever else asks for this key waits until the guard is dropped.
pub async fn lock(key: &Path) -> OwnedMutexGuard<()> {
    lock_of(key).lock_owned().await
}

fn lock_of(records: &Path) -> Arc<Lock> {
    let mut locks = LOCKS.lock().expect("no panic while they are locked");
    locks.retain(|_, lock| lock.strong_count() > 0);
    let lock = locks.get(records).and_then(Weak::upgrade).unwrap_or_default();
    locks.insert(records.into(), Arc::downgrade(&lock));
    lock
}
