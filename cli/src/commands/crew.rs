use anyhow::{Context as _, Result, bail};
use crewline_shared::protocol::{CrewChange, CrewView, SandboxSettings, Sockets, request};
use crewline_shared::text::count;

use crate::context::Context;
use crate::output::{self, Screen};
use crate::{input, render, text};

const NO_CREWS: &str = "No crews yet. Add one: crewline crew add NAME";

/// Add, list, change, pause and remove crews
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  crewline crew add web")]
pub enum Command {
    /// Add a crew: a group of bots that can reach each other
    #[command(after_help = "Example:\n  crewline crew add web --max-hops 3")]
    Add {
        /// The crew's name
        name: String,
        #[command(flatten)]
        limits: Limits,
    },
    /// List the crews
    #[command(alias = "ls", after_help = "Example:\n  crewline crew list")]
    List,
    /// Change a crew's settings
    #[command(after_help = "Example:\n  crewline crew set web --note-budget 40")]
    #[command(mut_group("Limits", |group| group.required(true)))]
    Set {
        /// The crew's name
        name: String,
        #[command(flatten)]
        limits: Limits,
    },
    /// Hold a crew's work; mail waits, and deadlines stand still
    #[command(after_help = "Example:\n  crewline crew pause web")]
    Pause(Target),
    /// Let a paused crew go on
    #[command(after_help = "Example:\n  crewline crew resume web")]
    Resume(Target),
    /// Remove a crew and its bots
    #[command(alias = "rm", after_help = "Example:\n  crewline crew remove web")]
    Remove {
        /// The crew's name
        name: String,
        /// Remove it although it has open tasks
        #[arg(long)]
        force: bool,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The crew's name, where there are several
    name: Option<String>,
}

impl Target {
    async fn set_paused(self, context: &Context, paused: bool) -> Result<CrewView> {
        let crew = match self.name.or_else(|| context.crew()) {
            Some(name) => name,
            None => match context.client.owner(request::Crews).await?.as_slice() {
                [] => bail!(NO_CREWS),
                [only] => only.name.clone(),
                crews => {
                    bail!("Say which crew: {}.", crews.iter().map(|crew| &*crew.name).collect::<Vec<_>>().join(", "))
                }
            },
        };
        let change = CrewChange { paused: Some(paused), ..CrewChange::default() };
        Ok(context.client.owner(request::SetCrew { crew, change }).await?)
    }
}

#[derive(clap::Args)]
#[command(mut_args(input::switches))]
pub struct Limits {
    /// How many times work may be handed on (4 in a new crew)
    #[arg(long, value_name = "N")]
    max_hops: Option<u32>,
    /// How many notes in a row may only answer notes, or tasks only follow tasks; 0 for no limit (20 in a new crew)
    #[arg(long, value_name = "N")]
    note_budget: Option<u32>,
    /// How many messages a bot may send in a minute; 0 for no limit (600 in a new crew)
    #[arg(long, value_name = "N")]
    sends_per_minute: Option<u32>,
    /// How many US dollars its bots may spend in a day; 0 for no cap (50 in a new crew)
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    daily_cap: Option<f64>,
    /// How many US dollars a task may cost, with all that is handed out for it; 0 for no limit (0 in a new crew)
    #[arg(long, value_name = "DOLLARS", value_parser = input::dollars)]
    chain_budget: Option<f64>,
    /// Give its bots shared specs, which change only through review (off in a new crew)
    #[arg(long, value_name = "BOOL")]
    specs: Option<bool>,
    /// Confine its bots' commands and their set-up (on in a new crew)
    #[arg(long, value_name = "BOOL")]
    sandbox: Option<bool>,
    /// The hosts that confined commands may reach, besides package registries; may be repeated
    #[arg(long, value_name = "HOST")]
    sandbox_domain: Option<Vec<String>>,
    /// The ports of this machine that they may reach; may be repeated
    #[arg(long, value_name = "PORT")]
    sandbox_port: Option<Vec<String>>,
    /// What they may read, besides their workspace and the tool chains; may be repeated
    #[arg(long, value_name = "PATH")]
    sandbox_read: Option<Vec<String>>,
    /// What they may write, besides their workspace; may be repeated
    #[arg(long, value_name = "PATH")]
    sandbox_write: Option<Vec<String>>,
    /// The variables of yours that they get; may be repeated
    #[arg(long, value_name = "NAME")]
    sandbox_pass_env: Option<Vec<String>>,
    /// Let them use Unix sockets
    #[arg(long, value_name = "BOOL")]
    sandbox_sockets: Option<bool>,
}

impl Limits {
    /// A list that is given replaces the one in `old`, and an empty value clears it.
    fn change(self, old: SandboxSettings) -> Result<CrewChange> {
        fn list<T>(given: Option<Vec<String>>, old: Vec<T>, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
            given.map_or(Ok(old), |given| {
                given.iter().map(|entry| entry.trim()).filter(|entry| !entry.is_empty()).map(read).collect()
            })
        }
        let (word, path) = (|entry: &str| Ok(entry.to_owned()), |entry: &str| input::absolute(entry.as_ref()));
        let sandbox = SandboxSettings {
            enabled: self.sandbox.unwrap_or(old.enabled),
            domains: list(self.sandbox_domain, old.domains, word)?,
            read: list(self.sandbox_read, old.read, path)?,
            write: list(self.sandbox_write, old.write, path)?,
            sockets: self.sandbox_sockets.map_or(old.sockets, Sockets::Own),
            ports: list(self.sandbox_port, old.ports, |port| {
                port.parse().ok().context("--sandbox-port takes a number up to 65535")
            })?,
            pass_env: list(self.sandbox_pass_env, old.pass_env, word)?,
        };
        Ok(CrewChange {
            max_hops: self.max_hops,
            note_budget: self.note_budget,
            sends_per_minute: self.sends_per_minute,
            daily_cap_usd: self.daily_cap,
            chain_budget_usd: self.chain_budget,
            specs: self.specs,
            sandbox: Some(sandbox),
            ..CrewChange::default()
        })
    }
}

impl Command {
    pub async fn run(self, context: Context) -> Result<()> {
        let client = &context.client;
        let (crew, verb) = match self {
            Self::Add { name, limits } => (
                client.owner(request::AddCrew { name, change: limits.change(SandboxSettings::default())? }).await?,
                "Added",
            ),
            Self::Set { name, limits } => {
                let change = limits.change(client.owner(request::CrewSetup(name.clone())).await?.sandbox)?;
                (client.owner(request::SetCrew { crew: name, change }).await?, "Changed")
            }
            Self::Pause(target) => (target.set_paused(&context, true).await?, "Paused"),
            Self::Resume(target) => (target.set_paused(&context, false).await?, "Resumed"),
            Self::Remove { name, force } => return remove(context, name, force).await,
            Self::List => return context.options.show_list(&client.owner(request::Crews).await?, NO_CREWS, table),
        };
        context.options.show(&crew, |crew| done(verb, crew))
    }
}

fn done(verb: &str, CrewView { name, bots, .. }: &CrewView) -> Screen {
    match bots.as_slice() {
        [] => output::line(format!("{verb} crew {name}.")),
        bots => output::line(format!("{verb} crew {name}, with {}.", text::handles(bots))),
    }
}

async fn remove(mut context: Context, name: String, force: bool) -> Result<()> {
    context.options.crew = Some(name.clone());
    let bots = context.client.owner(request::Bots { crew: context.crew() }).await?;
    let open = context.tasks(false).await?.len();
    if open > 0 && !force {
        bail!(
            "The crew {name} has {}; `crewline tasks` lists them. To remove it all the same, add --force.",
            count(open, "open task")
        );
    }
    let changes = context.changes(false).await?.len();
    if changes > 0 && !force {
        bail!(
            "The crew {name} has {}; `crewline change list` shows them. To drop them and keep their branches, add --force.",
            count(changes, "open change")
        );
    }
    let crew = context.client.owner(request::RemoveCrew(name)).await?;
    context.options.show(&crew, |crew| bots.iter().fold(done("Removed", crew), super::bot::what_is_kept))
}

fn table(crews: &[CrewView]) -> Screen {
    let limit = |limit: u32| if limit == 0 { "no limit".to_owned() } else { limit.to_string() };
    let rows = crews.iter().map(|crew| {
        [
            format!("{}{}", crew.name, if crew.paused { " (paused)" } else { "" }),
            crew.max_hops.to_string(),
            limit(crew.note_budget),
            limit(crew.sends_per_minute),
            render::spend(crew),
            text::handles(&crew.bots),
        ]
    });
    Screen::default().table(["CREW", "MAX HOPS", "NOTE BUDGET", "SENDS A MINUTE", "SPEND", "BOTS"], rows)
}
