//! A crew file that has passed the broker's rules, with its paths resolved and every value as it would be stored.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use crewline_broker::rules_api::{self as rules, handle};
use crewline_shared::bot::{Definition, check_rule};
use crewline_shared::home::Home;
use crewline_shared::protocol::{Backlog, BotChange, ChangeSettings, CrewChange, CrewSetup, Engine, Routine, Sockets};
use jiff::tz::TimeZone;

use super::bot_table::BotTable;
use super::format::{self, CrewFile, Limits};
use super::git::Repository;
use super::source::{Source, nearest};
use crate::input;

pub struct Wanted {
    pub name: String,
    pub(super) file: PathBuf,
    pub(super) limits: Limits,
    pub(super) specs: bool,
    pub(super) setup: CrewSetup,
    /// The one that its bots or its changes work in.
    pub repository: Option<Repository>,
    pub(super) bots: Vec<WantedBot>,
    pub(super) routines: Vec<Routine>,
}

pub(super) struct WantedBot {
    /// As the file spells it.
    pub key: String,
    pub handle: String,
    pub engine: Engine,
    pub definition: Definition,
    pub dir: Option<PathBuf>,
    pub worktree_of: Option<PathBuf>,
}

impl Wanted {
    /// `name` stands in for the file's own.
    pub fn from(source: &Source, name: Option<&str>, home: &Home) -> Result<Self> {
        let file = source.parse()?;
        let checker = Checker { source, file: &file, home, repository: OnceCell::new() };
        let name = match name {
            Some(name) => rules::check_name(name).map_err(|why| anyhow!(why))?,
            None => rules::check_name(&file.name).map_err(|why| source.mistake(&["name"], why))?,
        };
        checker.crew()?;
        checker.distinct("bots", file.bots.keys())?;
        checker.distinct("routines", file.routines.keys())?;
        let bots: Vec<_> = file.bots.iter().map(|(key, bot)| checker.bot(key, bot)).collect::<Result<_>>()?;
        let handles: Vec<&str> = bots.iter().map(|bot| bot.handle.as_str()).collect();
        let routines = file.routines.iter().map(|(key, routine)| checker.routine(key, routine, &handles));
        let routines = routines.collect::<Result<_>>()?;
        let (setup, repository) = (checker.setup(&bots)?, bots.iter().find_map(|bot| bot.worktree_of.clone()));
        let repository = repository
            .or(setup.changes.as_ref().map(|backlog| backlog.repository.clone()))
            .map(|top| Repository { top });
        let branches = repository.as_ref().map(Repository::crew_branches).unwrap_or_default();
        for bot in bots.iter().filter(|bot| bot.worktree_of.is_some()) {
            let branch = format!("crew/{}/{}", handle(&name), bot.handle);
            rules::check_branch(&branch, branches.iter().map(String::as_str))
                .map_err(|why| source.mistake(&["bots", &bot.key, "worktree"], why))?;
        }
        Ok(Self {
            name,
            file: source.path.clone(),
            limits: file.limits,
            specs: file.specs,
            setup,
            repository,
            bots,
            routines,
        })
    }

    /// Whether there is anything to try in a fresh worktree.
    pub fn has_commands(&self) -> bool {
        self.setup.workspace.setup.is_some() || self.setup.workspace.test.is_some()
    }

    /// The command to try first.
    pub fn first_command(&self) -> Option<String> {
        let mut handles = self.bots.iter().map(|bot| bot.handle.as_str());
        let bot = handles.clone().find(|&handle| handle == "lead").or(handles.next())?;
        Some(if self.setup.changes.is_some() { "change add".into() } else { format!("ask @{bot}") })
    }
}

/// Returns its handle.
fn known_bot(name: &str, handles: &[&str]) -> Result<String, String> {
    let bot = handle(name);
    if handles.contains(&bot.as_str()) {
        return Ok(bot);
    }
    let guess = nearest(&bot, handles).map(|name| format!(" Did you mean @{name}?")).unwrap_or_default();
    Err(format!("This file has no bot @{bot}.{guess}"))
}

struct Checker<'a> {
    source: &'a Source,
    file: &'a CrewFile,
    home: &'a Home,
    repository: OnceCell<Result<PathBuf, String>>,
}

impl Checker<'_> {
    /// The broker judges a change whole. Each key is put to it alone, so that a refusal has its line.
    fn crew(&self) -> Result<()> {
        let CrewFile { limits, allow, deny, .. } = self.file;
        for (key, change) in [
            ("max_hops", CrewChange { max_hops: Some(limits.max_hops), ..CrewChange::default() }),
            ("daily_cap_usd", CrewChange { daily_cap_usd: Some(limits.daily_cap_usd), ..CrewChange::default() }),
            (
                "chain_budget_usd",
                CrewChange { chain_budget_usd: Some(limits.chain_budget_usd), ..CrewChange::default() },
            ),
        ] {
            rules::check_crew_change(&change).map_err(|why| self.source.mistake(&["limits", key], why))?;
        }
        for (key, list) in [("allow", allow), ("deny", deny)] {
            list.iter().try_for_each(|rule| check_rule(rule)).map_err(|why| self.source.mistake(&[key], why))?;
        }
        Ok(())
    }

    fn setup(&self, bots: &[WantedBot]) -> Result<CrewSetup> {
        let (mut workspace, mut sandbox) = (self.file.workspace.clone(), self.file.sandbox.clone());
        for command in [&mut workspace.setup, &mut workspace.test] {
            *command = command.as_deref().map(str::trim).filter(|command| !command.is_empty()).map(String::from);
        }
        let sockets = if let Sockets::Also(paths) = &mut sandbox.sockets { &mut paths[..] } else { &mut [] };
        sandbox.read.iter_mut().chain(&mut sandbox.write).chain(sockets).for_each(|path| *path = self.path(path));
        for (table, checked) in
            [("workspace", workspace.check()), ("sandbox", rules::check_sandbox(self.home, &sandbox))]
        {
            checked.map_err(|wrong| {
                let keys: Vec<_> = [table, wrong.key].into_iter().chain(wrong.entry.as_deref()).collect();
                self.source.mistake(&keys, &wrong)
            })?;
        }
        workspace.dir = workspace.dir.map(|dir| dir.iter().filter(|part| *part != ".").collect());
        if let Some(dir) =
            workspace.dir.as_ref().filter(|dir| self.repository().is_ok_and(|top| !top.join(dir).is_dir()))
        {
            return Err(self
                .source
                .mistake(&["workspace", "dir"], format!("The repository has no folder {}.", dir.display())));
        }
        let changes = self.file.changes.clone().map(|settings| self.backlog(settings, bots)).transpose()?;
        Ok(CrewSetup { workspace, sandbox, changes })
    }

    fn backlog(&self, mut settings: ChangeSettings, bots: &[WantedBot]) -> Result<Backlog> {
        let mistake = |key: &str, why: String| self.source.mistake(&["changes", key], why);
        let repository = Repository { top: self.repository().map_err(|why| self.source.mistake(&["changes"], why))? };
        settings.check =
            settings.check.as_deref().map(str::trim).filter(|command| !command.is_empty()).map(String::from);
        settings.target = settings.target.trim().trim_start_matches("refs/heads/").into();
        settings.reviewer.take_if(|name| name.trim().is_empty());
        settings.check().map_err(|wrong| mistake(wrong.key, wrong.problem))?;
        rules::check_patterns(&settings.protect).map_err(|why| mistake("protect", why))?;
        if !repository.has_branch(&settings.target) {
            return Err(mistake(
                "target",
                format!("The repository has no branch {}. Give yours as `target`.", settings.target),
            ));
        }
        let handles: Vec<&str> = bots.iter().map(|bot| bot.handle.as_str()).collect();
        let roles = [("builder", Some(&mut settings.builder)), ("reviewer", settings.reviewer.as_mut())];
        for (key, name) in roles.into_iter().filter_map(|(key, name)| Some((key, name?))) {
            *name = known_bot(name, &handles).map_err(|why| mistake(key, why))?;
            if bots.iter().any(|bot| bot.handle == *name && !bot.engine.is_supervised()) {
                return Err(mistake(
                    key,
                    format!("@{name} runs in your own client, so the broker cannot start it for a change."),
                ));
            }
        }
        Ok(Backlog { repository: repository.top, settings })
    }

    fn distinct<'k>(&self, table: &str, mut keys: impl Iterator<Item = &'k String>) -> Result<()> {
        let mut seen = HashSet::new();
        keys.find(|key| !seen.insert(handle(key))).map_or(Ok(()), |key| {
            Err(self.source.mistake(&[table, key], format!("Two {table} would be {}. Rename one.", handle(key))))
        })
    }

    fn bot(&self, name: &str, bot: &BotTable) -> Result<WantedBot> {
        let mistake = |key: &str, why: String| self.source.mistake(&["bots", name, key], why);
        let handle = handle(&rules::check_bot_name(name).map_err(|why| self.source.mistake(&["bots", name], why))?);
        let engine = bot.engine.unwrap_or(Engine::default_for(bot.settings.program.as_deref().unwrap_or_default()));
        let change = self.completed(engine, bot.settings.clone());
        let definition = Definition::new(engine).changed(engine, &change).map_err(|wrong| {
            let keys: Vec<_> = ["bots", name, wrong.key].into_iter().chain(wrong.entry.as_deref()).collect();
            self.source.mistake(&keys, &wrong)
        })?;
        if bot.worktree && bot.dir.is_some() {
            return Err(mistake("dir", "A bot works in its worktree or in a `dir`. Leave one out.".into()));
        }
        let worktree_of =
            bot.worktree.then(|| self.repository()).transpose().map_err(|why| mistake("worktree", why))?;
        let dir = bot.dir.as_ref().map(|dir| rules::check_folder(self.home, &self.path(dir)));
        let dir = dir.transpose().map_err(|why| mistake("dir", why))?;
        Ok(WantedBot { key: name.into(), handle, engine, definition, dir, worktree_of })
    }

    /// Adds the crew's rules to a bot's own, and makes the paths of its programs start at the file.
    fn completed(&self, engine: Engine, mut change: BotChange) -> BotChange {
        if engine.capabilities().takes_model_settings {
            for (own, crews) in [(&mut change.allow, &self.file.allow), (&mut change.deny, &self.file.deny)] {
                own.get_or_insert_default().splice(..0, crews.iter().cloned());
            }
        }
        if let Some(program) = change.program.iter_mut().flatten().next() {
            *program = self.executable(program);
        }
        for (_, server) in change.mcp_servers.iter_mut().flatten() {
            // Claude Code expands a leading ${VARIABLE} itself.
            if let Some(command) = server["command"].as_str().filter(|command| !command.starts_with('$')) {
                server["command"] = self.executable(command).into();
            }
        }
        change
    }

    /// A bare name is left to be looked up on `PATH`.
    fn executable(&self, name: &str) -> String {
        if name.contains('/') { self.path(name.as_ref()).to_string_lossy().into_owned() } else { name.into() }
    }

    fn path(&self, path: &Path) -> PathBuf {
        let in_home = path.starts_with("~").then(|| input::absolute(path).ok()).flatten();
        in_home.unwrap_or_else(|| self.source.folder().join(path)).components().collect()
    }

    fn repository(&self) -> Result<PathBuf, String> {
        let find = || match Repository::holding(self.source.folder()) {
            Ok(repository) if repository.has_commit() => Ok(repository.top),
            Ok(_) => Err("A worktree starts from a commit, and this repository has none. Commit first.".into()),
            Err(error) => Err(format!("{error:#}")),
        };
        self.repository.get_or_init(find).clone()
    }

    fn routine(&self, name: &str, routine: &format::Routine, bots: &[&str]) -> Result<Routine> {
        let mistake = |key: &str, why: String| self.source.mistake(&["routines", name, key], why);
        let format::Routine { bot, cron, zone, task, deadline } = routine;
        let name = rules::check_name(name).map_err(|why| self.source.mistake(&["routines", name], why))?;
        let bot = known_bot(bot, bots).map_err(|why| mistake("bot", why))?;
        let zone = zone.clone().unwrap_or_else(|| TimeZone::system().iana_name().unwrap_or("UTC").into());
        rules::check_schedule(cron, None).map_err(|why| mistake("cron", why))?;
        rules::check_schedule(cron, Some(&zone)).map_err(|why| mistake("zone", why))?;
        let typed = deadline.as_deref().map(input::duration).transpose();
        let typed = typed.map_err(|how| mistake("deadline", format!("For a deadline, {how}.")))?;
        let crewline_shared::protocol::Terms { span: deadline, wall_clock, .. } =
            crewline_shared::protocol::Terms::typed(typed);
        rules::check_deadline(deadline).map_err(|why| mistake("deadline", why))?;
        if task.trim().is_empty() {
            return Err(mistake("task", "The task is empty. Say what the bot is to do.".into()));
        }
        Ok(Routine { name, bot, cron: cron.clone(), zone: Some(zone), body: task.trim().into(), deadline, wall_clock })
    }
}
