use anyhow::Result;
use crewline_shared::protocol::{LogLine, MessageKind, request};

use crate::context::Context;
use crate::output::Screen;
use crate::pending::Pending;
use crate::render;

/// Few enough ids to stay far below the limit of one request.
const IDS_A_CALL: usize = 10_000;

/// Show what waits for you: changes, approvals, mail, tasks and undelivered messages
///
/// Mail is marked as read once shown. The rest stays until it is settled.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline inbox --keep")]
pub struct Args {
    /// Leave the mail unread
    #[arg(long)]
    keep: bool,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let lines = context.inbox().await?;
        context.options.show_list(&lines, "Nothing waits for you.", |lines| {
            lines.iter().fold(Screen::default(), |screen, line| {
                advice(line).into_iter().fold(render::message(screen, line), |screen, step| screen.hint(step))
            })
        })?;
        if !self.keep {
            let read: Vec<_> = lines.iter().filter(|line| line.to == "owner").map(|line| line.id).collect();
            for ids in read.chunks(IDS_A_CALL) {
                context.client.owner(request::InboxRead(ids.to_vec())).await?;
            }
        }
        Ok(())
    }
}

fn advice(line: &LogLine) -> Option<String> {
    let id = line.id;
    Some(match (Pending::of(line), line.kind, line.task) {
        (Some(Pending::Undelivered), ..) => {
            format!("  To send it again: crewline retry {id}\n  To drop it: crewline dismiss {id}")
        }
        (Some(Pending::Approval), ..) => render::how_to_answer(id),
        (_, MessageKind::Proposal, _) => format!("  To review it: crewline spec diff {}", line.proposal()?),
        (_, MessageKind::Change, _) => format!("  To see it: crewline change show {}", line.change()?),
        (_, MessageKind::Task, Some(task)) => format!("  To answer: crewline task complete {task} RESULT"),
        (.., Some(task)) => format!("  To see the task: crewline task show {task}"),
        (_, MessageKind::Note, None) => format!("  To reply: crewline send @{} TEXT", line.from),
        _ => return None,
    })
}
