//! The newest end of the history, for a reader that keeps it on screen. None of it takes longer as history grows.

use serde::{Deserialize, Serialize};

use super::WatchLine;
use crate::ids::{ChangeId, MessageId};

/// Newest first. Ask again before `older` for more.
#[derive(Debug, Serialize, Deserialize)]
pub struct Recent<T, Place = MessageId> {
    pub items: Vec<T>,
    pub older: Option<Place>,
}

impl<T, Place: Copy> Recent<T, Place> {
    /// `rows` has one more than `most` if there are older ones.
    pub fn of(mut rows: Vec<(Place, T)>, most: usize) -> Self {
        let older = rows.get(most - 1).filter(|_| rows.len() > most).map(|&(place, _)| place);
        rows.truncate(most);
        Self { items: rows.into_iter().map(|(_, item)| item).collect(), older }
    }
}

/// The numbers of the last event and the last step.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Position {
    pub event: u64,
    /// None for a reader that shows no steps.
    pub step: Option<u64>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct InboxCount {
    /// What stays until it is settled: approvals, questions, reviews and undelivered mail.
    pub to_answer: u32,
    /// Those of them that are changes.
    pub changes: u32,
    pub unread: u32,
}

/// What has happened since some time.
#[derive(Debug, Serialize, Deserialize)]
pub struct Digest {
    pub merged: u32,
    pub cost_usd: f64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct BotStep {
    /// The change that the step's run works on.
    pub change: Option<ChangeId>,
    pub step: WatchLine,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DailySpend {
    /// Each day of the owner's calendar, as `2027-01-08`. Today is the last.
    pub days: Vec<(String, f64)>,
    /// Dearest first, each with its crew's name.
    pub bots: Vec<(String, String, f64)>,
    /// The dearest, each with its title unless it has been pruned.
    pub changes: Vec<(ChangeId, Option<String>, f64)>,
    /// As for a `SpendReport`.
    pub estimated: bool,
}
