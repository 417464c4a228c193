//! A crew's specs: Markdown in a git repository.
//!
//! Git only holds text. The database says which commits are approved, and objects are on disk before
//! it names them, so a crash can leave nothing worse than an unused object or a ref to be moved.

pub mod anchors;
pub mod archive;
pub mod arguments;
pub mod documents;
pub mod files;
mod links;
mod repository;
mod snapshot;

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use git2::Oid;
pub use repository::{Merged, Repository, diff, distance, has_conflict_marks, merge};
pub use snapshot::{Document, Snapshot};

use crate::error::Result;
use crate::model::CrewId;

/// Every crew's repository, and the latest snapshot of each.
pub struct Library {
    folder: PathBuf,
    heads: Mutex<HashMap<CrewId, Arc<Snapshot>>>,
}

impl Library {
    pub fn at(folder: PathBuf) -> Self {
        Self { folder, heads: Mutex::default() }
    }

    pub fn path(&self, crew: CrewId) -> PathBuf {
        repository::path(&self.folder, crew)
    }

    pub fn open(&self, crew: CrewId) -> Result<Repository> {
        Repository::open(&self.path(crew))
    }

    /// Only the head's is kept. Another is built from it, reading just the documents that differ.
    pub fn snapshot(&self, crew: CrewId, commit: Oid, is_head: bool) -> Result<Arc<Snapshot>> {
        let mut heads = self.heads.lock().unwrap_or_else(PoisonError::into_inner);
        let known = heads.get(&crew);
        if let Some(known) = known.filter(|known| known.commit == Some(commit)) {
            return Ok(known.clone());
        }
        let snapshot = Arc::new(Snapshot::of(&self.open(crew)?, commit, known.map(Arc::as_ref))?);
        if is_head {
            heads.insert(crew, snapshot.clone());
        }
        Ok(snapshot)
    }
}
