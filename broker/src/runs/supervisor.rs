//! One supervisor a run: it starts a process when there is mail, one at a time, whatever the engine.

use std::collections::HashSet;
use std::fs::File;
use std::sync::Arc;

use crewline_shared::home::Home;
use crewline_shared::ids::CallId;
use crewline_shared::protocol::{BotState, MailMode, MessageKind};
use crewline_shared::time::Time;
use tokio::task::{JoinHandle, JoinSet};

use super::failures::Outcome;
use super::places::{self, Turn};
use super::setup::Readiness;
use super::stalls::{self, Pause};
use super::{Process, RUNS, clearing_up, disconnect, failures, has_process, prepare_start, session, setup, terminal};
use crate::context::Context;
use crate::crews::{self, Run, presence};
use crate::db::{AFTER_FAULT, Durability, Filter, RunId, Signal, Tx};
use crate::engines::{Cause, Driver, Start};
use crate::error::{Result, keep_refusal};
use crate::{approvals, courier, mail, tasks};

/// What a supervisor does next.
enum Next {
    /// The run has ended.
    Return,
    Sleep(Signal),
    /// Wait for a place.
    Queue(Signal, Option<Time>),
    /// Wait until `crewline run` lets go of this lock.
    LeaveToTerminal(CallId, Signal),
    Start(Box<Start>),
}

/// Returns once the broker is stopping and every process has ended.
pub async fn supervise_all(context: Context, driver: impl Driver) {
    let (mut supervisors, mut known) = (JoinSet::new(), HashSet::new());
    let (mut clearers, mut ending) = (JoinSet::new(), HashSet::new());
    let list = |tx: &Tx| Ok((crews::unfinished_runs(tx, Filter::Everything)?, tx.signal(RUNS)));
    let watch = async {
        while let Ok((runs, changed)) = context.db.insist(Durability::Unsynced, list).await {
            for run in runs.iter().filter(|run| run.is_supervised() && known.insert(run.id)) {
                supervisors.spawn(
                    Supervisor { context: context.clone(), driver: driver.clone(), run: run.id, terminal: None }
                        .supervise(),
                );
            }
            for run in runs.iter().filter(|run| !run.is_live() && ending.insert(run.id)) {
                clearers.spawn(clearing_up::run(context.clone(), run.id));
            }
            let unfinished: HashSet<RunId> = runs.iter().map(|run| run.id).collect();
            [&mut known, &mut ending].into_iter().for_each(|ids| ids.retain(|id| unfinished.contains(id)));
            while supervisors.try_join_next().or_else(|| clearers.try_join_next()).is_some() {}
            changed.fired().await;
        }
    };
    context.stopping.run_until_cancelled(watch).await;
    drop(clearers);
    while supervisors.join_next().await.is_some() {}
}

struct Supervisor<D> {
    context: Context,
    run: RunId,
    driver: D,
    /// Ends when `crewline run` lets go of this lock.
    terminal: Option<(CallId, JoinHandle<()>)>,
}

impl<D: Driver> Supervisor<D> {
    async fn supervise(mut self) {
        let stopping = self.context.stopping.clone();
        while !stopping.is_cancelled() {
            match self.step().await {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    tracing::warn!("bot {} pauses after {}", self.run.0, error.for_log());
                    stopping.run_until_cancelled(tokio::time::sleep(AFTER_FAULT)).await;
                }
            }
        }
    }

    /// False once the run has ended.
    async fn step(&mut self) -> Result<bool> {
        let (context, run, home) = (&self.context, self.run, self.context.home.clone());
        // Boxed, so that a sleeping bot does not carry the memory of a running one.
        let outcome = match context.db.unsynced(move |tx| plan(tx, &home, run)).await? {
            Next::Return => return Ok(false),
            Next::Sleep(signal) => {
                context.stopping.run_until_cancelled(signal.fired()).await;
                return Ok(true);
            }
            Next::Queue(signal, until) => {
                context.stopping.run_until_cancelled(context.db.sleep(signal, until)).await;
                return Ok(true);
            }
            Next::LeaveToTerminal(lock, signal) => return self.wait_for_terminal(lock, signal).await.map(|()| true),
            Next::Start(start) => Box::pin(self.run_process(*start)).await?,
        };
        let cause = outcome.failure.as_ref().map_or("Quiet", |failure| failure.cause.into());
        tracing::info!("the process of bot {} ended: {cause}", run.0);
        context.db.synced(move |tx| failures::process_ended(tx, run, outcome)).await.map(|()| true)
    }

    async fn run_process(&self, start: Start) -> Result<Outcome> {
        let (context, run) = (&self.context, self.run);
        let readiness = context.stopping.run_until_cancelled(setup::before_start(context, run, &start)).await;
        let remark = match keep_refusal(readiness.unwrap_or(Ok(Readiness::Interrupted)))? {
            Ok(Readiness::Ready(remark)) => remark,
            Ok(Readiness::Interrupted) => return Ok(Outcome::default()),
            Err(why) => return Ok(Outcome { failure: Some(Cause::Misconfigured.because(why)), ..Outcome::default() }),
        };
        session::run(context, &self.driver, run, start, remark).await
    }

    async fn wait_for_terminal(&mut self, lock: CallId, signal: Signal) -> Result<()> {
        let (path, run) = (self.context.home.terminal_lock(lock), self.run);
        self.terminal.take_if(|(watched, _)| *watched != lock);
        let (_, released) = self.terminal.get_or_insert_with(|| {
            let wait =
                move || drop(File::open(&path).and_then(|file| file.lock()).and_then(|()| std::fs::remove_file(&path)));
            (lock, tokio::task::spawn_blocking(wait))
        });
        tokio::select! {
            _ = released => {
                self.terminal = None;
                self.context.db.synced(move |tx| terminal::detach(tx, run, lock)).await
            }
            () = signal.fired() => Ok(()),
            () = self.context.stopping.cancelled() => Ok(()),
        }
    }
}

/// For when the run has no process.
fn plan(tx: &Tx, home: &Home, id: RunId) -> Result<Next> {
    let run = crews::run(tx, id)?;
    let next = choose(tx, home, &run)?;
    let (process, activity) = match &next {
        Next::Start(start) => {
            (Some(Arc::new(start.profile.clone())), failures::state_in_doubt(tx, id).or(Some(BotState::Working)))
        }
        Next::Queue(..) => (None, Some(BotState::Queued)),
        Next::Return | Next::Sleep(_) | Next::LeaveToTerminal(..) => (None, places::leave(tx, id).map(|()| None)?),
    };
    if process.is_some() || has_process(tx, id) {
        tx.remember(id.0, Process(process));
        crews::wake(tx, id);
    }
    approvals::set_blocking(tx, id, Vec::new());
    if !matches!(next, Next::LeaveToTerminal(..)) {
        presence::report(tx, &run, activity)?;
    }
    Ok(next)
}

fn choose(tx: &Tx, home: &Home, run: &Run) -> Result<Next> {
    let signal = || crews::next_change(tx, run.id);
    if !run.is_live() {
        return Ok(Next::Return);
    }
    if let Some(lock) = run.terminal {
        return Ok(Next::LeaveToTerminal(lock, signal()));
    }
    disconnect(tx, run, None)?;
    if presence::hold(run, &crews::crew(tx, run.crew)?, tx.now).is_some() || tasks::is_off_duty(tx, run)? {
        return Ok(Next::Sleep(signal()));
    }
    if !run.gets_mail(MailMode::TaskPerProcess) {
        stalls::chase(tx, run, Pause::NoProcess)?;
    } else if !drop_mail_before_next_task(tx, run)? {
        crews::wake(tx, run.id);
        return Ok(Next::Sleep(signal()));
    }
    if !mail::has_waiting(tx, run.id, true)? {
        return Ok(Next::Sleep(signal()));
    }
    if run.can(|engine| engine.has_conversation)
        && let Turn::Queued(until) = places::take(tx, run)?
    {
        return Ok(Next::Queue(signal(), until));
    }
    Ok(Next::Start(Box::new(prepare_start(tx, home, run)?)))
}

/// Only a running program can read a result, and the one that asked for it has exited.
/// Returns false if there is more of it than one slice can take.
fn drop_mail_before_next_task(tx: &Tx, run: &Run) -> Result<bool> {
    const WHY: &str = "the program that it was for has exited";
    while let Some(delivery) = mail::first_waiting(tx, run.id)?.filter(|next| next.kind != MessageKind::Task) {
        match delivery.sender {
            Some(_) => courier::give_up(tx, run, &delivery, WHY)?,
            None => mail::withdraw(tx, delivery.message, run, WHY)?,
        }
        if tx.slice_is_over() {
            return Ok(false);
        }
    }
    Ok(true)
}
