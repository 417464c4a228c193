//! A change as it is stored, and the one way in which it moves on.

use crewline_shared::ids::{ChangeId, MessageId, TaskId, ThreadId};
use crewline_shared::protocol::{Backlog, ChangeState, EventKind, MessageKind, Revision};
use crewline_shared::text::short_commit;
use crewline_shared::time::Time;
use serde::{Deserialize, Serialize};

use super::rules::{Input, Progress, Work};
use super::sql;
use crate::crews::{self, hold_ups};
use crate::db::{CrewId, RunId, Tx};
use crate::error::{Result, refuse};
use crate::events::{self, Subject};
use crate::mail::{self, NewMessage};
use crate::text::{names, preview};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Change {
    pub id: ChangeId,
    pub crew: CrewId,
    pub requester: RunId,
    pub created: Time,
    pub settled: Option<Time>,
    pub title: String,
    pub priority: i32,
    pub after: Vec<ChangeId>,
    /// A handle, if it is not to be the crew's builder.
    pub builder: Option<String>,
    pub branch: String,
    pub attachments: Vec<String>,
    /// The paths of the attachments in the repository, if they are themselves the change.
    pub paths: Vec<String>,
    /// What its tasks serve: a task of its requester's, or else its own first one.
    pub parent: Option<TaskId>,
    pub hops: u32,
    pub progress: Progress,
    /// The changes before it do not fit together, so it can start only once they have merged.
    pub awaits_merges: bool,
    /// Its branch has been at its commit, so any other commit there is the owner's.
    pub is_published: bool,
    pub has_owners_commits: bool,
    /// The commits that its latest revision has had. Each rebase makes one.
    pub commits: Vec<String>,
    /// The run keeps its conversation from one seat to the next.
    pub builder_run: Option<RunId>,
    pub last_slot: u32,
    pub builder_seat: Option<Seat>,
    pub reviewer_seat: Option<Seat>,
    pub comments: Comments,
    /// The revision and commit that the owner was last shown.
    pub seen: Option<(u32, String)>,
    /// What the owner last commented on or approved.
    pub owner_reviewed: Option<Revision>,
    /// Shows it in the owner's inbox, with this text.
    pub in_inbox: Option<(MessageId, String)>,
}

/// One of a bot's workers, with the workspace of this number.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Seat {
    pub bot: String,
    pub slot: u32,
    pub job: Option<Assignment>,
}

/// A task that a seat's run has been given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Assignment {
    pub run: RunId,
    pub task: TaskId,
    /// What its workspace was given, or has given up since. A merge that is not on the branch yet has no revision.
    pub start: Work,
    pub revision: u32,
}

/// The owner's comments that no finished build has answered.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Comments {
    pub open: Vec<ThreadId>,
    /// How many of them the builder's task holds, and the notes that carry those after that, each with its count.
    pub in_task: usize,
    pub notes: Vec<(MessageId, usize)>,
    /// More may follow, so the builder is not told before this time.
    pub due: Option<Time>,
}

impl Comments {
    pub fn sent(&self) -> usize {
        self.notes.last().map_or(self.in_task, |&(_, sent)| sent)
    }
}

pub fn backlog_of(tx: &Tx, crew: CrewId) -> Result<Backlog> {
    let Some(backlog) = crews::setup(tx, crew)?.changes else {
        refuse!(ChangesOff, "The crew {} takes no changes.", crews::crew(tx, crew)?.name)
    };
    Ok(backlog)
}

pub fn branch_folder(crew_name: &str) -> String {
    format!("crew/{}", names::handle(crew_name))
}

impl Change {
    pub fn state(&self) -> ChangeState {
        self.progress.state
    }

    pub fn work(&self) -> Option<&Work> {
        self.progress.work.as_ref()
    }

    pub fn builder<'a>(&'a self, backlog: &'a Backlog) -> &'a str {
        self.builder.as_ref().unwrap_or(&backlog.settings.builder)
    }

    /// Applies the rules, stores the change, and tells whoever must know. `cause` is a sentence for its story.
    pub fn apply(&mut self, tx: &Tx, input: Input, cause: &str) -> Result<()> {
        let backlog = backlog_of(tx, self.crew)?;
        let mut after = self.progress.clone().after(input, &backlog.settings);
        // However it got here, it goes no further with a comment that no builder has answered.
        if after.state == ChangeState::Checking && !self.comments.open.is_empty() {
            after = after.after(Input::Commented, &backlog.settings);
        }
        let before = std::mem::replace(&mut self.progress, after);
        if before == self.progress {
            return self.save(tx);
        }
        if let Some(commit) = self.work().filter(|_| self.progress.work != before.work).map(|work| work.commit.clone())
        {
            self.commits.retain(|_| before.revision == self.progress.revision);
            self.commits.push(commit);
            self.is_published = false;
        }
        let reason = self.progress.reason.as_ref().filter(|&reason| before.reason.as_ref() != Some(reason));
        let words = reason.map_or(cause.into(), |reason| format!("{cause} Now {reason}").trim().to_owned());
        self.note(tx, self.state().into(), &words)?;
        if self.state().is_settled() {
            self.settled = self.settled.or(Some(tx.now));
        }
        self.update_inbox(tx, &backlog)?;
        if before.state != self.state() {
            self.tell_requester(tx, &backlog)?;
        }
        self.save(tx)
    }

    pub fn save(&self, tx: &Tx) -> Result<()> {
        crews::wake_backlog(tx);
        sql::save(tx, self)
    }

    /// Adds a line to its story.
    pub fn note(&self, tx: &Tx, kind: &str, text: &str) -> Result<()> {
        self.note_with(tx, kind, text, None)
    }

    pub fn note_with(&self, tx: &Tx, kind: &str, text: &str, details: Option<String>) -> Result<()> {
        sql::add_to_story(tx, self.id, kind, text, details)?;
        events::record(tx, EventKind::BacklogChanged, Subject::crew(self.crew), &format!("{}: {kind}", self.id))
    }

    /// It stays in the inbox for as long as it waits for the owner.
    fn update_inbox(&mut self, tx: &Tx, backlog: &Backlog) -> Result<()> {
        let Self { id, title, progress, .. } = &*self;
        let what = match (progress.state, &progress.reason) {
            (ChangeState::Stuck, Some(reason)) => Some(format!("is stuck: {reason}")),
            (_, Some(reason)) => Some(format!("cannot reach {} yet: {reason}", backlog.settings.target)),
            (ChangeState::NeedsOwner, None) => {
                let protected =
                    progress.protected.first().map(|path| format!(" It changes {path}, which is protected."));
                Some(format!(
                    "waits for your review of revision {}.{}",
                    progress.revision,
                    protected.unwrap_or_default()
                ))
            }
            _ => None,
        };
        let text = what.map(|what| format!("{id} ({title}) {what}"));
        if text.as_ref() == self.in_inbox.as_ref().map(|(_, shown)| shown) {
            return Ok(());
        }
        let owner = crews::owner_of(tx, self.crew)?;
        self.in_inbox.take().map_or(Ok(()), |(message, _)| mail::receive(tx, message, &owner))?;
        if let Some(body) = text {
            let message =
                NewMessage { crew: self.crew, sender: None, kind: MessageKind::Change, task: None, body: &body };
            self.in_inbox = Some((mail::post(tx, &message, &[&owner])?, body));
        }
        Ok(())
    }

    fn tell_requester(&self, tx: &Tx, backlog: &Backlog) -> Result<()> {
        let (requester, Self { id, title, progress, .. }) = (crews::run(tx, self.requester)?, self);
        let how = match (progress.state, &progress.merged_commit, &progress.reason) {
            (ChangeState::Merged, Some(commit), _) => {
                format!("is on {}, as {}.", backlog.settings.target, short_commit(commit))
            }
            (ChangeState::Dropped, ..) => "was dropped by the owner.".into(),
            (ChangeState::Stuck, _, Some(reason)) => {
                format!("is stuck, and the owner has been told: {}", preview(reason, 500))
            }
            _ => return Ok(()),
        };
        let text = format!("{id} ({title}) {how}");
        if progress.state == ChangeState::Merged {
            mail::tell_owner(tx, self.crew, &text)?;
        }
        if !requester.is_owner() && requester.is_live() {
            hold_ups::changed(tx, self.crew);
            mail::notice(tx, &requester, None, &text)?;
        }
        Ok(())
    }
}
