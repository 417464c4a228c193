//! Tasks: giving one, steering it while it is open, and every way in which it ends.

pub mod chain;
mod ending;
mod giving;
mod holding;
pub mod listing;
pub mod loops;
mod sql;
pub mod stall;
mod steering;
mod work;

use std::time::Duration;

use crewline_shared::ids::{ChangeId, MessageId, TaskId};
use crewline_shared::protocol::{DeliveryState, Duty, MailMode, TaskStatus, Verdict};
use crewline_shared::time::Time;
pub use ending::{cancel, cancel_chain, cascade_finished, complete, expire_overdue, fail, fail_all_held};
pub use giving::{Given, give, give_again, give_for_change, position_of_next};
pub use holding::hold_up;
use serde::Deserialize;
pub use sql::{
    count_open, delete, forget_reminders, has_received_any, next_to_expire, open_tasks, open_tasks_of_crew,
    recorded_work, set_reminded, task, with_unrecorded_work, working_on,
};
pub use steering::{cancel_by, check_steerable, extend, give_back_pause, postpone_to};
pub use work::{may_have_more_work, record_work, work_base};

use crate::auth::Actor;
use crate::crews::Run;
use crate::db::{CrewId, Filter, RunId, Signal, Topic, Tx};
use crate::error::{Error, Result, refusal, refuse};
use crate::text::quoted;
use crate::{approvals, mail};

#[derive(Clone, Debug, Deserialize)]
pub struct Task {
    pub id: TaskId,
    pub crew: CrewId,
    pub requester: RunId,
    pub assignee: RunId,
    /// The message that holds the task's text. It also orders tasks.
    pub message: MessageId,
    pub status: TaskStatus,
    pub hops: u32,
    /// The first task of its chain.
    pub origin: TaskId,
    pub parent: Option<TaskId>,
    /// Where its parent is not known, the task that its hops were counted from. Nothing is shown or charged by it.
    pub guessed_parent: Option<TaskId>,
    pub created: Time,
    /// As of `held_since`, while it is held up.
    pub deadline: Time,
    /// Its deadline never stands still, except in a pause.
    pub wall_clock: bool,
    pub held_up: Option<String>,
    pub held_since: Option<Time>,
    /// How long it was held up before that.
    pub held_ms: u64,
    /// Its deadline, or while it is held up the time at which it has been so for a week.
    pub expires: Time,
    /// What its chain may spend, where the owner said so.
    pub budget_usd: Option<f64>,
    /// The change that it serves, as one of its own tasks or as one that was handed out for those.
    pub change: Option<ChangeId>,
    /// Set on a change's own tasks, whose results go to the change.
    pub duty: Option<Duty>,
    pub verdict: Option<Verdict>,
    pub reminded: bool,
    /// The last message that told the requester how it ended.
    pub report: Option<MessageId>,
}

impl Task {
    /// Its deadline, if its work could go on from now.
    pub fn due(&self, now: Time) -> Time {
        self.deadline + self.held_since.map_or(Duration::ZERO, |since| now.since(since))
    }

    /// The working time that it was given.
    pub fn span(&self) -> Duration {
        self.deadline.since(self.created).saturating_sub(Duration::from_millis(self.held_ms))
    }

    /// The task above it, known or guessed.
    pub fn above(&self) -> Option<TaskId> {
        self.parent.or(self.guessed_parent)
    }
}

/// Which end of a task a run is at.
#[derive(Clone, Copy, Debug, PartialEq, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub enum Side {
    Assigned,
    Requested,
}

/// Another crew's task gets the answer that a made-up one gets.
pub fn task_in(tx: &Tx, crew: Filter<CrewId>, id: TaskId) -> Result<Task> {
    task(tx, crew, id)?.ok_or_else(|| no_such_task(&id.to_string()))
}

pub fn task_for(tx: &Tx, actor: Actor, id: TaskId) -> Result<Task> {
    task_in(tx, actor.reach(tx, None)?, id)
}

/// The one task whose id starts with this text.
pub fn find(tx: &Tx, actor: Actor, start: &str) -> Result<TaskId> {
    let crew = actor.reach(tx, None)?;
    let (first, last) = TaskId::starting_with(start).ok_or_else(|| no_such_task(start))?;
    match sql::two_ids_between(tx, crew, first, last)?[..] {
        [only] => Ok(only),
        [one, other] => refuse!("{} could be {one} or {other}. Give more of the id.", quoted(start)),
        _ => Err(no_such_task(start)),
    }
}

pub fn no_such_task(id: &str) -> Error {
    refusal!(NoSuchTask, "There is no task {}.", quoted(id))
}

/// The run's open task, if it can have seen only that one. Tasks reach a run in order.
pub fn only_task(tx: &Tx, run: RunId) -> Result<Option<Task>> {
    let mut oldest = open_tasks(tx, run, Side::Assigned, MessageId(0), 2)?.into_iter();
    match (oldest.next(), oldest.next()) {
        (_, Some(second)) if mail::was_offered(tx, second.message, run)? => Ok(None),
        (Some(first), Some(_)) if !mail::was_offered(tx, first.message, run)? => Ok(None),
        (first, _) => Ok(first),
    }
}

/// A change's run has a workspace only while it has a task of that change, so it does nothing at other times.
pub fn is_off_duty(tx: &Tx, run: &Run) -> Result<bool> {
    Ok(run.change.is_some() && !(run.is_live() && sql::has_open_duty(tx, run.id)?))
}

/// Fires when the task ends.
pub fn end_of(tx: &Tx, id: TaskId) -> Signal {
    tx.signal(Topic("task", id.0))
}

/// An open task whose delivery is dead waits for the owner's `retry` or `dismiss`. A restore makes these.
pub fn awaits_owners_word(tx: &Tx, task: &Task) -> Result<bool> {
    Ok(task.status == TaskStatus::Open
        && mail::delivery_state(tx, task.message, task.assignee)? == Some(DeliveryState::Dead))
}

/// Whether one of the run's open tasks waits for an approval. One that is left from a note, or from a
/// task that has expired, does not count.
pub fn blocked_by_approval(tx: &Tx, run: RunId) -> Result<bool> {
    for id in approvals::unanswered(tx, run)?.iter().filter_map(|approval| approval.task) {
        if task(tx, Filter::Everything, id)?.is_some_and(|task| task.assignee == run && task.status == TaskStatus::Open)
        {
            return Ok(true);
        }
    }
    Ok(false)
}

/// The actor has shown the task's result on the command line, so it need not wait as mail.
pub fn result_read(tx: &Tx, actor: Actor, id: TaskId) -> Result<()> {
    let task = task_for(tx, actor, id)?;
    let caller = actor.in_crew(tx, task.crew)?;
    // A subagent may have run the command, so an agent whose mail is pushed still gets the result that way.
    let reads_here = caller.run().id == task.requester && !caller.run().gets_mail(MailMode::Pushed);
    task.report.filter(|_| reads_here).map_or(Ok(()), |report| mail::receive(tx, report, caller.run()))
}
