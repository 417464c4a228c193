//! A bot's workers. Each is a seat with a workspace of its own, which one change has at a time.

use std::collections::{HashMap, HashSet};

use crewline_shared::ids::TaskId;
use crewline_shared::protocol::{Duty, TaskStatus};

use super::Change;
use super::adding::builder_named;
use super::record::{Assignment, Seat};
use super::rules::{Input, Work};
use crate::crews::{self, Crew, Run, presence};
use crate::db::{Filter, Tx};
use crate::error::{Result, keep_refusal, refuse};
use crate::tasks::{self, Task};
use crate::workspaces::Site;
use crate::{mail, spend};

/// Those of one crew. A bot has its workers once for building and once for reviewing, so it cannot wait for itself.
pub struct Seats {
    taken: HashMap<(String, bool), HashSet<u32>>,
    /// The builders that have been found to have no room.
    full: HashSet<String>,
}

pub fn is_at_work(seat: &Option<Seat>) -> bool {
    seat.as_ref().is_some_and(|seat| seat.job.is_some())
}

impl Change {
    pub(super) fn seat(&mut self, duty: Duty) -> &mut Option<Seat> {
        if duty == Duty::Review { &mut self.reviewer_seat } else { &mut self.builder_seat }
    }
}

impl Seats {
    pub fn among(changes: &[Change]) -> Self {
        let mut taken: HashMap<_, HashSet<_>> = HashMap::new();
        for change in changes {
            for (seat, reviews) in [(&change.builder_seat, false), (&change.reviewer_seat, true)] {
                if let Some(seat) = seat {
                    taken.entry((seat.bot.clone(), reviews)).or_default().insert(seat.slot);
                }
            }
        }
        Self { taken, full: HashSet::new() }
    }

    pub fn may_have_room(&self, builder: &str) -> bool {
        !self.full.contains(builder)
    }

    /// Returns whether the change now has a seat that waits for a task.
    pub fn take(&mut self, tx: &Tx, crew: &Crew, change: &mut Change, duty: Duty, handle: &str) -> Result<bool> {
        if let Some(seat) = change.seat(duty) {
            return Ok(seat.job.is_none());
        }
        let bot = match keep_refusal(builder_named(tx, crew, handle))? {
            Ok(bot) => bot,
            Err(why) => return change.apply(tx, Input::Failed(why.to_string()), "").map(|()| false),
        };
        let workers = crews::definition(tx, bot.member)?.settings.workers;
        let taken = self.taken.entry((bot.handle.clone(), duty == Duty::Review)).or_default();
        if taken.len() >= workers as usize || presence::hold(&bot, crew, tx.now).is_some() {
            self.full.extend((duty == Duty::Build).then_some(bot.handle));
            return Ok(false);
        }
        // Its conversation names files by their paths, so its old workspace suits it best.
        let old = Some(change.last_slot).filter(|&slot| slot > 0 && duty == Duty::Build);
        let slot =
            old.into_iter().chain(1..).find(|slot| !taken.contains(slot)).expect("there is no end to the numbers");
        taken.insert(slot);
        *change.seat(duty) = Some(Seat { bot: bot.handle, slot, job: None });
        change.save(tx).map(|()| true)
    }
}

/// Gives the change's seat its task, in a workspace that is ready.
pub fn assign(
    tx: &Tx,
    change: &mut Change,
    (site, setup_state): (&Site, &str),
    start: Work,
    brief: &str,
) -> Result<()> {
    let (duty, crew) = (site.duty.unwrap_or(Duty::Build), crews::crew(tx, change.crew)?);
    let Some(seat) = change.seat(duty).clone() else { return Ok(()) };
    let bot = builder_named(tx, &crew, &seat.bot)?;
    let parent = change.parent.map(|id| tasks::task(tx, Filter::Only(crew.id), id)).transpose()?.flatten();
    if let Some(why) = parent.as_ref().map(|parent| spend::budget_reached(tx, &crew, parent.id)).transpose()?.flatten()
    {
        refuse!("its chain {why}");
    }
    if let Some(task) = cancelled_parent(tx, change)? {
        refuse!("it was asked for as part of {task}, which was cancelled");
    }
    let run = if duty == Duty::Build { builders_run(tx, change, &bot)? } else { new_run(tx, change, &bot, duty)? };
    crews::set_workspace(tx, run.id, &site.workspace)?;
    crews::set_setup_done(tx, run.id, setup_state)?;
    let requester = Some(crews::run(tx, change.requester)?).filter(Run::is_live);
    let from = requester.map_or_else(|| crews::owner_of(tx, crew.id), Ok)?;
    let task = tasks::give_for_change(tx, &from, &run, brief, change.hops, parent.as_ref())?.id;
    change.parent = parent.map(|parent| parent.id).or(Some(task));
    let job = Assignment { run: run.id, task, start, revision: change.progress.revision };
    *change.seat(duty) = Some(Seat { job: Some(job), ..seat });
    change.save(tx)
}

/// The task of its requester's that it serves, if that has been cancelled.
pub fn cancelled_parent(tx: &Tx, change: &Change) -> Result<Option<TaskId>> {
    let parent = change.parent.map(|id| tasks::task(tx, Filter::Everything, id)).transpose()?.flatten();
    Ok(parent.filter(|task| task.status == TaskStatus::Cancelled && task.duty.is_none()).map(|task| task.id))
}

/// The one that has built it so far, unless another bot has taken over.
fn builders_run(tx: &Tx, change: &mut Change, bot: &Run) -> Result<Run> {
    match change.builder_run.map(|id| crews::run(tx, id)).transpose()?.filter(Run::is_live) {
        Some(run) if run.member == bot.member => Ok(run),
        other => {
            other.map_or(Ok(()), |run| crate::runs::end(tx, &run))?;
            new_run(tx, change, bot, Duty::Build).inspect(|run| change.builder_run = Some(run.id))
        }
    }
}

fn new_run(tx: &Tx, change: &Change, bot: &Run, duty: Duty) -> Result<Run> {
    crate::runs::added(tx);
    crews::run(tx, crews::add_run(tx, bot.member, change.id, duty)?)
}

/// The seat's task, once it has ended. One that the change no longer needs is cancelled.
pub fn ended_task(tx: &Tx, change: &Change, job: &Assignment, is_needed: bool) -> Result<Option<Task>> {
    let task = tasks::task_in(tx, Filter::Everything, job.task)?;
    if task.status != TaskStatus::Open {
        return Ok(Some(task));
    }
    if is_needed {
        return Ok(None);
    }
    tasks::cancel(tx, &task, &format!("was cancelled, because {} is {}", change.id, change.state()), None)?;
    crate::runs::stop_process(tx, &crews::run(tx, job.run)?, "its change does not need it")?;
    tasks::task(tx, Filter::Everything, job.task)
}

/// What the task's requester would have been told.
pub fn report_of(tx: &Tx, task: &Task) -> Result<String> {
    task.report.map_or(Ok(format!("Its task {} was {}.", task.id, task.status)), |report| mail::body(tx, report))
}
