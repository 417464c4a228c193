//! What follows the end of a run: everyone who waits for it is told, and its folders are tidied.
//!
//! The run stays `Ending` until all of that is done, so a broker that is killed half-way finishes it when it starts.

use crewline_shared::ids::MessageId;

use super::{private_folder, wait_until_gone};
use crate::context::{Context, off_thread};
use crate::crews::{self, Run, Stage};
use crate::db::{AFTER_FAULT, Filter, RunId, Tx};
use crate::error::Result;
use crate::tasks::{self, Side};
use crate::workspaces::{self, SharedClone, Site, Uncommitted};
use crate::{courier, engines, mail};

/// Each run has a task of its own for this, so that none waits for another's slow process.
pub async fn run(context: Context, run: RunId) {
    while clear_up(&context, run).await.is_err() {
        tokio::time::sleep(AFTER_FAULT).await;
    }
}

async fn clear_up(context: &Context, run: RunId) -> Result<()> {
    while !context.db.synced(move |tx| settle_some(tx, &crews::run(tx, run)?)).await? {}
    tidy(context, run).await
}

/// One slice of the run's waiting mail and open tasks. Returns whether none is left.
fn settle_some(tx: &Tx, run: &Run) -> Result<bool> {
    let oldest = |side| tasks::open_tasks(tx, run.id, side, MessageId(0), 1).map(|mut tasks| tasks.pop());
    let gone = format!("@{} {}", run.address(), if run.change.is_some() { "has ended" } else { "was removed" });
    loop {
        if let Some(delivery) = mail::first_waiting(tx, run.id)? {
            courier::withdraw_and_tell_sender(tx, run, &delivery, run.why_ended())?;
        } else if let Some(task) = oldest(Side::Assigned)? {
            tasks::fail(tx, &task, &format!("{gone} before it completed this task."))?;
        } else if let Some(task) = oldest(Side::Requested)? {
            tasks::cancel(tx, &task, &format!("was cancelled, because {gone}"), Some(run.id))?;
        } else {
            return Ok(true);
        }
        if tx.slice_is_over() {
            return Ok(false);
        }
    }
}

/// Takes away only what holds no work: generated settings, its commands' home, and a clean worktree.
async fn tidy(context: &Context, run: RunId) -> Result<()> {
    wait_until_gone(context, run).await?;
    let (home, private) = (context.home.clone(), private_folder(&context.home, run));
    off_thread(move || {
        engines::remove_files(&home, &private);
        Ok(())
    })
    .await?;
    let has_worktree = context.db.unsynced(move |tx| crews::run(tx, run)).await?.has_worktree;
    let _lock = if has_worktree { Some(context.workspace_lock.lock().await) } else { None };
    let mut saved = Vec::new();
    if let Some(site) = context.db.unsynced(move |tx| unused_site(tx, run)).await? {
        // One that cannot be read stays.
        if let Ok(Some(clone)) = SharedClone::open(&context.home, &site).await {
            saved = clone.remove(Uncommitted::Keeps).await.ok().flatten().unwrap_or_default();
        }
        let home = context.home.clone();
        off_thread(move || {
            workspaces::remove_home(&home, &site);
            Ok(())
        })
        .await?;
    }
    let finishing = context.db.synced(move |tx| {
        if !saved.is_empty() {
            let (gone, saved) = (crews::run(tx, run)?, saved.join(" and "));
            mail::tell_owner(
                tx,
                gone.crew,
                &format!("@{} had commits that are on no branch. Your repository has them as {saved}.", gone.handle),
            )?;
        }
        crews::wake(tx, run);
        crews::set_stage(tx, run, Stage::Ended)
    });
    finishing.await
}

/// None if it is the pool's, a new bot of the same name has taken it over, or another works in its worktree.
fn unused_site(tx: &Tx, run: RunId) -> Result<Option<Site>> {
    let site = super::site(tx, &crews::run(tx, run)?)?;
    if site.change.is_some() {
        return Ok(None);
    }
    for other in crews::unfinished_runs(tx, Filter::Everything)?.iter().filter(|other| other.is_live()) {
        let is_in_it =
            site.workspace.worktree.is_some() && crews::workspace(tx, other.id)?.dir.starts_with(&site.workspace.dir);
        if is_in_it || (site.name.ends_with(&other.handle) && super::site(tx, other)?.name == site.name) {
            return Ok(None);
        }
    }
    Ok(Some(site))
}
