//! Making a task.

use std::time::Duration;

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{MessageKind, TaskStatus, Terms};

use super::chain::Position;
use super::{Side, Task, chain, loops, only_task, sql, task_in};
use crate::auth::{Caller, secrets};
use crate::crews::{self, Run, hold_ups};
use crate::db::{Filter, Tx};
use crate::error::{Error, Result, refuse};
use crate::mail::{self, NewMessage};

pub enum Given {
    New(Task),
    /// The same task was open already, so no second was made.
    Already(Task),
}

pub fn give(tx: &Tx, caller: &Caller, to: &Run, body: &str, terms: Terms) -> Result<Given> {
    let me = caller.run();
    chain::check_deadline(terms.span)?;
    terms.budget_usd.map_or(Ok(()), crews::check_budget)?;
    if terms.budget_usd.is_some() && !me.is_owner() {
        refuse!(Forbidden, "Only the owner can give a budget; nothing was sent.");
    }
    if let Some(same) = same_open_task(tx, me, to, body, terms.for_task)? {
        return Ok(Given::Already(same));
    }
    let id = secrets::task_id();
    let position = position_of_next(tx, caller, to, id, terms.for_task)?;
    let (wall_clock, budget_usd) = (terms.wall_clock && me.is_owner(), terms.budget_usd);
    let task = Task { wall_clock, budget_usd, change: me.change, ..new_task(tx, id, me, to, position, terms.span) };
    let task = store(tx, task, to, body)?;
    mail::end_streak(tx, me)?;
    mail::end_streak(tx, to)?;
    Ok(Given::New(task))
}

/// Where the caller's next piece of work for `to` stands in its chain. It is counted against the crew's limits.
pub fn position_of_next(tx: &Tx, caller: &Caller, to: &Run, id: TaskId, for_task: Option<TaskId>) -> Result<Position> {
    let me = caller.run();
    let working_on = if me.is_owner() { None } else { sql::working_on(tx, me.id)? };
    let parent = parent_of_next(tx, me, to, for_task)?;
    let position = chain::position(id, me.is_owner(), working_on.as_ref(), parent.as_ref());
    // A question for the owner wakes no bot, so it cannot run away.
    if position.hops > caller.crew().max_hops && !to.is_owner() {
        return Err(chain_too_long(tx, caller, to, working_on, position.hops)?);
    }
    if !me.is_owner() && !to.is_owner() {
        // The oldest, so that a task which comes and goes in each round does not start the count afresh.
        let oldest =
            working_on.as_ref().map(|_| sql::open_tasks(tx, me.id, Side::Assigned, MessageId(0), 1)).transpose()?;
        loops::admit(tx, caller, to, oldest.and_then(|mut oldest| oldest.pop()).map(|task| task.id))?;
    }
    mail::admit(tx, caller, &[to])?;
    if working_on.is_some() {
        sql::forget_reminders(tx, me.id)?;
    }
    Ok(position)
}

/// A task for a change's run. The limits were applied when the change was added.
pub fn give_for_change(tx: &Tx, from: &Run, to: &Run, body: &str, hops: u32, parent: Option<&Task>) -> Result<Task> {
    let id = secrets::task_id();
    let position = Position { hops, ..chain::position(id, false, None, parent) };
    let task = new_task(tx, id, from, to, position, Terms::DEFAULT_SPAN);
    store(tx, Task { change: to.change, duty: to.duty, ..task }, to, body)
}

fn new_task(tx: &Tx, id: TaskId, from: &Run, to: &Run, position: Position, span: Duration) -> Task {
    let Position { hops, origin, parent, guessed_parent } = position;
    Task {
        id,
        crew: to.crew,
        requester: from.id,
        assignee: to.id,
        message: MessageId(0),
        status: TaskStatus::Open,
        hops,
        origin,
        parent,
        guessed_parent,
        created: tx.now,
        deadline: tx.now + span,
        wall_clock: false,
        held_up: None,
        held_since: None,
        held_ms: 0,
        expires: tx.now + span,
        budget_usd: None,
        change: None,
        duty: None,
        verdict: None,
        reminded: false,
        report: None,
    }
}

/// The task that the sender's next one serves, where that is known.
fn parent_of_next(tx: &Tx, me: &Run, to: &Run, named: Option<TaskId>) -> Result<Option<Task>> {
    if let Some(id) = named {
        let task = task_in(tx, Filter::Only(me.crew), id)?;
        if task.assignee != me.id || me.is_owner() {
            refuse!("{id} was not given to you, so a task of yours cannot serve it; nothing was sent.");
        }
        if task.status == TaskStatus::Cancelled {
            refuse!(Conflict, "{id} was cancelled, so it needs no more work; nothing was sent.");
        }
        return Ok(Some(task));
    }
    let only = if me.is_owner() { None } else { only_task(tx, me.id)? };
    // The work would escape that budget.
    if only.is_none() && !me.is_owner() && !to.is_owner() && sql::works_under_a_budget(tx, me.id)? {
        refuse!(
            "You have several open tasks, and one has a budget; nothing was sent. Say with for_task which this one serves."
        );
    }
    Ok(only)
}

/// A task that has ended stays so. This makes a new one in its place, with as much time.
pub fn give_again(tx: &Tx, task: Task, to: &Run) -> Result<()> {
    let (id, body) = (secrets::task_id(), mail::body(tx, task.message)?);
    let origin = if task.parent.is_some() { task.origin } else { id };
    let deadline = tx.now + task.span();
    let was_seen = mail::was_offered(tx, task.message, to.id)?;
    let new = store(tx, Task { id, origin, created: tx.now, deadline, ..task }, to, &body)?;
    if was_seen { mail::mark_repeat(tx, new.message, to.id) } else { Ok(()) }
}

/// Stores a task with its message, whose id it takes.
fn store(tx: &Tx, task: Task, to: &Run, body: &str) -> Result<Task> {
    let (sender, kind) = (Some(task.requester), MessageKind::Task);
    let message = mail::post(tx, &NewMessage { crew: task.crew, sender, kind, task: Some(task.id), body }, &[to])?;
    let task = Task { message, ..task };
    sql::add(tx, &task, secrets::digest(body))?;
    crews::wake_timer_by(tx, task.deadline);
    if to.is_owner() {
        hold_ups::changed(tx, task.crew)
    } else {
        hold_ups::tasks_changed(tx, task.crew)
    }
    Ok(task)
}

/// A model repeats a call that a crash left out of its conversation. The owner means what they type.
fn same_open_task(tx: &Tx, me: &Run, to: &Run, body: &str, parent: Option<TaskId>) -> Result<Option<Task>> {
    if !me.is_owner() {
        for task in sql::open_tasks_with_digest(tx, me.id, secrets::digest(body))? {
            let serves_another = parent.zip(task.parent).is_some_and(|(ours, its)| ours != its);
            if task.assignee == to.id && !serves_another && mail::body(tx, task.message)? == body {
                return Ok(Some(task));
            }
        }
    }
    Ok(None)
}

fn chain_too_long(tx: &Tx, caller: &Caller, to: &Run, working_on: Option<Task>, hops: u32) -> Result<Error> {
    let mut handles = vec![to.handle.clone(), caller.run().handle.clone()];
    let mut link = working_on.clone();
    while let Some(task) = link {
        handles.push(crews::run(tx, task.requester)?.handle);
        link = task.above().map(|parent| sql::task(tx, Filter::Only(task.crew), parent)).transpose()?.flatten();
    }
    handles.reverse();
    Ok(chain::too_long(&handles, hops, caller.crew().max_hops, working_on.map(|task| task.id)))
}
