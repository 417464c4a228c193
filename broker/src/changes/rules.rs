//! The life of a change, as pure rules: what each thing that happens makes of its progress.

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::ChangeState::{self, *};
use crewline_shared::protocol::{ChangeSettings, MergePolicy, Revision};
use crewline_shared::text::count;
use serde::{Deserialize, Serialize};

/// How often a change goes back to its builder for a conflict. That is no fault of its own, and uses no round.
pub const CONFLICTS: u32 = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Progress {
    pub state: ChangeState,
    /// Why it is stuck, or what holds it up in the owner's repository.
    pub reason: Option<String>,
    pub work: Option<Work>,
    /// Counts the edits, from 1. A clean rebase is none, so what is said of a revision survives that.
    pub revision: u32,
    /// The check has passed on the commit of `work`.
    pub passed: bool,
    /// The revisions that the reviewer and the owner have approved, or 0.
    pub reviewed: u32,
    pub approved: u32,
    /// Why it needs the owner even where changes merge by themselves.
    pub protected: Vec<String>,
    pub comments_unheeded: bool,
    /// It has to be put on the target's tip, or on a newer revision of a change before it.
    pub outdated: bool,
    /// What its builder is to repair.
    pub fault: Option<Fault>,
    /// The state of the target, while the change waits because that fails the check by itself.
    pub failing_target: Option<String>,
    pub rounds: u32,
    /// The rounds that it had used when the owner last let it go on.
    forgiven: u32,
    conflicts: u32,
    pub merged_commit: Option<String>,
}

/// A change's content is what lies between `base` and `commit`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Work {
    pub base: String,
    pub commit: String,
    /// The target's tip when `base` was chosen.
    pub tip: String,
    /// The commits that `base` holds of changes which had not merged.
    pub built_on: Vec<(ChangeId, String)>,
    /// `commit` is the broker's, and lies right on `base`. So it can land as it is.
    pub is_single: bool,
}

impl Work {
    pub fn revision(&self) -> Revision {
        Revision { base: self.base.clone(), commit: self.commit.clone() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Fault {
    CheckFailed,
    ConflictMarks,
    /// It has edits that no commit of the project can hold.
    NestedRepository,
    ReviewerObjects,
    /// It passes alone, and fails on the target's tip.
    FailsOnTarget,
    Conflict,
    /// Its builder gave no usable result.
    Unfinished,
}

impl Fault {
    pub fn words(self) -> &'static str {
        match self {
            Self::CheckFailed => "its check fails",
            Self::ConflictMarks => "it has conflict marks",
            Self::NestedRepository => "it edits a submodule or a nested repository",
            Self::ReviewerObjects => "its reviewer asks for a revision",
            Self::FailsOnTarget => "its check fails together with what has merged since",
            Self::Conflict => "it conflicts with what has merged or changed since",
            Self::Unfinished => "it is unfinished",
        }
    }
}

#[derive(Clone, Debug)]
pub enum Input {
    /// A builder's worker is free for it.
    Started,
    /// What its builder has made. This counts in any state, so that no work is lost.
    Saved(Work),
    /// Its builder has finished, and has heard all of the owner's comments.
    Built {
        comments_unheeded: bool,
    },
    /// It has merged cleanly with a newer base.
    Rebased(Work),
    Outdated,
    Passed {
        protected: Vec<String>,
        has_conflict_marks: bool,
    },
    Reviewed,
    Faulted(Fault),
    /// A run, a set-up or git has failed, or a change before it was dropped.
    Failed(String),
    TargetFails {
        target: String,
        why: String,
    },
    /// Something in the owner's repository holds up its merge, or no longer does.
    Held(Option<String>),
    /// The crew's settings may have changed.
    Reconsidered {
        protected: Option<Vec<String>>,
    },
    Merged(String),
    Commented,
    OwnerCommitted(Work),
    Approved,
    Retried,
    Dropped,
}

impl Default for Progress {
    fn default() -> Self {
        let (reason, work, protected, fault, failing_target, merged_commit) = Default::default();
        let [revision, reviewed, approved, rounds, forgiven, conflicts] = [0; _];
        let [passed, comments_unheeded, outdated] = [false; _];
        let state = Waiting;
        Self {
            state,
            reason,
            work,
            revision,
            passed,
            reviewed,
            approved,
            protected,
            comments_unheeded,
            outdated,
            fault,
            failing_target,
            rounds,
            forgiven,
            conflicts,
            merged_commit,
        }
    }
}

impl Progress {
    /// An input that does not fit the state changes nothing.
    pub fn after(mut self, input: Input, settings: &ChangeSettings) -> Self {
        match (self.state, input) {
            (_, Input::Saved(work)) => self.revise(work),
            (Merged, _) => {}
            // The target has it, whatever was decided meanwhile.
            (_, Input::Merged(commit)) => {
                self.merged_commit = Some(commit);
                self.enter(Merged);
            }
            (Dropped, _) => {}
            (_, Input::Dropped) => self.enter(Dropped),
            (_, Input::Failed(why)) => {
                self.fault =
                    self.fault.or((self.state == Building && self.work.is_some()).then_some(Fault::Unfinished));
                self.stick(why);
            }
            (Waiting, Input::Started) => self.enter(Building),
            (Building, Input::Built { comments_unheeded }) if self.work.is_some() => {
                (self.fault, self.comments_unheeded) = (None, comments_unheeded);
                self.enter(Checking);
            }
            (Checking, Input::Rebased(work)) => (self.work, self.passed, self.outdated) = (Some(work), false, false),
            (Checking | NeedsOwner | Merging, Input::Outdated) => {
                self.outdated = true;
                self.enter(Checking);
            }
            (Checking, Input::Passed { protected, has_conflict_marks }) if !self.outdated => {
                (self.passed, self.protected) = (true, protected);
                if has_conflict_marks && self.approved != self.revision {
                    self.send_back(Fault::ConflictMarks, settings)
                } else {
                    self.advance(settings)
                }
            }
            (Reviewing, Input::Reviewed) => {
                self.reviewed = self.revision;
                self.advance(settings);
            }
            (Building | Checking | Reviewing | Merging, Input::Faulted(fault)) => self.send_back(fault, settings),
            (Checking, Input::TargetFails { target, why }) => {
                (self.failing_target, self.reason) = (Some(target), Some(why))
            }
            (Merging, Input::Held(why)) => self.reason = why,
            (Reviewing | NeedsOwner | Merging, Input::Reconsidered { protected }) => {
                self.protected = protected.unwrap_or(self.protected);
                if self.next_after_check(settings) != self.state {
                    self.advance(settings);
                }
            }
            (Waiting, Input::Commented) => {}
            (state, Input::Commented) => {
                self.approved = 0;
                self.forgive_if(state == Stuck);
                self.enter(Building);
            }
            (Waiting | Building, Input::OwnerCommitted(work)) => self.revise(work),
            (state, Input::OwnerCommitted(work)) => {
                self.revise(work);
                self.forgive_if(state == Stuck);
                self.fault = None;
                self.enter(Checking);
            }
            (_, Input::Approved) if self.can_be_approved() => {
                self.forgive_if(self.state == Stuck);
                (self.approved, self.fault) = (self.revision, None);
                if self.outdated { self.enter(Checking) } else { self.advance(settings) }
            }
            (_, Input::Retried) if self.can_be_retried() => {
                self.forgive_if(true);
                let has_nothing = self.work.is_none();
                self.enter(if has_nothing {
                    Waiting
                } else if self.fault.is_some() {
                    Building
                } else {
                    Checking
                });
            }
            _ => {}
        }
        self
    }

    pub fn can_be_approved(&self) -> bool {
        self.state == NeedsOwner || (self.state == Stuck && self.passed)
    }

    pub fn can_be_retried(&self) -> bool {
        self.state == Stuck || self.failing_target.is_some()
    }

    /// It is in the merge queue, and something that the owner can clear keeps it from landing.
    pub fn is_held(&self) -> bool {
        self.state == Merging && self.reason.is_some()
    }

    pub fn waits_for_owner(&self) -> bool {
        self.state == NeedsOwner || self.reason.is_some()
    }

    /// It is checked and reviewed, so a change that comes after it can be built on it.
    pub fn is_ready(&self) -> bool {
        matches!(self.state, NeedsOwner | Merging | Merged)
    }

    /// Whether it counts against its builder's workers. One that only waits for the target to be mended does not.
    pub fn needs_worker(&self) -> bool {
        matches!(self.state, Building | Checking | Reviewing) && self.failing_target.is_none()
    }

    fn enter(&mut self, state: ChangeState) {
        (self.state, self.reason, self.failing_target) = (state, None, None);
    }

    fn stick(&mut self, why: String) {
        self.enter(Stuck);
        self.reason = Some(why);
    }

    fn revise(&mut self, work: Work) {
        // It stays outdated if it is still on its old base.
        self.outdated &= self.work.as_ref().is_some_and(|old| old.base == work.base && old.tip == work.tip);
        (self.work, self.passed) = (Some(work), false);
        self.revision += 1;
    }

    fn forgive_if(&mut self, is_owners_word: bool) {
        if is_owners_word {
            (self.forgiven, self.conflicts) = (self.rounds, 0);
        }
    }

    fn send_back(&mut self, fault: Fault, settings: &ChangeSettings) {
        self.fault = Some(fault);
        self.outdated |= matches!(fault, Fault::Conflict | Fault::FailsOnTarget);
        let (used, most, counter) = match fault {
            Fault::Conflict => (self.conflicts, CONFLICTS, &mut self.conflicts),
            _ => (self.rounds - self.forgiven, settings.rounds, &mut self.rounds),
        };
        if used >= most {
            return self.stick(format!("{}, after {}", fault.words(), count(used, "repair")));
        }
        *counter += 1;
        self.enter(Building);
    }

    fn advance(&mut self, settings: &ChangeSettings) {
        self.enter(self.next_after_check(settings));
    }

    fn next_after_check(&self, settings: &ChangeSettings) -> ChangeState {
        let merges_alone = settings.merge == MergePolicy::Auto && self.protected.is_empty() && !self.comments_unheeded;
        match () {
            () if self.approved == self.revision => Merging,
            () if settings.reviewer.is_some() && self.reviewed != self.revision => Reviewing,
            () if merges_alone => Merging,
            () => NeedsOwner,
        }
    }
}
