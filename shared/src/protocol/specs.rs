//! What the owner can ask about a crew's specs, and the answers. Each request's comment names its reply.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::views::words;
use crate::ids::{ProposalId, ThreadId};
use crate::time::Time;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SpecRequest {
    /// `SpecList`.
    List { rev: Option<String> },
    /// `SpecText`.
    Read { path: String, rev: Option<String> },
    /// `SpecHits`. With no `paths` it covers everything; an empty list covers nothing.
    Search { query: String, paths: Option<Vec<String>> },
    /// `SpecsMoved`. `force` replaces approved changes that the files lack.
    Import { dir: PathBuf, force: bool },
    /// `SpecsMoved`.
    Export(PathBuf),
    /// `SpecsMoved`.
    Remove(String),
    /// A list of `ProposalView`, oldest first.
    Proposals { all: bool },
    /// `ProposalDiff`. The owner has now seen this revision.
    Diff(ProposalId),
    /// `ThreadView`.
    Comment { proposal: ProposalId, on: CommentOn, body: String },
    /// `ProposalView`.
    Resolve(ThreadId),
    /// `ProposalView`. With no `commit`, it applies to the revision that the owner was last shown.
    Approve { proposal: ProposalId, commit: Option<String> },
    /// `ProposalView`.
    Reject { proposal: ProposalId, reason: Option<String> },
    /// The patterns of the paths whose proposals merge by themselves, after setting them if given.
    Policy(Option<Vec<String>>),
}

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
