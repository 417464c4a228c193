//! Runs a crew's check on a commit, in a workspace that no bot works in. A commit is checked once under the same settings.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Instant;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{BotSettings, CheckView, Duty};
use crewline_shared::text::short_commit;
use serde::{Deserialize, Serialize};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::adding::builder_named;
use super::jobs::Scope;
use super::record::branch_folder;
use super::slots::Slot;
use super::sql;
use crate::auth::secrets;
use crate::db::{CrewId, Tx};
use crate::error::{Result, refuse};
use crate::text::tail;
use crate::workspaces::{self, Finished};
use crate::{crews, mail};

/// How much of its log a builder is given, and a check that passed keeps.
const SHOWN_BYTES: usize = 6000;

#[derive(Clone, Serialize, Deserialize)]
pub struct Outcome {
    pub passed: bool,
    /// How it failed, and the end of its log.
    pub problem: String,
}

/// Each crew's workspaces for checks.
#[derive(Clone, Default)]
pub struct Checkers(Arc<Mutex<HashMap<CrewId, Pool>>>);

struct Pool {
    size: u32,
    free: Arc<Semaphore>,
    taken: HashSet<u32>,
}

struct Checker {
    checkers: Checkers,
    crew: CrewId,
    number: u32,
    _permit: OwnedSemaphorePermit,
}

impl Drop for Checker {
    fn drop(&mut self) {
        self.checkers.pools().get_mut(&self.crew).map(|pool| pool.taken.remove(&self.number));
    }
}

impl Checkers {
    fn pools(&self) -> MutexGuard<'_, HashMap<CrewId, Pool>> {
        self.0.lock().expect("no panic while they are locked")
    }

    /// First come, first served.
    async fn take(&self, crew: CrewId, size: u32) -> Checker {
        let free = {
            let mut pools = self.pools();
            let pool = pools.entry(crew).or_insert_with(|| Pool {
                size: 0,
                free: Semaphore::new(0).into(),
                taken: HashSet::new(),
            });
            if pool.size != size {
                (pool.size, pool.free) = (size, Semaphore::new(size as usize).into());
            }
            pool.free.clone()
        };
        let permit = free.acquire_owned().await.expect("the semaphore is never closed");
        let mut pools = self.pools();
        let taken = &mut pools.get_mut(&crew).expect("it was made above").taken;
        let number = (1..).find(|&number| taken.insert(number)).expect("there is no end to the numbers");
        Checker { checkers: self.clone(), crew, number, _permit: permit }
    }

    /// `base` is what the target's name leads to there. The run goes into the stories of `changes`. None if the job is cancelled.
    pub async fn check(
        &self,
        scope: &Scope,
        commit: &str,
        base: &str,
        changes: &[ChangeId],
    ) -> Result<Option<Outcome>> {
        let Some(command) = scope.setup.check() else { refuse!("the crew has no check. Give `check` under [changes]") };
        let (crew, settings) = (scope.crew.clone(), &scope.backlog.settings);
        // Several changes may want to know about the same base.
        let key = Path::new(commit).join(crew.id.0.to_string());
        let Some(_alone) = scope.cancelled.run_until_cancelled(workspaces::lock(&key)).await else { return Ok(None) };
        if let Some(outcome) = known(scope, commit).await? {
            return Ok(Some(outcome));
        }
        let (builder, digest) = (settings.builder.clone(), digest_of_settings(scope)?);
        let reading = scope.read(move |tx| crews::definition(tx, builder_named(tx, &crew, &builder)?.member));
        let workers = reading.await.map_or(1, |bot| bot.settings.workers);
        let taking = self.take(scope.crew.id, settings.checks_at_once.unwrap_or(workers));
        let Some(checker) = scope.cancelled.run_until_cancelled(taking).await else { return Ok(None) };
        let (name, branch) =
            (format!("_check_{}", checker.number), format!("{}/_check", branch_folder(&scope.crew.name)));
        let mut slot = Slot::open(scope, &name, Duty::Check, &BotSettings::default(), branch).await?;
        let mut outcome = None;
        for is_second in [false, true] {
            let started = Instant::now();
            let Some(Finished { failure, output }) = run_once(&mut slot, scope, command, commit, base).await? else {
                return Ok(None);
            };
            let (passed, how) = (failure.is_none(), failure.unwrap_or("passed.".into()));
            outcome = Some(Outcome { passed, problem: format!("{how}\n{}", tail(&output, SHOWN_BYTES)) });
            let view = CheckView {
                time: scope.context.db.now(),
                commit: commit.into(),
                command: command.into(),
                passed,
                flaky: passed && is_second,
                outcome: how,
                seconds: started.elapsed().as_secs_f64(),
            };
            let (crew, changes, last) =
                (scope.crew.id, changes.to_vec(), outcome.clone().filter(|_| passed || is_second));
            let recording = scope.context.db.synced(move |tx| {
                record(tx, crew, &changes, &view, &output)?;
                last.map_or(Ok(()), |last| {
                    sql::remember_check(tx, crew, &view.commit, digest, passed, &serde_json::to_string(&last)?)
                })
            });
            recording.await?;
            if passed {
                break;
            }
        }
        Ok(outcome)
    }
}

fn digest_of_settings(Scope { setup, backlog, .. }: &Scope) -> Result<i64> {
    let settings = (setup.check(), backlog.settings.check_seconds, &setup.workspace, &setup.sandbox);
    Ok(secrets::digest(&serde_json::to_string(&settings)?))
}

/// Changes when the target may have stopped failing: with its tip, or with how it is checked.
pub fn state_of_target(scope: &Scope, tip: &str) -> Result<String> {
    Ok(format!("{tip} {}", digest_of_settings(scope)?))
}

async fn known(scope: &Scope, commit: &str) -> Result<Option<Outcome>> {
    let (crew, commit, digest) = (scope.crew.id, commit.to_owned(), digest_of_settings(scope)?);
    scope.read(move |tx| sql::known_check(tx, crew, &commit, digest)).await
}

async fn run_once(
    slot: &mut Slot<'_>,
    scope: &Scope,
    command: &str,
    commit: &str,
    base: &str,
) -> Result<Option<Finished>> {
    match slot.prepare(commit, base, None).await? {
        Some(Finished { failure: None, .. }) => slot.run(command, Some(scope.backlog.settings.check_limit())).await,
        setup => Ok(setup.map(|setup| Finished {
            failure: setup.failure.map(|how| format!("could not start, as the set-up {how}")),
            ..setup
        })),
    }
}

fn record(tx: &Tx, crew: CrewId, changes: &[ChangeId], view: &CheckView, log: &str) -> Result<()> {
    let CheckView { command, commit, outcome, .. } = view;
    for (place, &id) in changes.iter().enumerate() {
        // A batch's whole log is kept once.
        let log = if view.passed || place > 0 { tail(log, SHOWN_BYTES) } else { log };
        let text = format!("On {}, `{command}` {outcome}\n{log}", short_commit(commit));
        super::change(tx, id)?.note_with(tx, "check", &text, Some(serde_json::to_string(view)?))?;
    }
    match changes.first().filter(|_| view.flaky) {
        Some(id) => {
            let text = format!(
                "The check is flaky: `{command}` failed on {}, and then passed. See: crewline change log {id}",
                short_commit(commit)
            );
            mail::tell_owner(tx, crew, &text)
        }
        None => Ok(()),
    }
}
