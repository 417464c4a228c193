//! Runs the jobs that the planner asks for, one for a change at a time, and tells those that it no longer wants to end.

use std::collections::HashMap;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{Backlog, CrewSetup};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::checks::Checkers;
use super::planner::{self, Job};
use super::record::backlog_of;
use super::rules::{Input, Progress};
use super::{Change, building, checking, queue, reviewing};
use crate::context::Context;
use crate::crews::{self, Crew};
use crate::db::{AFTER_FAULT, CrewId, Durability, Tx};
use crate::error::Result;
use crate::workspaces::OwnersRepo;

/// What a job works with. The settings are as they were at its start.
pub struct Scope {
    pub context: Context,
    pub crew: Crew,
    pub setup: CrewSetup,
    pub backlog: Backlog,
    pub repo: OwnersRepo,
    /// Ends a command or a wait. git is left to finish, since it could leave a lock behind.
    pub cancelled: CancellationToken,
}

impl Scope {
    pub async fn open(context: &Context, crew: CrewId, cancelled: CancellationToken) -> Result<Self> {
        let reading = move |tx: &Tx| Ok((crews::crew(tx, crew)?, crews::setup(tx, crew)?, backlog_of(tx, crew)?));
        let (crew, setup, backlog) = context.db.unsynced(reading).await?;
        let repo = OwnersRepo::open(&context.home, &backlog.repository).await?;
        Ok(Self { context: context.clone(), crew, setup, backlog, repo, cancelled })
    }

    pub fn target(&self) -> &str {
        &self.backlog.settings.target
    }

    pub async fn read<T: Send + 'static>(&self, reading: impl FnOnce(&Tx) -> Result<T> + Send + 'static) -> Result<T> {
        self.context.db.unsynced(reading).await
    }

    /// Acts on the change, unless it has moved on since it was read. Returns whether it did.
    pub async fn update(
        &self,
        change: &Change,
        operation: impl FnOnce(&Tx, &mut Change) -> Result<()> + Send + 'static,
    ) -> Result<bool> {
        let (id, progress) = (change.id, change.progress.clone());
        self.context.db.synced(move |tx| if_still(tx, id, &progress, operation)).await
    }

    pub async fn apply(&self, change: &Change, input: Input, cause: String) -> Result<()> {
        self.update(change, move |tx, change| change.apply(tx, input, &cause)).await.map(drop)
    }
}

fn if_still(
    tx: &Tx,
    id: ChangeId,
    progress: &Progress,
    operation: impl FnOnce(&Tx, &mut Change) -> Result<()>,
) -> Result<bool> {
    let mut change = super::change(tx, id)?;
    if change.progress == *progress { operation(tx, &mut change).map(|()| true) } else { Ok(false) }
}

/// Returns once the broker is stopping and every job has ended.
pub async fn run(context: Context) {
    let (db, checkers) = (&context.db, Checkers::default());
    let (mut tasks, mut running) =
        (JoinSet::new(), HashMap::<Subject, (tokio::task::Id, Job, CancellationToken)>::new());
    let planning = |tx: &Tx| Ok((planner::plan(tx)?, crews::next_in_backlog(tx)));
    let keep_planning = async {
        loop {
            let Ok((plan, signal)) = db.run(Durability::Unsynced, planning).await else {
                tokio::time::sleep(AFTER_FAULT).await;
                continue;
            };
            let wanted: HashMap<_, _> =
                plan.jobs.into_iter().map(|(crew, job)| (Subject::of(&job), (crew, job))).collect();
            for (subject, (_, job, cancelled)) in &running {
                if wanted.get(subject).is_none_or(|(_, wanted)| wanted != job) {
                    cancelled.cancel();
                }
            }
            for (subject, (crew, job)) in wanted {
                running.entry(subject).or_insert_with(|| {
                    let cancelled = context.stopping.child_token();
                    let doing = perform(context.clone(), checkers.clone(), crew, job.clone(), cancelled.clone());
                    (tasks.spawn(Box::pin(doing)).id(), job, cancelled)
                });
            }
            tokio::select! {
                () = db.sleep(signal, plan.until) => {}
                Some(ended) = tasks.join_next_with_id() => {
                    let id = ended.map_or_else(|error| error.id(), |(id, ())| id);
                    running.retain(|_, (task, ..)| *task != id);
                }
            }
        }
    };
    context.stopping.run_until_cancelled(keep_planning).await;
    while tasks.join_next().await.is_some() {}
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Subject {
    Change(ChangeId),
    Queue(CrewId),
}

impl Subject {
    fn of(job: &Job) -> Self {
        match *job {
            Job::Build(id, _) | Job::Collect(id) | Job::Check(id, _) | Job::Review(id, _) => Self::Change(id),
            Job::Queue(crew) => Self::Queue(crew),
        }
    }
}

/// Whatever fails makes the change stuck, so that the owner hears of it.
async fn perform(context: Context, checkers: Checkers, crew: CrewId, job: Job, cancelled: CancellationToken) {
    let Subject::Change(id) = Subject::of(&job) else { return queue::run(&context, &checkers, crew, cancelled).await };
    let attempt = async {
        let scope = Scope::open(&context, crew, cancelled.clone()).await?;
        match job {
            Job::Collect(_) => building::collect(&scope, id).await,
            Job::Build(..) => building::start(&scope, id).await,
            Job::Check(..) => checking::check(&scope, &checkers, id).await,
            _ => reviewing::start(&scope, id).await,
        }
    };
    let Err(why) = attempt.await else { return };
    if cancelled.is_cancelled() {
        return;
    }
    let failing = context.db.synced(move |tx| {
        let failed = Input::Failed(why.to_string());
        match job {
            Job::Build(_, progress) | Job::Check(_, progress) | Job::Review(_, progress) => {
                if_still(tx, id, &progress, |tx, change| change.apply(tx, failed, "")).map(drop)
            }
            _ => building::give_up_collecting(tx, id, &why.to_string()),
        }
    });
    if failing.await.is_err() {
        cancelled.run_until_cancelled(tokio::time::sleep(AFTER_FAULT)).await;
    }
}
