//! Decides what each change of a crew needs next. What needs only the database is done here, and the rest is a job.

use std::cmp::Reverse;
use std::collections::HashSet;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::ChangeState::*;
use crewline_shared::protocol::{Backlog, Duty};
use crewline_shared::time::Time;

use super::record::backlog_of;
use super::rules::{Input, Progress};
use super::seats::{self, Seats};
use super::{Change, building, predecessors, reviewing, sql};
use crate::crews::{self, Crew};
use crate::db::{CrewId, Tx};
use crate::error::Result;
use crate::runs;

/// A job runs for as long as the plan holds it unchanged.
#[derive(Clone, PartialEq)]
pub enum Job {
    Build(ChangeId, Box<Progress>),
    /// Takes the builder's work out of its workspace, whatever has become of the change.
    Collect(ChangeId),
    Check(ChangeId, Box<Progress>),
    Review(ChangeId, Box<Progress>),
    Queue(CrewId),
}

#[derive(Default)]
pub struct Plan {
    pub jobs: Vec<(CrewId, Job)>,
    /// Plan again at this time, if nothing has changed by then.
    pub until: Option<Time>,
}

pub fn plan(tx: &Tx) -> Result<Plan> {
    let mut plan = Plan::default();
    for crew in sql::crews_with_unfinished(tx)? {
        plan_crew(tx, &crews::crew(tx, crew)?, &mut plan)?;
    }
    Ok(plan)
}

fn plan_crew(tx: &Tx, crew: &Crew, plan: &mut Plan) -> Result<()> {
    let (backlog, mut changes) = (backlog_of(tx, crew.id)?, sql::unfinished(tx, crew.id)?);
    let mut collecting = HashSet::new();
    for change in &mut changes {
        follow_settings_and_predecessors(tx, change, &backlog)?;
        reviewing::follow(tx, change)?;
        if building::follow(tx, change)? {
            collecting.insert(change.id);
            plan.jobs.push((crew.id, Job::Collect(change.id)));
        }
        give_back(tx, change)?;
        plan.until = plan.until.into_iter().chain(change.comments.due.filter(|&due| due > tx.now)).min();
    }
    if crew.paused_since.is_some() {
        return Ok(());
    }
    let mut seats = Seats::among(&changes);
    let with_owner = changes.iter().filter(|change| change.state() == NeedsOwner).count();
    let takes_new = backlog.settings.max_waiting.is_none_or(|most| with_owner < most as usize);
    // What has begun goes first. The sort is stable, so the oldest of equals does too.
    changes.sort_by_key(|change| (change.state() == Waiting, Reverse(change.priority)));
    for change in changes.iter_mut().filter(|change| !collecting.contains(&change.id)) {
        if change.state() == Waiting && !(takes_new && seats.may_have_room(change.builder(&backlog))) {
            continue;
        }
        plan.jobs.extend(next_job(tx, crew, &backlog, change, &mut seats)?.map(|job| (crew.id, job)));
    }
    if changes.iter().any(|change| change.state() == Merging || change.progress.failing_target.is_some()) {
        plan.jobs.push((crew.id, Job::Queue(crew.id)));
    }
    Ok(())
}

fn next_job(tx: &Tx, crew: &Crew, backlog: &Backlog, change: &mut Change, seats: &mut Seats) -> Result<Option<Job>> {
    let (id, builder) = (change.id, change.builder(backlog).to_owned());
    if lacks_base(tx, change)? {
        return Ok(None);
    }
    Ok(match change.state() {
        Waiting | Building => {
            let is_due = change.comments.due.is_none_or(|due| due <= tx.now);
            let is_free = is_due && seats.take(tx, crew, change, Duty::Build, &builder)?;
            if is_free && change.state() == Waiting {
                change.apply(tx, Input::Started, &format!("@{builder} starts on it."))?;
            }
            is_free.then(|| Job::Build(id, change.progress.clone().into()))
        }
        Checking if change.progress.failing_target.is_none() => Some(Job::Check(id, change.progress.clone().into())),
        Reviewing => {
            let reviewer = backlog.settings.reviewer.as_deref().unwrap_or_default();
            seats
                .take(tx, crew, change, Duty::Review, reviewer)?
                .then(|| Job::Review(id, change.progress.clone().into()))
        }
        Checking | NeedsOwner | Merging | Stuck | Merged | Dropped => None,
    })
}

fn lacks_base(tx: &Tx, change: &Change) -> Result<bool> {
    Ok(needs_base(change) && predecessors(tx, change)?.iter().any(|earlier| !is_far_enough(earlier, change)))
}

/// Whether its next step puts it on the changes before it.
pub fn needs_base(change: &Change) -> bool {
    matches!(change.state(), Waiting | Building | Checking) && (change.work().is_none() || change.progress.outdated)
}

pub fn is_far_enough(earlier: &Change, later: &Change) -> bool {
    if later.awaits_merges { earlier.state() == Merged } else { earlier.progress.is_ready() }
}

/// Whether a change before it has been revised since it was built on that.
pub fn lags_behind(change: &Change, earlier: &[Change]) -> bool {
    let built_on = change.work().map_or(&[][..], |work| &work.built_on);
    let has_moved = |other: &Change| {
        built_on.iter().any(|(id, commit)| *id == other.id && other.work().is_some_and(|work| work.commit != *commit))
    };
    earlier.iter().any(has_moved)
}

fn follow_settings_and_predecessors(tx: &Tx, change: &mut Change, backlog: &Backlog) -> Result<()> {
    if change.state().is_settled() {
        return Ok(());
    }
    let reconsidered = Input::Reconsidered { protected: None };
    if change.progress.clone().after(reconsidered.clone(), &backlog.settings) != change.progress {
        change.apply(tx, reconsidered, "The crew's settings have changed.")?;
    }
    let earlier = predecessors(tx, change)?;
    if let Some(dropped) = earlier.iter().find(|earlier| earlier.state() == Dropped) {
        let (id, other) = (change.id, dropped.id);
        let why =
            format!("it comes after {other}, which was dropped. To go on without that: crewline change retry {id}");
        if change.progress.reason.as_ref() != Some(&why) {
            change.apply(tx, Input::Failed(why), "")?;
        }
    } else if matches!(change.state(), NeedsOwner | Merging)
        && earlier.iter().all(|earlier| earlier.progress.is_ready())
        && lags_behind(change, &earlier)
    {
        change.apply(tx, Input::Outdated, "A change before it has been revised.")?;
    }
    Ok(())
}

/// The builder's worker, once all its work is out of the workspace, and at the end its run.
fn give_back(tx: &Tx, change: &mut Change) -> Result<()> {
    // The change before it may need this very worker.
    let is_unneeded = !seats::is_at_work(&change.builder_seat)
        && (!change.progress.needs_worker() || (change.builder_seat.is_some() && lacks_base(tx, change)?));
    let freed = change.builder_seat.take_if(|_| is_unneeded).is_some();
    let is_over = is_unneeded && change.state().is_settled();
    let ended = change.builder_run.take_if(|_| is_over).map(|run| crews::run(tx, run)).transpose()?;
    ended.iter().filter(|run| run.is_live()).try_for_each(|run| runs::end(tx, run))?;
    if freed || ended.is_some() { change.save(tx) } else { Ok(()) }
}
