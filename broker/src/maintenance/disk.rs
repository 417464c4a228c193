//! Gives back the disk that workspaces take: removed bots' worktrees, snapshots of pruned tasks, idle pools and caches.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crewline_shared::time::Time;

use super::sql;
use crate::context::{Context, off_thread};
use crate::db::{Filter, Tx};
use crate::error::{Result, keep_refusal};
use crate::workspaces::{self, Base, CHECKS_CACHE, SharedClone, Site, Uncommitted};
use crate::{changes, crews, runs};

/// The runs that have had one folder.
struct Worktree {
    site: Site,
    is_in_use: bool,
    snapshots: Vec<String>,
}

fn worktrees(tx: &Tx) -> Result<Vec<Worktree>> {
    let (mut found, live) = (BTreeMap::<_, Worktree>::new(), crews::unfinished_runs(tx, Filter::Everything)?);
    let folders = live.iter().map(|run| Ok(crews::workspace(tx, run.id)?.dir)).collect::<Result<Vec<_>>>()?;
    for (id, points) in sql::points_by_run(tx)? {
        let site = runs::site(tx, &crews::run(tx, id)?)?;
        let mut snapshots = found.remove(&site.name).map_or(Vec::new(), |earlier| earlier.snapshots);
        snapshots.extend(points.lines().map(|point| Base::from_stored(point).point.files));
        let is_in_use = folders.iter().any(|folder| folder.starts_with(&site.workspace.dir));
        found.insert(site.name.clone(), Worktree { site, is_in_use, snapshots });
    }
    Ok(found.into_values().collect())
}

/// Returns what the owner should know of the worktrees that removed bots had left.
pub async fn give_back(context: &Context, before: Time, dry_run: bool) -> Result<Vec<String>> {
    let before = SystemTime::UNIX_EPOCH + Duration::from_millis(before.0.max(0).cast_unsigned());
    let (_lock, home, mut remarks) = (context.workspace_lock.lock().await, &context.home, Vec::new());
    for Worktree { site, is_in_use, snapshots } in context.db.read(worktrees).await? {
        let (dir, name) = (&site.workspace.dir, site.workspace.dir.display());
        let is_left = !is_in_use && dir.metadata().and_then(|dir| dir.modified()).is_ok_and(|time| time < before);
        if dry_run {
            remarks.extend(
                is_left.then(|| {
                    format!("The worktree {name} of a removed bot would go, once its files are saved in git.")
                }),
            );
            continue;
        }
        let tidying = async {
            let opened = if is_left {
                SharedClone::open(home, &site).await?
            } else {
                SharedClone::without_folder(home, &site).await?
            };
            let Some(clone) = opened else { return Ok(None) };
            clone.keep_only_snapshots(&snapshots).await?;
            if is_left { clone.remove(Uncommitted::IsSaved).await.map(Some) } else { Ok(None) }
        };
        remarks.extend(match keep_refusal(tidying.await)? {
            Ok(Some(Some(saved))) if saved.is_empty() => Some(format!("Removed the worktree {name}.")),
            Ok(Some(Some(saved))) => {
                Some(format!("Removed the worktree {name}. Its work is saved in git as {}.", saved.join(" and ")))
            }
            Ok(Some(None)) => {
                Some(format!("The worktree {name} stays: it has work in a nested repository, a stash or git's index."))
            }
            Err(why) if is_left => Some(format!("The worktree {name} stays. {why}")),
            Ok(None) | Err(_) => None,
        });
    }
    if !dry_run {
        for crew in context.db.unsynced(crews::crews).await? {
            if context.db.unsynced(move |tx| changes::upkeep::is_idle(tx, crew.id)).await? {
                changes::upkeep::remove_pool(context, &crew.name).await?;
            }
        }
        remove_idle_caches(context, before).await?;
    }
    Ok(remarks)
}

async fn remove_idle_caches(context: &Context, before: SystemTime) -> Result<()> {
    for cache in std::fs::read_dir(context.home.caches()).into_iter().flatten().flatten() {
        let handle = cache.file_name().to_string_lossy().trim_end_matches(CHECKS_CACHE).to_owned();
        let crew_handle = handle.clone();
        let crews_runs = move |tx: &Tx| match crews::crew_by_handle(tx, &handle)? {
            Some(crew) => crews::unfinished_runs(tx, Filter::Only(crew.id)),
            None => Ok(Vec::new()),
        };
        let runs_again = crews_runs.clone();
        let is_busy = context.db.unsynced(move |tx| {
            let crew = crews::crew_by_handle(tx, &crew_handle)?;
            let has_changes = !crew.map_or(Ok(true), |crew| changes::upkeep::is_idle(tx, crew.id))?;
            Ok(has_changes || crews_runs(tx)?.iter().any(|run| run.in_terminal() || runs::has_process(tx, run.id)))
        });
        if !is_busy.await?
            && off_thread(move || Ok(workspaces::remove_cache_unused_since(&cache.path(), before))).await?
        {
            // Some tools leave the packages in their cache.
            context
                .db
                .synced(move |tx| runs_again(tx)?.iter().try_for_each(|run| crews::set_setup_done(tx, run.id, "")))
                .await?;
        }
    }
    Ok(())
}
