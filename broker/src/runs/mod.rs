//! Which run starts when, and the one supervisor for every engine.
//!
//! While a broker runs, a token is cleared only by the operations in this file, each named for what it means.

mod clearing_up;
pub mod consent;
pub mod deadlines;
mod duties;
mod failures;
pub mod places;
mod policy;
pub mod proof;
mod session;
mod setup;
mod sql;
mod stalls;
mod state;
mod supervisor;
pub mod terminal;
pub mod trial;
mod upkeep;
pub mod work;

use std::path::PathBuf;
use std::sync::Arc;

use crewline_shared::home::Home;
use crewline_shared::ids::{MessageId, Secret};
use crewline_shared::protocol::{BotState, Duty, EventKind};
pub use supervisor::supervise_all;
use uuid::Uuid;

use crate::context::{Context, off_thread};
use crate::courier::ledger;
use crate::crews::{self, Run, Stage, presence};
use crate::db::{CrewId, Filter, RunId, Topic, Tx, Wait};
use crate::engines::{Profile, Start};
use crate::error::{Error, Result};
use crate::host::process;
use crate::tasks::{self, Side};
use crate::text::block_quote;
use crate::workspaces::Site;
use crate::{approvals, auth, events, mail, spend};

/// A run was added, or has begun to end.
const RUNS: Topic = Topic("runs", 0);

/// The settings of the process that the broker has of this run's, if it has one.
#[derive(Clone, Default)]
struct Process(Option<Arc<Profile>>);

/// The notice that last told a fresh conversation of its open tasks.
#[derive(Clone, Copy, Default)]
struct Briefing(Option<MessageId>);

pub fn has_process(tx: &Tx, run: RunId) -> bool {
    tx.recall::<Process>(run.0).0.is_some()
}

/// Whether the run's process is busy, and so keeps settings that have changed since it started.
pub fn has_earlier_settings(tx: &Tx, run: &Run) -> Result<bool> {
    let is_busy = presence::activity(tx, run) != Some(BotState::Idle);
    let Some(old) = tx.recall::<Process>(run.id.0).0.filter(|_| is_busy) else { return Ok(false) };
    Ok(auth::has_token(tx, run.id)? && old.bot != profile(tx, run)?.bot)
}

/// Lifts a hold that the broker set after a failure. The owner's own stop stands.
pub fn try_again(tx: &Tx, bot: &Run) -> Result<()> {
    let is_the_brokers = bot.hold.as_ref().is_some_and(|hold| hold.state != BotState::Stopped || hold.reason.is_some());
    if is_the_brokers { crews::set_hold(tx, bot, None) } else { Ok(()) }
}

/// For when the login may have been mended.
pub fn try_login_again(tx: &Tx, crews: Filter<CrewId>) -> Result<()> {
    let mut bots = crews::bots(tx, crews)?;
    bots.retain(|bot| bot.hold.as_ref().is_some_and(|hold| hold.state == BotState::LoggedOut));
    bots.iter().try_for_each(|bot| try_again(tx, bot))
}

/// Has a new run supervised, if its engine needs that.
pub fn added(tx: &Tx) {
    tx.wake(RUNS);
}

/// Ends the process that the broker runs for this run, if there is one: its token stops working at once, and
/// its supervisor sees that. The run goes on in its next process. One in a terminal is the owner's, and is left alone.
pub fn stop_process(tx: &Tx, run: &Run, cause: &str) -> Result<()> {
    if !run.is_supervised() || run.in_terminal() || !auth::has_token(tx, run.id)? {
        return Ok(());
    }
    auth::set_token(tx, run.id, None)?;
    crews::wake(tx, run.id);
    events::record(tx, EventKind::StateChanged, run.subject(), &format!("its process is ended: {cause}"))
}

/// `stop_process` for each run of the bot.
pub fn stop_processes(tx: &Tx, bot: &Run, cause: &str) -> Result<()> {
    crews::runs_of(tx, bot.member)?.iter().try_for_each(|run| stop_process(tx, run, cause))
}

/// For a run whose process or client has gone: its token stops working, and its unconfirmed mail waits for
/// the next. With a problem, that mail has had a failed attempt.
fn disconnect(tx: &Tx, run: &Run, problem: Option<&str>) -> Result<()> {
    auth::set_token(tx, run.id, None)?;
    ledger::return_unconfirmed(tx, run, problem, false)
}

/// A token for an external bot's next client, which has none of what the last one was shown.
pub fn replace_token(tx: &Tx, run: &Run) -> Result<Secret> {
    disconnect(tx, run, Some("its token was replaced before the mail was confirmed"))?;
    mail::start_waiting_mail_over(tx, run.id)?;
    crews::wake(tx, run.id);
    auth::issue_token(tx, run.id)
}

/// Ends a run for good. It takes no call from now on. `clearing_up` then tells everyone who waits for it,
/// and tidies its folders, whatever becomes of the caller or of this broker.
pub fn end(tx: &Tx, run: &Run) -> Result<()> {
    disconnect(tx, run, None)?;
    approvals::withdraw_all(tx, run, None)?;
    crews::set_stage(tx, run.id, Stage::Ending)?;
    events::wake_watchers(tx, run.id);
    crews::wake(tx, run.id);
    tx.wake(RUNS);
    Ok(())
}

/// Ready once a run that was ended has been cleared up.
pub fn cleared_up(tx: &Tx, run: RunId) -> Result<Wait<()>> {
    Ok(ready_if(tx, run, crews::run(tx, run)?.stage == Stage::Ended))
}

pub fn process_gone(tx: &Tx, run: RunId) -> Result<Wait<()>> {
    Ok(ready_if(tx, run, !has_process(tx, run)))
}

/// Returns once the run has no process, not even one that an earlier broker is still ending.
pub async fn wait_until_gone(context: &Context, run: RunId) -> Result<()> {
    context
        .db
        .wait(move |tx| Ok(ready_if(tx, run, !has_process(tx, run) && !crews::run(tx, run)?.in_terminal())))
        .await?;
    let private = private_folder(&context.home, run);
    off_thread(move || {
        process::wait_for_keeper(&private);
        Ok(())
    })
    .await
}

/// Ready once a process that was stopped has gone. Its successor has a token, which it has lost.
pub fn stopped_process_gone(tx: &Tx, run: RunId) -> Result<Wait<()>> {
    Ok(ready_if(tx, run, !has_process(tx, run) || auth::has_token(tx, run)?))
}

fn ready_if(tx: &Tx, run: RunId, ready: bool) -> Wait<()> {
    if ready { Wait::Ready(()) } else { Wait::Pending(crews::next_change(tx, run), None) }
}

/// The run will remember nothing, so it is told of its open tasks, and gets half-read mail from the start.
pub fn fresh_conversation(tx: &Tx, run: &Run) -> Result<()> {
    crews::set_conversation(tx, run.id, None)?;
    withdraw_briefing(tx, run)?;
    approvals::forget_answers(tx, run.id)?;
    tasks::forget_reminders(tx, run.id)?;
    mail::start_waiting_mail_over(tx, run.id)?;
    let oldest = |side| tasks::open_tasks(tx, run.id, side, MessageId(0), 1);
    if !oldest(Side::Requested)?.is_empty() || tasks::has_received_any(tx, run.id)? {
        let listing = block_quote(&tasks::listing::short(tx, run)?);
        let text = "This is a fresh conversation, and you have open tasks; my_tasks with a role gives them in full.";
        tx.remember(run.id.0, Briefing(Some(mail::notice(tx, run, None, &format!("{text}\n{listing}"))?)));
    }
    Ok(())
}

/// Takes back `fresh_conversation`.
fn return_to_conversation(tx: &Tx, run: &Run, conversation: Uuid) -> Result<()> {
    crews::set_conversation(tx, run.id, Some(conversation))?;
    mail::start_waiting_mail_over(tx, run.id)?;
    withdraw_briefing(tx, run)
}

fn is_briefing(tx: &Tx, run: &Run, message: MessageId) -> bool {
    tx.recall::<Briefing>(run.id.0).0 == Some(message)
}

/// One that is still unread may quote a task that has ended since.
fn withdraw_briefing(tx: &Tx, run: &Run) -> Result<()> {
    match tx.recall::<Briefing>(run.id.0).0 {
        Some(notice) if mail::is_waiting(tx, notice, run.id)? => {
            mail::withdraw(tx, notice, run, "withdrawn: it is out of date")
        }
        _ => Ok(()),
    }
}

/// For a broker that starts. The processes of the last one have ended with it.
pub async fn recover(context: &Context) -> Result<()> {
    let recovering = context.db.synced(|tx| {
        deadlines::broker_starts(tx)?;
        for run in crews::unfinished_runs(tx, Filter::Everything)?
            .iter()
            .filter(|run| run.is_supervised() && !run.in_terminal())
        {
            disconnect(tx, run, None)?;
        }
        // This broker may have another login.
        try_login_again(tx, Filter::Everything)?;
        ledger::cut_off_handed(tx)
    });
    recovering.await
}

/// For generated settings and the lock of the run's process.
fn private_folder(home: &Home, run: RunId) -> PathBuf {
    home.private().join("bots").join(run.0.to_string())
}

/// Gives the run a new token, and gathers all that its next process is started from.
fn prepare_start(tx: &Tx, home: &Home, run: &Run) -> Result<Start> {
    let conversation = crews::conversation(tx, run.id)?;
    if conversation.is_none() {
        mail::start_waiting_mail_over(tx, run.id)?;
    }
    Ok(Start {
        engine: run.engine.ok_or_else(|| Error::Fault("the owner has no process".into()))?,
        token: auth::issue_token(tx, run.id)?,
        private: private_folder(home, run.id),
        profile: profile(tx, run)?,
        conversation,
        budget_usd: spend::left_today(tx, &crews::crew(tx, run.crew)?)?,
        trial: false,
    })
}

fn profile(tx: &Tx, run: &Run) -> Result<Profile> {
    let mut site = site(tx, run)?;
    let mates = if run.change.is_none() { crews::bots(tx, Filter::Only(run.crew))? } else { Vec::new() };
    for mate in mates.iter().filter(|mate| mate.id != run.id && mate.has_worktree) {
        site.mates.push(crews::workspace(tx, mate.id)?.dir);
    }
    let (crew, mut bot) = (crews::crew(tx, run.crew)?, crews::definition(tx, run.member)?);
    // They would be the hooks and instructions of the change that it reviews.
    bot.settings.repo_hooks &= run.duty != Some(Duty::Review);
    let about_changes = duties::about_changes(run, &crew, &site.crew);
    Ok(Profile { handle: run.handle.clone(), crew: crew.name, bot, site, about_changes })
}

/// Without its crewmates' folders.
pub fn site(tx: &Tx, run: &Run) -> Result<Site> {
    let (crew, bot) = (crews::crew(tx, run.crew)?, crews::definition(tx, run.member)?);
    let workspace = crews::workspace(tx, run.id)?;
    let in_pool = run.change.and(workspace.dir.file_name()).map(|name| name.to_string_lossy().into_owned());
    let name = in_pool.as_ref().unwrap_or(&run.handle);
    let mut site = Site::new(&crew.name, name, workspace, crews::setup(tx, crew.id)?, &bot.settings);
    (site.duty, site.change) = (run.duty, run.change);
    Ok(site)
}
