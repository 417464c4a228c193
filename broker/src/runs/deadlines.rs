//! A deadline counts only the time in which its work could go on. This says when it cannot.

use std::collections::HashMap;
use std::time::Duration;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotState, EventKind};
use crewline_shared::time::Time;

use crate::crews::{self, Crew, Run, hold_ups, presence};
use crate::db::{Filter, RunId, Tx};
use crate::error::Result;
use crate::events::{self, Subject};
use crate::specs;
use crate::tasks::{self, Task};

/// A review reads all of a crew's open tasks, so changes that come faster than this share one.
const LEAST_PAUSE: Duration = Duration::from_millis(500);
/// A shorter sleep or restart is not worth moving every deadline for.
const LEAST_BREAK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Default)]
struct LastReview(Option<Time>);

/// None while nothing has changed.
pub fn next_review(tx: &Tx) -> Option<Time> {
    let last = tx.recall::<LastReview>(0).0.filter(|&last| last <= tx.now);
    hold_ups::any_changed(tx).then(|| last.map_or(tx.now, |last| last + LEAST_PAUSE))
}

/// For the timer, before anything expires.
pub fn review(tx: &Tx) -> Result<()> {
    if let DownSince(Some(since)) = tx.recall(0) {
        tx.remember(0, DownSince(None));
        // A client of the owner's can work with no broker, and the broker's own bots cannot.
        stood_still(tx, since, "no broker ran", |run| run.is_supervised() && !presence::is_stopped(run))?;
    }
    let Some(due) = next_review(tx) else { return Ok(()) };
    if due > tx.now && tasks::next_to_expire(tx)?.is_none_or(|task| task.expires > tx.now) {
        return Ok(());
    }
    hold_ups::take_changed(tx).into_iter().try_for_each(|crew| review_crew(tx, &crews::crew(tx, crew)?))
}

fn review_crew(tx: &Tx, crew: &Crew) -> Result<()> {
    // A pause stops every deadline by itself.
    if crew.paused_since.is_some() {
        return Ok(());
    }
    let mut causes = HashMap::new();
    for run in crews::unfinished_runs(tx, Filter::Only(crew.id))? {
        causes.extend(cause_in(tx, &run, crew)?.map(|cause| (run.id, cause)));
    }
    let owner = crews::owner_of(tx, crew.id)?.id;
    let asked = !tasks::open_tasks(tx, owner, tasks::Side::Assigned, MessageId(0), 1)?.is_empty();
    causes.extend(asked.then(|| (owner, Cause::for_all("a question for the owner".into()))));
    if causes.is_empty() && !hold_ups::are_present(tx, crew.id) {
        return Ok(());
    }
    let reason = |task: &Task| match causes.get(&task.assignee).filter(|cause| task.message < cause.tasks_before) {
        Some(cause) => Ok(Some(cause.words.clone())),
        None => Ok(tasks::awaits_owners_word(tx, task)?.then(|| "it waits in the owner's inbox".into())),
    };
    let any_held = tasks::hold_up(tx, crew.id, tx.now, reason)?;
    hold_ups::set_present(tx, crew.id, any_held || !causes.is_empty());
    tx.remember(0, LastReview(Some(tx.now)));
    Ok(())
}

/// What keeps a run from working on its tasks, or on those that are older than some message.
struct Cause {
    words: String,
    tasks_before: MessageId,
}

impl Cause {
    fn for_all(words: String) -> Self {
        Self { words, tasks_before: MessageId(i64::MAX) }
    }
}

fn cause_in(tx: &Tx, run: &Run, crew: &Crew) -> Result<Option<Cause>> {
    let now = presence::of(run, crew, presence::activity(tx, run), tx.now);
    let is = |state: BotState| Some(Cause::for_all(format!("@{} is {}", run.handle, presence::plain(state))));
    // A stop with an end is the broker's own.
    if presence::holds_work_up(now.state) || (now.state == BotState::Stopped && now.until.is_some()) {
        return Ok(is(now.state));
    }
    if tasks::blocked_by_approval(tx, run.id)? {
        return Ok(is(BotState::WaitingForApproval));
    }
    let proposal = specs::last_open_proposal(tx, crew.id, run.id)?.map(|asked| (asked, "a verdict on its proposal"));
    let change = super::sql::last_open_change(tx, run.id)?.map(|asked| (asked, "a change"));
    let cause = |(tasks_before, what)| Cause { words: format!("@{} waits for {what}", run.handle), tasks_before };
    Ok(proposal.max(change).map(cause))
}

/// For a time that is over now: the runs that `affected` picks could not work from `since` on.
fn stood_still(tx: &Tx, since: Time, why: &str, affected: impl Fn(&Run) -> bool) -> Result<()> {
    for crew in crews::crews(tx)?.iter().filter(|crew| crew.paused_since.is_none()) {
        let runs = crews::unfinished_runs(tx, Filter::Only(crew.id))?;
        let runs: Vec<RunId> = runs.iter().filter(|run| affected(run)).map(|run| run.id).collect();
        let reason =
            |task: &Task| Ok(task.held_up.clone().or_else(|| runs.contains(&task.assignee).then(|| why.into())));
        tasks::hold_up(tx, crew.id, since, reason)?;
        // The next review gives the time back.
        hold_ups::set_present(tx, crew.id, true);
        hold_ups::changed(tx, crew.id);
    }
    Ok(())
}

/// `span` is how much further the wall clock has run than the one that stops in the machine's sleep.
pub fn machine_slept(tx: &Tx, span: Duration) -> Result<()> {
    if span > LEAST_BREAK { stood_still(tx, tx.now - span, "the machine slept", |_| true) } else { Ok(()) }
}

/// Since when no broker has run, until the first review has dealt with that.
#[derive(Clone, Copy, Default)]
struct DownSince(Option<Time>);

/// Call it before any event is written. What held work up under the last broker may be over, so all is reviewed.
pub(super) fn broker_starts(tx: &Tx) -> Result<()> {
    tx.remember(0, DownSince(events::last_time(tx)?.filter(|&last| tx.now.since(last) > LEAST_BREAK)));
    for crew in crews::crews(tx)? {
        hold_ups::set_present(tx, crew.id, true);
        hold_ups::changed(tx, crew.id);
    }
    Ok(())
}

/// Marks the time, for the next broker.
pub fn broker_stops(tx: &Tx) -> Result<()> {
    match tasks::next_to_expire(tx)? {
        Some(_) => events::record(tx, EventKind::StateChanged, Subject::default(), "the broker stops"),
        None => Ok(()),
    }
}
