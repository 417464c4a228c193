use std::fs::File;
use std::io::{ErrorKind, Write};

use anyhow::{Context as _, Result, bail};

use crate::context::Context;
use crate::crew_file::{self, Starter};
use crate::output::{self, Screen};

/// Write a crew.toml for this repository
///
/// It has a lead, a builder and a reviewer, each in its own git worktree. They work in a sandbox, with the set-up
/// and the tests of the project or package that you are in. The crew takes the repository's name, or that of --crew. Nothing runs until
/// `crewline up`.
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  crewline init\n  crewline init --test './check.sh' --crew shop")]
pub struct Args {
    /// A command that runs the tests; may be repeated [default: detected]
    #[arg(long, value_name = "COMMAND", value_parser = one_command)]
    test: Vec<String>,
    /// Print crew.toml's JSON Schema, for editors, and write nothing
    #[arg(long, conflicts_with = "test")]
    schema: bool,
}

/// Claude Code judges each part of a compound command by itself, so a rule for the whole would not match.
fn one_command(text: &str) -> Result<String, &'static str> {
    match text.trim() {
        "" => Err("give a command, such as 'make test'"),
        text if text.contains(|c: char| c.is_control() || "&|;<>()`".contains(c)) => {
            Err("give one plain command; repeat --test for several, or put them in a script")
        }
        text => Ok(text.into()),
    }
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        if self.schema {
            return output::bytes(format!("{:#}\n", crew_file::schema().as_value()).as_bytes());
        }
        let starter = Starter::for_repository_at(&std::env::current_dir()?, context.crew().as_deref(), self.test)?;
        let path = starter.file.display();
        match File::create_new(&starter.file).and_then(|mut file| file.write_all(starter.text.as_bytes())) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                bail!("{path} is already there, and was left as it is. `crewline up` applies it.")
            }
            outcome => outcome.with_context(|| format!("cannot write {path}"))?,
        }
        context.options.show(&starter, describe)
    }
}

fn describe(Starter { file, crew, tests, setup, dir, to_do, target, .. }: &Starter) -> Screen {
    let found = [
        ("Folder", dir.as_ref().map(|dir| dir.display().to_string())),
        ("Target", Some(target.clone())),
        ("Set-up", setup.clone()),
        ("Tests", Some(tests.join(" && ")).filter(|tests| !tests.is_empty())),
    ];
    let screen = output::line(format!("Wrote {}", file.display()))
        .line(format!("Crew {crew} has @lead, @builder and @reviewer, each in its own worktree. No change merges without your approval."))
        .line("Without asking you they run any command there, in a sandbox, but do not push.")
        .fields(found.into_iter().filter_map(|(label, value)| Some((label, value?))))
        .line("");
    to_do.iter().fold(screen, Screen::line).line("Read the file, then run: crewline up")
}
