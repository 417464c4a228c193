use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::TaskStatus;
use crewline_shared::time::Time;
use rusqlite::Row;

use super::columns::{Columns, plain, typed, word};
use super::{Read, Store};
use crate::error::Result;
use crate::model::{Checkpoint, CrewId, Filter, MemberId, Task};
use crate::rules::arguments::Side;

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, crew, requester, assignee, message, status, hops, origin, parent, created, deadline, reminded,
             report FROM tasks ",
            $rest
        )
    };
}

fn task(row: &Row) -> Read<Task> {
    let mut next = Columns::of(row);
    Ok(Task {
        id: next.typed()?,
        crew: next.typed()?,
        requester: next.typed()?,
        assignee: next.typed()?,
        message: next.typed()?,
        status: next.typed()?,
        hops: next.plain()?,
        origin: next.typed()?,
        parent: next.typed()?,
        created: next.typed()?,
        deadline: next.typed()?,
        reminded: next.plain()?,
        report: next.typed()?,
    })
}

impl Store {
    pub fn task(&self, crew: Filter<CrewId>, id: TaskId) -> Result<Option<Task>> {
        self.first(select!("WHERE id = ?2 AND (?1 IS NULL OR crew = ?1)"), (crew, id.0), task)
    }

    /// At most two: enough to know whether a shortened id is ambiguous.
    pub fn task_ids_between(&self, crew: Filter<CrewId>, first: TaskId, last: TaskId) -> Result<Vec<TaskId>> {
        let sql = "SELECT id FROM tasks WHERE id BETWEEN ?2 AND ?3 AND (?1 IS NULL OR crew = ?1) LIMIT 2";
        self.all(sql, (crew, first.0, last.0), typed)
    }

    /// The open task with the most hops, the newest on a tie.
    pub fn working_on(&self, member: MemberId) -> Result<Option<Task>> {
        let sql = select!("WHERE assignee = ? AND status = 'open' ORDER BY hops DESC, message DESC LIMIT 1");
        self.first(sql, [member.0], task)
    }

    pub fn open_tasks_with_digest(&self, requester: MemberId, digest: i64) -> Result<Vec<Task>> {
        self.all(select!("WHERE requester = ? AND digest = ? AND status = 'open'"), (requester.0, digest), task)
    }

    /// Oldest first.
    pub fn open_tasks(&self, member: MemberId, side: Side) -> Result<Vec<Task>> {
        let sql = match side {
            Side::Assigned => select!("WHERE assignee = ? AND status = 'open' ORDER BY +message"),
            Side::Requested => select!("WHERE requester = ? AND status = 'open' ORDER BY +message"),
        };
        self.all(sql, [member.0], task)
    }

    pub fn open_task_count(&self, assignee: MemberId) -> Result<u32> {
        self.one("SELECT count(*) FROM tasks WHERE assignee = ? AND status = 'open'", [assignee.0], plain)
    }

    pub fn open_tasks_of_crew(&self, crew: CrewId) -> Result<Vec<Task>> {
        let sql =
            select!("WHERE status = 'open' AND assignee IN (SELECT id FROM members WHERE crew = ? AND NOT removed)");
        self.all(sql, [crew.0], task)
    }

    pub fn open_children(&self, parent: &Task) -> Result<Vec<Task>> {
        self.all(
            select!("WHERE requester = ? AND status = 'open' AND parent = ?"),
            (parent.assignee.0, parent.id.0),
            task,
        )
    }

    /// The clock stands still for a paused crew.
    pub fn next_to_expire(&self) -> Result<Option<Task>> {
        let sql = select!(
            "WHERE status = 'open' AND crew NOT IN (SELECT id FROM crews WHERE paused_since NOT NULL)
             ORDER BY deadline LIMIT 1"
        );
        self.first(sql, [], task)
    }

    pub fn add_task(&self, task: &Task, digest: i64) -> Result<()> {
        let sql = "INSERT INTO tasks (message, id, crew, requester, assignee, digest, hops, origin, parent, created, deadline)
                   VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)";
        let Task { message, id, crew, requester, assignee, hops, origin, parent, created, deadline, .. } = *task;
        let parent = parent.map(|id| id.0);
        let row =
            (message.0, id.0, crew.0, requester.0, assignee.0, digest, hops, origin.0, parent, created.0, deadline.0);
        self.run(sql, row).map(drop)
    }

    pub fn settle(
        &self,
        task: &Task,
        status: TaskStatus,
        late: bool,
        report: Option<MessageId>,
        now: Time,
    ) -> Result<()> {
        let sql = "UPDATE tasks SET status = ?, late = ?, report = ?, settled = ? WHERE message = ?";
        self.run(sql, (word(status), late, report.map(|id| id.0), now.0, task.message.0)).map(drop)
    }

    pub fn set_deadline(&self, task: &Task, deadline: Time) -> Result<()> {
        self.run("UPDATE tasks SET deadline = ? WHERE message = ?", (deadline.0, task.message.0)).map(drop)
    }

    pub fn set_reminded(&self, task: &Task, reminded: bool) -> Result<()> {
        self.run("UPDATE tasks SET reminded = ? WHERE message = ?", (reminded, task.message.0)).map(drop)
    }

    pub fn forget_reminders(&self, assignee: MemberId) -> Result<()> {
        self.run("UPDATE tasks SET reminded = 0 WHERE assignee = ? AND status = 'open' AND reminded", [assignee.0])
            .map(drop)
    }

    pub fn set_work(&self, task: &Task, base: Option<&str>, end: &Checkpoint) -> Result<()> {
        let sql = "UPDATE tasks SET branch = ?, base_commit = ?, end_files = ?, end_commit = ? WHERE message = ?";
        self.run(sql, (&end.branch, base, &end.files, &end.commit, task.message.0)).map(drop)
    }

    /// The files at which the task's work starts and ends, and its last commit.
    pub fn work(&self, task: &Task) -> Result<Option<(String, String, String)>> {
        self.one("SELECT base_commit, end_files, end_commit FROM tasks WHERE message = ?", [task.message.0], |row| {
            row.get::<_, Option<_>>(0)?.map(|base| Ok((base, row.get(1)?, row.get(2)?))).transpose()
        })
    }
}
