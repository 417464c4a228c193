use std::time::Duration;

use anyhow::{Result, ensure};
use crewline_shared::protocol::{Pruned, request};
use crewline_shared::text::count;
use crewline_shared::time::Time;
use serde::Serialize;

use crate::context::Context;
use crate::output::Screen;
use crate::{disk, input, output, render, text};

/// Remove settled history, and give its space back
///
/// So go old snapshots, idle caches, and removed bots' worktrees, whose files are first saved in git. Open tasks, undelivered mail and what waits in the inbox are never removed.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline prune --older-than 30d")]
pub struct Args {
    /// How old history must be to go, such as 30d
    #[arg(long, value_name = "DURATION", value_parser = input::duration)]
    older_than: Duration,
    /// Remove it without asking
    #[arg(long, short)]
    yes: bool,
    /// Only say what would be removed
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    pruned: Pruned,
    before: Time,
    dry_run: bool,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        ensure!(
            context.crew().is_none(),
            "prune works on every crew at once, so it takes no --crew. Nothing was removed."
        );
        // The broker's `before` is exclusive, and `0s` should take in this millisecond too.
        let before = (Time::now() + Duration::from_millis(1) - self.older_than).max(Time(0));
        let prune = async |dry_run| {
            let used = || if dry_run { 0 } else { disk::used(&context.client.endpoint().home, Duration::MAX).0 };
            let old = used();
            let mut pruned = context.client.owner(request::Prune { before, dry_run }).await?;
            pruned.freed_bytes += old.saturating_sub(used());
            anyhow::Ok(Report { pruned, before, dry_run })
        };
        if !self.yes && !self.dry_run {
            let plan = prune(true).await?;
            if plan.pruned.messages + plan.pruned.tasks + plan.pruned.changes + plan.pruned.steps > 0
                || !plan.pruned.worktrees.is_empty()
            {
                output::remark(&describe(&plan));
                input::confirm("Remove them?")?;
            }
        }
        context
            .options
            .show(&prune(self.dry_run).await?, |report| describe(report).lines().fold(Screen::default(), Screen::line))
    }
}

fn describe(Report { pruned, before, dry_run }: &Report) -> String {
    let (messages, tasks) = (count(pruned.messages, "message"), count(pruned.tasks, "task"));
    let steps =
        if pruned.steps > 0 { format!(", and {} of bots,", count(pruned.steps, "step")) } else { String::new() };
    let changes = if pruned.changes > 0 { format!("{}, ", count(pruned.changes, "change")) } else { String::new() };
    let what = format!("{changes}{messages} and {tasks}{steps} from before {}", render::local_time(*before));
    let summary = if *dry_run {
        format!("This would remove {what}.")
    } else {
        format!("Removed {what}, and freed {} in crewline's home.", text::size(pruned.freed_bytes))
    };
    pruned.worktrees.iter().fold(summary, |text, remark| format!("{text}\n{remark}"))
}
