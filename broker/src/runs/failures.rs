//! The one policy for each cause of a failed turn or process. Every hold that it sets ends by itself.

use std::collections::HashMap;
use std::time::Duration;

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::{BotState, MessageKind, Presence, TaskStatus};
use uuid::Uuid;

use super::fresh_conversation;
use crate::courier::{self, ledger, retry};
use crate::crews::{self, Run};
use crate::db::{Filter, RunId, Tx};
use crate::engines::{Cause, Failure};
use crate::error::Result;
use crate::mail::{self, Delivery};
use crate::tasks::{self, Side};
use crate::text::preview;

/// The owner is told once something passing has failed this many turns in a row.
const TELL_AFTER: u32 = 4;
/// A bot is stopped after this many crashes in a row: enough for one bad message to die without stopping it.
const CRASHES: u32 = retry::ATTEMPTS + 2;
/// What may be spent on trying again after an unknown cause.
const RETRIES_USD: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
enum Policy {
    /// Soon, and for as long as it takes. The mail is not at fault.
    Retry(BotState),
    /// The owner is told at once. The bot tries at the time that the service names, or else now and then.
    Wait(BotState),
    /// The mail is dead once it has failed this often by itself.
    UseAttempt(u32),
    /// In a new conversation. Mail that fails that one too is dead.
    StartAfresh,
    /// After this many failures in a row, the bot's tasks fail.
    Stop(u32),
}

fn policy(cause: Cause) -> Policy {
    match cause {
        Cause::Outage => Policy::Retry(BotState::Retrying),
        Cause::RateLimit => Policy::Retry(BotState::OutOfQuota),
        Cause::OutOfQuota => Policy::Wait(BotState::OutOfQuota),
        Cause::LoggedOut => Policy::Wait(BotState::LoggedOut),
        Cause::Crashed | Cause::Unknown => Policy::UseAttempt(retry::ATTEMPTS),
        Cause::Endless => Policy::UseAttempt(2),
        Cause::Refused | Cause::ConversationRejected | Cause::ConversationLost => Policy::StartAfresh,
        Cause::FailedToStart => Policy::Stop(5),
        Cause::NotFound => Policy::Stop(10),
        Cause::Misconfigured => Policy::Stop(1),
    }
}

/// How one process went.
#[derive(Clone, Default)]
pub struct Outcome {
    /// None if it had finished, or was told to stop.
    pub failure: Option<Failure>,
    /// It got some work done, so earlier failures no longer count.
    pub progressed: bool,
    pub cost_usd: f64,
}

/// A run's failures since it last got work done.
#[derive(Clone, Default)]
struct Streak {
    counts: HashMap<Cause, u32>,
    last: Option<Failure>,
    /// What the current mail's retries have cost.
    retries_usd: f64,
    /// The conversation in whose stead a fresh one is being tried, to learn whether it is the unknown cause.
    set_aside: Option<Uuid>,
    /// How many fresh conversations have failed on nothing but the list of their open tasks.
    failed_briefings: u32,
}

/// The state that the run's next process shows until the model has answered, since it only tries whether that is over.
pub fn state_in_doubt(tx: &Tx, run: RunId) -> Option<BotState> {
    match tx.recall::<Streak>(run.0).last.filter(|last| last.until.is_none()).map(|last| policy(last.cause)) {
        Some(Policy::Wait(state)) => Some(state),
        _ => None,
    }
}

pub fn process_ended(tx: &Tx, run: RunId, Outcome { failure, progressed, cost_usd }: Outcome) -> Result<()> {
    let (run, mut streak) = (crews::run(tx, run)?, if progressed { Streak::default() } else { tx.recall(run.0) });
    match &failure {
        Some(failure) => {
            *streak.counts.entry(failure.cause).or_default() += 1;
            streak.retries_usd += if streak.last.is_some() { cost_usd } else { 0.0 };
            return_mail(tx, &run, failure, &mut streak)?;
            // A hold with no end is the owner's.
            if run.is_live() && !run.in_terminal() && run.hold.as_ref().is_none_or(|hold| hold.until.is_some()) {
                hold(tx, &run, failure, &streak)?;
            }
        }
        None => ledger::return_unconfirmed(tx, &run, None, false)?,
    }
    tx.remember(run.id.0, Streak { last: failure, ..streak });
    Ok(())
}

/// Offers the unconfirmed mail again or gives it up, and drops the conversation if that is the cause.
fn return_mail(tx: &Tx, run: &Run, Failure { cause, words, .. }: &Failure, streak: &mut Streak) -> Result<()> {
    let attempts = match policy(*cause) {
        Policy::UseAttempt(attempts) => Some(attempts),
        Policy::StartAfresh if *cause != Cause::ConversationLost => Some(2),
        _ => None,
    };
    let handed = mail::handed(tx, run.id)?;
    // Only a turn that ended by itself has surely saved its mail. After a crash, mail is repeated in full.
    ledger::return_unconfirmed(tx, run, attempts.map(|_| words.as_str()), *cause != Cause::Crashed)?;
    // Mail that has failed goes alone, so the blame is sure only then.
    let alone = if let [only] = &handed[..] { Some(only) } else { None };
    if let Some((delivery, attempts)) = alone.zip(attempts) {
        let failed = delivery.failed_attempts + 1;
        let mut is_last = failed >= retry::ATTEMPTS || failed.min(streak.counts[cause]) >= attempts;
        if *cause == Cause::Unknown {
            is_last = try_another_conversation(tx, run, failed, streak)?;
        }
        if is_last {
            give_up(tx, run, delivery, &format!("{failed} attempts failed; the last time, {words}"))?;
            streak.retries_usd = 0.0;
        }
    }
    if policy(*cause) != Policy::StartAfresh {
        return Ok(());
    }
    // Each fresh conversation has a new briefing, so that never runs out of attempts.
    streak.failed_briefings += u32::from(alone.is_some_and(|only| super::is_briefing(tx, run, only.message)));
    if streak.failed_briefings < 2 {
        return fresh_conversation(tx, run);
    }
    streak.failed_briefings = 0;
    let why =
        format!("@{} cannot go on, since even a fresh conversation fails with its open tasks: {words}", run.handle);
    for task in tasks::open_tasks(tx, run.id, Side::Assigned, MessageId(0), u32::MAX)? {
        if mail::was_offered(tx, task.message, run.id)? {
            tasks::fail(tx, &task, &why)?;
        }
    }
    mail::tell_owner(tx, run.crew, &why)?;
    fresh_conversation(tx, run)?;
    super::withdraw_briefing(tx, run)
}

/// Mail that fails for an unknown cause has its last attempt in a fresh conversation. If that fails too, the old one
/// was not the cause, and comes back. Returns whether it was that last attempt.
fn try_another_conversation(tx: &Tx, run: &Run, failed: u32, streak: &mut Streak) -> Result<bool> {
    if let Some(old) = streak.set_aside.take() {
        super::return_to_conversation(tx, run, old)?;
        return Ok(true);
    }
    // Attempts that crashes have used say nothing against the conversation.
    let is_suspect = failed + 1 == retry::ATTEMPTS && streak.counts[&Cause::Unknown] >= failed;
    if failed < retry::ATTEMPTS && (is_suspect || streak.retries_usd >= RETRIES_USD) {
        streak.set_aside = crews::conversation(tx, run.id)?;
        fresh_conversation(tx, run)?;
    }
    Ok(failed >= retry::ATTEMPTS)
}

/// A reminder that can never be read would be followed by another, so its task fails too.
fn give_up(tx: &Tx, run: &Run, delivery: &Delivery, why: &str) -> Result<()> {
    if mail::is_waiting(tx, delivery.message, run.id)? {
        courier::give_up(tx, run, delivery, why)?;
    }
    let about = delivery.task.filter(|_| delivery.kind == MessageKind::Notice);
    match about.map(|id| tasks::task(tx, Filter::Only(run.crew), id)).transpose()?.flatten() {
        Some(task) if task.assignee == run.id && task.status == TaskStatus::Open => {
            tasks::fail(tx, &task, &format!("@{} cannot go on with it: {why}", run.handle))
        }
        _ => Ok(()),
    }
}

fn hold(tx: &Tx, run: &Run, failure: &Failure, streak: &Streak) -> Result<()> {
    let (in_a_row, words) = (streak.counts[&failure.cause], preview(&failure.words, 300));
    let hold = |state, until| {
        crews::set_hold(tx, run, Some(Presence { state, until: Some(until), reason: Some(words.clone()) }))
    };
    // Another of the bot's runs may just have met the same.
    let is_known = run.hold.as_ref().is_some_and(|hold| policy(failure.cause) == Policy::Wait(hold.state));
    let tell = |text: String| match is_known && run.change.is_some() {
        true => Ok(()),
        false => mail::tell_owner(tx, run.crew, &format!("@{} {text}", run.handle)),
    };
    let soon = tx.now + retry::back_off(in_a_row);
    match policy(failure.cause) {
        Policy::Retry(state) => {
            hold(state, soon)?;
            if in_a_row == TELL_AFTER {
                tell(format!("cannot reach its model, and keeps trying: {words}"))
            } else {
                Ok(())
            }
        }
        Policy::Wait(state) => {
            let until = failure.until.filter(|&until| until > soon);
            hold(
                state,
                until.unwrap_or(tx.now + doubling(Duration::from_secs(2), in_a_row - 1, Duration::from_mins(10))),
            )?;
            let state = crews::presence::plain(state);
            match (until, &failure.advice) {
                (Some(until), _) => tell(format!("is {state} until {until} ({words}). Its mail waits until then.")),
                // A limit that is about to end is no news.
                (None, _) if in_a_row != if failure.until.is_some() { TELL_AFTER } else { 1 } => Ok(()),
                (None, advice) => tell(format!(
                    "is {state} ({words}), and its mail waits.{} It tries again by itself, or at once with `crewline bot start {}`.",
                    advice.as_ref().map_or(String::new(), |advice| format!(" {advice}")),
                    crews::address_for_owner(tx, run)?
                )),
            }
        }
        Policy::Stop(limit) if in_a_row >= limit => {
            let times = if limit > 1 { format!("it failed to start {in_a_row} times; ") } else { String::new() };
            let is_news = in_a_row == limit || streak.last.as_ref() != Some(failure);
            stop(tx, run, &format!("{times}{}", failure.words), in_a_row - limit, is_news)
        }
        _ if failure.cause == Cause::Crashed && in_a_row >= CRASHES => stop(
            tx,
            run,
            &format!("it failed {in_a_row} times in a row; {words}"),
            in_a_row - CRASHES,
            in_a_row == CRASHES,
        ),
        Policy::StartAfresh if in_a_row <= 2 => Ok(()),
        // The cause may lie in this change, and the hold keeps the bot's other changes waiting too.
        _ if run.change.is_some() => hold(BotState::Retrying, tx.now + retry::back_off(1)),
        Policy::UseAttempt(_) | Policy::StartAfresh | Policy::Stop(_) => hold(BotState::Retrying, soon),
    }
}

/// It is unlikely to mend soon, so everyone who waits for this run is told now.
fn stop(tx: &Tx, run: &Run, why: &str, earlier_stops: u32, is_news: bool) -> Result<()> {
    let (why, handle) = (preview(why, 2000), &run.handle);
    // The cause may lie in its change, which tells the owner.
    if run.change.is_some() {
        return tasks::fail_all_held(tx, run.id, &format!("@{handle} cannot run: {why}"));
    }
    let until = Some(tx.now + doubling(Duration::from_mins(1), earlier_stops, Duration::from_mins(30)));
    crews::set_hold(tx, run, Some(Presence { state: BotState::Stopped, until, reason: Some(why.clone()) }))?;
    tasks::fail_all_held(tx, run.id, &format!("@{handle} cannot run, and the owner has been told: {why}"))?;
    let text = format!(
        "@{handle} was stopped: {why}\nIts open tasks failed; other mail waits. It tries again by itself, or at once \
         with `crewline bot start {}`.",
        crews::address_for_owner(tx, run)?
    );
    if is_news { mail::tell_owner(tx, run.crew, &text) } else { Ok(()) }
}

fn doubling(first: Duration, times: u32, most: Duration) -> Duration {
    first.saturating_mul(2u32.saturating_pow(times)).min(most)
}
