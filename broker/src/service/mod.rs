//! One function an operation, and the only way to the store.
//!
//! `Service` is the asynchronous handle that adapters and engines hold. Each operation runs as a
//! method of `Work`, inside a transaction, with the time fixed.

mod approvals;
mod auth;
mod bots;
mod crews;
mod data;
mod history;
mod listing;
mod live;
mod mail;
mod member_requests;
mod owner_requests;
mod posting;
mod queue;
mod routines;
mod runs;
mod sending;
mod sessions;
mod settling;
mod specs;
mod spend;
mod spend_report;
mod stalls;
mod tasks;
mod terminal;
mod tools;
mod upkeep;

use std::sync::Arc;

pub use approvals::{Question, Ruling};
use crewline_shared::home::Home;
use crewline_shared::ids::Secret;
use crewline_shared::time::Time;
pub use live::{Bell, Live};
pub use member_requests::raw;
pub use runs::{Assignment, Ending, Generation, Run};
pub use sessions::{ClaudeStart, Glance, Handout, Rest};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
pub use tools::ToolRequest;

use crate::secrets::{self, Hash};
use crate::specs::Library;
use crate::store::Store;

/// What the service is told about the broker that runs it.
pub struct Host {
    pub home: Home,
    pub owner_key: Secret,
    pub clock: Box<dyn Fn() -> Time + Send + Sync>,
    /// Cancelled to stop the broker.
    pub stopping: CancellationToken,
}

#[derive(Clone)]
pub struct Service {
    jobs: mpsc::UnboundedSender<queue::Job>,
    shared: Arc<Shared>,
}

struct Shared {
    host: Host,
    owner_key: Hash,
    live: Live,
    library: Library,
}

impl Service {
    /// The future runs the jobs, and ends when the last handle is dropped.
    pub fn new(store: Store, host: Host) -> (Self, impl Future<Output = ()> + Send) {
        let (jobs, queued) = mpsc::unbounded_channel();
        let (owner_key, library) = (secrets::hash(&host.owner_key), Library::at(host.home.specs()));
        let shared = Arc::new(Shared { owner_key, host, live: Live::default(), library });
        (Self { jobs, shared: shared.clone() }, queue::run_jobs(store, shared, queued))
    }

    pub fn home(&self) -> &Home {
        &self.shared.host.home
    }

    pub fn now(&self) -> Time {
        (self.shared.host.clock)()
    }

    pub fn stopping(&self) -> &CancellationToken {
        &self.shared.host.stopping
    }

    pub fn live(&self) -> &Live {
        &self.shared.live
    }
}
