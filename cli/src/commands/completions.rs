use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use serde_json::json;

use crate::context::Options;
use crate::{Cli, output};

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  crewline completions bash > ~/.local/share/bash-completion/completions/crewline
  crewline completions fish > ~/.config/fish/completions/crewline.fish")]
pub struct Args {
    /// The shell to write it for
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Args {
    pub fn run(self, options: &Options) -> Result<()> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut without_hidden_commands(), "crewline", &mut script);
        if options.json {
            output::json(&json!({"shell": self.shell.to_string(), "script": String::from_utf8(script)?}))
        } else {
            output::bytes(&script)
        }
    }
}

/// The generators offer hidden commands like any other.
fn without_hidden_commands() -> clap::Command {
    let mut all = Cli::command();
    let parser = clap::Command::new("crewline").version(crewline_shared::VERSION).args(all.get_arguments());
    all.build();
    // Building has added a `help`, and so will the generator.
    parser.subcommands(all.get_subcommands().filter(|command| !command.is_hide_set() && command.get_name() != "help"))
}
