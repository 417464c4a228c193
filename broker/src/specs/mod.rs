//! A crew's specs: Markdown in a git repository, with proposals and their review.
//!
//! Git only holds text. The database says which commits are approved, and objects are on disk before
//! it names them, so a crash can leave nothing worse than an unused object or a ref to be moved.
//!
//! Git work never runs on the writer. A change is prepared on a reader's thread, which returns the writes
//! that record it. Each crew's lock keeps its specs still in between.

mod archive;
mod bases;
mod documents;
mod files;
mod importing;
mod library;
pub mod links;
mod merging;
pub mod owner;
pub mod packs;
mod proposing;
mod reading;
mod repository;
mod snapshot;
mod sql;
mod threads;
pub mod tools;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use crewline_shared::ids::{CallId, MessageId, ProposalId};
use crewline_shared::protocol::{EventKind, ProposalStatus};
use crewline_shared::time::Time;
use git2::Oid;
use library::Library;
pub use merging::reject_open_proposals;
use serde::Serialize;
use serde::de::DeserializeOwned;
pub use sql::last_open_proposal;

use crate::context::uninterrupted;
use crate::crews;
use crate::db::once::{earlier_reply, once};
use crate::db::{CrewId, Db, Filter, RunId, Tx};
use crate::error::{Error, Result, refusal, refuse};
use crate::events::{self, Subject};
use crate::text::quoted;

#[derive(Clone)]
struct Proposal {
    id: ProposalId,
    crew: CrewId,
    author: RunId,
    path: String,
    summary: String,
    status: ProposalStatus,
    revision: u32,
    /// The commit of its latest revision.
    tip: Oid,
    /// The text as its author sent it, before any merge.
    authored: Oid,
    /// The revision that the owner was last shown.
    seen: Option<Oid>,
    /// Shows it in the owner's inbox.
    message: MessageId,
    created: Time,
    /// It replaces a document that its author had not read to the end.
    blind: bool,
}

impl Proposal {
    fn is_settled(&self) -> bool {
        matches!(self.status, ProposalStatus::Approved | ProposalStatus::Rejected)
    }

    fn check_unsettled(&self) -> Result<()> {
        if self.is_settled() {
            refuse!(Conflict, "{} is already {}.", self.id, self.status);
        }
        Ok(())
    }
}

/// The part of a change that runs on the writer.
type Writes<T> = Box<dyn FnOnce(&Tx) -> Result<T> + Send>;

/// Every crew's specs.
#[derive(Clone)]
pub struct Specs {
    db: Db,
    folder: PathBuf,
    libraries: Arc<Mutex<HashMap<CrewId, Arc<Library>>>>,
}

impl Specs {
    pub fn new(db: Db, folder: PathBuf) -> Self {
        Self { db, folder, libraries: Arc::default() }
    }

    /// For a broker that starts: a crash may have come between a commit of the database and the move of a ref.
    pub async fn recover(&self) -> Result<()> {
        for crew in self.db.unsynced(crews::crews).await?.iter().filter(|crew| crew.specs) {
            self.read(crew.id, |tx, library| library.mirror_refs(tx)).await?;
        }
        Ok(())
    }

    fn library(&self, crew: CrewId) -> Arc<Library> {
        let mut libraries = self.libraries.lock().unwrap_or_else(PoisonError::into_inner);
        libraries.entry(crew).or_insert_with(|| Arc::new(Library::new(&self.folder, crew))).clone()
    }

    /// It takes the crew's lock too, so that one crew cannot take up every reader.
    async fn read<T: Send + 'static>(
        &self,
        crew: CrewId,
        reading: impl FnOnce(&Tx, &Library) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let library = self.library(crew);
        let _lock = library.lock.clone().lock_owned().await;
        self.db.read(move |tx| check_enabled(tx, crew).and_then(|()| reading(tx, &library))).await
    }

    /// A repeated call takes effect once. `caller` is none for the owner.
    async fn change<T: Serialize + DeserializeOwned + Send + 'static>(
        &self,
        crew: CrewId,
        (call, caller): (CallId, Option<RunId>),
        prepare: impl FnOnce(&Tx, &Library) -> Result<Writes<T>> + Send + 'static,
    ) -> Result<T> {
        let (db, library) = (self.db.clone(), self.library(crew));
        uninterrupted(async move {
            let (_lock, for_refs) = (library.lock.clone().lock_owned().await, library.clone());
            let preparing = db.read(move |tx| match earlier_reply(tx, call, caller)? {
                Some(reply) => Ok(Box::new(|_: &Tx| Ok(reply)) as Writes<T>),
                None => check_enabled(tx, crew).and_then(|()| prepare(tx, &library)),
            });
            let writes = preparing.await?;
            // The owner may have turned the specs off meanwhile.
            let reply =
                db.synced(move |tx| once(tx, call, caller, || check_enabled(tx, crew).and_then(|()| writes(tx)))).await;
            let _ = db.read(move |tx| for_refs.mirror_refs(tx)).await;
            reply
        })
        .await
    }
}

fn check_enabled(tx: &Tx, crew: CrewId) -> Result<()> {
    let crew = crews::crew(tx, crew)?;
    if !crew.specs {
        refuse!(SpecsOff, "The crew {} has no specs.", crew.name);
    }
    Ok(())
}

/// Another crew's proposal gets the answer that a made-up one gets.
fn proposal_in(tx: &Tx, crews: Filter<CrewId>, id: ProposalId) -> Result<Proposal> {
    sql::proposal(tx, crews, id)?.ok_or_else(|| no_such_proposal(&id.to_string()))
}

pub fn no_such_proposal(id: &str) -> Error {
    refusal!(NoSuchProposal, "There is no proposal {}.", quoted(id))
}

pub fn no_such_thread(proposal: ProposalId, thread: &str) -> Error {
    refusal!(NoSuchThread, "{proposal} has no thread {}.", quoted(thread))
}

fn record_change(tx: &Tx, crew: CrewId, cause: &str) -> Result<()> {
    events::record(tx, EventKind::SpecsChanged, Subject::crew(crew), cause)
}
