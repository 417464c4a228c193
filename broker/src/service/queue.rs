//! Group commit. Every job that is queued runs in one transaction, and so shares one sync.
//! Nobody is answered or woken until that transaction has committed.

use std::cell::RefCell;
use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::Duration;

use crewline_shared::ids::CallId;
use crewline_shared::time::Time;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::{mpsc, oneshot};

use super::live::{Bell, Live, Topic};
use super::{Service, Shared};
use crate::error::{Error, Result};
use crate::model::MemberId;
use crate::specs::Library;
use crate::store::{Durability, Store};

const LARGEST_GROUP: usize = 256;
/// A client repeats a call as soon as it has reconnected, so this is generous.
const CALL_MEMORY: Duration = Duration::from_secs(24 * 3600);
/// One call in this many also forgets old ones.
const FORGET_EVERY: u8 = 128;

/// Answers the job's caller, given how the commit went.
type Finish = Box<dyn FnOnce(&Result<()>) + Send>;
/// Given an error, it runs nothing. Its own error is a fault.
type Run = Box<dyn FnOnce(Result<&Work>) -> (Result<()>, Finish) + Send>;

pub struct Job {
    durability: Durability,
    run: Run,
}

/// The jobs that wait for each topic, and whether their callers are waiting for them.
type ParkedJobs = HashMap<Topic, Vec<(Weak<AtomicBool>, Run)>>;

/// An operation that waits for its topic. It runs only while `outcome` is awaited: until then its
/// caller may have gone already, and mail that it took would reach nobody.
pub struct Parked<T> {
    outcome: oneshot::Receiver<Result<T>>,
    awaited: Arc<AtomicBool>,
}

impl<T> Parked<T> {
    /// None if the topic rang before this was awaited.
    pub async fn outcome(self) -> Option<Result<T>> {
        self.awaited.store(true, Relaxed);
        self.outcome.await.ok()
    }
}

/// One operation's view of the broker.
pub struct Work<'a> {
    pub db: &'a Store,
    pub now: Time,
    pub live: &'a Live,
    pub library: &'a Library,
    rung: RefCell<Vec<Topic>>,
    parked: &'a RefCell<ParkedJobs>,
    woken: RefCell<Vec<Run>>,
}

/// The outcome of one look at something that may have to be waited for.
pub enum Step<T> {
    Done(T),
    /// There is more to do, once other calls have had their turn.
    Again,
    Wait(Bell),
    WaitAtMost(Bell, Duration),
}

impl Work<'_> {
    /// The topic's parked operations join this transaction, and its bell rings after the commit.
    pub fn ring(&self, topic: Topic) {
        self.rung.borrow_mut().push(topic);
        let parked = self.parked.borrow_mut().remove(&topic).unwrap_or_default();
        let wanted = parked.into_iter().filter(|(awaited, _)| awaited.upgrade().is_some_and(|flag| flag.load(Relaxed)));
        self.woken.borrow_mut().extend(wanted.map(|(_, run)| run));
    }

    /// Runs at the end of the next transaction that rings `topic`, which saves a waiter a commit of its own.
    pub fn park<T: Send + 'static>(
        &self,
        topic: Topic,
        operation: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Parked<T> {
        let (awaited, (run, outcome)) = (Arc::default(), prepare(operation));
        let mut parked = self.parked.borrow_mut();
        let waiting = parked.entry(topic).or_default();
        waiting.retain(|(awaited, _)| awaited.strong_count() > 0);
        waiting.push((Arc::downgrade(&awaited), run));
        Parked { outcome, awaited }
    }

    pub fn earlier_reply<T: DeserializeOwned>(&self, call: CallId, caller: Option<MemberId>) -> Result<Option<T>> {
        Ok(self.db.earlier_reply(call, caller)?.map(|reply| serde_json::from_str(&reply)).transpose()?)
    }

    /// Makes a repeated call take effect once. `caller` is none for the owner. The reply is stored, so it holds no secret.
    pub fn once<T: Serialize + DeserializeOwned>(
        &self,
        call: CallId,
        caller: Option<MemberId>,
        operation: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        if let Some(reply) = self.earlier_reply(call, caller)? {
            return Ok(reply);
        }
        let reply = operation()?;
        self.db.keep_reply(call, caller, &serde_json::to_string(&reply)?)?;
        if call.0.as_bytes()[15].is_multiple_of(FORGET_EVERY) {
            self.db.forget_calls_before(self.now - CALL_MEMORY, 4 * u32::from(FORGET_EVERY))?;
        }
        Ok(reply)
    }
}

impl Service {
    /// For what must be on disk before it is answered.
    pub(super) async fn synced<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queue(Durability::Synced, operation).await
    }

    /// For reads, and for writes whose loss costs only a repeat.
    pub(super) async fn unsynced<T: Send + 'static>(
        &self,
        operation: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.queue(Durability::Unsynced, operation).await
    }

    /// Looks again each time its bell rings.
    pub(super) async fn until<T: Send + 'static>(
        &self,
        look: impl Fn(&Work) -> Result<Step<T>> + Send + Sync + 'static,
    ) -> Result<T> {
        let look = Arc::new(look);
        loop {
            let look = look.clone();
            match self.unsynced(move |work| look(work)).await? {
                Step::Done(value) => return Ok(value),
                Step::Again => tokio::task::yield_now().await,
                Step::Wait(bell) => bell.rung().await,
                Step::WaitAtMost(bell, span) => drop(tokio::time::timeout(span, bell.rung()).await),
            }
        }
    }

    /// A refusal does not undo what the operation wrote before it, so operations check first.
    async fn queue<T: Send + 'static>(
        &self,
        durability: Durability,
        operation: impl FnOnce(&Work) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let (run, outcome) = prepare(operation);
        let _ = self.jobs.send(Job { durability, run });
        outcome.await.unwrap_or_else(|_| Err(Error::Fault("the store has closed".into())))
    }
}

fn prepare<T: Send + 'static>(
    operation: impl FnOnce(&Work) -> Result<T> + Send + 'static,
) -> (Run, oneshot::Receiver<Result<T>>) {
    let (reply, outcome) = oneshot::channel();
    let run = Box::new(move |work: Result<&Work>| {
        let result = work.and_then(|work| {
            catch_unwind(AssertUnwindSafe(|| operation(work))).unwrap_or(Err(Error::Fault("a panic".into())))
        });
        let health = match &result {
            Err(fault @ Error::Fault(_)) => Err(fault.clone()),
            _ => Ok(()),
        };
        let finish: Finish = Box::new(move |committed| drop(reply.send(committed.clone().and(result))));
        (health, finish)
    });
    (run, outcome)
}

pub(super) async fn run_jobs(store: Store, shared: Arc<Shared>, mut queued: mpsc::UnboundedReceiver<Job>) {
    let (mut group, mut parked) = (Vec::new(), RefCell::default());
    while queued.recv_many(&mut group, LARGEST_GROUP).await > 0 {
        run_group(&store, &shared, &mut group, &mut parked);
    }
}

fn run_group(db: &Store, shared: &Shared, group: &mut Vec<Job>, parked: &mut RefCell<ParkedJobs>) {
    let synced = group.iter().any(|job| job.durability == Durability::Synced);
    let work = Work {
        db,
        now: (shared.host.clock)(),
        live: &shared.live,
        library: &shared.library,
        rung: RefCell::default(),
        parked,
        woken: RefCell::default(),
    };
    let (changes, queued) = (db.changes(), group.len());
    let mut health = db.begin(if synced { Durability::Synced } else { Durability::Unsynced });
    let mut finishes = Vec::with_capacity(queued);
    let woken = std::iter::repeat_with(|| work.woken.take()).take_while(|runs| !runs.is_empty()).flatten();
    for run in group.drain(..).map(|job| job.run).chain(woken) {
        let before = db.changes();
        let (outcome, finish) = run(health.clone().map(|()| &work));
        // A job that failed before it wrote anything need not fail the others.
        if db.changes() != before || !db.in_transaction() {
            health = health.and(outcome);
        } else if let (Ok(()), Err(fault)) = (&health, outcome) {
            tracing::error!("{fault}");
        }
        finishes.push(finish);
    }
    let committed = health.and_then(|()| db.commit());
    match &committed {
        Ok(()) => {
            let anything = (db.changes() != changes).then_some(Topic::Anything);
            shared.live.ring(work.rung.take().into_iter().chain(anything));
        }
        Err(fault) => {
            tracing::error!("{fault}");
            db.roll_back();
        }
    }
    // Mail goes out before its sender's acknowledgement.
    finishes.rotate_left(queued);
    finishes.into_iter().for_each(|finish| finish(&committed));
}
