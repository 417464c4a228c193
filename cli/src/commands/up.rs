use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use crewline_broker::rules_api::handle;
use crewline_shared::client::Client;
use crewline_shared::protocol::{CrewView, Proof, request};
use serde::Serialize;

use crate::context::Context;
use crate::crew_file::{Plan, Source, Standing, TESTS_RUN_ANY_CODE, Wanted, proving};
use crate::{input, output};

/// Make the crew match a crew.toml
///
/// It shows every change in full, and asks. Then it tries the set-up and the tests in a fresh worktree. It removes no bot and no history. --crew stands in for the name in the
/// file.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  crewline up\n  crewline up ~/site/crew.toml --dry-run")]
pub struct Args {
    /// The file [default: the nearest crew.toml in this repository]
    file: Option<PathBuf>,
    /// Agree to the changes without being asked
    #[arg(long, short)]
    yes: bool,
    /// Show the changes, and make none
    #[arg(long)]
    dry_run: bool,
    /// Use the crew of this name although it was made by hand or from another file
    #[arg(long)]
    take_over: bool,
    /// Do not try the set-up and the tests in a fresh worktree
    #[arg(long)]
    no_test: bool,
}

#[derive(Serialize)]
struct Outcome {
    #[serde(flatten)]
    plan: Plan,
    applied: bool,
    proof: Option<Proof>,
    sandbox_problem: Option<String>,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let Context { client, options } = &context;
        let source = Source::read(&self.file.map_or_else(Source::find, Ok)?)?;
        // Starts the broker, whose home the folders are checked against.
        let crews = client.owner(request::Crews).await?;
        let wanted = Wanted::from(&source, options.crew.as_deref(), &client.endpoint().home)?;
        let crew = crews.into_iter().find(|crew| handle(&crew.name) == handle(&wanted.name));
        if let Some(crew) = crew.as_ref().filter(|_| !self.take_over) {
            check_is_ours(crew, &source, &wanted)?;
        }
        let is_new = crew.is_none();
        let mut plan = Plan::new(&source, &wanted, &Standing::fetch(client, crew).await?)?;
        if !options.json {
            plan.draw()
                .print()
                .or_else(|error| bail!("Nothing was changed, as the changes cannot be shown: {error}"))?;
        }
        let applied = !(plan.steps.is_empty() || self.dry_run);
        if applied {
            if !self.yes {
                // Nobody can agree to changes that went into a pipe.
                ensure!(
                    output::is_terminal() && !options.json,
                    "There is no terminal to show the changes at, so nothing was changed. To agree, add --yes."
                );
                input::confirm("Make these changes?")?;
            }
            apply(client, &mut plan, &wanted, is_new).await?;
        }
        let sandbox_problem = client.owner(request::Status).await?.sandbox_problem;
        let proof = match wanted.repository.as_ref().filter(|_| wanted.has_commands() && !self.dry_run && !self.no_test)
        {
            Some(repository) => Some(proving::prove(client, &wanted.name, &repository.top).await?),
            None => None,
        };
        let outcome = Outcome { plan, applied, proof, sandbox_problem };
        options.show(&outcome, |Outcome { plan, proof, sandbox_problem, .. }| {
            let Plan { crew, file, steps, .. } = plan;
            let mut matches = output::line(format!("Crew {crew} matches {}", file.display()));
            if let Some(problem) = sandbox_problem {
                matches = matches
                    .heading(problem)
                    .line("Until then bots ask before what no rule allows, and set-up waits for your consent.")
                    .heading(TESTS_RUN_ANY_CODE);
            }
            matches = match proof {
                Some(Proof::Passed) => matches.line("In a fresh worktree, the set-up and the tests pass."),
                Some(Proof::NoSandbox) => matches.line("The set-up and the tests were not tried."),
                Some(Proof::Failed { stage, .. }) if stage != "test" => return matches,
                Some(Proof::Failed { .. } | Proof::Earlier) | None => matches,
            };
            match wanted.first_command() {
                _ if self.dry_run && !steps.is_empty() => output::line("Nothing was changed."),
                Some(command) if is_new => matches.line(format!("Give it work: crewline {command} 'What to do'")),
                _ => matches,
            }
        })?;
        outcome.proof.iter().try_for_each(|proof| proving::check(proof, &source.path))
    }
}

/// A new crew is made whole or not at all.
async fn apply(client: &Client, plan: &mut Plan, wanted: &Wanted, is_new: bool) -> Result<()> {
    let branches = wanted.repository.as_ref().map(|repository| repository.crew_branches()).unwrap_or_default();
    let Err(error) = plan.apply(client).await else { return Ok(()) };
    if !is_new {
        return Err(error.context("`crewline up` goes on from where it failed"));
    }
    let _ = client.owner(request::RemoveCrew(wanted.name.clone())).await;
    if let Some(repository) = &wanted.repository {
        let is_ours = |branch: &String| {
            !branches.contains(branch) && branch.starts_with(&format!("crew/{}/", handle(&wanted.name)))
        };
        repository
            .crew_branches()
            .into_iter()
            .filter(is_ours)
            .for_each(|branch| repository.delete_merged_branch(&branch));
    }
    Err(error.context("The crew was not made"))
}

fn check_is_ours(crew: &CrewView, source: &Source, wanted: &Wanted) -> Result<()> {
    let mut branches = wanted.repository.iter().flat_map(|repository| repository.crew_branches());
    let has_its_branches = branches.any(|branch| branch.starts_with(&format!("crew/{}/", handle(&crew.name))));
    let origin = match &crew.file {
        Some(file) if *file == source.path => return Ok(()),
        // Its repository has moved here.
        Some(file) if !file.with_file_name("").exists() && has_its_branches => return Ok(()),
        Some(file) => format!("comes from {}", file.display()),
        None => "was made by hand".into(),
    };
    bail!(
        "There is already a crew {}, which {origin}. Nothing was changed.\n\
         For a second crew, change `name` in the file or pass --crew NAME. To change that one, pass --take-over.",
        crew.name
    )
}
