//! Where a run works, and with what: the one source of its commands' environment and sandbox policy.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use crewline_shared::home::Home;
use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{BotSettings, CrewSetup, Duty};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::git::{self, Git};
use super::{Workspace, checked, guarded, variables};
use crate::error::{Result, refuse};
use crate::host::{account, write_private};
use crate::sandbox::{Policy, toolchains};
use crate::text::names;

/// Follows a crew's handle in the name of a cache.
pub const CHECKS_CACHE: &str = "_checks";

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Site {
    /// The crew's handle and the bot's, as a path.
    pub name: PathBuf,
    pub workspace: Workspace,
    pub crew: CrewSetup,
    /// The crew's set-up command, and then the bot's own.
    pub setup: Option<String>,
    /// The owner wants the bot's own commands confined.
    pub confined: bool,
    /// Crewmates' worktrees.
    pub mates: Vec<PathBuf>,
    /// For a workspace of the pool: what it is for, and the change of the run that has it.
    pub duty: Option<Duty>,
    pub change: Option<ChangeId>,
    own_variables: BTreeMap<String, String>,
    /// The hosts that the owner has allowed this bot.
    own_domains: Vec<String>,
}

/// A policy, and the temporary folder that lasts as long as this value.
pub struct Confinement {
    pub policy: Policy,
    pub tmp: TempDir,
}

impl Site {
    pub fn new(crew_name: &str, handle: &str, workspace: Workspace, crew: CrewSetup, bot: &BotSettings) -> Self {
        let crews = crew.workspace.setup.as_ref().filter(|_| workspace.worktree.is_some());
        let setup = match (crews, &bot.setup) {
            (Some(first), Some(second)) => Some(format!("({first}\n) && ({second}\n)")),
            (first, second) => first.or(second.as_ref()).cloned(),
        };
        let rules = bot.allow.iter().chain(&bot.grants);
        let domains = rules.filter_map(|rule| rule.strip_prefix("WebFetch(domain:")?.strip_suffix(')'));
        Self {
            name: Path::new(&names::handle(crew_name)).join(handle),
            workspace,
            setup,
            confined: crew.sandbox.enabled && bot.sandbox,
            crew,
            mates: Vec::new(),
            duty: None,
            change: None,
            own_variables: bot.env.clone(),
            own_domains: domains.map(String::from).collect(),
        }
    }

    /// The folder that crewline makes for it, unless the owner gives it one of theirs.
    pub fn own_folder(&self, home: &Home) -> PathBuf {
        home.work().join(&self.name)
    }

    pub fn is_in_own_folder(&self, home: &Home) -> bool {
        self.own_folder(home).canonicalize().is_ok_and(|own| own == self.workspace.dir)
    }

    /// What the broker keeps about its worktree.
    pub fn records(&self, home: &Home) -> PathBuf {
        home.workspace_records().join(&self.name)
    }

    /// Checks have their own, so that no bot can put a package there.
    pub fn cache(&self, home: &Home) -> PathBuf {
        let crew = self.name.parent().unwrap_or(&self.name).display();
        home.caches().join(format!("{crew}{}", if self.duty == Some(Duty::Check) { CHECKS_CACHE } else { "" }))
    }

    /// The target's files, from which a reviewer has its instructions.
    pub fn target_copy(&self, home: &Home) -> PathBuf {
        home.project_copies().join("targets").join(&self.name)
    }

    /// The folders of crewline's that it may read, besides its own.
    pub fn readable(&self, home: &Home) -> Vec<PathBuf> {
        let attachments = self.change.and_then(|change| home.attachments(change).canonicalize().ok());
        self.mates.iter().cloned().chain(attachments).collect()
    }

    /// The folder of the repository in which it starts, from the top.
    pub fn package(&self) -> &Path {
        self.crew.workspace.dir.as_deref().filter(|_| self.workspace.worktree.is_some()).unwrap_or("".as_ref())
    }

    /// The real folder in which its commands start.
    pub fn start_folder(&self, home: &Home) -> Result<PathBuf> {
        let named: PathBuf = checked(home, &self.workspace.dir)?.join(self.package()).components().collect();
        if !named.canonicalize().is_ok_and(|real| real == named && real.is_dir()) {
            refuse!("{} is no folder, or lies behind a link. See `dir` under [workspace].", named.display());
        }
        Ok(named)
    }

    /// The broker's variables, without those that lead into the owner's checkout.
    pub fn inherited(&self) -> BTreeMap<String, String> {
        variables::inherited(self.workspace.worktree.as_ref().map(|tree| &*tree.repo))
    }

    /// The crew's variables and then the bot's own, which may refer to those in `under`.
    pub fn given(&self, under: &BTreeMap<String, String>) -> BTreeMap<String, String> {
        variables::expanded(
            &[&self.crew.workspace.env, &self.own_variables],
            under,
            &self.workspace.dir.join(self.package()),
        )
    }

    /// No tool chain's folder may hold one of these.
    fn secret_folders(&self, home: &Home) -> Vec<PathBuf> {
        let owners = [std::env::home_dir().unwrap_or_default(), home.root().into(), account::claude_config_dir()];
        let repository = self.workspace.worktree.iter().flat_map(|tree| [tree.repo.clone(), tree.common_dir().into()]);
        owners.into_iter().chain(repository).map(|path| path.canonicalize().unwrap_or(path)).collect()
    }

    /// For git: the workspace, what it borrows and the tool chains, with no network.
    pub(super) fn narrow_policy(&self, home: &Home) -> Policy {
        let (owners_home, tree) = (std::env::home_dir().unwrap_or_default(), self.workspace.worktree.as_ref());
        let secret = self.secret_folders(home);
        let mut policy =
            Policy::hiding(secret.clone(), self.crew.sandbox.write.iter().chain([&self.workspace.dir]).cloned());
        toolchains::allow(&mut policy, &self.inherited(), &owners_home, &secret);
        policy.allow_reading(tree.into_iter().flat_map(|_| super::clone::borrowed(&self.records(home))));
        policy.allow_writing([self.workspace.dir.clone()]);
        policy
    }

    /// For its set-up, its tests and its own commands.
    pub async fn confine(&self, home: &Home) -> Result<Confinement> {
        let (settings, inherited, mut policy) = (&self.crew.sandbox, self.inherited(), self.narrow_policy(home));
        // Sockets are made in it, and their paths must be short.
        let tmp = tempfile::Builder::new().prefix("crewline-").tempdir_in(Path::new("/tmp").canonicalize()?)?;
        let (outer, cache) = (home.homes().join(&self.name), self.cache(home));
        for folder in [&outer.join("home"), &cache] {
            fs::create_dir_all(folder)?;
        }
        let (outer, cache) = (outer.canonicalize()?, cache.canonicalize()?);
        // `prune` goes by this time.
        fs::File::open(&cache)?.set_modified(std::time::SystemTime::now())?;
        let (config, ignore) = (outer.join("gitconfig"), outer.join("gitignore"));
        let owners = Git::at("/".as_ref()).settings().await.unwrap_or_default();
        let start = self.workspace.dir.join(self.package());
        let below_top =
            start.ancestors().find(|top| top.join(".git").exists()).and_then(|top| start.strip_prefix(top).ok());
        let ours = guarded::ignore_file(below_top.unwrap_or("".as_ref()));
        write_private(&ignore, &[ours.into_bytes(), git::owners_ignored(&owners)].concat())?;
        let harmless =
            owners.iter().filter(|(key, _)| git::is_harmless(key)).map(|(key, value)| git::setting(key, value));
        let lines: String = harmless.chain([git::setting("core.excludesFile", &ignore.to_string_lossy())]).collect();
        write_private(&config, lines.as_bytes())?;

        let opened = settings.read.iter().chain(settings.sockets.paths()).cloned();
        policy.allow_reading(opened.chain(self.readable(home)).chain([config.clone(), ignore]));
        policy.allow_writing(
            [outer.join("home"), cache.clone(), tmp.path().into()].into_iter().chain(settings.write.clone()),
        );
        // An agent runs git outside its sandbox, so nothing inside may tell git what to run.
        let git_dir = self.workspace.dir.join(".git");
        if git_dir.symlink_metadata().is_ok_and(|found| found.is_dir()) {
            let guarded = ["config", "commondir", "hooks"].map(|name| git_dir.join(name));
            policy.read_only.extend(
                guarded.into_iter().filter(|path| path.symlink_metadata().is_ok_and(|found| !found.is_symlink())),
            );
            policy.writable.push(git_dir);
        }

        let top = self.workspace.worktree.as_ref().map_or(&self.workspace.dir, |tree| &tree.repo);
        let commands = [self.setup.as_deref(), self.crew.workspace.test.as_deref(), self.crew.check()];
        let commands = commands.into_iter().flatten().collect::<Vec<_>>().join(" ");
        toolchains::allow_programs(&mut policy, &commands, &self.secret_folders(home));
        policy.domains.extend(toolchains::registries(&[top.clone(), top.join(self.package())], &commands));
        policy.domains.extend(settings.domains.iter().chain(&self.own_domains).cloned());
        policy.ports.clone_from(&settings.ports);
        policy.sockets = settings.sockets.are_allowed().then(|| settings.sockets.paths().into());

        let places = [("HOME", outer.join("home")), ("TMPDIR", tmp.path().into()), ("GIT_CONFIG_SYSTEM", config)];
        policy.variables.extend(places.map(|(name, path)| (name.into(), path.to_string_lossy().into())));
        policy.variables.extend(toolchains::cache_variables(&cache));
        policy.variables.extend(inherited.into_iter().filter(|(name, _)| settings.pass_env.contains(name)));
        // A bot's own key is for its agent.
        let is_for_commands = |name: &String| settings.pass_env.contains(name) || !variables::is_accounts(name);
        let given = self.given(&policy.variables);
        policy.variables.extend(given.into_iter().filter(|(name, _)| is_for_commands(name)));
        Ok(Confinement { policy, tmp })
    }
}
