use anyhow::Result;
use crewline_shared::protocol::{CrewChange, CrewView, OwnerRequest};

use crate::context::Context;
use crate::output::{self, Screen};
use crate::text;

/// Add, list, change and remove crews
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
    /// Change a crew's limits
    #[command(after_help = "Example:\n  crewline crew set web --note-budget 40")]
    #[command(mut_group("Limits", |group| group.required(true)))]
    Set {
        /// The crew's name
        name: String,
        #[command(flatten)]
        limits: Limits,
    },
    /// Remove a crew and its bots
    #[command(alias = "rm", after_help = "Example:\n  crewline crew remove web")]
    Remove {
        /// The crew's name
        name: String,
    },
}

#[derive(clap::Args)]
pub struct Limits {
    /// How many times work may be handed on (4 in a new crew)
    #[arg(long, value_name = "N")]
    max_hops: Option<u32>,
    /// How many notes in a row may only answer notes; 0 for no limit (20 in a new crew)
    #[arg(long, value_name = "N")]
    note_budget: Option<u32>,
    /// How many messages a bot may send in a minute; 0 for no limit (600 in a new crew)
    #[arg(long, value_name = "N")]
    sends_per_minute: Option<u32>,
}

impl From<Limits> for CrewChange {
    fn from(Limits { max_hops, note_budget, sends_per_minute }: Limits) -> Self {
        Self { max_hops, note_budget, sends_per_minute, ..Self::default() }
    }
}

impl Command {
    pub async fn run(self, context: Context) -> Result<()> {
        let (request, verb) = match self {
            Self::Add { name, limits } => (OwnerRequest::AddCrew { name, change: limits.into() }, "Added"),
            Self::Set { name, limits } => (OwnerRequest::SetCrew { crew: name, change: limits.into() }, "Changed"),
            Self::Remove { name } => (OwnerRequest::RemoveCrew(name), "Removed"),
            Self::List => {
                let crews: Vec<CrewView> = context.client.owner(OwnerRequest::Crews).await?;
                return context.options.show_list(&crews, "No crews yet. Add one: crewline crew add NAME", table);
            }
        };
        let crew: CrewView = context.client.owner(request).await?;
        context.options.show(&crew, |CrewView { name, bots, .. }| match bots.as_slice() {
            [] => output::line(format!("{verb} crew {name}.")),
            bots => output::line(format!("{verb} crew {name}, with {}.", text::handles(bots))),
        })
    }
}

fn table(crews: &[CrewView]) -> Screen {
    let limit = |limit: u32| if limit == 0 { "no limit".to_owned() } else { limit.to_string() };
    let rows = crews.iter().map(|crew| {
        let CrewView { name, max_hops, note_budget, sends_per_minute, bots, .. } = crew;
        [name.clone(), max_hops.to_string(), limit(*note_budget), limit(*sends_per_minute), text::handles(bots)]
    });
    Screen::default().table(["CREW", "MAX HOPS", "NOTE BUDGET", "SENDS A MINUTE", "BOTS"], rows)
}
