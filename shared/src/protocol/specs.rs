//! What the broker answers about a crew's specs, and where a comment goes.

use serde::{Deserialize, Serialize};

use super::views::words;
use crate::ids::{ProposalId, ThreadId};
use crate::time::Time;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CommentOn {
    FirstChange,
    /// The block that holds this line.
    Line(usize),
    Lines(usize, usize),
    /// The lines that hold this text.
    Quote(String),
    Thread(ThreadId),
}

words!(ProposalStatus {
    Open,
    /// It could not be merged, and waits for its author.
    Conflicted,
    Approved,
    Rejected,
});
words!(Anchor { Anchored, Edited, Outdated });

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SpecEntry {
    pub path: String,
    pub title: String,
    pub bytes: usize,
    /// The documents that it links to, and those that link to it.
    pub links: Vec<String>,
    pub backlinks: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpecList {
    /// None until something is approved.
    pub commit: Option<String>,
    pub documents: Vec<SpecEntry>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpecText {
    pub commit: String,
    #[serde(flatten)]
    pub entry: SpecEntry,
    pub content: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpecVersion {
    pub commit: String,
    pub time: Time,
    pub author: String,
    pub summary: String,
    /// This commit removed the document.
    pub removed: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpecHit {
    pub path: String,
    pub line: usize,
    pub text: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpecHits {
    /// How many documents match; only the best are listed.
    pub total: usize,
    pub hits: Vec<SpecHit>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct SpecsMoved {
    pub commit: Option<String>,
    pub documents: usize,
    /// Files that are not Markdown.
    pub skipped: usize,
    /// The documents that were there already, and have changed.
    pub replaced: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProposalView {
    pub id: ProposalId,
    pub crew: String,
    pub author: String,
    pub path: String,
    pub summary: String,
    pub status: ProposalStatus,
    pub revision: u32,
    /// Of its latest revision, in full.
    pub commit: String,
    pub unresolved_threads: usize,
    pub created: Time,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ProposalDiff {
    #[serde(flatten)]
    pub proposal: ProposalView,
    pub diff: String,
    /// The document that it was made on, and all of the proposed one.
    pub base_text: String,
    pub proposed_text: String,
    pub threads: Vec<ThreadView>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ThreadView {
    pub id: ThreadId,
    pub proposal: ProposalId,
    pub anchor: Anchor,
    /// Where its text is in the proposal now, unless it is outdated.
    pub line: Option<usize>,
    /// The text that it was opened on.
    pub quote: String,
    pub resolved: bool,
    pub comments: Vec<CommentView>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct CommentView {
    pub from: String,
    pub time: Time,
    pub body: String,
}
