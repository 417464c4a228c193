//! Changes: requests that end as one checked, reviewed commit on the target branch, or come back with the reason.
//!
//! `rules` says how a change moves. `planner` decides from the database what each needs next, and `jobs` does the part
//! of that which needs git or a process. A job records its outcome only at its end, so after a crash it is done again.

pub mod adding;
mod bases;
mod branches;
mod briefs;
mod building;
mod checking;
mod checks;
pub mod diffs;
mod jobs;
mod message;
pub mod owner;
mod planner;
mod queue;
mod reasons;
mod record;
mod reviewing;
pub mod rules;
mod seats;
mod slots;
mod sql;
pub mod upkeep;
pub mod views;

use crewline_shared::ids::ChangeId;
pub use jobs::run;
use record::Change;

use crate::db::{CrewId, Filter, Tx};
use crate::error::{Error, Result, refusal, refuse};
use crate::text::quoted;

fn change(tx: &Tx, id: ChangeId) -> Result<Change> {
    sql::change(tx, id)?.ok_or_else(|| no_such_change(&id.to_string()))
}

/// The one change whose id starts with this text.
pub fn find(tx: &Tx, crews: Filter<CrewId>, start: &str) -> Result<ChangeId> {
    let range = start.parse().ok().map(|id| (id, id)).or(ChangeId::starting_with(start));
    let (first, last) = range.ok_or_else(|| no_such_change(start))?;
    match sql::two_ids_between(tx, crews, first, last)?[..] {
        [only] => Ok(only),
        [one, other] => refuse!("{} could be {one} or {other}. Give more of the id.", quoted(start)),
        _ => Err(no_such_change(start)),
    }
}

fn no_such_change(id: &str) -> Error {
    refusal!(NoSuchChange, "There is no change {}.", quoted(id))
}

/// The changes that this one comes right after. One that has been pruned had ended long ago.
fn predecessors(tx: &Tx, change: &Change) -> Result<Vec<Change>> {
    change.after.iter().filter_map(|&id| sql::change(tx, id).transpose()).collect()
}
