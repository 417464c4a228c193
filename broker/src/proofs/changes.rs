//! The rules of a change's life, on random inputs in any order, beside a model of what has really been checked and approved.

use crewline_shared::protocol::ChangeState::*;
use crewline_shared::protocol::{ChangeSettings, MergePolicy};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::changes::rules::{CONFLICTS, Fault, Input, Progress, Work};

fn work(number: usize) -> Work {
    let [base, commit, tip] = ["base", "commit", "tip"].map(|name| format!("{name} {number}"));
    Work { base, commit, tip, built_on: Vec::new(), is_single: false }
}

/// `None` is whatever a run with no trouble does next, so that histories get far.
fn inputs() -> impl Strategy<Value = Option<Input>> {
    let faults = [Fault::CheckFailed, Fault::ReviewerObjects, Fault::FailsOnTarget, Fault::Conflict];
    let any = [
        Input::Started,
        Input::Saved(work(0)),
        Input::Built { comments_unheeded: true },
        Input::Rebased(work(0)),
        Input::Outdated,
        Input::Passed { protected: vec!["Makefile".into()], has_conflict_marks: false },
        Input::Passed { protected: Vec::new(), has_conflict_marks: true },
        Input::Reviewed,
        Input::Failed("it broke".into()),
        Input::TargetFails { target: "tip".into(), why: "it fails".into() },
        Input::Held(Some("it is dirty".into())),
        Input::Held(None),
        Input::Reconsidered { protected: None },
        Input::Commented,
        Input::OwnerCommitted(work(0)),
        Input::Approved,
        Input::Retried,
    ];
    prop_oneof![
        30 => Just(None),
        30 => select(any.to_vec()).prop_map(Some),
        6 => select(faults.to_vec()).prop_map(|fault| Some(Input::Faulted(fault))),
        1 => select(vec![Input::Dropped, Input::Merged("landed".into())]).prop_map(Some),
    ]
}

fn usual_step(progress: &Progress) -> Input {
    match progress.state {
        Waiting => Input::Started,
        Building if progress.work.is_none() => Input::Saved(work(0)),
        Building => Input::Built { comments_unheeded: false },
        Checking if progress.outdated => Input::Rebased(work(0)),
        Checking => Input::Passed { protected: Vec::new(), has_conflict_marks: false },
        Reviewing => Input::Reviewed,
        Stuck => Input::Retried,
        NeedsOwner | Merging | Merged | Dropped => Input::Approved,
    }
}

/// What is true of the change's content as it is now.
#[derive(Debug, Default)]
struct Truth {
    is_checked: bool,
    is_reviewed: bool,
    is_approved: bool,
    is_protected: bool,
    /// How often a builder was paid for a repair since the owner last acted.
    repairs: u32,
}

proptest! {
    #![proptest_config(super::cases(2000))]

    #[test]
    fn nothing_is_queued_unchecked_or_unapproved_and_repairs_are_bounded(
        history in vec(inputs(), 0..80),
        (is_auto, has_reviewer, rounds) in (any::<bool>(), any::<bool>(), 0..3u32),
    ) {
        let merge = if is_auto { MergePolicy::Auto } else { MergePolicy::Owner };
        let settings = ChangeSettings { merge, rounds, reviewer: has_reviewer.then(|| "reviewer".into()), ..Default::default() };
        let (mut progress, mut truth) = (Progress::default(), Truth::default());
        for (number, input) in history.into_iter().enumerate() {
            let input = match input.unwrap_or_else(|| usual_step(&progress)) {
                // Only a builder's work is saved, and it can outlast its state.
                Input::Saved(_) if !matches!(progress.state, Building | Stuck | Merged | Dropped) => continue,
                Input::Saved(_) => Input::Saved(work(number)),
                Input::Rebased(_) => Input::Rebased(work(number)),
                Input::OwnerCommitted(_) => Input::OwnerCommitted(work(number)),
                other => other,
            };
            let before = std::mem::take(&mut progress);
            progress = before.clone().after(input.clone(), &settings);
            match input {
                _ if progress == before => {}
                Input::Saved(_) => truth = Truth { repairs: truth.repairs, ..Truth::default() },
                Input::OwnerCommitted(_) => truth = Truth::default(),
                Input::Rebased(_) => truth.is_checked = false,
                Input::Passed { ref protected, .. } => (truth.is_checked, truth.is_protected) = (true, !protected.is_empty()),
                Input::Reviewed => truth.is_reviewed = true,
                Input::Approved => (truth.is_approved, truth.repairs) = (true, 0),
                Input::Commented => (truth.is_approved, truth.repairs) = (false, 0),
                Input::Retried => truth.repairs = 0,
                _ => {}
            }
            let is_repair = matches!(input, Input::Faulted(_) | Input::Passed { .. });
            truth.repairs += u32::from(is_repair && progress != before && progress.state == Building);

            let may_merge_alone = is_auto && !truth.is_protected && (truth.is_reviewed || !has_reviewer);
            let may_merge = truth.is_checked && (truth.is_approved || may_merge_alone);
            prop_assert!(progress.state != Merging || may_merge, "{truth:?} {progress:?}");
            prop_assert!(progress.state != NeedsOwner || truth.is_checked, "{truth:?} {progress:?}");
            prop_assert!(progress.state != Stuck || progress.reason.is_some());
            prop_assert!(truth.repairs <= rounds + CONFLICTS);
            prop_assert!(!before.state.is_settled() || progress.state == before.state || progress.state == Merged);
            let keeps_approval = matches!(input, Input::Rebased(_) | Input::Outdated);
            prop_assert!(!keeps_approval || (progress.approved, progress.revision) == (before.approved, before.revision));
        }
    }
}
