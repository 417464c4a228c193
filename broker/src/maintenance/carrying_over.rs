//! What a restore must not undo: revocations, spend, and the end of work that has been done.
//!
//! The replaced database may be damaged, or from another home. So members are matched by their handles, and
//! what cannot be read there counts as unknown.

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{DeliveryState, TaskStatus};
use crewline_shared::time::Time;

use super::revocations;
use crate::approvals::{self, State};
use crate::crews::{self, Crew, Run};
use crate::db::{Filter, Tx};
use crate::error::Result;
use crate::tasks::{self, Side};
use crate::text::names::{self, OWNER};
use crate::workspaces::Workspace;
use crate::{changes, events, mail, routines, spend};

const MAY_BE_DONE: &str =
    "it is open in the restored backup, but may have been done since. Retry runs it; dismiss cancels it";

/// For the owner, who is told how the restored database differs from its backup.
#[derive(Default)]
pub struct CarriedOver {
    /// Open tasks that now wait in the inbox.
    pub held_tasks: usize,
    /// A sentence for each other thing that is not as the backup has it.
    pub differences: Vec<String>,
}

/// `old` is the replaced database, or none if that cannot be read.
pub fn carry_over(tx: &Tx, old: Option<&Tx>) -> Result<CarriedOver> {
    let (mut carried, last_event) = (CarriedOver::default(), events::last_number(tx)?);
    // Only a database that has grown out of the backup shows what the owner removed. Any other never had it.
    let successor = old.filter(|old| match last_event {
        // Format 1 has no events.
        0 => mail::last_message(tx).and_then(|last| mail::body(old, last)).is_ok(),
        _ => events::lineage(old) == events::lineage(tx) && events::continues_from(old, last_event) == Ok(true),
    });
    for crew in crews::crews(tx)? {
        let handle = names::handle(&crew.name);
        // The outer none: unknown. The inner: that database never had this member.
        let counterpart = |member: &str| old.and_then(|old| crews::latest_run_named(old, &handle, member).ok());
        carried.differences.extend(changes::upkeep::carry_over(tx, &crew, successor)?);
        for run in crews::bots(tx, Filter::Only(crew.id))? {
            if let Some(old) = successor {
                carried.differences.extend(revocations::of_bot(tx, &run, old)?);
            }
            carried.differences.extend(lost_worktree(tx, &run)?);
            let later = match counterpart(&run.handle) {
                Some(None) => continue,
                later => old.zip(later.flatten()),
            };
            if let Some((old, later)) = &later {
                carried.differences.extend(revocations::of_permissions(tx, &run, old, later)?);
            }
            // What was counted since the backup is carried over, and must not be counted again.
            spend::forget_meter(tx, run.id)?;
            let old = later.map(|(old, _)| old);
            close_used_approvals(tx, &run, old)?;
            mark_repeats(tx, &run, old)?;
            carried.held_tasks += hold_finished_tasks(tx, &run, old)?;
        }
        for run in crews::unfinished_runs(tx, Filter::Only(crew.id))?.iter().filter(|run| run.change.is_some()) {
            spend::forget_meter(tx, run.id)?;
            close_used_approvals(tx, run, successor)?;
        }
        match (old, counterpart(OWNER)) {
            (_, Some(None)) => {}
            (Some(old), Some(Some(owner))) => {
                if successor.is_some() {
                    carried.differences.extend(revocations::of_crew(tx, crew.clone(), old)?);
                }
                let later = routines::views(old, Filter::Only(owner.crew)).unwrap_or_default();
                let still_due =
                    |name: &str, due| later.iter().any(|view| view.routine.name == name && view.next_run == due);
                routines::skip_overdue(tx, crew.id, |routine, due| !still_due(&routine.name, due))?;
                keep_spend(tx, crews::crew(tx, crew.id)?, old, &owner)?;
            }
            _ => routines::skip_overdue(tx, crew.id, |_, _| true)?,
        }
    }
    if let Some(old) = successor {
        carried.differences.extend(revocations::of_broker(tx, old)?);
    }
    Ok(carried)
}

fn lost_worktree(tx: &Tx, run: &Run) -> Result<Option<String>> {
    let (Workspace { dir, worktree }, address) = (crews::workspace(tx, run.id)?, crews::address_for_owner(tx, run)?);
    Ok(worktree.filter(|_| !dir.exists()).map(|tree| {
        let (handle, repo) = (&run.handle, tree.repo.display());
        format!("The worktree of @{handle} is gone. To make it again, in {repo}: crewline bot set {address} --worktree")
    }))
}

/// An approval is good for one use, and a question is asked once.
fn close_used_approvals(tx: &Tx, run: &Run, old: Option<&Tx>) -> Result<()> {
    for approval in approvals::unclosed(tx, run.id)? {
        let unchanged = match old.and_then(|old| approvals::approval(old, approval.id).ok()) {
            Some(later) => later.is_some_and(|later| later.state == approval.state),
            None => approval.state == State::Open,
        };
        if !unchanged {
            approvals::withdraw(tx, run, &approval, "it was dealt with after the backup")?;
        }
    }
    Ok(())
}

fn mark_repeats(tx: &Tx, run: &Run, old: Option<&Tx>) -> Result<()> {
    for message in mail::unreceived(tx, run.id)? {
        let still_unseen = |old| {
            mail::delivery_state(old, message, run.id) == Ok(Some(DeliveryState::Waiting))
                && mail::was_offered(old, message, run.id) == Ok(false)
        };
        if !old.is_some_and(still_unseen) {
            mail::mark_repeat(tx, message, run.id)?;
        }
    }
    Ok(())
}

/// Returns how many tasks now wait for the owner's word. Where nothing is known, those are the ones
/// that the broker would start by itself.
fn hold_finished_tasks(tx: &Tx, run: &Run, old: Option<&Tx>) -> Result<usize> {
    let mut held = 0;
    for task in tasks::open_tasks(tx, run.id, Side::Assigned, MessageId(0), u32::MAX)? {
        if let Some(later) = old.and_then(|old| tasks::task(old, Filter::Everything, task.id).ok()?) {
            tasks::postpone_to(tx, &task, later.due(tx.now))?;
        }
        let goes_on = |old| -> Result<bool> {
            match tasks::task(old, Filter::Everything, task.id)? {
                Some(later) => Ok(later.status == TaskStatus::Open && !tasks::awaits_owners_word(old, &later)?),
                None => Ok(false),
            }
        };
        if !old.and_then(|old| goes_on(old).ok()).unwrap_or(!run.is_supervised()) {
            mail::mark_repeat(tx, task.message, run.id)?;
            mail::mark_dead(tx, task.message, run, MAY_BE_DONE)?;
            tasks::postpone_to(tx, &task, tx.now + task.span())?;
            held += 1;
        }
    }
    Ok(held)
}

/// What a bot that the backup lacks has spent is put down to the owner, so that the cap still counts it.
fn keep_spend(tx: &Tx, crew: Crew, old: &Tx, old_owner: &Run) -> Result<()> {
    let after = spend::last_time(tx, crew.id)?.unwrap_or(Time(0));
    for (spender, reading) in spend::readings_after(old, old_owner.crew, after).unwrap_or_default() {
        let handle = crews::run(old, spender).map_or(OWNER.into(), |run| run.handle);
        let run = crews::run_by_handle(tx, crew.id, &handle)?.map_or_else(|| crews::owner_of(tx, crew.id), Ok)?;
        spend::add(tx, &run, &reading)?;
    }
    spend::apply_cap(tx, crew)
}
