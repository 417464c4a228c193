//! The merge queue. It stacks the approved changes on the target's tip, checks the top, and moves the target there.
//! If the check fails, it finds the first change at fault by halving, and lands those before it.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{ChangeState, CrewSetup};
use crewline_shared::text::short_commit;
use tokio_util::sync::CancellationToken;

use super::checks::{Checkers, Outcome};
use super::jobs::Scope;
use super::rules::{Fault, Input, Progress};
use super::{Change, bases, branches, checking, planner, predecessors, sql};
use crate::context::Context;
use crate::crews;
use crate::db::{AFTER_FAULT, CrewId, Tx, Wait};
use crate::error::Result;
use crate::text::preview;

/// While the owner's repository holds something up, it is looked at this often. The pause doubles each time.
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(20);
const LARGEST_BATCH: usize = 32;

/// A change as it would land.
struct Entry {
    change: Change,
    commit: String,
}

/// The commits that were made for a change on a parent, so that a batch which is tried again is not checked again.
type Made = HashMap<(String, String), String>;

/// All that a pass depends on in the database.
#[derive(Clone, PartialEq)]
struct Situation {
    setup: CrewSetup,
    queued: Vec<(ChangeId, Progress)>,
    any_parked: bool,
    owners_looks: u64,
}

#[derive(Clone, Default)]
struct OwnersLooks(u64);

/// The owner may just have cleared what held a change up, and should not wait for the next look.
pub fn try_again_if_held(tx: &Tx, crew: CrewId) -> Result<()> {
    if queued(tx, crew)?.iter().any(|change| change.progress.reason.is_some()) {
        tx.remember(crew.0, OwnersLooks(tx.recall::<OwnersLooks>(crew.0).0 + 1));
        crews::wake_backlog(tx);
    }
    Ok(())
}

/// The changes that can land now, each after those that it comes after.
fn queued(tx: &Tx, crew: CrewId) -> Result<Vec<Change>> {
    let (mut queue, mut ahead) = (Vec::new(), HashSet::new());
    for change in sql::unfinished(tx, crew)?.into_iter().filter(|change| change.state() == ChangeState::Merging) {
        let earlier = predecessors(tx, &change)?;
        let is_ahead = |other: &Change| other.state() == ChangeState::Merged || ahead.contains(&other.id);
        if earlier.iter().all(is_ahead) && !planner::lags_behind(&change, &earlier) {
            ahead.insert(change.id);
            queue.push(change);
        }
    }
    Ok(queue)
}

fn situation(tx: &Tx, crew: CrewId) -> Result<Situation> {
    Ok(Situation {
        setup: crews::setup(tx, crew)?,
        owners_looks: tx.recall::<OwnersLooks>(crew.0).0,
        queued: queued(tx, crew)?.into_iter().map(|change| (change.id, change.progress)).collect(),
        any_parked: sql::unfinished(tx, crew)?.iter().any(|change| change.progress.failing_target.is_some()),
    })
}

/// Ready once the test says so of the situation.
async fn wait_until(context: &Context, crew: CrewId, test: impl Fn(&Situation) -> bool + Clone + Send + 'static) {
    let waiting = context.db.wait(move |tx| {
        Ok(if test(&situation(tx, crew)?) { Wait::Ready(()) } else { Wait::Pending(crews::next_in_backlog(tx), None) })
    });
    if waiting.await.is_err() {
        tokio::time::sleep(AFTER_FAULT).await;
    }
}

/// Runs for as long as a change of the crew is in the queue, or waits for the target to be mended.
pub async fn run(context: &Context, checkers: &Checkers, crew: CrewId, cancelled: CancellationToken) {
    let (mut made, mut pause) = (Made::new(), FIRST_PAUSE);
    while !cancelled.is_cancelled() {
        let Ok(before) = context.db.unsynced(move |tx| situation(tx, crew)).await else {
            cancelled.run_until_cancelled(tokio::time::sleep(AFTER_FAULT)).await;
            continue;
        };
        // A check is not finished for a change that has left the queue, as that could be one which hangs.
        let (void, then) = (cancelled.child_token(), before.clone());
        let voiding = async {
            wait_until(context, crew, move |now| {
                now.setup != then.setup
                    || then.queued.iter().any(|(id, _)| now.queued.iter().all(|(other, _)| other != id))
            })
            .await;
            void.cancel();
            std::future::pending().await
        };
        let passing = async { pass(&Scope::open(context, crew, void.clone()).await?, checkers, &mut made).await };
        let outcome = tokio::select! {
            outcome = passing => outcome,
            never = voiding => never,
        };
        let is_voided = void.is_cancelled();
        match outcome {
            Ok(Pass::Again) => continue,
            Ok(Pass::Done) => {}
            Err(_) if is_voided => continue,
            Err(why) => drop(context.db.synced(move |tx| hold_all(tx, crew, &why.to_string())).await),
        }
        let has_anything = before.any_parked || !before.queued.is_empty();
        let changed = wait_until(context, crew, move |now| *now != before);
        let waiting = tokio::time::timeout(if has_anything { pause } else { Duration::MAX }, changed);
        pause = match cancelled.run_until_cancelled(waiting).await {
            Some(Err(_)) => (pause * 2).min(LONGEST_PAUSE),
            _ => FIRST_PAUSE,
        };
    }
}

fn hold_all(tx: &Tx, crew: CrewId, why: &str) -> Result<()> {
    let unaware = queued(tx, crew)?.into_iter().filter(|change| change.progress.reason.as_deref() != Some(why));
    unaware.into_iter().try_for_each(|mut change| change.apply(tx, Input::Held(Some(why.into())), ""))
}

enum Pass {
    Done,
    /// Something has changed under it.
    Again,
}

async fn pass(scope: &Scope, checkers: &Checkers, made: &mut Made) -> Result<Pass> {
    let crew = scope.crew.id;
    let lock = scope.repo.lock().await;
    branches::look(scope, None).await?;
    let queue = scope.read(move |tx| queued(tx, crew)).await?;
    drop(lock);
    if queue.is_empty() {
        return Ok(Pass::Done);
    }
    let tip = scope.repo.tip(scope.target()).await?;
    if !made.keys().any(|(_, parent)| *parent == tip) {
        made.clear();
    }
    let stack = stack_up(scope, &queue, &tip, made).await?;
    if stack.is_empty() {
        return Ok(Pass::Done);
    }
    match try_to_land(scope, checkers, &queue, &stack, &tip, made).await {
        // Those that were left out have reasons of their own.
        Err(why) if !scope.cancelled.is_cancelled() => {
            for entry in &stack {
                hold(scope, &entry.change, why.to_string()).await?;
            }
            Ok(Pass::Done)
        }
        outcome => outcome,
    }
}

async fn try_to_land(
    scope: &Scope,
    checkers: &Checkers,
    queue: &[Change],
    stack: &[Entry],
    tip: &str,
    made: &mut Made,
) -> Result<Pass> {
    // The first `good` changes pass together, and the first `bad` do not.
    let (mut good, mut bad, mut problem) = (0, stack.len() + 1, String::new());
    let mut trying = stack.len();
    while trying > good {
        match check(scope, checkers, &stack[..trying], tip).await? {
            None => return Ok(Pass::Again),
            Some(Outcome { passed: true, .. }) => good = trying,
            Some(failed) => (bad, problem) = (trying, failed.problem),
        }
        trying = good.midpoint(bad);
    }
    if good > 0 {
        // The next pass finds the commit at fault first in line, and knows its outcome.
        return land(scope, &stack[..good], tip).await;
    }
    let Some(alone) = checkers.check(scope, tip, tip, &[stack[0].change.id]).await? else { return Ok(Pass::Again) };
    if alone.passed {
        checking::send_back(scope, &stack[0].change, Fault::FailsOnTarget, problem).await?;
        return Ok(Pass::Again);
    }
    // The target fails by itself, and any one change may mend that.
    let mut failing = Vec::new();
    for change in queue {
        let single = stack_up(scope, std::slice::from_ref(change), tip, made).await?;
        if !single.is_empty() {
            match check(scope, checkers, &single, tip).await? {
                None => return Ok(Pass::Again),
                Some(Outcome { passed: true, .. }) => return land(scope, &single, tip).await,
                Some(_) => failing.push(change),
            }
        }
    }
    for change in failing {
        hold(scope, change, checking::target_fails(scope, tip, &alone.problem)).await?;
    }
    Ok(Pass::Done)
}

async fn check(scope: &Scope, checkers: &Checkers, stack: &[Entry], tip: &str) -> Result<Option<Outcome>> {
    let ids: Vec<_> = stack.iter().rev().map(|entry| entry.change.id).collect();
    checkers.check(scope, stack.last().map_or(tip, |top| &top.commit), tip, &ids).await
}

async fn hold(scope: &Scope, change: &Change, why: String) -> Result<()> {
    if change.progress.reason.as_ref() == Some(&why) {
        return Ok(());
    }
    scope.apply(change, Input::Held(Some(why)), String::new()).await
}

/// Leaves out what cannot land just now. A change that only clashes with one ahead of it waits for the next pass.
async fn stack_up(scope: &Scope, queue: &[Change], tip: &str, made: &mut Made) -> Result<Vec<Entry>> {
    let (repo, mut stack) = (&scope.repo, Vec::<Entry>::new());
    let (in_use, is_signed) = (repo.use_of(scope.target()).await?, repo.signs_commits().await);
    let [mut top_tree] = repo.trees([tip]).await?;
    for change in queue {
        let (id, Some(work)) = (change.id, change.work()) else { continue };
        let earlier = scope.read(move |tx| predecessors(tx, &super::change(tx, id)?)).await?;
        let is_ahead = |other: &Change| {
            other.state() == ChangeState::Merged || stack.iter().any(|entry| entry.change.id == other.id)
        };
        if stack.len() == LARGEST_BATCH || !earlier.iter().all(is_ahead) {
            continue;
        }
        let parent = stack.last().map_or(tip, |top| &top.commit).to_owned();
        let merge = repo.merge(&work.base, &work.commit, &parent).await?;
        if !merge.conflicts.is_empty() || merge.tree == top_tree {
            if stack.is_empty() && merge.conflicts.is_empty() {
                let why = format!("{} has all of it already, so it can be dropped", scope.target());
                scope.apply(change, Input::Failed(why), String::new()).await?;
            } else if stack.is_empty() {
                checking::send_back(scope, change, Fault::Conflict, merge.conflicts.join("\n")).await?;
            }
            continue;
        }
        // The patterns may be newer than its check, and a merge follows a file that was renamed meanwhile.
        if change.progress.approved != change.progress.revision {
            let protected = checking::protected_paths(scope, &parent, &merge.tree).await?;
            if !protected.is_empty() {
                scope
                    .apply(
                        change,
                        Input::Reconsidered { protected: Some(protected) },
                        "It changes a protected path.".into(),
                    )
                    .await?;
                continue;
            }
        }
        if let Some(in_use) = &in_use {
            let paths = repo.in_the_way(in_use, &parent, &merge.tree).await?;
            if !paths.is_empty() {
                let (paths, folder) = (preview(&paths.join(", "), 300), in_use.folder.display());
                hold(
                    scope,
                    change,
                    format!(
                        "it would write over your uncommitted work on {paths}, in {folder}. Commit, stash or move that."
                    ),
                )
                .await?;
                continue;
            }
        }
        let key = (work.commit.clone(), parent.clone());
        let commit = match made.get(&key) {
            Some(commit) => Ok(commit.clone()),
            None if work.is_single && work.base == parent && !is_signed => Ok(work.commit.clone()),
            None => repo.commit(&merge.tree, &[&parent], &bases::commit_message(scope, change).await?, is_signed).await,
        };
        let commit = match commit {
            Ok(commit) => commit,
            Err(why) => {
                hold(scope, change, format!("it cannot be committed. {why}")).await?;
                continue;
            }
        };
        // Not for a commit that was tried before, which would be held, and told, again at every look.
        if made.insert(key, commit.clone()).is_none() && change.progress.reason.is_some() {
            scope.apply(change, Input::Held(None), "Nothing holds it up any more.".into()).await?;
        }
        top_tree = merge.tree;
        stack.push(Entry { change: change.clone(), commit });
    }
    Ok(stack)
}

/// The owner's commands wait for the lock, so a comment or a drop comes either before the merge or after it.
async fn land(scope: &Scope, stack: &[Entry], tip: &str) -> Result<Pass> {
    let (repo, crew, setup) = (&scope.repo, scope.crew.id, scope.setup.clone());
    let _lock = repo.lock().await;
    branches::look(scope, None).await?;
    let landing: Vec<_> =
        stack.iter().map(|entry| (entry.change.id, entry.change.progress.clone(), entry.commit.clone())).collect();
    let now = scope.read(move |tx| situation(tx, crew)).await?;
    let is_queued = |(id, then, _): &(ChangeId, Progress, String)| {
        now.queued.iter().any(|(other, now)| other == id && now.work == then.work && now.approved == then.approved)
    };
    let Some(top) = stack.last().filter(|_| now.setup == setup && landing.iter().all(is_queued)) else {
        return Ok(Pass::Again);
    };
    if repo.tip(scope.target()).await? != tip {
        return Ok(Pass::Again);
    }
    repo.fast_forward(scope.target(), Some(tip), &top.commit).await?;
    let recording = scope.context.db.synced(move |tx| {
        landing.into_iter().try_for_each(|(id, _, commit)| {
            let cause = format!("It has landed as {}.", short_commit(&commit));
            super::change(tx, id)?.apply(tx, Input::Merged(commit), &cause)
        })
    });
    recording.await?;
    let unneeded = stack.iter().filter(|entry| entry.change.is_published && !entry.change.has_owners_commits);
    repo.delete_branches(&unneeded.map(|entry| entry.change.branch.clone()).collect::<Vec<_>>()).await;
    Ok(Pass::Again)
}
