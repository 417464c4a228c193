//! Where a new task stands in its chain.

use std::time::Duration;

use crewline_shared::ids::TaskId;
use crewline_shared::limits;

use crate::error::{Error, Result, refuse};
use crate::model::{Member, Task};

#[derive(Debug, PartialEq)]
pub struct Place {
    pub hops: u32,
    pub origin: TaskId,
    pub parent: Option<TaskId>,
}

/// `working_on` is the sender's open task with the most hops.
pub fn place(id: TaskId, sender: &Member, working_on: Option<&Task>) -> Place {
    match working_on {
        _ if sender.is_owner() => Place { hops: 0, origin: id, parent: None },
        Some(parent) => Place { hops: parent.hops + 1, origin: parent.origin, parent: Some(parent.id) },
        None => Place { hops: 1, origin: id, parent: None },
    }
}

/// `handles` runs from the first requester to the refused receiver.
pub fn too_long(handles: &[String], hops: u32, max_hops: u32, working_on: Option<TaskId>) -> Error {
    let chain = handles.iter().map(|handle| format!("@{handle}")).collect::<Vec<_>>().join(" → ");
    let instead =
        working_on.map_or(String::new(), |task| format!(", or complete {task} with status \"failed\" and say why"));
    Error::Refused(format!(
        "This task would be hop {hops}, past the limit of {max_hops} hops: {chain}. Do the work yourself{instead}."
    ))
}

pub fn check_deadline(span: Duration) -> Result<()> {
    if span < Duration::from_secs(1) || span > Duration::from_secs(u64::from(limits::DEADLINE_MINUTES) * 60) {
        refuse!("A deadline lies between 1 second and {} days from now.", limits::DEADLINE_MINUTES / (24 * 60));
    }
    Ok(())
}
