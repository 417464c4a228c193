use std::time::Duration;

use anyhow::Result;
use crewline_shared::VERSION;
use crewline_shared::protocol::{CrewView, Status, request};
use crewline_shared::text::count;

use crate::context::Context;
use crate::output::{self, Screen};
use crate::{disk, render, text};

/// Counting millions of files would keep the rest from being shown.
const COUNT_FOR: Duration = Duration::from_secs(2);

/// Show the broker and its bots
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline status --json")]
pub struct Args {}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let mut status = context.client.owner(request::Status).await?;
        let crews = context.crews().await?;
        if context.crew().is_some() {
            status.bots = context.client.owner(request::Bots { crew: context.crew() }).await?;
        }
        if status.version != VERSION {
            output::remark(&format!(
                "This is crewline {VERSION}, and the broker is {}. Run `crewline stop`; the next command starts this version.",
                status.version
            ));
        }
        let (disk_bytes, disk_is_exact) = disk::used(&context.client.endpoint().home, COUNT_FOR);
        context.options.show(&Shown { status, crews, disk_bytes, disk_is_exact }, draw)
    }
}

#[derive(serde::Serialize)]
struct Shown {
    #[serde(flatten)]
    status: Status,
    crews: Vec<CrewView>,
    disk_bytes: u64,
    disk_is_exact: bool,
}

fn draw(Shown { status, crews, disk_bytes, disk_is_exact }: &Shown) -> Screen {
    let mut screen = output::line(format!("Broker   {}, pid {}", status.version, status.pid))
        .line(format!("Home     {}", status.home.display()))
        .line(format!("Socket   {}", status.socket.display()));
    if let Some(url) = &status.http {
        screen = screen.line(format!("HTTP     {url}"));
    }
    if let Some(problem) = &status.http_problem {
        screen = screen.line(format!("HTTP     not listening: {problem}"));
    }
    if let Some(url) = &status.web {
        screen = screen.line(format!("Web      {url}"));
    }
    if let Some(problem) = &status.web_problem {
        screen = screen.line(format!("Web      not listening: {problem}"));
    }
    let inbox = match status.inbox {
        0 => "empty".to_owned(),
        waiting => format!("{}; see `crewline inbox`", count(waiting, "message")),
    };
    screen = screen.line(format!("Billing  {}", status.billing)).line(format!("Inbox    {inbox}"));
    let at_least = if *disk_is_exact { "" } else { "over " };
    screen = screen.line(format!("Disk     {at_least}{} in bots' folders and caches", text::size(*disk_bytes)));
    if let Some(problem) = &status.sandbox_problem {
        screen = screen.line(format!("Sandbox  {problem}"));
    }
    for crew in crews {
        let paused = if crew.paused { ", paused" } else { "" };
        screen = screen.line(format!("Crew     {}: {}{paused}", crew.name, render::spend(crew)));
    }
    screen = screen.line("");
    if status.bots.is_empty() { screen.hint(super::bot::NO_BOTS) } else { render::bots(screen, &status.bots) }
}
