//! What the rest of the broker does to changes: new settings, a crew's removal, a restore and a prune.

use std::path::Path;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{Backlog, ChangeState, MergePolicy};
use crewline_shared::text::count;
use crewline_shared::time::Time;

use super::rules::Input;
use super::sql;
use crate::context::{Context, off_thread};
use crate::crews::{self, Crew};
use crate::db::{CrewId, Durability, Tx, Wait};
use crate::error::{Result, refuse};
use crate::text::names;
use crate::text::patterns::Patterns;
use crate::{host, review, workspaces};

/// Returns the settings as they are stored.
pub fn check_settings(tx: &Tx, crew: &Crew, new: Option<Backlog>) -> Result<Option<Backlog>> {
    let Some(mut backlog) = new else {
        let open = sql::unfinished(tx, crew.id)?.len();
        if open > 0 {
            refuse!(
                Conflict,
                "The crew {} has {}, and so needs its [changes]. Merge or drop them first.",
                crew.name,
                count(open, "open change")
            );
        }
        return Ok(None);
    };
    let settings = &mut backlog.settings;
    settings.check().or_else(|mistake| refuse!("{mistake}"))?;
    Patterns::new(&settings.protect)?;
    [&mut settings.builder].into_iter().chain(&mut settings.reviewer).for_each(|bot| *bot = names::handle(bot));
    Ok(Some(backlog))
}

/// For a crew that is removed. Their branches stay.
pub fn drop_all(tx: &Tx, crew: CrewId) -> Result<()> {
    sql::unfinished(tx, crew)?
        .iter_mut()
        .try_for_each(|change| change.apply(tx, Input::Dropped, "Its crew was removed."))
}

pub fn is_idle(tx: &Tx, crew: CrewId) -> Result<bool> {
    Ok(sql::unfinished(tx, crew)?.is_empty())
}

/// Ready once the work of the crew's dropped changes is on their branches.
pub fn all_ended(tx: &Tx, crew: CrewId) -> Result<Wait<()>> {
    Ok(if is_idle(tx, crew)? { Wait::Ready(()) } else { Wait::Pending(crews::next_in_backlog(tx), None) })
}

pub async fn remove_pool(context: &Context, crew_name: &str) -> Result<()> {
    let (home, handle) = (context.home.clone(), names::handle(crew_name));
    off_thread(move || workspaces::remove_pool(&home, Path::new(&handle))).await
}

/// For a restore: nothing may merge on the word of a backup. `old` is the replaced database, if that has grown out of it.
/// Returns what the owner should know.
pub fn carry_over(tx: &Tx, crew: &Crew, old: Option<&Tx>) -> Result<Vec<String>> {
    let mut setup = crews::setup(tx, crew.id)?;
    let Some(settings) = setup.changes.as_mut().map(|backlog| &mut backlog.settings) else { return Ok(Vec::new()) };
    let (later, mut kept) = (old.and_then(|old| crews::setup(old, crew.id).ok()?.changes), Vec::new());
    if let Some(later) = later.map(|later| later.settings) {
        let before = settings.clone();
        settings.merge = if later.merge == MergePolicy::Owner { later.merge } else { settings.merge };
        settings.protect.extend(later.protect.into_iter().filter(|pattern| !before.protect.contains(pattern)));
        kept.extend(
            (*settings != before)
                .then(|| format!("What you have since made wait for your review in {} still does.", crew.name)),
        );
        crews::set_setup(tx, crew.id, &setup)?;
    }
    for mut change in sql::unfinished(tx, crew.id)?.into_iter().filter(|change| !change.state().is_settled()) {
        let later = old.and_then(|old| sql::change(old, change.id).ok()?);
        if later.as_ref().is_some_and(|later| later.state() == ChangeState::Dropped) {
            change.apply(tx, Input::Dropped, "You dropped it after the backup.")?;
            kept.push(format!("{} stays dropped.", change.id));
        } else if let Some(commit) = later.as_ref().and_then(|later| later.progress.merged_commit.clone()) {
            change.apply(tx, Input::Merged(commit), "It merged after the backup.")?;
        } else if later.is_none_or(|later| later.progress != change.progress) {
            change.progress.approved = 0;
            change.apply(tx, Input::Failed("it comes from a backup, and may have moved on since".into()), "")?;
            kept.push(format!(
                "{0} may have moved on since the backup. To go on: crewline change retry {0}",
                change.id
            ));
        }
    }
    Ok(kept)
}

/// Removes the changes that ended before this time, and returns how many those are. Their branches stay.
pub async fn prune(context: &Context, before: Time, dry_run: bool) -> Result<u64> {
    let (db, home) = (&context.db, context.home.clone());
    let old = db.read(move |tx| prunable(tx, before)).await?;
    let count = old.len() as u64;
    if !dry_run {
        let delete = |tx: &Tx, id: ChangeId| review::delete_threads(tx, id.0).and_then(|()| sql::delete(tx, id));
        db.in_slices(Durability::Unsynced, old.clone(), delete).await?;
        off_thread(move || Ok(old.iter().try_for_each(|&id| host::remove_all(&home.attachments(id)))?)).await?;
        while db.unsynced(move |tx| sql::delete_some_checks_before(tx, before)).await? {}
    }
    Ok(count)
}

/// One that an open change comes after stays.
fn prunable(tx: &Tx, before: Time) -> Result<Vec<ChangeId>> {
    let mut needed = std::collections::HashSet::new();
    for crew in sql::crews_with_unfinished(tx)? {
        needed.extend(sql::unfinished(tx, crew)?.into_iter().flat_map(|change| change.after));
    }
    Ok(sql::ended_before(tx, before)?.into_iter().filter(|id| !needed.contains(id)).collect())
}
