//! What a run has done in its worktree: keeping that in step with the owner's repository, and each task's part of it.

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::TaskDiff;

use super::site;
use super::state::warn_owner;
use crate::auth::{self, Actor, Owner, TokenHash};
use crate::context::Context;
use crate::crews::{self, Run};
use crate::db::{Filter, RunId, Tx};
use crate::error::{Result, refuse};
use crate::workspaces::{Base, Checkpoint, Diff, Point, SharedClone, Site};
use crate::{mail, tasks};

/// How the instructions of a crew with no `[changes]` name the branch to start from.
const CATCH_UP: &str = "Start a task with `git merge ";

/// None for a run with no worktree.
fn worktree_site(tx: &Tx, run: RunId) -> Result<Option<Site>> {
    let run = crews::run(tx, run)?;
    (run.has_worktree && run.is_live()).then(|| site(tx, &run)).transpose()
}

/// Works on the run's clone, if it has one. A broken worktree costs no result and no mail: the owner is told instead.
async fn with_clone<T>(
    context: &Context,
    run: RunId,
    work: impl AsyncFnOnce(SharedClone) -> Result<T>,
) -> Result<Option<T>> {
    let Some(site) = context.db.unsynced(move |tx| worktree_site(tx, run)).await? else { return Ok(None) };
    let working = async {
        match SharedClone::open(&context.home, &site).await? {
            Some(clone) => work(clone).await.map(Some),
            None => Ok(None),
        }
    };
    match context.stopping.run_until_cancelled(Box::pin(working)).await {
        Some(Err(why)) => warn(context, run, vec![format!("its worktree cannot be read. {why}")]).await.map(|()| None),
        outcome => Ok(outcome.and_then(Result::ok).flatten()),
    }
}

async fn warn(context: &Context, run: RunId, problems: Vec<String>) -> Result<()> {
    for problem in problems {
        context.db.synced(move |tx| warn_owner(tx, &crews::run(tx, run)?, &problem)).await?;
    }
    Ok(())
}

/// Where the caller's worktree stands, if it has one and this task is its own.
pub async fn checkpoint(context: &Context, token: TokenHash, task: TaskId) -> Result<Option<Checkpoint>> {
    let found = context.db.unsynced(move |tx| {
        let Some(me) = auth::bearer(tx, token)?.filter(|caller| caller.run().has_worktree) else { return Ok(None) };
        let task = tasks::task(tx, Filter::Everything, task)?.filter(|task| task.assignee == me.run().id);
        task.map(|task| Ok((task.assignee, tasks::work_base(tx, &task)?))).transpose()
    });
    let Some((run, Some(base))) = found.await? else { return Ok(None) };
    checkpoint_from(context, run, &base).await
}

async fn checkpoint_from(context: &Context, run: RunId, base: &str) -> Result<Option<Checkpoint>> {
    let checkpoint = with_clone(context, run, async |clone| clone.checkpoint(Base::from_stored(base)).await).await?;
    warn(context, run, checkpoint.iter().flat_map(|checkpoint| checkpoint.problems.clone()).collect()).await?;
    Ok(checkpoint)
}

/// Brings the run's commits into the owner's repository, and records the work of its tasks that were cut short.
pub async fn publish(context: &Context, run: RunId) -> Result<()> {
    let cut_short = context.db.unsynced(move |tx| tasks::with_unrecorded_work(tx, run)).await?;
    if cut_short.is_empty() {
        let head = with_clone(context, run, async |clone| clone.publish().await).await?;
        return warn(context, run, head.and_then(|head| head.problem).into_iter().collect()).await;
    }
    let together = cut_short.len() > 1;
    for (task, base) in cut_short {
        let Some(checkpoint) = checkpoint_from(context, run, &base).await? else { break };
        context.db.synced(move |tx| tasks::record_work(tx, &task, &checkpoint, together)).await?;
    }
    Ok(())
}

/// For a run in a turn: its submodules follow what it has just merged. `seen` is where its HEAD was the last time.
pub async fn follow_submodules(context: &Context, run: RunId, site: &Site, seen: &mut Option<usize>) -> Result<()> {
    let moves = site.head_moves();
    if moves.is_some() && std::mem::replace(seen, moves) != moves {
        let problems = with_clone(context, run, async |clone| clone.follow_submodules().await).await?;
        for problem in problems.into_iter().flatten() {
            context.db.synced(move |tx| mail::tell_owner_once(tx, crews::run(tx, run)?.crew, &problem)).await?;
        }
    }
    Ok(())
}

/// For a run that is about to read mail: it can name what its senders and the owner have committed.
/// `may_merge` is for one that is in no turn.
pub async fn catch_up(context: &Context, run: RunId, may_merge: bool) -> Result<()> {
    let reading = context.db.unsynced(move |tx| {
        let mut senders: Vec<RunId> = mail::handed(tx, run)?.iter().filter_map(|mail| mail.sender).collect();
        senders.sort();
        senders.dedup();
        senders.retain(|&sender| crews::run(tx, sender).is_ok_and(|sender| sender.has_worktree));
        let me = crews::run(tx, run)?;
        Ok((senders, me.crew, me.has_worktree.then(|| branch_to_merge(tx, &me)).transpose()?))
    });
    let (senders, crew, branch) = reading.await?;
    for sender in senders {
        with_clone(context, sender, async |clone| clone.publish().await).await?;
    }
    let Some(branch) = branch else { return Ok(()) };
    let showing = with_clone(context, run, async |clone| {
        let shown = clone.show_owners_refs().await?;
        match branch.as_deref() {
            Some(branch) if !shown.contains_key(&format!("refs/remotes/{branch}")) => Ok(Some(branch)),
            Some(branch) if may_merge => clone.merge_guarded_files(branch).await.map(|()| None),
            _ => Ok(None),
        }
    });
    let Some(gone) = showing.await?.flatten() else { return Ok(()) };
    let text = format!(
        "Bots are told to start a task by merging {gone}, and you have no such branch. Change `target` or their `instructions` in crew.toml, and run `crewline up`."
    );
    context.db.synced(move |tx| mail::tell_owner_once(tx, crew, &text)).await
}

/// The branch that the bot is told to start a task from.
fn branch_to_merge(tx: &Tx, bot: &Run) -> Result<Option<String>> {
    let instructions = crews::definition(tx, bot.member)?.settings.instructions.unwrap_or_default();
    let named = instructions.split_once(CATCH_UP).and_then(|(_, rest)| rest.split_once('`'));
    let target = crews::setup(tx, bot.crew)?.changes.map(|backlog| backlog.settings.target);
    Ok(target.or(named.map(|(branch, _)| branch.into())))
}

pub async fn task_diff(context: &Context, owner: Owner, id: TaskId) -> Result<TaskDiff> {
    let found = context.db.unsynced(move |tx| {
        let task = tasks::task_for(tx, Actor::Owner(owner), id)?;
        let assignee = crews::run(tx, task.assignee)?;
        if let Some(change) = assignee.change {
            refuse!("{id} is part of a change. To see that: crewline change diff {change}");
        }
        let Some(base) = tasks::work_base(tx, &task)?.filter(|_| assignee.has_worktree) else {
            refuse!(NoWorktree, "@{} has no worktree, so its changes are not tracked.", assignee.handle);
        };
        Ok((site(tx, &assignee)?, base, tasks::recorded_work(tx, &task)?, tasks::may_have_more_work(tx, &task)?))
    });
    let (site, base, (end, mixed), is_live) = found.await?;
    let (home, base) = (&context.home, Base::from_stored(&base));
    let (end, commit) =
        end.map(|(files, commit)| (Point { commit: commit.clone(), ..Point::from_stored(&files) }, commit)).unzip();
    let opened = match end {
        Some(_) => SharedClone::without_folder(home, &site).await?,
        None if is_live => SharedClone::open(home, &site).await?,
        None => None,
    };
    let Some(clone) = opened else {
        refuse!(Conflict, "No work is recorded for {id}: its bot never saw it, or its worktree could not be read.")
    };
    let (base, end) = match end {
        Some(end) => (base, end),
        None => clone.checkpoint(base).await.map(|now| (now.base, now.end))?,
    };
    let Diff { bytes, commits_only, not_shown } = clone.diff(&base, &end).await?;
    Ok(TaskDiff { id, base: base.point.files, commit, commits_only, mixed, not_shown, diff: bytes.into() })
}
