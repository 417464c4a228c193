//! What a running process is told next: mail, answers, leave for a model request, or to end. It is the same for every engine.

use std::time::Duration;

use crewline_shared::ids::{CallId, TaskId};
use crewline_shared::limits;
use crewline_shared::protocol::{BotState, Config, MailMode, MessageKind, TaskStatus, WatchKind};
use crewline_shared::time::Time;

use super::stalls::{self, Pause};
use super::state::State;
use super::{failures, places, profile};
use crate::auth::Caller;
use crate::courier::ledger::{self, Carrier};
use crate::crews::{self, Run, presence};
use crate::db::{Filter, Signal, Tx};
use crate::engines::{Command, Delivery, Ruling, TaskFacts};
use crate::error::Result;
use crate::{approvals, courier, mail, spend, tasks};

/// How long a turn may go on after its task has expired, since a late result is still delivered.
const EXPIRY_GRACE: Duration = Duration::from_secs(600);
/// Background work that ends starts a turn of its own, and no event says that one is coming.
const FOLLOW_UP_WITHIN: Duration = Duration::from_secs(5);
/// How long background work that serves no open task keeps a place that is wanted.
const LEFTOVERS_GRACE: Duration = Duration::from_secs(30);
/// How long the calls that a change's run made along with `complete_task` may take.
const LAST_CALLS_WITHIN: Duration = Duration::from_secs(30);
/// How long a request near the cap waits for the cost of the others that its bot has under way.
const COST_WITHIN: Duration = Duration::from_secs(60);

const UNANSWERED: &str = "The owner has been asked, but has not answered yet. Go on without this if you can. \
    If you cannot, end your turn and leave the task open: their answer will wake you.";

pub struct Decision {
    pub commands: Vec<Command>,
    /// Decide again at this signal, at this time, or at the driver's next event.
    pub signal: Signal,
    pub until: Option<Time>,
}

impl Decision {
    fn again_by(&mut self, time: Time) {
        self.until = Some(self.until.map_or(time, |until| until.min(time)));
    }
}

/// It ends the process by marking `state`.
pub fn decide(tx: &Tx, state: &mut State) -> Result<Decision> {
    let mut decision = Decision { commands: Vec::new(), signal: crews::next_change(tx, state.run), until: None };
    state.announce(tx)?;
    let goes_on = match state.caller(tx)?.filter(|_| !state.is_ending()) {
        None => false,
        Some(caller) if caller.run().gets_mail(MailMode::TaskPerProcess) => {
            one_task(tx, caller.run(), state, &mut decision)?
        }
        Some(caller) => conversation(tx, &caller, state, &mut decision)?,
    };
    if !goes_on {
        state.end(None);
        places::give_up(tx, state.run);
        // An answer that comes while the process winds down has to reach the next one as mail.
        approvals::set_blocking(tx, state.run, Vec::new());
    }
    Ok(decision)
}

/// A program gets the oldest task, and is ended if that is cancelled or expires. A pause lets it finish.
fn one_task(tx: &Tx, run: &Run, state: &mut State, decision: &mut Decision) -> Result<bool> {
    if presence::is_stopped(run) {
        return Ok(false);
    }
    if let Some(&id) = state.assigned.first() {
        let over = tasks::task(tx, Filter::Everything, id)?
            .filter(|task| matches!(task.status, TaskStatus::Expired | TaskStatus::Cancelled));
        return over.map_or(Ok(true), |task| mail::receive(tx, task.message, run).map(|()| false));
    }
    let next = mail::first_waiting(tx, run.id)?.filter(|next| next.kind == MessageKind::Task);
    let Some(mail::Delivery { message, repeat, task: Some(id), sender: Some(sender), .. }) = next else {
        return Ok(false);
    };
    let (from, text) = (crews::run(tx, sender)?.address(), mail::body(tx, message)?);
    state.step(tx, WatchKind::Mail, &format!("{id} from @{from}\n{text}"))?;
    state.assigned = vec![id];
    let batch = courier::hand_task(tx, run, message)?;
    decision.commands.push(Command::Deliver(Delivery { batch, text, task: Some(TaskFacts { id, from, repeat }) }));
    Ok(true)
}

fn conversation(tx: &Tx, caller: &Caller, state: &mut State, decision: &mut Decision) -> Result<bool> {
    let (me, config) = (caller.run(), crews::config(tx)?);
    // A pause after a failure is for the run that failed, which has no process. The bot's other runs go on.
    if presence::hold(me, caller.crew(), tx.now).is_some_and(|hold| hold.state != BotState::Retrying) {
        return Ok(false);
    }
    // Nobody reads what a model says after its change's task, so that is not paid for.
    if tasks::is_off_duty(tx, me)? {
        decision.commands.extend(state.requests.drain(..).map(|(id, _)| Command::EndTurn(id)));
        let cut_at = *state.off_duty_since.get_or_insert(tx.now) + LAST_CALLS_WITHIN;
        decision.again_by(cut_at);
        return Ok(state.in_turn && tx.now < cut_at);
    }
    let batches = ledger::unconfirmed(tx, me.id)?;
    let busy = !state.ready || state.in_turn || !batches.is_empty() || !state.questions.is_empty();
    if let Some(why) = state
        .note_from
        .filter(|_| state.in_turn)
        .map(|task| spend::budget_reached(tx, caller.crew(), task))
        .transpose()?
        .flatten()
    {
        // Coming again, the notes would start the work anew.
        let notes = mail::handed(tx, me.id)?;
        ledger::return_unconfirmed(tx, me, None, false)?;
        notes.iter().try_for_each(|note| courier::give_up(tx, me, note, &format!("its sender's chain {why}")))?;
        return Ok(false);
    }
    let wanted = places::is_wanted_from(tx, me.id)?;
    let unwanted = if busy { unwanted_from(tx, me, &state.assigned)? } else { None };
    // Only between turns or model requests, when no command that it waits for is cut with it.
    let can_pause = !busy || (state.under_way.is_empty() && !state.requests.is_empty());
    let stuck = if wanted && can_pause { places::stuck_from(tx)? } else { None };
    let stuck = stuck.map(|time| if state.background > 0 { time + config.sleep_after } else { time });
    for time in unwanted.into_iter().chain(stuck) {
        if time <= tx.now {
            return Ok(false);
        }
        decision.again_by(time);
    }
    answer_questions(tx, state, if wanted { Duration::ZERO } else { config.approval_wait }, decision)?;
    let is_idle = !busy && state.requests.is_empty() && between_turns(tx, me, state, &config, wanted, decision)?;
    if is_idle && *state.profile != profile(tx, me)? {
        return Ok(false);
    }
    // One batch waits for a turn at a time. One that has failed many times keeps its turn to itself, so that a
    // crash is blamed on the right message.
    let takes_mail = state.ready
        && !batches.contains(&ledger::State::Handed)
        && (batches.is_empty() || !mail::handed(tx, me.id)?.iter().any(|delivery| delivery.failed_attempts > 1));
    let delivered = takes_mail && deliver(tx, caller, state, !state.in_turn && batches.is_empty(), decision)?;
    if is_idle && !delivered {
        if mail::pending(tx, me.id)? == 0 {
            approvals::forget_answers(tx, me.id)?;
        }
        let sleep_at = state.idle_since + config.sleep_after;
        if sleep_at <= tx.now || wanted {
            return Ok(false);
        }
        decision.again_by(sleep_at);
    }
    // After the mail, which so joins the very next request.
    admit_requests(tx, caller, state, decision)?;
    let in_doubt = failures::state_in_doubt(tx, me.id).filter(|_| busy || delivered).filter(|_| !state.answered);
    let activity = match () {
        () if let Some(state) = in_doubt => state,
        () if !state.questions.is_empty() => BotState::WaitingForApproval,
        () if state.retrying => BotState::Retrying,
        () if busy || delivered || state.background > 0 => BotState::Working,
        () => BotState::Idle,
    };
    presence::report(tx, me, Some(activity)).map(|()| true)
}

/// A crew at its cap never gets here. Just under it, a bot's subagents go one at a time, so that each bot passes the
/// cap by at most one request.
fn admit_requests(tx: &Tx, caller: &Caller, state: &mut State, decision: &mut Decision) -> Result<()> {
    let left = if state.requests.is_empty() { None } else { spend::left_today(tx, caller.crew())? };
    for (id, since) in std::mem::take(&mut state.requests) {
        let has_room = left.is_none_or(|left| left > state.under_way.len() as f64 * state.dearest_usd);
        if has_room || since + COST_WITHIN <= tx.now {
            state.under_way.push(id.clone());
            decision.commands.push(Command::Proceed(id));
        } else {
            decision.again_by(since + COST_WITHIN);
            state.requests.push((id, since));
        }
    }
    Ok(())
}

fn answer_questions(tx: &Tx, state: &mut State, wait: Duration, decision: &mut Decision) -> Result<()> {
    for question in std::mem::take(&mut state.questions) {
        let give_up_at = question.since + wait;
        let unanswered = || (give_up_at <= tx.now).then(|| Ruling::Deny(UNANSWERED.into()));
        match approvals::take_ruling(tx, question.approval)?.or_else(unanswered) {
            Some(ruling) => decision.commands.push(Command::Answer { question: question.id, ruling }),
            None => {
                decision.again_by(give_up_at);
                state.questions.push(question);
            }
        }
    }
    approvals::set_blocking(tx, state.run, state.questions.iter().map(|question| question.approval).collect());
    Ok(())
}

/// Chases the tasks that the bot has left lying. Returns whether it is idle, with no turn about to start by itself.
fn between_turns(
    tx: &Tx,
    me: &Run,
    state: &State,
    config: &Config,
    wanted: bool,
    decision: &mut Decision,
) -> Result<bool> {
    let follow_up = if state.follow_up_due { FOLLOW_UP_WITHIN } else { Duration::ZERO };
    // Such as a server that a finished task has left running.
    let leftovers = state.background > 0 && tasks::working_on(tx, me.id)?.is_none();
    let background = match state.background {
        0 => Duration::ZERO,
        _ if leftovers && wanted => config.sleep_after.min(LEFTOVERS_GRACE),
        _ => config.sleep_after,
    };
    let quiet_from = state.idle_since + follow_up + background;
    if quiet_from > tx.now {
        decision.again_by(quiet_from);
        return Ok(false);
    }
    stalls::chase(tx, me, if state.background > 0 { Pause::Background } else { Pause::TurnEnded(&state.last_words) })?;
    Ok(state.background == 0 || leftovers)
}

/// Returns whether there was any mail.
fn deliver(tx: &Tx, caller: &Caller, state: &mut State, opens_turn: bool, decision: &mut Decision) -> Result<bool> {
    let carrier = Carrier::new(CallId::fresh());
    let Some(batch) = courier::hand_out(tx, caller, &carrier, limits::WHOLE_MESSAGE_BYTES)? else { return Ok(false) };
    if opens_turn {
        (state.about, state.assigned) = (Vec::new(), Vec::new());
    }
    for &id in &batch.tasks {
        let task = tasks::task(tx, Filter::Everything, id)?;
        state
            .assigned
            .extend(task.filter(|task| task.assignee == state.run && task.status == TaskStatus::Open).map(|_| id));
    }
    state.about.extend(batch.tasks);
    state.note_from = if state.about.is_empty() { task_behind_notes(tx, caller.run())? } else { None };
    state.step(tx, WatchKind::Mail, &batch.text)?;
    decision.commands.push(Command::Deliver(Delivery { batch: carrier.call, text: batch.text, task: None }));
    Ok(true)
}

/// For a run with no task, whose mail is all notes that one crewmate sent in the course of one task. Such work is within
/// that chain's budget.
fn task_behind_notes(tx: &Tx, me: &Run) -> Result<Option<TaskId>> {
    let notes = mail::handed(tx, me.id)?;
    let Some((first, sender)) = notes.first().and_then(|first| Some((first.message, first.sender?))) else {
        return Ok(None);
    };
    let are_alike = notes.iter().all(|note| note.kind == MessageKind::Note && note.sender == Some(sender));
    if !are_alike || crews::run(tx, sender)?.is_owner() || tasks::working_on(tx, me.id)?.is_some() {
        return Ok(None);
    }
    Ok(tasks::only_task(tx, sender)?.filter(|task| task.message < first).map(|task| task.id))
}

/// When a turn about these tasks is to be cut, because nobody waits for it any more.
/// A turn about a task that had already ended is never cut.
fn unwanted_from(tx: &Tx, me: &Run, assigned: &[TaskId]) -> Result<Option<Time>> {
    if assigned.is_empty() || tasks::working_on(tx, me.id)?.is_some() {
        return Ok(None);
    }
    let mut latest = None;
    for &id in assigned {
        let task = tasks::task(tx, Filter::Everything, id)?;
        latest = latest.max(task.and_then(|task| cut_time(task.status, task.deadline, tx.now)));
    }
    Ok(latest)
}

fn cut_time(status: TaskStatus, deadline: Time, now: Time) -> Option<Time> {
    match status {
        TaskStatus::Cancelled => Some(now),
        TaskStatus::Expired => Some(deadline + EXPIRY_GRACE),
        TaskStatus::Open | TaskStatus::Done | TaskStatus::Failed => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expired_task_has_ten_minutes_and_a_cancelled_one_has_none() {
        let cut = |status| cut_time(status, Time(1000), Time(2000)).map(|time| time.0);
        let statuses = [TaskStatus::Cancelled, TaskStatus::Expired, TaskStatus::Done];
        assert_eq!(statuses.map(cut), [Some(2000), Some(601_000), None]);
    }
}
