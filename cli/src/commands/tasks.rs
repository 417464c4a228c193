use anyhow::Result;
use crewline_shared::protocol::TaskView;

use crate::context::Context;
use crate::output::Screen;
use crate::{render, text};

/// List the open tasks
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline tasks --all --crew web")]
pub struct Args {
    /// List settled tasks too
    #[arg(long, short)]
    all: bool,
}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let none = if self.all { "No tasks yet." } else { "No open tasks. --all lists the settled ones." };
        context.options.show_list(&context.tasks(self.all).await?, none, table)
    }
}

pub fn table(tasks: &[TaskView]) -> Screen {
    let rows = tasks.iter().map(|task| {
        let TaskView { id, crew, from, to, body, .. } = task;
        [
            id.to_string(),
            crew.clone(),
            format!("@{from}"),
            format!("@{to}"),
            render::task_state(task) + &render::work(task).map(|work| format!(", {work}")).unwrap_or_default(),
            text::excerpt(body),
        ]
    });
    Screen::default().table(["ID", "CREW", "FROM", "TO", "STATUS", "TASK"], rows)
}
