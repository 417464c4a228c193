use crewline_shared::ids::{CallId, MessageId};
use crewline_shared::protocol::{BotState, Engine, Presence};
use crewline_shared::time::Time;
use rusqlite::Row;

use super::columns::{Columns, plain, typed, word};
use super::{Read, Store};
use crate::error::Result;
use crate::model::{CrewId, Filter, Member, MemberId, NoteRun};

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT id, crew, handle, name, engine, hold, hold_until, hold_reason, pending, note_length, note_opener,
             terminal IS NOT NULL, removed FROM members ",
            $rest
        )
    };
}

fn member(row: &Row) -> Read<Member> {
    let mut next = Columns::of(row);
    Ok(Member {
        id: next.typed()?,
        crew: next.typed()?,
        handle: next.plain()?,
        name: next.plain()?,
        engine: next.typed()?,
        hold: {
            let (state, until, reason) = (next.typed::<Option<BotState>>()?, next.typed()?, next.plain()?);
            state.map(|state| Presence { state, until, reason })
        },
        pending: next.plain()?,
        notes: NoteRun { length: next.plain()?, opener: next.typed()? },
        in_terminal: next.plain()?,
        removed: next.plain()?,
    })
}

impl Store {
    pub fn member(&self, id: MemberId) -> Result<Member> {
        self.one(select!("WHERE id = ?"), [id.0], member)
    }

    pub fn member_by_token(&self, hash: &[u8]) -> Result<Option<Member>> {
        self.first(select!("WHERE token_hash = ?"), [hash], member)
    }

    pub fn member_by_handle(&self, crew: CrewId, handle: &str) -> Result<Option<Member>> {
        self.first(select!("WHERE crew = ? AND handle = ? AND NOT removed"), (crew.0, handle), member)
    }

    pub fn owner_of(&self, crew: CrewId) -> Result<Member> {
        self.one(select!("WHERE crew = ? AND handle = 'owner' AND NOT removed"), [crew.0], member)
    }

    pub fn bots(&self, crew: Filter<CrewId>) -> Result<Vec<Member>> {
        match crew {
            Filter::Only(crew) => self.all(
                select!("WHERE crew = ? AND NOT removed AND engine NOT NULL ORDER BY handle"),
                [crew.0],
                member,
            ),
            Filter::Everything => {
                self.all(select!("WHERE NOT removed AND engine NOT NULL ORDER BY crew, handle"), [], member)
            }
        }
    }

    pub fn add_member(&self, crew: CrewId, handle: &str, name: &str, engine: Option<Engine>) -> Result<MemberId> {
        let sql = "INSERT INTO members (crew, handle, name, engine) VALUES (?, ?, ?, ?) RETURNING id";
        self.one(sql, (crew.0, handle, name, engine.map(word)), typed)
    }

    pub fn remove_member(&self, id: MemberId) -> Result<()> {
        let sql = "UPDATE members SET removed = 1, token_hash = NULL, hold_until = NULL, terminal = NULL WHERE id = ?";
        self.run(sql, [id.0]).map(drop)
    }

    pub fn has_token(&self, bot: MemberId) -> Result<bool> {
        self.one("SELECT token_hash NOT NULL FROM members WHERE id = ?", [bot.0], plain)
    }

    pub fn set_token(&self, id: MemberId, hash: Option<&[u8]>) -> Result<()> {
        self.run("UPDATE members SET token_hash = ?2 WHERE id = ?1 AND token_hash IS NOT ?2", (id.0, hash)).map(drop)
    }

    pub fn set_hold(&self, id: MemberId, hold: Option<&Presence>) -> Result<()> {
        let (state, until) = (hold.map(|hold| word(hold.state)), hold.and_then(|hold| hold.until).map(|time| time.0));
        let reason = hold.and_then(|hold| hold.reason.as_deref());
        let sql = "UPDATE members SET hold = ?, hold_until = ?, hold_reason = ? WHERE id = ?";
        self.run(sql, (state, until, reason, id.0)).map(drop)
    }

    pub fn holds_ended_by(&self, now: Time) -> Result<Vec<MemberId>> {
        self.all("SELECT id FROM members WHERE hold_until <= ?", [now.0], typed)
    }

    /// When the next hold of a bot or a crew ends.
    pub fn next_hold_end(&self) -> Result<Option<Time>> {
        let sql = "SELECT min(time) FROM (SELECT min(hold_until) AS time FROM members WHERE hold_until NOT NULL
                   UNION ALL SELECT min(capped_until) FROM crews)";
        self.one(sql, [], typed)
    }

    pub fn terminal(&self, id: MemberId) -> Result<Option<CallId>> {
        Ok(self.one("SELECT terminal FROM members WHERE id = ?", [id.0], plain::<Option<_>>)?.map(CallId))
    }

    pub fn set_terminal(&self, id: MemberId, lock: Option<CallId>) -> Result<()> {
        self.run("UPDATE members SET terminal = ? WHERE id = ?", (lock.map(|lock| lock.0), id.0)).map(drop)
    }

    pub fn set_note_run(&self, id: MemberId, run: NoteRun) -> Result<()> {
        let sql = "UPDATE members SET note_length = ?2, note_reported = note_reported AND note_opener IS ?3,
                   note_opener = ?3 WHERE id = ?1";
        self.run(sql, (id.0, run.length, run.opener.map(|opener| opener.0))).map(drop)
    }

    pub fn end_note_run(&self, crew: CrewId, opener: MessageId) -> Result<()> {
        let sql = "UPDATE members SET note_length = 0, note_opener = NULL, note_reported = 0
                   WHERE crew = ? AND NOT removed AND note_opener = ?";
        self.run(sql, (crew.0, opener.0)).map(drop)
    }

    /// The handles of the run's members the first time, and none after that.
    pub fn report_note_run(&self, crew: CrewId, opener: MessageId) -> Result<Vec<String>> {
        let sql = "UPDATE members SET note_reported = 1 WHERE crew = ?1 AND NOT removed AND note_opener = ?2
                   AND NOT (SELECT max(note_reported) FROM members WHERE crew = ?1 AND NOT removed AND note_opener = ?2)
                   RETURNING handle";
        self.all(sql, (crew.0, opener.0), plain)
    }
}
