//! `feed` brings snapshots, `rows` turns one into lines, `app` and `actions` take keys, and `view` draws.

mod actions;
mod app;
mod detail;
mod feed;
mod rows;
#[cfg(test)]
mod tests;
mod view;

use std::io::{IsTerminal, stdin, stdout};
use std::pin::pin;

use anyhow::{Result, ensure};
use app::{App, Step};
use crewline_shared::time::Time;
use crewline_shared::vars;
use crossterm::event::{DisableBracketedPaste, EnableBracketedPaste, EventStream};
use feed::Snapshot;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use jiff::tz::TimeZone;
use ratatui::DefaultTerminal;
use tokio::signal::unix::{SignalKind, signal};

use crate::context::Context;
use crate::output;

/// Watch bots, tasks, mail and spend live, and answer what waits for you
///
/// The last line shows the keys for whatever is selected. With --json, prints one snapshot and exits.
#[derive(clap::Args)]
#[command(after_help = "Example:\n  crewline top --crew web")]
pub struct Args {}

impl Args {
    pub async fn run(self, context: Context) -> Result<()> {
        let Context { options, .. } = &context;
        ensure!(
            options.json || (stdin().is_terminal() && output::is_terminal()),
            "top needs a terminal. For a script, use `crewline top --json` or `crewline status`."
        );
        let snapshot = Snapshot::take(&context).await?;
        if options.json {
            return output::json(&snapshot);
        }
        let app = App::new(snapshot, TimeZone::system(), vars::get("NO_COLOR").is_none());
        interact(&context, app).await
    }
}

async fn interact(context: &Context, mut app: App) -> Result<()> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut screen = FullScreen::enter()?;
    let (sender, mut snapshots) = tokio::sync::watch::channel(None);
    let mut feed = pin!(feed::follow(context, sender));
    let mut events = EventStream::new();
    let mut under_way = FuturesUnordered::new();
    loop {
        let mut stale_in = None;
        screen.0.draw(|frame| stale_in = view::draw(frame, &mut app, Time::now()))?;
        tokio::select! {
            event = events.next() => match event.transpose()?.map_or(Step::Quit, |event| app.handle(event)) {
                Step::Stay => {}
                Step::Quit => return Ok(()),
                Step::Do(action) => under_way.push(async move { (action.perform(context).await, action) }),
            },
            _ = snapshots.changed() => {
                let news = snapshots.borrow_and_update().clone();
                news.into_iter().for_each(|news| app.update(news));
            }
            Some((outcome, action)) = under_way.next() => app.conclude(action, outcome),
            () = tokio::time::sleep(stale_in.unwrap_or_default()), if stale_in.is_some() => {}
            never = &mut feed => match never {},
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}

/// Gives the terminal back on drop. On a panic ratatui's hook does so first, so that the message can be read.
struct FullScreen(DefaultTerminal);

impl FullScreen {
    fn enter() -> Result<Self> {
        let screen = Self(ratatui::try_init()?);
        // Pasted text must never be taken for keys.
        crossterm::execute!(stdout(), EnableBracketedPaste)?;
        Ok(screen)
    }
}

impl Drop for FullScreen {
    fn drop(&mut self) {
        let _ = crossterm::execute!(stdout(), DisableBracketedPaste);
        if !std::thread::panicking() {
            let _ = ratatui::try_restore();
        }
    }
}
