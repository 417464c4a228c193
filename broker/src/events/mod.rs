//! The event log, and each run's steps. A row is written in the transaction that does what it tells of.

mod sql;

use crewline_shared::ids::{MessageId, TaskId};
use crewline_shared::protocol::{EventKind, Position, WatchKind};
use crewline_shared::time::Time;
pub use sql::{
    continues_from, count_steps_before, delete_some_before, last_number, lineage, newest_steps, steps_after,
};

use crate::db::{CrewId, RunId, Signal, Topic, Tx, Wait};
use crate::error::Result;

const EVENTS: Topic = Topic("events", 0);
const EVENTS_AND_STEPS: Topic = Topic("events and steps", 0);
/// A longer step, such as a whole file that a tool has read, is cut here.
const STEP_BYTES: usize = 8000;

/// What an event is about.
#[derive(Clone, Copy, Default)]
pub struct Subject {
    pub crew: Option<CrewId>,
    pub run: Option<RunId>,
    pub task: Option<TaskId>,
    pub message: Option<MessageId>,
}

impl Subject {
    pub fn crew(crew: CrewId) -> Self {
        Self { crew: Some(crew), ..Self::default() }
    }

    pub fn task(self, task: impl Into<Option<TaskId>>) -> Self {
        Self { task: task.into(), ..self }
    }

    pub fn message(self, message: MessageId) -> Self {
        Self { message: Some(message), ..self }
    }
}

pub fn record(tx: &Tx, kind: EventKind, subject: Subject, cause: &str) -> Result<()> {
    tx.wake(EVENTS);
    tx.wake(EVENTS_AND_STEPS);
    sql::add_event(tx, kind, subject, cause)
}

/// When the last event was written.
pub fn last_time(tx: &Tx) -> Result<Option<Time>> {
    Ok(Some(last_number(tx)?).filter(|&number| number > 0).map(|number| Time((number / 1000).cast_signed())))
}

pub fn next_event(tx: &Tx) -> Signal {
    tx.signal(EVENTS)
}

/// Ready once the logs end anywhere else than at `seen`. After a restore, that may be earlier.
pub fn moved(tx: &Tx, seen: Option<Position>) -> Result<Wait<Position>> {
    let now = Position { event: last_number(tx)?, step: Some(sql::last_step(tx)?) };
    Ok(match seen.filter(|seen| seen.event == now.event) {
        Some(Position { step: None, .. }) => Wait::Pending(next_event(tx), None),
        Some(Position { step, .. }) if step == now.step => Wait::Pending(tx.signal(EVENTS_AND_STEPS), None),
        _ => Wait::Ready(now),
    })
}

pub fn record_step(tx: &Tx, run: RunId, kind: WatchKind, text: &str) -> Result<()> {
    let end = text.floor_char_boundary(STEP_BYTES);
    wake_watchers(tx, run);
    tx.wake(EVENTS_AND_STEPS);
    sql::add_step(tx, run, kind, &format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" }))
}

pub fn wake_watchers(tx: &Tx, run: RunId) {
    tx.wake(Topic("steps", run.0));
}

pub fn next_step(tx: &Tx, run: RunId) -> Signal {
    tx.signal(Topic("steps", run.0))
}
