use std::time::Duration;

use anyhow::Result;
use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{TaskDiff, TaskView, Verdict, request};

use crate::context::Context;
use crate::output::{self, Screen};
use crate::render::headline;
use crate::{input, render, text, waiting};

/// Show, wait for, steer or complete one task
#[derive(clap::Subcommand)]
#[command(after_help = "Example:\n  crewline task show tsk_7k2m")]
pub enum Command {
    /// Show a task, its result and its whole chain
    #[command(after_help = "Example:\n  crewline task show tsk_7k2m")]
    Show(Target),
    /// Wait for a task and print its result, as ask does
    #[command(after_help = "Example:\n  crewline task wait tsk_7k2m > answer.md")]
    Wait(Target),
    /// Show what a task changed in its bot's worktree
    #[command(after_help = "Example:\n  crewline task diff tsk_7k2m | less")]
    Diff(Target),
    /// Add to an open task; its bot is told
    #[command(after_help = "Example:\n  crewline task reply tsk_7k2m 'Keep the old flag working too'")]
    Reply {
        #[command(flatten)]
        target: Target,
        /// What to add; - reads it from stdin
        #[arg(allow_hyphen_values = true)]
        text: String,
    },
    /// Move an open task's deadline later
    #[command(after_help = "Example:\n  crewline task extend tsk_7k2m 1h")]
    Extend {
        #[command(flatten)]
        target: Target,
        /// How much later, such as 90m or '2 hours'
        #[arg(value_parser = input::duration)]
        duration: Duration,
    },
    /// Cancel a task
    #[command(after_help = "Example:\n  crewline task cancel tsk_7k2m")]
    Cancel(Target),
    /// Answer a task that was given to you
    #[command(after_help = "Example:\n  crewline task complete tsk_7k2m 'Use the staging database'")]
    Complete {
        #[command(flatten)]
        target: Target,
        /// The result; - reads it from stdin
        #[arg(allow_hyphen_values = true)]
        result: String,
        /// Say that the task could not be done
        #[arg(long)]
        failed: bool,
        /// For the review of a change
        #[arg(long, conflicts_with = "failed", value_parser = ["approve", "revise"])]
        verdict: Option<String>,
    },
}

#[derive(clap::Args)]
pub struct Target {
    /// The task's id, or enough of its start to tell it from the others
    id: String,
}

impl Target {
    async fn find(self, context: &Context) -> Result<TaskId> {
        match self.id.parse() {
            Ok(id) => Ok(id),
            Err(_) => Ok(context.client.member(request::FindTask(self.id)).await?),
        }
    }
}

impl Command {
    pub async fn run(self, context: Context) -> Result<()> {
        let Context { client, options } = &context;
        match self {
            Self::Show(target) => show(&context, target.find(&context).await?).await,
            Self::Wait(target) => {
                let task = client.member(request::Task(target.find(&context).await?)).await?;
                waiting::wait(&context, task.id, &headline(&task)).await
            }
            Self::Diff(target) => {
                let diff = client.owner(request::TaskDiff(target.find(&context).await?)).await?;
                if options.json {
                    return output::json(&diff);
                }
                show_diff(&diff)
            }
            Self::Reply { target, text } => {
                let (task, body) = (target.find(&context).await?, input::text(text)?);
                let sent = client.member(request::ReplyToTask { task, body }).await?;
                options.show(&sent, |sent| output::line(&sent.summary))
            }
            Self::Extend { target, duration } => {
                let request = request::ExtendTask { task: target.find(&context).await?, by: duration };
                options.show(&client.member(request).await?, |task| output::line(headline(task)))
            }
            Self::Cancel(target) => {
                let task = client.member(request::CancelTask(target.find(&context).await?)).await?;
                options.show(&task, |task| output::line(headline(task)))
            }
            Self::Complete { target, result, failed, verdict } => {
                let (task, result) = (target.find(&context).await?, input::text(result)?);
                let verdict =
                    verdict.map_or(Ok(if failed { Verdict::Failed } else { Verdict::Done }), |word| word.parse())?;
                let completed = client.member(request::Complete { task, result, verdict }).await?;
                options.show(&completed, |completed| output::line(&completed.summary))
            }
        }
    }
}

async fn show(context: &Context, id: TaskId) -> Result<()> {
    #[derive(serde::Serialize)]
    struct Shown {
        #[serde(flatten)]
        task: TaskView,
        chain: Vec<TaskView>,
        chain_cost_usd: f64,
    }
    let task = context.client.member(request::Task(id)).await?;
    let chain = context.client.member(request::Chain(id)).await?;
    let chain_cost_usd = chain.iter().fold(0.0, |sum, task| sum + task.cost_usd);
    context.options.show(&Shown { task, chain, chain_cost_usd }, |Shown { task, chain, .. }| {
        let of_chain = if chain.len() > 1 {
            format!(", and {} for its whole chain", text::dollars(chain_cost_usd))
        } else {
            String::new()
        };
        let fields = [
            ("Crew", task.crew.clone()),
            ("Created", render::local_time(task.created)),
            ("Deadline", render::local_time(task.deadline)),
            ("Settled", task.settled.map(render::local_time).unwrap_or_default()),
            ("Change", task.change.map(|change| change.to_string()).unwrap_or_default()),
            ("Work", render::work(task).unwrap_or_default()),
            ("Budget", task.budget_usd.filter(|&budget| budget > 0.0).map(text::dollars).unwrap_or_default()),
            ("Cost", text::dollars(task.cost_usd) + &of_chain),
        ];
        let mut screen =
            Screen::default().heading(headline(task)).fields(fields).line("").heading("Task").body(&task.body);
        if let Some(result) = &task.result {
            screen = screen.line("").heading("Result").body(result);
        }
        if let Some(notice) = &task.notice {
            screen = screen.line("").heading("Ending").body(notice);
        }
        if chain.len() > 1 { draw_chain(screen.line("").heading("Chain"), chain, id) } else { screen }
    })
}

fn cost(task: &TaskView) -> String {
    if task.cost_usd > 0.0 { format!(" · {}", text::dollars(task.cost_usd)) } else { String::new() }
}

/// A tree of who handed what to whom, with a mark at `shown`.
fn draw_chain(screen: Screen, chain: &[TaskView], shown: TaskId) -> Screen {
    render::tree(chain).into_iter().fold(screen, |screen, (branch, task)| {
        let mark = if task.id == shown { '*' } else { ' ' };
        screen.line(format!("{mark} {branch}{}{} · {}", headline(task), cost(task), text::excerpt(&task.body)))
    })
}

fn show_diff(diff: &TaskDiff) -> Result<()> {
    if diff.commits_only {
        output::remark("There is no record of the uncommitted work at one end, so a commit stands in for it.");
    }
    if diff.mixed {
        output::remark("Its bot worked on other tasks meanwhile, so this may hold their changes too.");
    }
    let not_shown =
        format!("Changes in these submodules or nested repositories are not shown: {}", diff.not_shown.join(", "));
    match (diff.diff.text().is_empty(), diff.not_shown.is_empty()) {
        (true, false) => anyhow::bail!("{not_shown}. Look in the bot's folder."),
        (false, false) => output::remark(&not_shown),
        (true, true) if !diff.commits_only => output::remark("The task has changed nothing."),
        _ => {}
    }
    output::diff(&diff.diff)
}
