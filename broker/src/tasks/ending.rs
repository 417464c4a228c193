//! Every way in which a task ends. Each tells the requester in the same transaction.
//!
//! The end of a task also ends what its assignee handed out for it, and so on down. That cascade can be
//! thousands long, so it is queued in the database and worked off in slices: the first at once, the rest by the timer.

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{
    Completed, DeliveryState, Duty, EventKind, MailMode, MessageKind, TaskStatus, Verdict,
};
use crewline_shared::text::count;
use crewline_shared::time::{Time, rough};

use super::{Task, blocked_by_approval, sql, task_in, work};
use crate::auth::Caller;
use crate::crews::{self, Run};
use crate::db::{Filter, RunId, Topic, Tx, Wait};
use crate::error::{Result, refuse};
use crate::mail::{self, NewMessage};
use crate::text::{check_body, quoted};
use crate::workspaces::Checkpoint;
use crate::{approvals, events};

/// How many queued endings one operation takes on.
const ENDINGS_AT_ONCE: usize = 32;
/// Counting further would make a long cascade quadratic.
const MOST_COUNTED: u32 = 100;
const CASCADE: Topic = Topic("cascade", 0);

/// How a task is to end without a result from its assignee.
pub struct Ending {
    pub status: TaskStatus,
    /// For a failure, the result. Otherwise the words that follow the task in a sentence.
    pub why: String,
    /// It comes from an expiry, which spares work that only the owner's answer holds up.
    pub unless_held: bool,
}

pub fn complete(
    tx: &Tx,
    caller: &Caller,
    task: &Task,
    result: &str,
    verdict: Verdict,
    checkpoint: Option<&Checkpoint>,
) -> Result<Completed> {
    let (me, id) = (caller.run(), task.id);
    if task.assignee != me.id {
        let assignee = crews::run(tx, task.assignee)?.handle;
        refuse!(Forbidden, "{id} is assigned to @{assignee}, and only they can complete it.");
    }
    if !matches!(task.status, TaskStatus::Open | TaskStatus::Expired) {
        let summary = format!("{id} is already {}; nothing was changed or sent.", task.status);
        return Ok(Completed { id, status: task.status, summary });
    }
    check_body("result", result)?;
    match (task.duty, verdict) {
        (Some(Duty::Review), Verdict::Done) => {
            refuse!("A review needs a verdict; nothing was done. Give verdict \"approve\" or \"revise\".")
        }
        (Some(Duty::Review), _) => sql::set_verdict(tx, task, verdict)?,
        _ => {}
    }
    let status = if verdict == Verdict::Failed { TaskStatus::Failed } else { TaskStatus::Done };
    let late =
        task.status == TaskStatus::Expired || (tx.now > task.due(tx.now) && caller.crew().paused_since.is_none());
    let requester = crews::run(tx, task.requester)?;
    let report = post_result(tx, task, Some(me.id), &requester, result)?;
    settle(tx, task, me, status, late, Some(report), &format!("{status}, by its assignee"))?;
    mail::receive(tx, task.message, me)?;
    // It is getting through its tasks, so none of the rest has stalled yet.
    sql::forget_reminders(tx, me.id)?;
    mail::end_streak(tx, me)?;
    mail::end_streak(tx, &requester)?;
    let late = if late { ", marked late" } else { "" };
    let reader = task.duty.and(task.change).map_or(format!("@{}", requester.address()), |change| change.to_string());
    let mut summary = format!("{id} is {status}. Your result goes to {reader}{late}.");
    if let Some(checkpoint) = checkpoint {
        work::record_work(tx, task, checkpoint, false)?;
        if !checkpoint.end.is_committed() {
            summary.push_str(" It names your last commit, which leaves out the uncommitted changes in your folder.");
        }
    }
    Ok(Completed { id, status, summary })
}

/// For when the assignee cannot answer.
pub fn fail(tx: &Tx, task: &Task, why: &str) -> Result<()> {
    end(tx, task.id, &Ending { status: TaskStatus::Failed, why: why.into(), unless_held: false }, None)?;
    work_off_cascade(tx).map(drop)
}

/// Fails each open task that the run was given, oldest first.
pub fn fail_all_held(tx: &Tx, run: RunId, why: &str) -> Result<()> {
    sql::queue_failures(tx, run, why)?;
    work_off_cascade(tx).map(drop)
}

/// `by` knows already, and so is not told.
pub fn cancel(tx: &Tx, task: &Task, why: &str, by: Option<RunId>) -> Result<()> {
    end(tx, task.id, &Ending { status: TaskStatus::Cancelled, why: why.into(), unless_held: false }, by)?;
    work_off_cascade(tx).map(drop)
}

/// Cancels what is open of a chain, from the top down. Returns whether anything was.
pub fn cancel_chain(tx: &Tx, origin: TaskId, why: &str) -> Result<bool> {
    let open = sql::queue_cancellations_of_chain(tx, origin, why)?;
    work_off_cascade(tx).map(|_| open > 0)
}

/// One slice of the timer's work. Returns when there is more: now, or at the next deadline.
pub fn expire_overdue(tx: &Tx) -> Result<Option<Time>> {
    while work_off_cascade(tx)? {
        match sql::next_to_expire(tx)? {
            Some(task) if task.expires <= tx.now => {
                let why = match &task.held_up {
                    Some(why) => format!("expired after it was held up for a week ({why})"),
                    None => format!("expired after {} with no result", rough(task.span())),
                };
                end(tx, task.id, &Ending { status: TaskStatus::Expired, why, unless_held: true }, None)?;
            }
            next => return Ok(next.map(|task| task.expires)),
        }
        if tx.slice_is_over() {
            break;
        }
    }
    Ok(Some(tx.now))
}

/// Ready once no task is queued to end.
pub fn cascade_finished(tx: &Tx) -> Result<Wait<()>> {
    Ok(if sql::has_queued_endings(tx)? { Wait::Pending(tx.signal(CASCADE), None) } else { Wait::Ready(()) })
}

/// Returns whether the queue is empty now.
fn work_off_cascade(tx: &Tx) -> Result<bool> {
    for _ in 0..ENDINGS_AT_ONCE {
        let Some((id, ending)) = sql::take_queued_ending(tx)? else {
            tx.wake(CASCADE);
            return Ok(true);
        };
        if !(ending.unless_held && held_up_by_owner(tx, id)?) {
            end(tx, id, &ending, None)?;
        }
    }
    crews::wake_timer_by(tx, tx.now);
    Ok(false)
}

/// Ends one task, unless it has ended meanwhile, and queues the tasks that it leaves without a purpose.
fn end(tx: &Tx, id: TaskId, ending: &Ending, by: Option<RunId>) -> Result<()> {
    let Some(task) = sql::task(tx, Filter::Everything, id)?.filter(|task| task.status == TaskStatus::Open) else {
        return Ok(());
    };
    let Ending { status, ref why, unless_held } = *ending;
    let (requester, assignee) = (crews::run(tx, task.requester)?, crews::run(tx, task.assignee)?);
    let seen = mail::was_offered(tx, task.message, assignee.id)?;
    if seen && assignee.has_worktree {
        work::mark_unrecorded(tx, &task)?;
    }
    if status == TaskStatus::Failed {
        let report = post_result(tx, &task, None, &requester, why)?;
        settle(tx, &task, &assignee, status, false, Some(report), "failed, because its assignee could not answer")?;
        withdraw_if_waiting(tx, &task, &assignee, "the task failed")?;
        let why = format!("was cancelled, because {id} failed");
        return if seen { queue_orphans(tx, &task, &why, false).map(drop) } else { Ok(()) };
    }

    let what = format!("{id} ({})", quoted(&mail::body(tx, task.message)?));
    let unseen = if seen { "" } else { " It never saw the task." };
    let text = format!("Your task {what} for @{} {why}.{unseen}", assignee.handle);
    let report = (by != Some(requester.id)).then(|| mail::notice(tx, &requester, Some(id), &text)).transpose()?;
    settle(tx, &task, &assignee, status, false, report, why)?;
    withdraw_if_waiting(tx, &task, &assignee, &format!("the task {why}"))?;
    crews::wake(tx, assignee.id);
    if !seen {
        return Ok(());
    }
    let left_open = queue_orphans(tx, &task, &format!("was cancelled, because {id} is {status}"), unless_held)?;
    if by != Some(assignee.id) && task.duty.is_none() && !assignee.gets_mail(MailMode::TaskPerProcess) {
        let text = format!("The task {what} from @{} {why}. {}", requester.handle, advice(status, left_open));
        mail::notice(tx, &assignee, Some(id), &text)?;
    }
    Ok(())
}

/// What the assignee of a task that was cut short is to do.
fn advice(status: TaskStatus, left_open: u32) -> String {
    let next = match status {
        TaskStatus::Expired => "Stop, or if you have a result, complete_task still delivers it as late.",
        _ => "Stop work on it.",
    };
    if left_open == 0 {
        return next.into();
    }
    let or_more = if left_open == MOST_COUNTED { " or more" } else { "" };
    format!(
        "{next} What you handed out may serve your other tasks, so it stays open ({}{or_more}).",
        count(left_open, "task")
    )
}

fn post_result(tx: &Tx, task: &Task, sender: Option<RunId>, requester: &Run, body: &str) -> Result<MessageId> {
    let result = NewMessage { crew: task.crew, sender, kind: MessageKind::Result, task: Some(task.id), body };
    mail::post(tx, &result, &[requester])
}

fn settle(
    tx: &Tx,
    task: &Task,
    assignee: &Run,
    status: TaskStatus,
    late: bool,
    report: Option<MessageId>,
    cause: &str,
) -> Result<()> {
    if task.held_up.is_some() {
        sql::release(tx, task)?;
    }
    crews::hold_ups::tasks_changed(tx, task.crew);
    sql::settle(tx, task, status, late, report)?;
    if task.duty.is_some() {
        // The change reads it, and tells its requester how the whole has ended.
        report.map_or(Ok(()), |report| mail::receive(tx, report, &crews::run(tx, task.requester)?))?;
        crews::wake(tx, assignee.id);
        crews::wake_backlog(tx);
    }
    // A late result is still delivered, so the questions of an expired task stay open.
    if status != TaskStatus::Expired {
        approvals::withdraw_all(tx, assignee, Some(task.id))?;
    }
    tx.wake(Topic("task", task.id.0));
    events::record(tx, EventKind::TaskChanged, assignee.subject().task(task.id), cause)
}

/// Queues the cancellation of what the assignee has handed out for this task. Of those with no known parent, the ones
/// that may serve another of its open tasks are left open. Returns how many those are.
fn queue_orphans(tx: &Tx, ended: &Task, why: &str, unless_held: bool) -> Result<u32> {
    sql::queue_cancellations_of_children(tx, ended.id, why, unless_held)?;
    if sql::count_handed_out_after(tx, ended.assignee, ended.message, 1)? == 0 {
        return Ok(0);
    }
    let other = sql::oldest_offered(tx, ended.assignee)?;
    sql::queue_cancellations(tx, ended.assignee, ended.message, other, why, unless_held)?;
    other.map_or(Ok(0), |other| sql::count_handed_out_after(tx, ended.assignee, other.max(ended.message), MOST_COUNTED))
}

/// Whether the task, or any task below it, waits for an approval.
fn held_up_by_owner(tx: &Tx, id: TaskId) -> Result<bool> {
    let mut below = vec![task_in(tx, Filter::Everything, id)?];
    while let Some(task) = below.pop() {
        if blocked_by_approval(tx, task.assignee)? {
            return Ok(true);
        }
        below.extend(sql::open_children(tx, &task)?);
    }
    Ok(false)
}

/// Nobody is woken for a task that has ended.
fn withdraw_if_waiting(tx: &Tx, task: &Task, assignee: &Run, why: &str) -> Result<()> {
    match mail::delivery_state(tx, task.message, assignee.id)? {
        Some(DeliveryState::Waiting) => mail::withdraw(tx, task.message, assignee, &format!("withdrawn: {why}")),
        _ => Ok(()),
    }
}
