//! Runs the bots that the broker starts itself: one supervisor a bot, one process at a time.

pub mod claude;
mod command;
pub mod keeper;
pub mod process;

use std::collections::HashSet;
use std::fs::File;

use crewline_shared::ids::CallId;
pub use process::locate_programs;
use tokio::sync::Mutex;
use tokio::task::{JoinHandle, JoinSet};

use crate::courier::AFTER_FAULT;
use crate::error::{Result, through_faults};
use crate::model::MemberId;
use crate::service::{Bell, Ending, Run, Service};

/// What a supervisor learns from one process.
struct Report {
    ending: Ending,
    /// It got some work done, so earlier failures no longer count.
    progressed: bool,
    /// Batches that the model has although they were not confirmed.
    in_conversation: Vec<CallId>,
}

impl From<Ending> for Report {
    fn from(ending: Ending) -> Self {
        Self { ending, progressed: false, in_conversation: Vec::new() }
    }
}

/// Faults in a bot's settings. Each start shows them again, and the owner is told once.
struct Warnings {
    service: Service,
    bot: MemberId,
    given: Mutex<HashSet<String>>,
}

impl Warnings {
    async fn give(&self, warning: String) {
        let mut given = self.given.lock().await;
        if !given.contains(&warning) && self.service.warn_owner(self.bot, warning.clone()).await.is_ok() {
            given.insert(warning);
        }
    }
}

/// Returns once the broker is stopping and every bot's process has ended.
pub async fn supervise_all(service: Service) {
    let (mut supervisors, mut known) = (JoinSet::new(), HashSet::new());
    let watch = async {
        while let Ok((bots, added)) = through_faults(|| service.supervised_bots()).await {
            for bot in bots.into_iter().filter(|&bot| known.insert(bot)) {
                supervisors.spawn(Supervisor::of(service.clone(), bot).run());
            }
            added.rung().await;
        }
    };
    service.stopping().run_until_cancelled(watch).await;
    while supervisors.join_next().await.is_some() {}
}

struct Supervisor {
    service: Service,
    bot: MemberId,
    /// Failures of one kind in a row.
    failures: Option<(std::mem::Discriminant<Ending>, u32)>,
    /// Ends when `crewline run` lets go of this lock.
    terminal: Option<(CallId, JoinHandle<()>)>,
    warnings: Warnings,
}

impl Supervisor {
    fn of(service: Service, bot: MemberId) -> Self {
        let warnings = Warnings { service: service.clone(), bot, given: Mutex::default() };
        Self { service, bot, failures: None, terminal: None, warnings }
    }

    async fn run(mut self) {
        let stopping = self.service.stopping().clone();
        while !stopping.is_cancelled() {
            match self.step().await {
                Ok(true) => {}
                Ok(false) => return,
                Err(error) => {
                    tracing::warn!("bot {} pauses after {}", self.bot.0, error.for_log());
                    stopping.run_until_cancelled(tokio::time::sleep(AFTER_FAULT)).await;
                }
            }
        }
    }

    /// False once the bot has been removed.
    async fn step(&mut self) -> Result<bool> {
        let service = &self.service;
        // Boxed, so that a sleeping bot does not carry the memory of a running one.
        let report = match service.next_run(self.bot).await? {
            Run::Removed => return Ok(false),
            Run::Rest(bell) => {
                service.stopping().run_until_cancelled(bell.rung()).await;
                return Ok(true);
            }
            Run::InTerminal(lock, bell) => return self.wait_for_terminal(lock, bell).await.map(|()| true),
            Run::Setup(generation, bot, setup) => Box::pin(command::set_up(service, &generation, &bot, setup)).await?,
            Run::Command(generation, assignment) => Box::pin(command::run(service, &generation, assignment)).await?,
            Run::Claude(generation, start) => {
                Box::pin(claude::run(service, &generation, start, &self.warnings)).await?
            }
        };
        let failures = self.count(&report);
        tracing::info!("the process of bot {} ended: {}", self.bot.0, <&str>::from(&report.ending));
        if self.service.run_ended(self.bot, report.ending, report.in_conversation, failures).await? {
            self.failures = None;
        }
        Ok(true)
    }

    fn count(&mut self, report: &Report) -> u32 {
        if report.progressed {
            self.failures = None;
        }
        if report.ending == Ending::Quiet {
            return 0;
        }
        let kind = std::mem::discriminant(&report.ending);
        let earlier = self.failures.filter(|&(earlier, _)| earlier == kind).map_or(0, |(_, count)| count);
        self.failures.insert((kind, earlier + 1)).1
    }

    async fn wait_for_terminal(&mut self, lock: CallId, bell: Bell) -> Result<()> {
        let path = self.service.home().terminal_lock(lock);
        self.terminal.take_if(|(watched, _)| *watched != lock);
        let (_, released) = self.terminal.get_or_insert_with(|| {
            let wait =
                move || drop(File::open(&path).and_then(|file| file.lock()).and_then(|()| std::fs::remove_file(&path)));
            (lock, tokio::task::spawn_blocking(wait))
        });
        tokio::select! {
            _ = released => {
                self.terminal = None;
                self.service.detach(self.bot, lock).await
            }
            () = bell.rung() => Ok(()),
            () = self.service.stopping().cancelled() => Ok(()),
        }
    }
}
