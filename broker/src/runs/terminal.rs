//! A run in the owner's terminal. Its shim carries the mail, its hooks confirm it, and its status line tells the cost.
//!
//! A hold, such as the cap, stops mail and the turns that mail has started. It never stops what the owner types.

use std::time::Duration;

use crewline_shared::ids::{CallId, TaskId};
use crewline_shared::protocol::{BotRef, BotState, Launch, TerminalEvent, Usage};
use crewline_shared::time::Time;
use uuid::Uuid;

use super::state::warn_owner;
use super::{disconnect, fresh_conversation, prepare_start, process_gone, stop_process, try_again, work};
use crate::auth::{self, Caller, Owner, TokenHash};
use crate::context::{Context, uninterrupted};
use crate::courier::ledger::{self, Carrier};
use crate::crews::{self, presence};
use crate::db::{RunId, Tx, Wait};
use crate::engines::Totals;
use crate::error::{Result, refuse};
use crate::workspaces::SharedClone;
use crate::{courier, engines, mail, spend, tasks};

/// Claude Code's inbox drops a line of over 1,048,576 characters, and JSON can make six of one byte.
const POST_BYTES: usize = 170_000;
/// An idle session takes a post within milliseconds, and drops an identical one for about this long.
const RECEIPT_WAIT: Duration = Duration::from_secs(35);
/// The report of a turn's end can be lost, so mail waits for it only this long, and then joins the turn.
const TURN_WAIT: Duration = Duration::from_secs(120);
/// The status line is run 0.3 s after a reply.
const COST_WITHIN: Duration = Duration::from_millis(1500);
/// It is also run every few seconds, so one that stays silent for this long is turned off.
const STATUS_WITHIN: Duration = Duration::from_secs(20);
const UNMETERED: &str = "it is open in a terminal whose hooks and status line do not run, so its spend could not be \
    counted there, and its mail waits until you leave. Look for disableAllHooks or allowManagedHooksOnly in Claude \
    Code's settings.";

/// What is known of the session.
#[derive(Clone, Default)]
struct Session {
    listening_since: Option<Time>,
    /// Its status line has reported.
    metered: bool,
    /// A request was made whose cost has not come yet.
    cost_due: bool,
    /// Mail started its last turn, and the owner has typed nothing since.
    woken_by_mail: bool,
    /// The tasks that its latest mail was about.
    about: Vec<TaskId>,
}

fn update(tx: &Tx, run: RunId, change: impl FnOnce(&mut Session)) {
    let mut session = tx.recall(run.0);
    change(&mut session);
    tx.remember::<Session>(run.0, session);
}

/// Ends the headless process, and says how to open the conversation. The run stays in the terminal for as
/// long as the caller holds the lock.
pub async fn attach(context: &Context, _: Owner, bot: BotRef, lock: CallId, variables: Vec<String>) -> Result<Launch> {
    let taking = context.db.synced(move |tx| {
        let run = crews::run_named(tx, &bot)?;
        if tasks::is_off_duty(tx, &run)? {
            refuse!(
                Conflict,
                "@{} is not at work, and so has no workspace. Comment on its change first.",
                run.address()
            );
        }
        if !run.can(|engine| engine.opens_in_terminal) {
            refuse!("@{} is not a claude bot, so it has no conversation to open.", run.handle);
        }
        if run.terminal.is_some_and(|held| held != lock) {
            refuse!(InTerminal, "@{} is already open in another terminal.", run.handle);
        }
        stop_process(tx, &run, "the owner opens it in a terminal")?;
        crews::set_terminal(tx, run.id, Some(lock))?;
        crews::wake(tx, run.id);
        Ok(run.id)
    });
    let (id, home) = (taking.await?, context.home.clone());
    context.db.wait(move |tx| process_gone(tx, id)).await?;
    let opening = context.db.synced(move |tx| {
        let run = crews::run(tx, id)?;
        if run.terminal != Some(lock) {
            refuse!(Conflict, "@{} was taken back before it could open.", run.handle);
        }
        disconnect(tx, &run, None)?;
        // The owner is there to see what held it up.
        try_again(tx, &run)?;
        tx.remember(id.0, Session::default());
        presence::report(tx, &run, Some(BotState::Idle))?;
        prepare_start(tx, &home, &run)
    });
    let start = opening.await?;
    if start.profile.site.change.is_none()
        && let Some(mut clone) = SharedClone::open(&context.home, &start.profile.site).await?
    {
        clone.furnish(false).await?;
    }
    engines::in_terminal(&context.home, start, variables).await
}

/// The broker has the run back.
pub(super) fn detach(tx: &Tx, id: RunId, lock: CallId) -> Result<()> {
    let run = crews::run(tx, id)?;
    if run.terminal == Some(lock) {
        crews::set_terminal(tx, id, None)?;
        tasks::forget_reminders(tx, id)?;
        disconnect(tx, &run, None)?;
        crews::wake(tx, id);
    }
    Ok(())
}

/// What a hook has seen. A turn starts on the owner's latest commits, and its own are published at its end.
pub async fn on_event(context: &Context, token: TokenHash, event: TerminalEvent) -> Result<()> {
    let ended = matches!(event, TerminalEvent::TurnEnded);
    let recording = context.db.unsynced(move |tx| record_event(tx, token, event));
    let (run, context) = (recording.await?, context.clone());
    uninterrupted(async move {
        if ended { work::publish(&context, run).await } else { work::catch_up(&context, run, false).await }
    })
    .await
}

fn record_event(tx: &Tx, token: TokenHash, event: TerminalEvent) -> Result<RunId> {
    let caller = terminal_caller(tx, token)?;
    let me = caller.run();
    let state = match event {
        TerminalEvent::TurnEnded => BotState::Idle,
        TerminalEvent::TurnStarted { batch, typed, conversation } => {
            let joins_turn = presence::activity(tx, me) == Some(BotState::Working);
            update(tx, me.id, |session| {
                session.woken_by_mail = !typed && (session.woken_by_mail || (batch.is_some() && !joins_turn));
                session.cost_due = true;
                session.about.retain(|_| !typed);
            });
            // After /clear or /resume.
            if crews::conversation(tx, me.id)?.is_some_and(|before| before != conversation) {
                fresh_conversation(tx, me)?;
            }
            crews::set_conversation(tx, me.id, Some(conversation))?;
            batch.map_or(Ok(()), |batch| ledger::confirm(tx, me, batch))?;
            BotState::Working
        }
    };
    crews::wake(tx, me.id);
    presence::report(tx, me, Some(state)).map(|()| me.id)
}

/// Counts what the conversation has cost, and returns the text of its status line.
pub fn on_cost(tx: &Tx, token: TokenHash, conversation: Uuid, cost_usd: f64) -> Result<String> {
    let caller = terminal_caller(tx, token)?;
    let (me, crew, session) = (caller.run(), caller.crew(), tx.recall::<Session>(caller.run().id.0));
    if !(cost_usd.is_finite() && cost_usd >= 0.0) {
        refuse!("A cost is an amount in US dollars.");
    }
    let own = crews::definition(tx, me.member)?.settings.env;
    let estimated = me.engine.is_some_and(|engine| engines::is_on_subscription(engine, &own));
    let totals = Totals { conversation, usage: Usage { cost_usd, ..Usage::default() }, estimated };
    let counted = spend::count_cost(tx, me, &session.about, totals)? > 0.0;
    if counted || !session.metered {
        tx.remember(me.id.0, Session { metered: true, cost_due: session.cost_due && !counted, ..session });
        crews::wake(tx, me.id);
    }
    let cap = if crew.daily_cap_usd > 0.0 { format!(" of ${:.2}", crew.daily_cap_usd) } else { String::new() };
    let held = presence::hold(me, &crews::crew(tx, me.crew)?, tx.now)
        .map_or(String::new(), |hold| format!(" · mail waits: {hold}"));
    Ok(format!("@{} · {} has spent ${:.2}{cap} today{held}", me.handle, crew.name, spend::spent_today(tx, crew)?.abs()))
}

/// Why the turn must make no further model request, if it must not.
pub fn may_go_on(tx: &Tx, token: TokenHash, asked: Time) -> Result<Wait<Option<String>>> {
    let caller = terminal_caller(tx, token)?;
    let (me, session) = (caller.run(), tx.recall::<Session>(caller.run().id.0));
    if session.woken_by_mail {
        if session.cost_due && caller.crew().daily_cap_usd > 0.0 && tx.now < asked + COST_WITHIN {
            return Ok(Wait::Pending(crews::next_change(tx, me.id), Some(asked + COST_WITHIN)));
        }
        if let Some(hold) = presence::hold(me, caller.crew(), tx.now) {
            // Its mail has been confirmed, so nothing else would wake it. A stopped turn fires no hook.
            if presence::activity(tx, me) == Some(BotState::Working) {
                mail::notice(tx, me, session.about.first().copied(), "Your last turn was cut short. Go on with it.")?;
                presence::report(tx, me, Some(BotState::Idle))?;
            }
            return Ok(Wait::Ready(Some(format!(
                "@{} is {hold}, and goes on after that. You can still type.",
                me.handle
            ))));
        }
    }
    update(tx, me.id, |session| session.cost_due = true);
    Ok(Wait::Ready(None))
}

/// The text of the next batch. One is in flight at a time, because the inbox drops a burst without a word.
pub fn next_mail(tx: &Tx, token: TokenHash, batch: CallId) -> Result<Wait<String>> {
    let caller = terminal_caller(tx, token)?;
    let me = caller.run();
    let pending = |until| Ok(Wait::Pending(crews::next_change(tx, me.id), until));
    if presence::reported(tx, me).is_none() {
        presence::report(tx, me, Some(BotState::Idle))?;
    }
    // Until now its shim did not run, as while Claude Code asks whether to trust the folder.
    let mut listening = tx.now;
    update(tx, me.id, |session| listening = *session.listening_since.get_or_insert(tx.now));
    let (state, since) = presence::reported(tx, me).unwrap_or((BotState::Idle, tx.now));
    if !mail::handed(tx, me.id)?.is_empty() {
        match state {
            BotState::Working => return pending(None),
            _ if tx.now < since + RECEIPT_WAIT => return pending(Some(since + RECEIPT_WAIT)),
            _ => ledger::return_unconfirmed(tx, me, Some("Claude Code in the terminal did not confirm it"), false)?,
        }
    }
    let (Some(sent), session) = (courier::oldest_waiting(tx, me)?, tx.recall::<Session>(me.id.0)) else {
        return pending(None);
    };
    if !session.metered {
        let give_up_at = listening + STATUS_WITHIN;
        return if tx.now < give_up_at {
            pending(Some(give_up_at))
        } else {
            warn_owner(tx, me, UNMETERED).and_then(|()| pending(None))
        };
    }
    // The last turn may have reached the cap.
    if session.cost_due && state == BotState::Idle && tx.now < since + COST_WITHIN {
        return pending(Some(since + COST_WITHIN));
    }
    if state == BotState::Working && tx.now < sent + TURN_WAIT {
        return pending(Some(sent + TURN_WAIT));
    }
    let Some(handed) = courier::hand_out(tx, &caller, &Carrier::new(batch), POST_BYTES)? else { return pending(None) };
    tx.remember(me.id.0, Session { about: handed.tasks, ..session });
    // The wait for its receipt starts now.
    presence::report(tx, me, Some(state))?;
    Ok(Wait::Ready(handed.text))
}

fn terminal_caller(tx: &Tx, token: TokenHash) -> Result<Caller> {
    let caller = auth::caller(tx, token)?;
    if !caller.run().in_terminal() {
        refuse!(Conflict, "This bot is not open in a terminal.");
    }
    Ok(caller)
}
