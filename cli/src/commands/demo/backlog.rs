//! The demo that needs no account: shell scripts build and review a small backlog, in a real repository.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use crewline_shared::protocol::{
    Backlog, BacklogChange, ChangeAction, ChangeSettings, ChangeState, ChangeTerms, ChangeView, ChangesAdded,
    CrewChange, Engine, SandboxSettings, request,
};

use super::stage::Stage;
use crate::commands::change::{show, until_at_rest};
use crate::output::Screen;

const LIST: &str =
    "1. Sell tea at 3\n2. Sell cake at four\n3. Raise the price of coffee to 5 (after 1)\n4. Open at 8\n";

/// Makes the repository and its crew, whose bots take this many seconds over each task.
pub async fn open_shop(stage: &Stage, seconds: &str) -> Result<PathBuf> {
    let (client, shop) = (&stage.context.client, stage.folder("shop")?);
    for (name, text) in
        [("prices.txt", "coffee 4\n"), ("hours.txt", "9 to 17\n"), ("check.sh", include_str!("check.sh"))]
    {
        fs::write(shop.join(name), text)?;
    }
    let setting_up = "git init -q -b main; git config user.name You; git config user.email you@example.com; git add .";
    stage.shell(&shop, &format!("{setting_up}; git commit -qm 'Open the shop'")).await.context("the demo needs git")?;
    let settings = ChangeSettings {
        check: Some("sh check.sh".into()),
        reviewer: Some("reviewer".into()),
        ..ChangeSettings::default()
    };
    let change = CrewChange {
        changes: Some(BacklogChange::Set(Backlog { repository: shop.clone(), settings })),
        // These scripts are crewline's own, and the demo must run where there is no sandbox.
        sandbox: Some(SandboxSettings { enabled: false, ..SandboxSettings::default() }),
        ..CrewChange::default()
    };
    client.owner(request::SetCrew { crew: "demo".into(), change }).await?;
    for (name, role, script) in
        [("builder", "Edits", include_str!("builder.sh")), ("reviewer", "Reviews", include_str!("reviewer.sh"))]
    {
        stage.add_bot(name, role, Engine::Command, Some(&["sh", "-c", script, name, seconds])).await?;
    }
    Ok(shop)
}

pub async fn add_list(stage: &Stage) -> Result<ChangesAdded> {
    let changes = crewline_shared::backlog::parse(LIST)?.changes;
    Ok(stage.context.client.owner(request::AddChanges { crew: None, changes, terms: ChangeTerms::default() }).await?)
}

pub async fn play(stage: &Stage) -> Result<()> {
    let (context, client, shop) = (&stage.context, &stage.context.client, open_shop(stage, "0").await?);
    stage.say(Screen::default().heading("You write a list, and run: crewline change add --from list.md").body(LIST))?;
    let added = add_list(stage).await?;
    let (ids, mut told) = (added.changes.iter().map(|change| change.id).collect::<Vec<_>>(), 0);
    loop {
        let changes = until_at_rest(context, &ids, drop).await?;
        told = tell_stories(stage, &changes, told).await?;
        stage.say(show::table(&changes))?;
        let ready: Vec<_> =
            changes.iter().filter(|change| change.state == ChangeState::NeedsOwner).map(|change| change.id).collect();
        if ready.is_empty() {
            ensure!(
                changes.iter().all(|change| change.state == ChangeState::Merged),
                "The demo's changes did not all merge."
            );
            let history = stage.shell(&shop, "git log --format='%h %s'; echo; cat prices.txt").await?;
            return stage.say(Screen::default().heading("main has one checked commit for each").body(&history));
        }
        let words: Vec<_> = ready.iter().map(ToString::to_string).collect();
        stage.say(Screen::default().heading(format!("You run: crewline change approve {}", words.join(" "))))?;
        client.owner(request::ActOnChanges { changes: ready, action: ChangeAction::Approve { commit: None } }).await?;
    }
}

/// Tells what has happened to each since the line of this number. Returns the number of the last.
async fn tell_stories(stage: &Stage, changes: &[ChangeView], after: u64) -> Result<u64> {
    let mut last = after;
    for change in changes {
        let (mut screen, mut read) = (Screen::default().heading(&change.title), after);
        loop {
            let lines = stage.context.client.owner(request::ChangeLog { change: change.id, after: read }).await?;
            let Some(newest) = lines.last() else { break };
            read = newest.number;
            let story = lines.iter().filter(|line| line.bot.is_none() && !line.text.starts_with("Revision"));
            screen = story.fold(screen, |screen, line| {
                screen.line(format!("  {:<12} {}", line.kind, crate::text::one_line(&line.text)))
            });
        }
        if read > after {
            stage.say(screen)?;
        }
        last = last.max(read);
    }
    Ok(last)
}
