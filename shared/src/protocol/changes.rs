//! What is asked and answered about changes. The command line's `--json` prints the views, so their names are public.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::views::words;
use super::{Anchor, DiffText, Verdict};
use crate::ids::{ChangeId, ThreadId};
use crate::time::Time;

words!(ChangeState { Waiting, Building, Checking, Reviewing, NeedsOwner, Merging, Stuck, Merged, Dropped });
words!(
    /// What a run, a task or a workspace does for a change.
    Duty { Build, Check, Review }
);

impl ChangeState {
    pub fn is_settled(self) -> bool {
        matches!(self, Self::Merged | Self::Dropped)
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct NewChange {
    pub text: String,
    /// Changes that exist, each by its id or enough of its start.
    pub after: Vec<String>,
    /// Changes that are added with it, by their places in the list.
    pub after_places: Vec<usize>,
}

/// What holds for all the changes that are added together.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct ChangeTerms {
    pub priority: i32,
    /// Another bot than the crew's builder.
    pub builder: Option<String>,
    /// Absolute paths.
    pub attachments: Vec<PathBuf>,
    /// The attachments are themselves the change, and go to these paths of the repository.
    pub paths: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangesAdded {
    pub changes: Vec<ChangeView>,
    /// What the owner should know about their checkout.
    pub remarks: Vec<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct NewComment {
    pub text: String,
    /// The commit whose lines are meant. With none, the one that the owner was last shown.
    pub commit: Option<String>,
    /// What the owner has reviewed in making it, if that may not be the latest revision.
    pub reviewed: Option<Revision>,
    /// From the top of the repository.
    pub file: Option<String>,
    /// The first and the last, counted from 1.
    pub lines: Option<(usize, usize)>,
    /// The builder gets it a little later, with any that follow.
    pub more_follow: bool,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeAction {
    /// With no commit, the revision that the owner was last shown.
    Approve {
        commit: Option<String>,
    },
    Retry,
    Drop,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChangeView {
    pub id: ChangeId,
    pub crew: String,
    pub title: String,
    pub state: ChangeState,
    /// Why it is stuck, or what it waits for.
    pub reason: Option<String>,
    /// It goes no further until the owner acts.
    pub waits_for_owner: bool,
    pub after: Vec<ChangeId>,
    pub priority: i32,
    pub from: String,
    pub builder: String,
    pub branch: String,
    /// Its diff runs from `base` to `commit`.
    pub base: Option<String>,
    pub commit: Option<String>,
    pub merged_commit: Option<String>,
    /// Counts the edits. A clean rebase is none.
    pub revision: u32,
    /// The repairs that it has had.
    pub rounds: u32,
    pub cost_usd: f64,
    pub created: Time,
    pub settled: Option<Time>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeDetail {
    #[serde(flatten)]
    pub change: ChangeView,
    pub request: String,
    pub attachments: Vec<PathBuf>,
    /// The message that it lands with.
    pub message: Option<String>,
    /// What its builder said last.
    pub result: Option<String>,
    pub files: Vec<FileChange>,
    pub checks: Vec<CheckView>,
    /// The last of them on its latest revision. The others may be of the target, or of several changes together.
    pub own_check: Option<CheckView>,
    pub reviews: Vec<ReviewView>,
    pub comments: Vec<ChangeComment>,
    /// Who has approved its latest revision.
    pub approved_by: Vec<String>,
    pub can_be_approved: bool,
    pub can_be_retried: bool,
    /// The two ends of its diff, which for a merged change may be the commit that landed.
    pub latest: Option<Revision>,
    /// What the owner last commented on or approved, or else what the reviewer saw before the latest revision.
    pub last_reviewed: Option<Revision>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Revision {
    pub base: String,
    pub commit: String,
}

/// A place in the list of settled changes. Several can settle in the same instant.
pub type Settling = (Time, ChangeId);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FileChange {
    pub path: String,
    /// Lines. A binary file has none.
    pub added: Option<u64>,
    pub removed: Option<u64>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CheckView {
    pub time: Time,
    pub commit: String,
    pub command: String,
    pub passed: bool,
    /// It failed once, and then passed.
    pub flaky: bool,
    /// How it ended, in words.
    pub outcome: String,
    pub seconds: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ReviewView {
    pub time: Time,
    pub by: String,
    pub base: String,
    pub commit: String,
    pub verdict: Verdict,
    pub text: String,
}

impl ReviewView {
    pub fn revision(&self) -> Revision {
        Revision { base: self.base.clone(), commit: self.commit.clone() }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeComment {
    pub id: ThreadId,
    pub time: Time,
    pub text: String,
    /// The commit that it was made on, and its place there.
    pub commit: Option<String>,
    pub file: Option<String>,
    pub line: Option<usize>,
    pub quote: Option<String>,
    /// What has become of the quoted lines in the latest revision, and where they are now.
    pub anchor: Option<Anchor>,
    pub line_now: Option<usize>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeDiff {
    pub id: ChangeId,
    pub base: String,
    pub commit: String,
    /// The reviewed commit that the diff starts at, if one was asked for and there is one.
    pub since: Option<String>,
    #[serde(flatten)]
    pub diff: DiffText,
}

/// One line of a change's story: something that happened to it, a check, or a step of one of its runs.
#[derive(Debug, Serialize, Deserialize)]
pub struct ChangeLogLine {
    pub number: u64,
    pub time: Time,
    /// The change's state, `check`, or the kind of step.
    pub kind: String,
    pub bot: Option<String>,
    /// For a check.
    pub passed: Option<bool>,
    pub text: String,
}
