use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use crewline_shared::protocol::{BotChange, BotControl, BotView, Engine, NewToken, OwnerRequest};
use serde::Serialize;
use strum::VariantNames;

use crate::client_configs::ClientConfigs;
use crate::context::Context;
use crate::output::{self, Screen};
use crate::render;

pub const NO_BOTS: &str = "No bots yet. Add one: crewline bot add NAME";

/// Add, list, change, start and stop bots
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  crewline bot add builder --dir ~/site")]
pub enum Command {
    /// Add a bot to a crew
    #[command(after_help = "Examples:
  crewline bot add builder --crew web --role 'Writes the code' --dir ~/site
  crewline bot add editor --engine external
  crewline bot add counter -- wc -w")]
    Add {
        /// The bot's name, from which its handle is made
        name: String,
        /// What runs the bot [default: claude, or command if a program is given]
        #[arg(long, ignore_case = true, value_parser = engine_parser())]
        engine: Option<Engine>,
        #[command(flatten)]
        settings: Settings,
    },
    /// List the bots and their states
    #[command(alias = "ls", after_help = "Example:\n  crewline bot list --crew web")]
    List,
    /// Change a bot's role, folder or program
    #[command(after_help = "Example:\n  crewline bot set @builder --role 'Writes the code and its tests'")]
    #[command(mut_group("Settings", |group| group.required(true)))]
    Set {
        #[command(flatten)]
        target: Target,
        #[command(flatten)]
        settings: Settings,
    },
    /// Let a stopped or paused bot take mail again
    #[command(after_help = "Example:\n  crewline bot start @builder")]
    Start(Target),
    /// Stop a bot; its mail waits
    #[command(after_help = "Example:\n  crewline bot stop @builder")]
    Stop(Target),
    /// Stop a bot and start it again
    #[command(after_help = "Example:\n  crewline bot restart @builder")]
    Restart(Target),
    /// Remove a bot; whoever waits on its tasks is told
    #[command(alias = "rm", after_help = "Example:\n  crewline bot remove @builder")]
    Remove(Target),
    /// Make a new token for an external bot, and revoke its last one
    ///
    /// A terminal is also shown a ready MCP configuration. A pipe gets the token alone.
    #[command(after_help = "Example:\n  crewline bot token @editor --json | jq .configs.stdio")]
    Token(Target),
}

#[derive(clap::Args)]
pub struct Target {
    /// The bot's handle
    #[arg(value_name = "@BOT")]
    bot: String,
}

#[derive(clap::Args)]
pub struct Settings {
    /// What the bot is for; it and its crewmates are told
    #[arg(long, value_name = "TEXT")]
    role: Option<String>,
    /// The folder that it works in (a new bot gets a fresh one)
    #[arg(long, value_name = "PATH")]
    dir: Option<PathBuf>,
    /// A command bot's program: it gets each task on stdin, and its stdout is the result
    #[arg(last = true)]
    program: Vec<String>,
}

impl Settings {
    /// Paths are made absolute, because the broker does not share our working folder.
    fn into_change(self) -> Result<BotChange> {
        let Self { role, dir, mut program } = self;
        if let Some(path) = program.first_mut().filter(|path| path.contains('/')) {
            *path = absolute(path.as_ref())?.to_str().context("the program's path is not UTF-8")?.to_owned();
        }
        let dir = dir.as_deref().map(absolute).transpose()?;
        Ok(BotChange {
            role,
            dir,
            program: Some(program).filter(|program| !program.is_empty()),
            ..BotChange::default()
        })
    }
}

/// A shell leaves the `~` of `--dir=~/site` as it is.
fn absolute(path: &Path) -> Result<PathBuf> {
    let in_home = path.strip_prefix("~").ok().and_then(|rest| Some(std::env::home_dir()?.join(rest)));
    std::path::absolute(in_home.as_deref().unwrap_or(path)).with_context(|| format!("cannot find {}", path.display()))
}

fn engine_parser() -> impl TypedValueParser<Value = Engine> {
    PossibleValuesParser::new(Engine::VARIANTS).try_map(|name| name.to_lowercase().parse::<Engine>())
}

impl Command {
    pub async fn run(self, context: Context) -> Result<()> {
        let control = |target: Target, control| OwnerRequest::ControlBot { bot: context.bot(target.bot), control };
        let (request, describe): (_, fn(&BotView) -> Screen) = match self {
            Self::Add { name, engine, settings } => {
                let change = settings.into_change()?;
                let engine = engine.unwrap_or(if change.program.is_some() { Engine::Command } else { Engine::Claude });
                (OwnerRequest::AddBot { name, crew: context.crew(), engine, change }, added)
            }
            Self::Set { target, settings } => {
                let request = OwnerRequest::SetBot { bot: context.bot(target.bot), change: settings.into_change()? };
                (request, |bot| output::line(format!("Changed @{}.", bot.handle)))
            }
            Self::Start(target) => (control(target, BotControl::Start), state),
            Self::Stop(target) => (control(target, BotControl::Stop), state),
            Self::Restart(target) => (control(target, BotControl::Restart), state),
            Self::Remove(target) => (control(target, BotControl::Remove), |bot| {
                output::line(format!("Removed @{} from crew {}.", bot.handle, bot.crew))
            }),
            Self::List => return list(&context).await,
            Self::Token(target) => return token(&context, target).await,
        };
        context.options.show(&context.client.owner(request).await?, describe)
    }
}

fn added(bot: &BotView) -> Screen {
    let BotView { handle, crew, .. } = bot;
    output::line(match bot.engine {
        Engine::External => format!("Added @{handle} to crew {crew}. Connect its client: crewline bot token @{handle}"),
        _ => format!("Added @{handle} to crew {crew}. It works in {}", bot.dir.display()),
    })
}

fn state(bot: &BotView) -> Screen {
    output::line(format!("@{} is {}.", bot.handle, bot.presence))
}

async fn list(context: &Context) -> Result<()> {
    let bots: Vec<BotView> = context.client.owner(OwnerRequest::Bots { crew: context.crew() }).await?;
    context.options.show_list(&bots, NO_BOTS, |bots| render::bots(Screen::default(), bots))
}

async fn token(context: &Context, target: Target) -> Result<()> {
    #[derive(Serialize)]
    struct Connection {
        #[serde(flatten)]
        new: NewToken,
        configs: ClientConfigs,
    }
    let new: NewToken = context.client.owner(OwnerRequest::BotToken(context.bot(target.bot))).await?;
    let configs = ClientConfigs::new(context.client.endpoint(), &new.token)?;
    context.options.show(&Connection { new, configs }, |Connection { new, configs }| {
        let token = output::line(new.token.expose());
        if !output::is_terminal() {
            return token;
        }
        token
            .line("")
            .hint(format!("This is now @{}'s only token, and it is not shown again. For its MCP client:", new.handle))
            .line(format!("{:#}", configs.stdio))
    })
}
