//! Adding, changing, pausing and removing crews.

use crewline_shared::ids::CallId;
use crewline_shared::protocol::{BacklogChange, CrewChange, CrewSetup, CrewView};

use super::bots;
use crate::auth::Owner;
use crate::context::Context;
use crate::crews::{self, Crew};
use crate::db::once::once;
use crate::db::{Filter, RunId, Tx};
use crate::error::{Result, refuse};
use crate::text::names;
use crate::{changes, runs, specs, spend, tasks, workspaces};

/// The checks that read the disk, and so come before the operation.
pub fn check_paths(context: &Context, change: &CrewChange) -> Result<()> {
    change
        .sandbox
        .iter()
        .try_for_each(|sandbox| workspaces::check_opened(&context.home, sandbox))
        .or_else(|mistake| refuse!("{mistake}"))
}

pub fn add(tx: &Tx, owner: Owner, name: &str, change: CrewChange) -> Result<CrewView> {
    apply(tx, owner, crews::add_crew(tx, &names::check_name(name)?)?, change, "added by the owner")
}

pub fn set(tx: &Tx, owner: Owner, name: &str, change: CrewChange) -> Result<CrewView> {
    let cause = match change.paused {
        Some(true) => "paused by the owner",
        Some(false) => "resumed by the owner",
        None => "changed by the owner",
    };
    apply(tx, owner, crews::crew_named(tx, name)?, change, cause)
}

fn apply(tx: &Tx, _: Owner, mut crew: Crew, change: CrewChange, cause: &str) -> Result<CrewView> {
    crews::check_change(&change)?;
    crew.max_hops = change.max_hops.unwrap_or(crew.max_hops);
    crew.note_budget = change.note_budget.unwrap_or(crew.note_budget);
    crew.sends_per_minute = change.sends_per_minute.unwrap_or(crew.sends_per_minute);
    crew.chain_budget_usd = change.chain_budget_usd.unwrap_or(crew.chain_budget_usd);
    crew.file = change.file.or(crew.file);
    if let Some(cap) = change.daily_cap_usd {
        crew.daily_cap_usd = cap;
        crew.capped_until = spend::cap_end(tx, &crew)?;
    }
    if let Some(specs) = change.specs.filter(|&specs| specs != crew.specs) {
        crew.specs = specs;
        specs::reject_open_proposals(tx, crew.id)?;
        // An agent lists its tools once, so a running one starts again.
        for run in
            crews::unfinished_runs(tx, Filter::Only(crew.id))?.iter().filter(|run| run.can(|e| e.has_conversation))
        {
            runs::stop_process(tx, run, "its tools have changed")?;
        }
    }
    let old = crews::setup(tx, crew.id)?;
    let new = CrewSetup {
        workspace: change.workspace.unwrap_or_else(|| old.workspace.clone()),
        sandbox: change.sandbox.unwrap_or_else(|| old.sandbox.clone()),
        changes: match change.changes {
            Some(BacklogChange::Set(backlog)) => changes::upkeep::check_settings(tx, &crew, Some(backlog))?,
            Some(BacklogChange::Remove) => changes::upkeep::check_settings(tx, &crew, None)?,
            None => old.changes.clone(),
        },
    };
    if new != old {
        new.workspace.check().or_else(|mistake| refuse!("{mistake}"))?;
        crews::set_setup(tx, crew.id, &new)?;
        for run in crews::unfinished_runs(tx, Filter::Only(crew.id))? {
            if old.sandbox.clone().limited_to(&new.sandbox) != old.sandbox {
                runs::stop_process(tx, &run, "it may do less now")?;
            }
            runs::try_again(tx, &run)?;
        }
    }
    match change.paused {
        Some(true) => crew.paused_since = crew.paused_since.or(Some(tx.now)),
        Some(false) => resume(tx, &mut crew)?,
        None => {}
    }
    crews::save_crew(tx, &crew, cause)?;
    view(tx, &crew)
}

/// Each task gets back the time that it spent paused. Bots that were logged out try again.
fn resume(tx: &Tx, crew: &mut Crew) -> Result<()> {
    if let Some(since) = crew.paused_since.take() {
        tasks::give_back_pause(tx, crew.id, since)?;
    }
    runs::try_login_again(tx, Filter::Only(crew.id))
}

/// Answered once its bots have been cleared up.
pub async fn remove(context: &Context, owner: Owner, call: CallId, name: String) -> Result<CrewView> {
    let removing = context.db.synced(move |tx| {
        once(tx, call, None, || {
            let crew = crews::crew_named(tx, &name)?;
            let (view, mut ended) = (view(tx, &crew)?, Vec::new());
            changes::upkeep::drop_all(tx, crew.id)?;
            for bot in crews::bots(tx, Filter::Only(crew.id))? {
                ended.extend(bots::remove(tx, owner, &bot)?);
            }
            specs::reject_open_proposals(tx, crew.id)?;
            crews::remove_crew(tx, crew.id).map(|()| (crew.id, view, ended))
        })
    });
    let (crew, view, ended): (_, CrewView, Vec<RunId>) = removing.await?;
    for run in ended {
        context.db.wait(move |tx| runs::cleared_up(tx, run)).await?;
    }
    context.db.wait(move |tx| changes::upkeep::all_ended(tx, crew)).await?;
    changes::upkeep::remove_pool(context, &view.name).await.map(|()| view)
}

pub fn views(tx: &Tx) -> Result<Vec<CrewView>> {
    crews::crews(tx)?.iter().map(|crew| view(tx, crew)).collect()
}

fn view(tx: &Tx, crew: &Crew) -> Result<CrewView> {
    Ok(CrewView {
        name: crew.name.clone(),
        max_hops: crew.max_hops,
        note_budget: crew.note_budget,
        sends_per_minute: crew.sends_per_minute,
        daily_cap_usd: crew.daily_cap_usd,
        chain_budget_usd: crew.chain_budget_usd,
        spent_today_usd: spend::spent_today(tx, crew)?,
        specs: crew.specs,
        target: crews::setup(tx, crew.id)?.changes.map(|backlog| backlog.settings.target),
        file: crew.file.clone(),
        paused: crew.paused_since.is_some(),
        bots: crews::bots(tx, Filter::Only(crew.id))?.into_iter().map(|bot| bot.handle).collect(),
    })
}
