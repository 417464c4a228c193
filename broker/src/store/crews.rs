use rusqlite::Row;

use super::columns::{Columns, typed};
use super::{Read, Store};
use crate::error::Result;
use crate::model::{Crew, CrewId};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, name, max_hops, note_budget, sends_per_minute, daily_cap_usd, paused_since, capped_until,
             specs, file FROM crews ",
            $rest
        )
    };
}

fn crew(row: &Row) -> Read<Crew> {
    let mut next = Columns::of(row);
    Ok(Crew {
        id: next.typed()?,
        name: next.plain()?,
        max_hops: next.plain()?,
        note_budget: next.plain()?,
        sends_per_minute: next.plain()?,
        daily_cap_usd: next.plain()?,
        paused_since: next.typed()?,
        capped_until: next.typed()?,
        specs: next.plain()?,
        file: next.plain()?,
    })
}

impl Store {
    pub fn crew(&self, id: CrewId) -> Result<Crew> {
        self.one(select!("WHERE id = ?"), [id.0], crew)
    }

    pub fn crew_by_handle(&self, handle: &str) -> Result<Option<Crew>> {
        self.first(select!("WHERE handle = ? AND NOT removed"), [handle], crew)
    }

    pub fn crews(&self) -> Result<Vec<Crew>> {
        self.all(select!("WHERE NOT removed ORDER BY handle"), [], crew)
    }

    pub fn add_crew(&self, handle: &str, name: &str) -> Result<CrewId> {
        self.one("INSERT INTO crews (handle, name) VALUES (?, ?) RETURNING id", [handle, name], typed)
    }

    pub fn save_crew(&self, crew: &Crew) -> Result<()> {
        let sql = "UPDATE crews SET max_hops = ?, note_budget = ?, sends_per_minute = ?, daily_cap_usd = ?,
                   paused_since = ?, capped_until = ?, specs = ?, file = ? WHERE id = ?";
        let (paused, capped) = (crew.paused_since.map(|time| time.0), crew.capped_until.map(|time| time.0));
        let row = (
            crew.max_hops,
            crew.note_budget,
            crew.sends_per_minute,
            crew.daily_cap_usd,
            paused,
            capped,
            crew.specs,
            &crew.file,
            crew.id.0,
        );
        self.run(sql, row).map(drop)
    }

    pub fn remove_crew(&self, id: CrewId) -> Result<()> {
        self.run("UPDATE crews SET removed = 1, paused_since = NULL, capped_until = NULL WHERE id = ?", [id.0])
            .map(drop)
    }
}
