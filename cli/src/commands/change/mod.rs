mod add;
pub mod show;
mod wait;

pub use add::publish_specs;
use anyhow::{Result, ensure};
use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{ChangeAction, ChangeView, NewComment, request};
pub use wait::until_at_rest;

use crate::context::Context;
use crate::output::{self, Screen};
use crate::{input, render};

/// Give the crew a backlog, and get checked, reviewed commits
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  crewline change add --from backlog.md")]
pub enum Command {
    Add(add::Args),
    /// List the changes that are open
    #[command(alias = "ls", after_help = "Example:\n  crewline change list --all")]
    List {
        /// The merged and the dropped too
        #[arg(long)]
        all: bool,
    },
    /// Show what was asked, done and checked, who approved, and what it cost
    #[command(after_help = "Example:\n  crewline change show chg_7k2m")]
    Show(Target),
    /// Wait until each change has merged, was dropped, or needs you
    ///
    /// Exits with 4 if one is stuck or was dropped, or cannot reach the target as that is.
    #[command(after_help = "Examples:\n  crewline change wait chg_7k2m\n  crewline change wait")]
    Wait {
        /// Their ids, or enough of the start of each [default: all that are open]
        ids: Vec<String>,
    },
    /// Show a change's diff from its own base
    #[command(after_help = "Example:\n  crewline change diff chg_7k2m | less")]
    Diff {
        #[command(flatten)]
        target: Target,
        /// Only what has changed since you last commented or approved, or else since the reviewer's last verdict
        #[arg(long)]
        since_review: bool,
    },
    /// Show a change's story, with its checks' logs and each run's steps
    #[command(after_help = "Example:\n  crewline change log chg_7k2m | less")]
    Log(Target),
    /// Steer a change, or ask for a revision; on a merged change, start a follow-up
    ///
    /// A comment on a file waits a minute for more. All go to the builder together, at the latest with a comment that
    /// names no file.
    #[command(after_help = "Example:\n  crewline change comment chg_7k2m --file src/cart.js --line 12 'Round down'")]
    Comment {
        #[command(flatten)]
        target: Target,
        /// The comment; - reads it from stdin
        #[arg(allow_hyphen_values = true)]
        text: String,
        /// The file that it is about, from the repository's top
        #[arg(long, value_name = "PATH")]
        file: Option<String>,
        /// Its lines, in the revision that you last saw
        #[arg(long, requires = "file", value_name = "N[-M]", value_parser = input::lines)]
        line: Option<(usize, Option<usize>)>,
        /// Do not wait for more comments
        #[arg(long)]
        now: bool,
    },
    /// Approve the revision that `change diff` or `change show` last showed you
    #[command(after_help = "Example:\n  crewline change approve chg_7k2m chg_9xq4")]
    Approve {
        #[command(flatten)]
        targets: Targets,
        /// Approve only if this commit is the latest revision
        #[arg(long, value_name = "SHA")]
        commit: Option<String>,
    },
    /// Let a stuck change go on, with all of its rounds
    #[command(after_help = "Example:\n  crewline change retry chg_7k2m")]
    Retry(Targets),
    /// Give a change up; its branch stays
    #[command(after_help = "Example:\n  crewline change drop chg_7k2m")]
    Drop(Targets),
}

#[derive(clap::Args)]
pub struct Target {
    /// The change's id, or enough of its start
    id: String,
}

#[derive(clap::Args)]
pub struct Targets {
    /// The changes' ids, or enough of the start of each
    #[arg(required = true)]
    ids: Vec<String>,
}

async fn find(context: &Context, id: String) -> Result<ChangeId> {
    match id.parse() {
        Ok(id) => Ok(id),
        Err(_) => Ok(context.client.owner(request::FindChange(id)).await?),
    }
}

async fn find_all(context: &Context, ids: Vec<String>) -> Result<Vec<ChangeId>> {
    futures_util::future::try_join_all(ids.into_iter().map(|id| find(context, id))).await
}

impl Command {
    pub async fn run(self, context: Context) -> Result<()> {
        let Context { client, options } = &context;
        match self {
            Self::Add(args) => args.run(&context).await,
            Self::List { all } => {
                let none =
                    format!("No {}changes. To add one: crewline change add TEXT", if all { "" } else { "open " });
                options.show_list(&context.changes(all).await?, &none, show::table)
            }
            Self::Show(target) => {
                let change = find(&context, target.id).await?;
                options.show(&client.owner(request::ShowChange { change, mark_seen: true }).await?, show::detail)
            }
            Self::Wait { ids } => wait::run(&context, find_all(&context, ids).await?).await,
            Self::Diff { target, since_review } => {
                let change = find(&context, target.id).await?;
                let diff = client.owner(request::DiffChange { change, since_review }).await?;
                match (since_review, &diff.since) {
                    _ if options.json => return output::json(&diff),
                    (true, None) => output::remark("No earlier revision was reviewed, so this is all of it."),
                    (true, Some(_)) if diff.diff.text().is_empty() => output::remark("Nothing has changed since."),
                    _ => {}
                }
                output::diff(&diff.diff)
            }
            Self::Log(target) => log(&context, find(&context, target.id).await?).await,
            Self::Comment { target, text, file, line, now } => {
                let (change, more_follow) = (find(&context, target.id).await?, file.is_some() && !now);
                let lines = line.map(|(first, last)| (first, last.unwrap_or(first)));
                let comment =
                    NewComment { text: input::text(text)?, commit: None, reviewed: None, file, lines, more_follow };
                options.show(&client.owner(request::CommentOnChange { change, comment }).await?, |view| match () {
                    () if view.id != change => {
                        output::line(format!("{change} has merged, so {} follows it up.", view.id))
                    }
                    () if more_follow => output::line(format!(
                        "Kept. @{} gets your comments together, in a minute or with one that names no file.",
                        view.builder
                    )),
                    () => output::line(format!("@{} gets your comments on {change}.", view.builder)),
                })
            }
            Self::Approve { targets, commit } => {
                ensure!(commit.is_none() || targets.ids.len() == 1, "--commit is for one change at a time.");
                act(&context, targets, ChangeAction::Approve { commit }).await
            }
            Self::Retry(targets) => act(&context, targets, ChangeAction::Retry).await,
            Self::Drop(targets) => act(&context, targets, ChangeAction::Drop).await,
        }
    }
}

async fn act(context: &Context, targets: Targets, action: ChangeAction) -> Result<()> {
    let changes = find_all(context, targets.ids).await?;
    show_changes(context, &context.client.owner(request::ActOnChanges { changes, action }).await?)
}

/// In JSON, one change is not put in an array.
fn show_changes(context: &Context, changes: &[ChangeView]) -> Result<()> {
    match changes {
        [only] => context.options.show(only, |change| output::line(show::headline(change))),
        _ => context.options.show(&changes, |all| all.iter().map(show::headline).fold(Screen::default(), Screen::line)),
    }
}

async fn log(context: &Context, change: ChangeId) -> Result<()> {
    let mut after = 0;
    loop {
        let lines = context.client.owner(request::ChangeLog { change, after }).await?;
        let Some(last) = lines.last() else { return Ok(()) };
        after = last.number;
        for line in &lines {
            context.options.show(line, |line| {
                let who = line.bot.as_ref().map_or(String::new(), |bot| format!("@{bot} "));
                let heading = format!("{} {who}{}", render::local_time(line.time), line.kind.replace('_', " "));
                Screen::default().heading(heading).body(&line.text)
            })?;
        }
    }
}
