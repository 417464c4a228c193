//! A crew file that has passed the broker's rules, with its paths resolved and every value as it would be stored.

use std::cell::OnceCell;
use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use crewline_broker::rules_api::{self as rules, handle};
use crewline_shared::home::Home;
use crewline_shared::protocol::{BotChange, CrewChange, Engine, Routine};
use jiff::tz::TimeZone;
use serde_json::{Map, Value};

use super::format::{self, CrewFile, Limits};
use super::git::Repository;
use super::source::{Source, nearest};
use crate::input;

pub struct Wanted {
    pub name: String,
    pub(super) file: PathBuf,
    pub(super) limits: Limits,
    pub(super) specs: bool,
    pub(super) bots: Vec<WantedBot>,
    pub(super) routines: Vec<Routine>,
}

pub(super) struct WantedBot {
    /// As the file spells it.
    pub key: String,
    pub handle: String,
    pub engine: Engine,
    /// It has every value, so that a line which leaves the file leaves the bot.
    pub change: BotChange,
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
        Ok(Self { name, file: source.path.clone(), limits: file.limits, specs: file.specs, bots, routines })
    }

    /// The bot to try first.
    pub fn front_bot(&self) -> Option<&str> {
        let mut handles = self.bots.iter().map(|bot| bot.handle.as_str());
        handles.clone().find(|&handle| handle == "lead").or(handles.next())
    }
}

struct Checker<'a> {
    source: &'a Source,
    file: &'a CrewFile,
    home: &'a Home,
    repository: OnceCell<Result<PathBuf, String>>,
}

/// The broker judges a change whole. Each key is put to it alone, so that a refusal has its line.
impl Checker<'_> {
    fn crew(&self) -> Result<()> {
        let CrewFile { limits, allow, deny, .. } = self.file;
        for (key, change) in [
            ("max_hops", CrewChange { max_hops: Some(limits.max_hops), ..CrewChange::default() }),
            ("daily_cap_usd", CrewChange { daily_cap_usd: Some(limits.daily_cap_usd), ..CrewChange::default() }),
        ] {
            rules::check_crew_change(&change).map_err(|why| self.source.mistake(&["limits", key], why))?;
        }
        for (key, list) in [("allow", allow), ("deny", deny)] {
            let change = BotChange { allow: Some(list.clone()), ..BotChange::default() };
            rules::check_bot_change(Engine::Claude, change).map_err(|why| self.source.mistake(&[key], why))?;
        }
        Ok(())
    }

    fn distinct<'k>(&self, table: &str, mut keys: impl Iterator<Item = &'k String>) -> Result<()> {
        let mut seen = HashSet::new();
        keys.find(|key| !seen.insert(handle(key))).map_or(Ok(()), |key| {
            Err(self.source.mistake(&[table, key], format!("Two {table} would be {}. Rename one.", handle(key))))
        })
    }

    fn bot(&self, name: &str, bot: &format::Bot) -> Result<WantedBot> {
        let mistake = |key: &str, why: String| self.source.mistake(&["bots", name, key], why);
        let handle = handle(&rules::check_bot_name(name).map_err(|why| self.source.mistake(&["bots", name], why))?);
        let engine = bot.engine.unwrap_or(if bot.program.is_empty() { Engine::Claude } else { Engine::Command });
        let program = self.program(engine, &bot.program).map_err(|why| mistake("program", why))?;
        let with_crews = |crews: &[String], own: &[String]| {
            let mut seen = HashSet::new();
            let rules = crews.iter().filter(|_| engine == Engine::Claude).chain(own);
            Some(rules.filter(|rule| seen.insert(*rule)).cloned().collect())
        };
        let is_server =
            |entry: &Map<_, _>| ["command", "url"].iter().any(|&key| entry.get(key).is_some_and(Value::is_string));
        if let Some((server, _)) = bot.mcp_servers.iter().find(|(_, entry)| !is_server(entry)) {
            let why = "An MCP server needs a `command` or a `url`, as text.";
            return Err(self.source.mistake(&["bots", name, "mcp_servers", server], why));
        }
        let servers = bot.mcp_servers.iter().map(|(name, entry)| (name.clone(), self.server(entry.clone().into())));

        let mut change = BotChange::default();
        let mut set = |key: &str, assign: &dyn Fn(&mut BotChange)| {
            assign(&mut change);
            rules::check_bot_change(engine, change.clone()).map_err(|why| mistake(key, why))
        };
        set("program", &|change| change.program = Some(program.clone()))?;
        set("setup", &|change| change.setup = Some(bot.setup.trim().into()))?;
        set("env", &|change| change.env = Some(bot.env.clone()))?;
        set("model", &|change| change.model = Some(bot.model.trim().into()))?;
        set("instructions", &|change| change.instructions = Some(bot.instructions.trim().into()))?;
        set("allow", &|change| change.allow = with_crews(&self.file.allow, &bot.allow))?;
        set("deny", &|change| change.deny = with_crews(&self.file.deny, &bot.deny))?;
        set("mcp_servers", &|change| change.mcp_servers = Some(servers.clone().collect()))?;
        set("repo_hooks", &|change| change.repo_hooks = Some(bot.repo_hooks))?;
        set("propose", &|change| change.propose = Some(bot.propose))?;
        set("comment", &|change| change.comment = Some(bot.comment))?;
        change.role = Some(set("role", &|change| change.role = Some(bot.role.clone()))?);
        match (bot.worktree, &bot.dir) {
            (true, Some(_)) => {
                return Err(mistake("dir", "A bot works in its worktree or in a `dir`. Leave one out.".into()));
            }
            (true, None) => change.worktree_of = Some(self.repository().map_err(|why| mistake("worktree", why))?),
            (false, Some(dir)) => {
                change.dir = Some(rules::check_folder(self.home, &self.path(dir)).map_err(|why| mistake("dir", why))?);
            }
            (false, None) => {}
        }
        Ok(WantedBot { key: name.into(), handle, engine, change })
    }

    fn program(&self, engine: Engine, program: &[String]) -> Result<Vec<String>, String> {
        match (engine, program) {
            (Engine::Command, [name, arguments @ ..]) if !name.is_empty() => {
                Ok([&[self.executable(name)], arguments].concat())
            }
            (Engine::Command, _) => Err(r#"A command bot needs a program, as in program = ["wc", "-w"]."#.into()),
            (_, []) => Ok(Vec::new()),
            _ => Err("Only a command bot has a program. Leave out `engine` or `program`.".into()),
        }
    }

    fn server(&self, mut entry: Value) -> Value {
        // Claude Code expands a leading ${VARIABLE} itself.
        if let Some(command) = entry["command"].as_str().filter(|command| !command.starts_with('$')) {
            entry["command"] = self.executable(command).into();
        }
        entry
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
        let bot = handle(bot);
        if !bots.contains(&bot.as_str()) {
            let guess = nearest(&bot, bots).map(|name| format!(" Did you mean @{name}?")).unwrap_or_default();
            return Err(mistake("bot", format!("This file has no bot @{bot}.{guess}")));
        }
        let zone = zone.clone().unwrap_or_else(|| TimeZone::system().iana_name().unwrap_or("UTC").into());
        rules::check_schedule(cron, None).map_err(|why| mistake("cron", why))?;
        rules::check_schedule(cron, Some(&zone)).map_err(|why| mistake("zone", why))?;
        let deadline =
            input::duration(deadline).map_err(|how| mistake("deadline", format!("For a deadline, {how}.")))?;
        rules::check_deadline(deadline).map_err(|why| mistake("deadline", why))?;
        if task.trim().is_empty() {
            return Err(mistake("task", "The task is empty. Say what the bot is to do.".into()));
        }
        Ok(Routine { name, bot, cron: cron.clone(), zone: Some(zone), body: task.trim().into(), deadline })
    }
}
