//! Review threads: comments on some lines of a text, which follow those lines through its revisions.
//! It knows nothing of what is under review, or of where the text is kept.

pub mod anchors;
mod sql;

use std::ops::Range;

use crewline_shared::ids::ThreadId;
pub use sql::{add_comment, comments, delete_threads, set_resolved, thread, threads};

use crate::auth::secrets;
use crate::db::Tx;
use crate::error::Result;

#[derive(Clone, serde::Deserialize)]
pub struct Thread {
    pub id: ThreadId,
    /// The id of what is under review.
    pub subject: i64,
    /// Names the text that it was opened on.
    pub revision: String,
    /// Both count from 1.
    first_line: usize,
    last_line: usize,
    pub resolved: bool,
    /// Where the subject has several files. The quote outlasts the revision.
    pub path: Option<String>,
    pub quote: Option<String>,
}

impl Thread {
    /// `lines` count from 0, as in `anchors`. With none, it is about the whole.
    pub fn new(subject: i64, revision: String, lines: Range<usize>) -> Self {
        let id = ThreadId(secrets::random_bits(ThreadId::BITS));
        Self {
            id,
            subject,
            revision,
            first_line: lines.start + 1,
            last_line: lines.end,
            resolved: false,
            path: None,
            quote: None,
        }
    }

    pub fn lines(&self) -> Range<usize> {
        self.first_line - 1..self.last_line
    }
}

/// Opens a new thread, or an old one again.
pub fn open(tx: &Tx, thread: &Thread) -> Result<()> {
    sql::add_unless_known(tx, thread)?;
    set_resolved(tx, thread.id, false)
}
