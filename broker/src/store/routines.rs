use crewline_shared::ids::TaskId;
use crewline_shared::protocol::Routine;
use crewline_shared::time::Time;
use rusqlite::Row;

use super::columns::{Columns, typed};
use super::{Read, Store};
use crate::error::Result;
use crate::model::{CrewId, Filter, MemberId};

pub struct Scheduled {
    pub crew: CrewId,
    pub handle: String,
    pub member: MemberId,
    pub routine: Routine,
    pub next_run: Option<Time>,
    pub last_task: Option<TaskId>,
}

fn scheduled(row: &Row) -> Read<Scheduled> {
    let mut next = Columns::of(row);
    Ok(Scheduled {
        crew: next.typed()?,
        handle: next.plain()?,
        member: next.typed()?,
        routine: next.json()?,
        next_run: next.typed()?,
        last_task: next.typed()?,
    })
}

impl Store {
    pub fn routines(&self, crew: Filter<CrewId>) -> Result<Vec<Scheduled>> {
        self.all("SELECT * FROM routines WHERE ?1 IS NULL OR crew = ?1 ORDER BY crew, handle", [crew], scheduled)
    }

    pub fn routines_due(&self, now: Time) -> Result<Vec<Scheduled>> {
        self.all("SELECT * FROM routines WHERE next_run <= ?", [now.0], scheduled)
    }

    pub fn next_routine_run(&self) -> Result<Option<Time>> {
        self.one("SELECT min(next_run) FROM routines", [], typed)
    }

    pub fn save_routine(&self, entry: &Scheduled) -> Result<()> {
        let (next_run, last_task) = (entry.next_run.map(|time| time.0), entry.last_task.map(|id| id.0));
        let row =
            (entry.crew.0, &entry.handle, entry.member.0, serde_json::to_string(&entry.routine)?, next_run, last_task);
        self.run("INSERT OR REPLACE INTO routines VALUES (?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn remove_routine(&self, entry: &Scheduled) -> Result<()> {
        self.run("DELETE FROM routines WHERE crew = ? AND handle = ?", (entry.crew.0, &entry.handle)).map(drop)
    }

    pub fn remove_routines_of(&self, member: MemberId) -> Result<()> {
        self.run("DELETE FROM routines WHERE member = ?", [member.0]).map(drop)
    }
}
