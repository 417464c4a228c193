use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{TaskStatus, Verdict};
use crewline_shared::time::Time;

use super::ending::Ending;
use super::{Side, Task};
use crate::db::{CrewId, Filter, RunId, Tx, word};
use crate::error::Result;
use crate::mail;
use crate::workspaces::Checkpoint;

macro_rules! select_tasks {
    ($rest:literal) => {
        concat!(
            "SELECT id, crew, requester, assignee, message, status, hops, origin, parent, guessed_parent, created,
             deadline, wall_clock, held_up, held_since, held_ms, expires, budget_usd, change, duty, verdict, reminded, report
             FROM tasks ",
            $rest
        )
    };
}

pub fn task(tx: &Tx, crew: Filter<CrewId>, id: TaskId) -> Result<Option<Task>> {
    tx.first(select_tasks!("WHERE id = ?2 AND (?1 IS NULL OR crew = ?1)"), (crew, id.0))
}

/// Two are enough to know whether a shortened id is ambiguous.
pub fn two_ids_between(tx: &Tx, crew: Filter<CrewId>, first: TaskId, last: TaskId) -> Result<Vec<TaskId>> {
    let sql = "SELECT id FROM tasks WHERE id BETWEEN ?2 AND ?3 AND (?1 IS NULL OR crew = ?1) LIMIT 2";
    tx.all(sql, (crew, first.0, last.0))
}

/// The run's open task with the most hops, the newest on a tie.
pub fn working_on(tx: &Tx, run: RunId) -> Result<Option<Task>> {
    tx.first(select_tasks!("WHERE assignee = ? AND status = 'open' ORDER BY hops DESC, message DESC LIMIT 1"), [run])
}

pub fn open_tasks_with_digest(tx: &Tx, requester: RunId, digest: i64) -> Result<Vec<Task>> {
    tx.all(select_tasks!("WHERE requester = ? AND digest = ? AND status = 'open'"), (requester, digest))
}

/// Oldest first, from this message on, and at most `limit` of them.
pub fn open_tasks(tx: &Tx, run: RunId, side: Side, from: MessageId, limit: u32) -> Result<Vec<Task>> {
    let sql = match side {
        Side::Assigned => {
            select_tasks!("WHERE assignee = ? AND status = 'open' AND message >= ? ORDER BY message LIMIT ?")
        }
        Side::Requested => {
            select_tasks!("WHERE requester = ? AND status = 'open' AND message >= ? ORDER BY message LIMIT ?")
        }
    };
    tx.all(sql, (run, from.0, limit))
}

/// Counts those from this message on.
pub fn count_open(tx: &Tx, run: RunId, side: Side, from: MessageId) -> Result<u32> {
    let sql = match side {
        Side::Assigned => "SELECT count(*) FROM tasks WHERE assignee = ? AND status = 'open' AND message >= ?",
        Side::Requested => "SELECT count(*) FROM tasks WHERE requester = ? AND status = 'open' AND message >= ?",
    };
    tx.one(sql, (run, from.0))
}

pub fn open_tasks_of_crew(tx: &Tx, crew: CrewId) -> Result<Vec<Task>> {
    let sql = select_tasks!(
        "WHERE status = 'open' AND assignee IN (SELECT r.id FROM members m JOIN runs r ON member = m.id WHERE crew = ?)"
    );
    tx.all(sql, [crew])
}

/// Known or guessed.
pub fn open_children(tx: &Tx, parent: &Task) -> Result<Vec<Task>> {
    let sql = select_tasks!("WHERE requester = ?1 AND status = 'open' AND (parent = ?2 OR guessed_parent = ?2)");
    tx.all(sql, (parent.assignee, parent.id.0))
}

/// The clock stands still for a paused crew.
pub fn next_to_expire(tx: &Tx) -> Result<Option<Task>> {
    let sql = select_tasks!(
        "WHERE status = 'open' AND crew NOT IN (SELECT id FROM crews WHERE paused_since NOT NULL)
         ORDER BY expires LIMIT 1"
    );
    tx.first(sql, [])
}

pub fn add(tx: &Tx, task: &Task, digest: i64) -> Result<()> {
    let sql = "INSERT INTO tasks (message, id, crew, requester, assignee, digest, hops, origin, parent, guessed_parent,
               created, deadline, wall_clock, budget_usd, change, duty) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
    let Task { crew, requester, assignee, hops, wall_clock, budget_usd: budget, .. } = *task;
    let (message, id, origin, created, due) =
        (task.message.0, task.id.0, task.origin.0, task.created.0, task.deadline.0);
    let [parent, guess] = [task.parent, task.guessed_parent].map(|id| id.map(|id| id.0));
    let (change, duty) = (task.change.map(|id| id.0), task.duty.map(word));
    let row = rusqlite::params![
        message, id, crew, requester, assignee, digest, hops, origin, parent, guess, created, due, wall_clock, budget,
        change, duty
    ];
    tx.execute(sql, row)
}

pub fn settle(tx: &Tx, task: &Task, status: TaskStatus, late: bool, report: Option<MessageId>) -> Result<()> {
    let sql = "UPDATE tasks SET status = ?, late = ?, report = ?, settled = ? WHERE message = ?";
    tx.execute(sql, (word(status), late, report.map(|id| id.0), tx.now.0, task.message.0))
}

pub fn set_verdict(tx: &Tx, task: &Task, verdict: Verdict) -> Result<()> {
    tx.execute("UPDATE tasks SET verdict = ? WHERE message = ?", (word(verdict), task.message.0))
}

pub fn has_open_duty(tx: &Tx, run: RunId) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM tasks WHERE assignee = ? AND status = 'open' AND duty NOT NULL)", [run])
}

/// Returns whether it was there.
pub fn delete(tx: &Tx, id: TaskId) -> Result<bool> {
    Ok(tx.changed_rows("DELETE FROM tasks WHERE id = ?", [id.0])? > 0)
}

pub fn set_deadline(tx: &Tx, task: &Task, deadline: Time) -> Result<()> {
    tx.execute("UPDATE tasks SET deadline = max(deadline, ?) WHERE message = ?", (deadline.0, task.message.0))
}

pub fn postpone_deadlines(tx: &Tx, crew: CrewId, paused_since: Time) -> Result<()> {
    let sql = "UPDATE tasks SET deadline = deadline + max(0, ?3 - max(?2, created)),
               held_since = held_since + max(0, ?3 - max(?2, created)) WHERE status = 'open'
               AND assignee IN (SELECT r.id FROM members m JOIN runs r ON member = m.id WHERE crew = ?1)";
    tx.execute(sql, (crew, paused_since.0, tx.now.0))
}

pub fn hold(tx: &Tx, task: &Task, why: &str, since: Time) -> Result<()> {
    let sql = "UPDATE tasks SET held_up = ?, held_since = coalesce(held_since, ?) WHERE message = ?";
    tx.execute(sql, (why, since.0, task.message.0))
}

/// Gives back the time for which the task was held up.
pub fn release(tx: &Tx, task: &Task) -> Result<()> {
    let sql =
        "UPDATE tasks SET deadline = deadline + max(0, ?1 - held_since), held_ms = held_ms + max(0, ?1 - held_since),
               held_up = NULL, held_since = NULL WHERE message = ?2 AND held_since NOT NULL";
    tx.execute(sql, (tx.now.0, task.message.0))
}

/// Whether one of the run's open tasks is in a chain to which the owner gave a budget.
pub fn works_under_a_budget(tx: &Tx, run: RunId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM tasks t CROSS JOIN tasks first ON first.id = t.origin
               WHERE t.assignee = ? AND t.status = 'open' AND first.budget_usd > 0)";
    tx.one(sql, [run])
}

pub fn set_reminded(tx: &Tx, task: &Task, reminded: bool) -> Result<()> {
    tx.execute("UPDATE tasks SET reminded = ? WHERE message = ?", (reminded, task.message.0))
}

pub fn forget_reminders(tx: &Tx, assignee: RunId) -> Result<()> {
    tx.execute("UPDATE tasks SET reminded = 0 WHERE assignee = ? AND status = 'open' AND reminded", [assignee])
}

pub fn record_work(tx: &Tx, task: &Task, Checkpoint { branch, base, end, .. }: &Checkpoint, mixed: bool) -> Result<()> {
    let sql = "UPDATE tasks SET branch = ?, base_commit = ?, end_files = ?, end_commit = ?, mixed = mixed OR ? WHERE message = ?";
    tx.execute(sql, (branch, base.stored(), end.stored(), &end.commit, mixed, task.message.0))
}

pub fn own_base(tx: &Tx, task: &Task) -> Result<Option<String>> {
    tx.one("SELECT base_commit FROM tasks WHERE message = ?", [task.message.0])
}

/// A base that it has already stays.
pub fn set_base(tx: &Tx, task: &Task, base: &str, mixed: bool) -> Result<()> {
    let sql = "UPDATE tasks SET base_commit = coalesce(base_commit, ?), mixed = mixed OR ? WHERE message = ?";
    tx.execute(sql, (base, mixed, task.message.0))
}

/// The run's tasks that ended with no result and have no end to their work yet, each with its base.
pub fn with_unrecorded_work(tx: &Tx, run: RunId) -> Result<Vec<(Task, String)>> {
    let sql = select_tasks!("WHERE assignee = ? AND base_commit NOT NULL AND end_files IS NULL AND status != 'open'");
    let with_base = |task: Task| Ok((own_base(tx, &task)?.unwrap_or_default(), task)).map(|(base, task)| (task, base));
    tx.all::<Task>(sql, [run])?.into_iter().map(with_base).collect()
}

/// The files and the commit at which the task's work ends, and whether it is mixed with that of others.
pub fn recorded_work(tx: &Tx, task: &Task) -> Result<(Option<(String, String)>, bool)> {
    let sql = "SELECT end_files, end_commit, mixed FROM tasks WHERE message = ?";
    let (files, commit, mixed): (Option<String>, Option<String>, bool) = tx.one(sql, [task.message.0])?;
    Ok((files.zip(commit), mixed))
}

/// The message of the oldest open task that the run may have seen.
pub fn oldest_offered(tx: &Tx, run: RunId) -> Result<Option<MessageId>> {
    let mut oldest = None;
    tx.each("SELECT message FROM tasks WHERE assignee = ? AND status = 'open' ORDER BY message", [run], |message| {
        oldest = mail::was_offered(tx, message, run)?.then_some(message);
        Ok(oldest.is_none())
    })?;
    Ok(oldest)
}

/// Whether the run has confirmed the text of any of its open tasks.
pub fn has_received_any(tx: &Tx, run: RunId) -> Result<bool> {
    let sql = "SELECT EXISTS (SELECT 1 FROM tasks t CROSS JOIN deliveries d ON d.message = t.message AND run = assignee
               WHERE assignee = ? AND status = 'open' AND state = 'received')";
    tx.one(sql, [run])
}

/// Counts those with no known parent, and no further than `most`.
pub fn count_handed_out_after(tx: &Tx, run: RunId, after: MessageId, most: u32) -> Result<u32> {
    let sql = "SELECT count(*) FROM (SELECT 1 FROM tasks WHERE requester = ? AND status = 'open' AND message > ?
               AND guessed_parent NOT NULL LIMIT ?)";
    tx.one(sql, (run, after.0, most))
}

/// Queues the open tasks with no known parent that the run handed out between two messages, unless they likely
/// served a task that is done.
pub fn queue_cancellations(
    tx: &Tx,
    run: RunId,
    after: MessageId,
    before: Option<MessageId>,
    why: &str,
    unless_held: bool,
) -> Result<()> {
    let sql = "INSERT INTO task_endings (task, status, why, unless_held)
               SELECT child.id, 'cancelled', ?, ? FROM tasks child CROSS JOIN tasks parent ON parent.id = child.guessed_parent
               WHERE child.requester = ? AND child.status = 'open' AND child.message > ? AND child.message < ?
               AND parent.status != 'done' ORDER BY child.message";
    tx.execute(sql, (why, unless_held, run, after.0, before.map_or(i64::MAX, |before| before.0)))
}

/// An expiry, which is what sets `unless_held`, ends no change's work.
pub fn queue_cancellations_of_children(tx: &Tx, parent: TaskId, why: &str, unless_held: bool) -> Result<()> {
    let sql = "INSERT INTO task_endings (task, status, why, unless_held) SELECT id, 'cancelled', ?1, ?2 FROM tasks
               WHERE status = 'open' AND parent = ?3 AND guessed_parent IS NULL AND (duty IS NULL OR NOT ?2)
               ORDER BY message";
    tx.execute(sql, (why, unless_held, parent.0))
}

/// Returns how many of the chain's tasks are open.
pub fn queue_cancellations_of_chain(tx: &Tx, origin: TaskId, why: &str) -> Result<usize> {
    let sql = "INSERT INTO task_endings (task, status, why) SELECT id, 'cancelled', ?2 FROM tasks
               WHERE (id = ?1 OR (origin = ?1 AND parent NOT NULL)) AND +status = 'open' ORDER BY +message DESC";
    tx.changed_rows(sql, (origin.0, why))
}

pub fn queue_failures(tx: &Tx, assignee: RunId, why: &str) -> Result<()> {
    let sql = "INSERT INTO task_endings (task, status, why)
               SELECT id, 'failed', ? FROM tasks WHERE assignee = ? AND status = 'open' ORDER BY message DESC";
    tx.execute(sql, (why, assignee))
}

pub fn has_queued_endings(tx: &Tx) -> Result<bool> {
    tx.one("SELECT EXISTS (SELECT 1 FROM task_endings)", [])
}

/// The one that was queued last, so that a task's own cascade goes before its siblings.
pub fn take_queued_ending(tx: &Tx) -> Result<Option<(TaskId, Ending)>> {
    let sql = "SELECT place, task, status, why, unless_held FROM task_endings ORDER BY place DESC LIMIT 1";
    let Some((place, task, status, why, unless_held)) = tx.first::<(i64, _, _, _, _)>(sql, [])? else {
        return Ok(None);
    };
    tx.execute("DELETE FROM task_endings WHERE place = ?", [place])?;
    Ok(Some((task, Ending { status, why, unless_held })))
}
