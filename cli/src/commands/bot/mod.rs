mod settings;
pub mod show;
mod token;
mod watch;

use anyhow::Result;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use crewline_shared::protocol::{BotChange, BotControl, BotView, Engine, request};
use settings::Settings;
use strum::VariantNames;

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
    /// Show a bot's state and settings
    #[command(after_help = "Example:\n  crewline bot show @builder")]
    Show(Target),
    /// Follow a headless bot's work, read-only; a change's id names the run that is at work on it
    #[command(after_help = "Examples:\n  crewline bot watch @lead\n  crewline bot watch chg_7k2m9xq4")]
    Watch(Target),
    /// Change a bot's settings; a repeated flag replaces the whole list, and an empty value clears it
    #[command(after_help = "Examples:
  crewline bot set @builder --allow 'Bash(cargo test:*)' --allow 'Bash(git commit:*)'
  crewline bot set @builder --model '' --env ''")]
    #[command(mut_group(settings::GROUP, |group| group.required(true)))]
    #[command(override_usage = "crewline bot set <@BOT> <OPTIONS> [-- PROGRAM...]")]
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
    /// Start a fresh conversation; the bot keeps its open tasks and its folder
    #[command(after_help = "Example:\n  crewline bot reset @builder")]
    Reset(Target),
    /// List or revoke what `approve --always` has granted
    #[command(after_help = "Example:\n  crewline bot grants @builder --revoke 'Bash(npm install:*)'")]
    Grants {
        #[command(flatten)]
        target: Target,
        /// Take this rule back
        #[arg(long, value_name = "RULE")]
        revoke: Option<String>,
    },
    /// Remove a bot; whoever waits on its tasks is told
    #[command(alias = "rm", after_help = "Example:\n  crewline bot remove @builder")]
    Remove(Target),
    Token(token::Args),
}

#[derive(clap::Args)]
pub struct Target {
    /// The bot's handle
    #[arg(value_name = "@BOT")]
    bot: String,
}

fn engine_parser() -> impl TypedValueParser<Value = Engine> {
    PossibleValuesParser::new(Engine::VARIANTS).try_map(|name| name.to_lowercase().parse::<Engine>())
}

impl Command {
    pub async fn run(self, context: Context) -> Result<()> {
        let Context { client, options } = &context;
        let control =
            |target: Target, control| client.owner(request::ControlBot { bot: context.bot(target.bot), control });
        match self {
            Self::Add { name, engine, settings } => {
                let change = settings.into_change()?;
                warn_of_missing_program(&change);
                let engine = engine.unwrap_or(Engine::default_for(change.program.as_deref().unwrap_or_default()));
                options
                    .show(&client.owner(request::AddBot { name, crew: context.crew(), engine, change }).await?, added)
            }
            Self::Set { target, settings } => {
                let change = settings.into_change()?;
                warn_of_missing_program(&change);
                let bot = client.owner(request::SetBot { bot: context.bot(target.bot), change }).await?;
                options.show(&bot, |bot| {
                    let when = match () {
                        () if bot.terminal => " That applies once you have left it in the terminal.".into(),
                        () if bot.settings_pending => format!(
                            " It is busy, so that applies when its turn and its background work have ended. \
                             To apply it now: crewline bot restart @{}",
                            bot.handle
                        ),
                        () => String::new(),
                    };
                    output::line(format!("Changed @{}.{when}", bot.handle))
                })
            }
            Self::Start(target) => options.show(&control(target, BotControl::Start).await?, state),
            Self::Stop(target) => options.show(&control(target, BotControl::Stop).await?, state),
            Self::Restart(target) => options.show(&control(target, BotControl::Restart).await?, state),
            Self::Remove(target) => options.show(&control(target, BotControl::Remove).await?, |bot| {
                what_is_kept(output::line(format!("Removed @{} from crew {}.", bot.handle, bot.crew)), bot)
            }),
            Self::Reset(target) => options.show(&control(target, BotControl::Reset).await?, |bot| {
                output::line(format!("@{} starts a fresh conversation.", bot.handle))
            }),
            Self::Show(target) => options.show(&context.find_bot(target.bot).await?, show::draw),
            Self::Watch(target) => watch::follow(&context, target.bot).await,
            Self::Grants { target, revoke } => grants(&context, target, revoke).await,
            Self::List => list(&context).await,
            Self::Token(args) => args.run(&context).await,
        }
    }
}

/// Only a warning: the broker's PATH may differ from ours, and a set-up command may yet make the program.
fn warn_of_missing_program(change: &BotChange) {
    let Some(program) = change.program.iter().flatten().next() else { return };
    let path = change.env.as_ref().and_then(|env| env.get("PATH")).map(Into::into).or_else(|| std::env::var_os("PATH"));
    if which::which_in(program, path, ".").is_err() {
        output::remark(&format!(
            "Warning: the program {program} cannot be found or run. Until it can, the bot's tasks fail."
        ));
    }
}

/// Says where a removed bot's work is.
pub fn what_is_kept(mut screen: Screen, bot: &BotView) -> Screen {
    if bot.dir.read_dir().is_ok_and(|mut files| files.next().is_some()) {
        screen = screen.line(format!("The files of @{} are kept in {}", bot.handle, bot.dir.display()));
    }
    bot.settings.worktree.iter().fold(screen, |screen, tree| {
        screen.line(format!(
            "The commits of @{} are kept on branch {} of {}",
            bot.handle,
            tree.branch,
            tree.repo.display()
        ))
    })
}

async fn grants(context: &Context, target: Target, revoke: Option<String>) -> Result<()> {
    let bot = match revoke {
        Some(rule) => {
            let bot =
                context.client.owner(request::Revoke { bot: context.bot(target.bot), rule: rule.clone() }).await?;
            output::remark(&format!("Revoked {rule}."));
            bot
        }
        None => context.find_bot(target.bot).await?,
    };
    context.options.show_list(&bot.settings.grants, &format!("@{} has no grants.", bot.handle), |rules| {
        rules.iter().fold(Screen::default(), |screen, rule| screen.line(rule))
    })
}

fn added(bot: &BotView) -> Screen {
    let BotView { handle, crew, .. } = bot;
    output::line(match bot.engine.is_supervised() {
        false => format!("Added @{handle} to crew {crew}. Connect its client: crewline bot token @{handle}"),
        true => {
            let branch = bot.settings.worktree.as_ref().map(|tree| format!(" on branch {}", tree.branch));
            format!("Added @{handle} to crew {crew}. It works{} in {}", branch.unwrap_or_default(), bot.dir.display())
        }
    })
}

fn state(bot: &BotView) -> Screen {
    output::line(format!("@{} is {}.", bot.handle, bot.presence))
}

async fn list(context: &Context) -> Result<()> {
    let bots = context.client.owner(request::Bots { crew: context.crew() }).await?;
    context.options.show_list(&bots, NO_BOTS, |bots| render::bots(Screen::default(), bots))
}
