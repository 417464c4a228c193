//! What a run is doing, and what holds it up.

use std::sync::Weak;

use crewline_shared::protocol::{BotState, EventKind, MailMode, Presence};
use crewline_shared::time::Time;

use super::{Crew, Run, hold_ups};
use crate::db::Tx;
use crate::error::Result;
use crate::events;

/// Why this run is given no mail just now, if it is not.
pub fn hold(run: &Run, crew: &Crew, now: Time) -> Option<Presence> {
    let own = run.hold.clone().filter(|hold| hold.until.is_none_or(|until| until > now));
    let paused = crew.paused_since.map(|_| plain(BotState::Paused));
    let spends = run.can(|engine| engine.reports_spend);
    let capped = crew.capped_until.filter(|&until| spends && until > now);
    let capped = capped.map(|until| Presence { until: Some(until), ..plain(BotState::OverBudget) });
    match own {
        Some(own) if own.state == BotState::Stopped => Some(own),
        own => paused.or(capped).or(own),
    }
}

pub fn is_stopped(run: &Run) -> bool {
    run.hold.as_ref().is_some_and(|hold| hold.state == BotState::Stopped)
}

/// `activity` is what the run is doing, if anything.
pub fn of(run: &Run, crew: &Crew, activity: Option<BotState>, now: Time) -> Presence {
    let inactive = if run.gets_mail(MailMode::Pulled) { BotState::Away } else { BotState::Asleep };
    hold(run, crew, now).unwrap_or_else(|| plain(activity.unwrap_or(inactive)))
}

pub fn plain(state: BotState) -> Presence {
    Presence { state, until: None, reason: None }
}

/// What a sender is told about the receiver.
pub fn outlook(handle: &str, presence: &Presence) -> String {
    let when = match presence.state {
        BotState::Working => "gets it as soon as it can",
        BotState::Idle => "gets it now",
        BotState::Asleep => "is being woken",
        BotState::Away => "gets it when it next checks its mail",
        BotState::Retrying | BotState::OutOfQuota | BotState::OverBudget => "gets it then",
        BotState::WaitingForApproval => "gets it after that",
        BotState::Queued => "gets it once there is room for its process",
        BotState::LoggedOut => "gets it once the owner has logged in",
        BotState::Stopped if presence.until.is_some() => "tries again then",
        BotState::Paused | BotState::Stopped => "gets it once the owner lets it run again",
    };
    format!("@{handle} is {presence} and {when}.")
}

/// What a run's process last reported, and when.
#[derive(Clone, Default)]
struct Reported(Option<(BotState, Time)>);

/// The calls that wait for a run's mail. Each holds its marker, so one that is dropped stops counting at once.
#[derive(Clone, Default)]
struct Listeners(Vec<Weak<()>>);

pub fn reported(tx: &Tx, run: &Run) -> Option<(BotState, Time)> {
    tx.recall::<Reported>(run.id.0).0
}

/// `None` for a run that has no process.
pub fn report(tx: &Tx, run: &Run, state: Option<BotState>) -> Result<()> {
    let before = reported(tx, run).map(|(state, _)| state);
    tx.remember(run.id.0, Reported(state.map(|state| (state, tx.now))));
    if before == state {
        return Ok(());
    }
    if [before, state].into_iter().flatten().any(holds_work_up) {
        hold_ups::changed(tx, run.crew);
    }
    record_state(tx, run, state.unwrap_or(BotState::Asleep))
}

/// Whether the deadlines of a run in this state stand still. The owner's own stop and pause are dealt with elsewhere.
pub fn holds_work_up(state: BotState) -> bool {
    use BotState::*;
    match state {
        WaitingForApproval | Queued | Retrying | OutOfQuota | LoggedOut | OverBudget => true,
        Working | Idle | Asleep | Away | Paused | Stopped => false,
    }
}

pub fn activity(tx: &Tx, run: &Run) -> Option<BotState> {
    if run.gets_mail(MailMode::Pulled) {
        tx.recall::<Listeners>(run.id.0).0.iter().any(|marker| marker.strong_count() > 0).then_some(BotState::Idle)
    } else {
        reported(tx, run).map(|(state, _)| state)
    }
}

/// A run that pulls its mail is idle, and not away, for as long as a waiting call holds `marker`.
pub fn add_listener(tx: &Tx, run: &Run, marker: &Weak<()>) -> Result<()> {
    let Listeners(mut markers) = tx.recall(run.id.0);
    if !run.gets_mail(MailMode::Pulled) || markers.iter().any(|known| known.ptr_eq(marker)) {
        return Ok(());
    }
    markers.retain(|known| known.strong_count() > 0);
    let was_away = markers.is_empty();
    markers.push(marker.clone());
    tx.remember(run.id.0, Listeners(markers));
    if was_away { record_state(tx, run, BotState::Idle) } else { Ok(()) }
}

/// For the event log: a waiting call has dropped its marker.
pub fn listener_left(tx: &Tx, run: &Run) -> Result<()> {
    if tx.recall::<Listeners>(run.id.0).0.is_empty() || activity(tx, run).is_some() {
        return Ok(());
    }
    tx.remember(run.id.0, Listeners::default());
    record_state(tx, run, BotState::Away)
}

fn record_state(tx: &Tx, run: &Run, state: BotState) -> Result<()> {
    events::record(tx, EventKind::StateChanged, run.subject(), state.into())
}

#[cfg(test)]
mod tests {
    use crewline_shared::ids::CallId;
    use crewline_shared::protocol::Engine;

    use super::*;
    use crate::crews::Stage;
    use crate::db::{CrewId, MemberId, RunId};

    fn run(engine: Engine) -> Run {
        let (id, member, crew, engine) = (RunId(1), MemberId(1), CrewId(1), Some(engine));
        Run {
            id,
            member,
            crew,
            handle: "bot".into(),
            name: "Bot".into(),
            engine,
            hold: None,
            terminal: None,
            change: None,
            duty: None,
            has_worktree: false,
            stage: Stage::Live,
        }
    }

    fn crew() -> Crew {
        Crew {
            id: CrewId(1),
            name: "Crew".into(),
            max_hops: 4,
            note_budget: 20,
            sends_per_minute: 600,
            daily_cap_usd: 50.0,
            chain_budget_usd: 0.0,
            paused_since: None,
            capped_until: None,
            specs: false,
            file: None,
        }
    }

    #[test]
    fn a_hold_lasts_until_its_end_and_the_owners_stop_comes_first() {
        let state = |bot: &Run, crew: &Crew, now| of(bot, crew, None, Time(now)).state;
        let held = |state, until| Run { hold: Some(Presence { until, ..plain(state) }), ..run(Engine::Claude) };
        let (paused, capped) =
            (Crew { paused_since: Some(Time(0)), ..crew() }, Crew { capped_until: Some(Time(5)), ..crew() });

        let waiting = held(BotState::OutOfQuota, Some(Time(5)));
        assert_eq!(
            [4, 5, 6].map(|now| state(&waiting, &crew(), now)),
            [BotState::OutOfQuota, BotState::Asleep, BotState::Asleep]
        );
        assert_eq!(state(&waiting, &paused, 0), BotState::Paused);
        assert_eq!(state(&held(BotState::Stopped, None), &paused, 0), BotState::Stopped);

        let headless = run(Engine::Claude);
        assert_eq!(
            [4, 5, 6].map(|now| state(&headless, &capped, now)),
            [BotState::OverBudget, BotState::Asleep, BotState::Asleep]
        );
        assert_eq!(hold(&headless, &capped, Time(0)).unwrap().until, Some(Time(5)));
        assert_eq!(state(&Run { terminal: Some(CallId::fresh()), ..headless }, &capped, 0), BotState::OverBudget);
        assert_eq!(state(&run(Engine::External), &capped, 0), BotState::Away);
        assert_eq!(outlook("bot", &plain(BotState::Idle)), "@bot is idle and gets it now.");
    }
}
