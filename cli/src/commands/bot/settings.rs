//! The flags of `bot add` and `bot set`: two for the folder, and one for each of `SETTINGS`.

use std::path::PathBuf;

use anyhow::{Context as _, Result};
use clap::{Arg, ArgAction, ArgGroup, ArgMatches, Command, value_parser};
use crewline_shared::bot::{BotChange, Kind, SETTINGS, Setting};
use serde_json::{Map, Value};

use crate::input::{absolute, switches};

/// Holds every flag, so that `bot set` can require at least one.
pub const GROUP: &str = "settings";

pub struct Settings(ArgMatches);

impl clap::Args for Settings {
    fn augment_args(command: Command) -> Command {
        let dir = Arg::new("dir")
            .long("dir")
            .value_name("PATH")
            .value_parser(value_parser!(PathBuf))
            .help("The folder that it works in (a new bot gets a fresh one)");
        let worktree = Arg::new("worktree")
            .long("worktree")
            .value_name("REPO")
            .value_parser(value_parser!(PathBuf))
            .num_args(0..=1)
            .require_equals(true)
            .help("Give it its own git worktree and branch of the repository that holds REPO, --dir or the current folder");
        let flags = [dir, worktree].into_iter().chain(SETTINGS.iter().map(flag));
        command.group(ArgGroup::new(GROUP).multiple(true)).args(flags.map(|flag| flag.group(GROUP)))
    }

    fn augment_args_for_update(command: Command) -> Command {
        Self::augment_args(command)
    }
}

impl clap::FromArgMatches for Settings {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        Ok(Self(matches.clone()))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        self.0 = matches.clone();
        Ok(())
    }
}

fn flag(setting: &Setting) -> Arg {
    let help = setting.help.trim_end_matches('.');
    let argument = Arg::new(setting.key).value_name(setting.value_name).help(help);
    let flag = argument.clone().long(long_name(setting));
    match setting.kind {
        Kind::Switch if setting.default_value() == true => {
            switches(flag.value_name("BOOL").help(format!("{help} (on in a new bot)")))
        }
        Kind::Switch => switches(flag.value_name("BOOL")),
        Kind::Number => {
            flag.value_parser(value_parser!(u32)).help(format!("{help} ({} in a new bot)", setting.default_value()))
        }
        Kind::Text => flag,
        Kind::Prose => flag.allow_hyphen_values(true),
        Kind::List | Kind::TextTable | Kind::JsonTable => {
            flag.action(ArgAction::Append).help(format!("{help}; may be repeated"))
        }
        Kind::Program => argument.action(ArgAction::Append).num_args(1..).last(true),
    }
}

fn long_name(setting: &Setting) -> String {
    setting.name.replace('_', "-")
}

impl Settings {
    /// Paths are made absolute, because the broker does not share our working folder.
    pub fn into_change(self) -> Result<BotChange> {
        let given = SETTINGS.iter().filter(|setting| self.0.contains_id(setting.key));
        let values = given.map(|setting| Ok((setting.key.into(), self.value(setting)?)));
        let change = serde_json::from_value(values.collect::<Result<Map<_, _>>>()?.into())?;
        let path = |flag| self.0.get_one::<PathBuf>(flag).cloned();
        let mut dir = path("dir");
        let repo = self
            .0
            .contains_id("worktree")
            .then(|| path("worktree").or_else(|| dir.take()).unwrap_or_else(|| ".".into()));
        Ok(BotChange {
            dir: dir.as_deref().map(absolute).transpose()?,
            worktree_of: repo.as_deref().map(absolute).transpose()?,
            ..change
        })
    }

    fn value(&self, setting: &Setting) -> Result<Value> {
        let words = || self.0.get_many::<String>(setting.key).into_iter().flatten().map(String::as_str);
        // An empty value stands for no entry, so that `--allow ''` clears the list.
        let entries = || words().filter(|entry| !entry.trim().is_empty());
        Ok(match setting.kind {
            Kind::Switch => self.0.get_flag(setting.key).into(),
            Kind::Number => self.0.get_one::<u32>(setting.key).copied().into(),
            Kind::Text | Kind::Prose => words().next().into(),
            Kind::List => entries().collect(),
            Kind::TextTable | Kind::JsonTable => {
                entries().map(|entry| table_entry(setting, entry)).collect::<Result<Map<_, _>>>()?.into()
            }
            Kind::Program => program(words().map(String::from).collect())?.into(),
        })
    }
}

fn program(mut words: Vec<String>) -> Result<Vec<String>> {
    if let Some(path) = words.first_mut().filter(|path| path.contains('/')) {
        *path = absolute(path.as_ref())?.to_str().context("the program's path is not UTF-8")?.to_owned();
    }
    Ok(words)
}

/// An error does not repeat the argument, which may be a secret.
fn table_entry(setting: &Setting, argument: &str) -> Result<(String, Value)> {
    let flag = long_name(setting);
    let pair = argument.split_once('=').filter(|(name, _)| !name.trim().is_empty());
    let (name, value) = pair.with_context(|| format!("--{flag} takes {}", setting.value_name))?;
    let value = match setting.kind {
        Kind::JsonTable => serde_json::from_str(value).with_context(|| format!("an entry of --{flag} is not JSON"))?,
        _ => value.into(),
    };
    Ok((name.trim().to_owned(), value))
}
