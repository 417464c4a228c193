//! A change in `checking`: brought up to date if need be, checked, and blamed only for what is its own.

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::ChangeState;
use crewline_shared::text::short_commit;

use super::checks::{self, Checkers};
use super::jobs::Scope;
use super::rules::{Fault, Input, Work};
use super::sql::{self, Text};
use super::{Change, bases, branches};
use crate::error::Result;
use crate::text::patterns::Patterns;
use crate::text::preview;

pub async fn check(scope: &Scope, checkers: &Checkers, id: ChangeId) -> Result<()> {
    let change = branches::current(scope, id).await?;
    let Some(work) = change.work().filter(|_| change.state() == ChangeState::Checking) else { return Ok(()) };
    if change.progress.outdated {
        return bring_up_to_date(scope, &change, work).await;
    }
    let Some(outcome) = checkers.check(scope, &work.commit, &work.base, &[id]).await? else { return Ok(()) };
    let marked = scope.repo.with_conflict_marks(&work.base, &work.commit).await?;
    if outcome.passed {
        let protected = protected_paths(scope, &work.base, &work.commit).await?;
        let input = Input::Passed { protected, has_conflict_marks: !marked.is_empty() };
        let cause = if marked.is_empty() {
            "Its check has passed."
        } else {
            "Its check has passed, but it has conflict marks."
        };
        return with_details(scope, &change, input, cause, marked.join("\n")).await;
    }
    if !marked.is_empty() {
        return send_back(scope, &change, Fault::ConflictMarks, marked.join("\n")).await;
    }
    let Some(without) = checkers.check(scope, &work.base, &work.base, &[id]).await? else { return Ok(()) };
    if without.passed {
        return send_back(scope, &change, Fault::CheckFailed, outcome.problem).await;
    }
    if !work.built_on.is_empty() {
        let waiting = scope.update(&change, |tx, change| {
            change.awaits_merges = true;
            change.apply(
                tx,
                Input::Outdated,
                "The changes before it fail together, so it waits until they have merged.",
            )
        });
        return waiting.await.map(drop);
    }
    let tip = scope.repo.tip(scope.target()).await?;
    if tip != work.tip {
        return scope
            .apply(&change, Input::Outdated, "The commit that it starts from fails the check too.".into())
            .await;
    }
    let why = target_fails(scope, &work.base, &without.problem);
    with_details(
        scope,
        &change,
        Input::TargetFails { target: checks::state_of_target(scope, &tip)?, why },
        "",
        outcome.problem,
    )
    .await
}

async fn bring_up_to_date(scope: &Scope, change: &Change, work: &Work) -> Result<()> {
    match bases::renewed(scope, change, work).await? {
        Some((work, conflicts)) if conflicts.is_empty() => {
            let cause =
                format!("It merges cleanly with {}, as {}.", short_commit(&work.base), short_commit(&work.commit));
            scope.apply(change, Input::Rebased(work), cause).await
        }
        Some((_, conflicts)) => send_back(scope, change, Fault::Conflict, conflicts.join("\n")).await,
        None => Ok(()),
    }
}

pub fn target_fails(scope: &Scope, commit: &str, problem: &str) -> String {
    let (target, commit, how) =
        (scope.target(), short_commit(commit), preview(problem.lines().next().unwrap_or_default(), 200));
    format!(
        "{target} fails the check by itself, at {commit}: it {how} This goes on once you or another change have mended that, or at `crewline change retry`."
    )
}

pub async fn protected_paths(scope: &Scope, base: &str, commit: &str) -> Result<Vec<String>> {
    const NAMED: usize = 10;
    if scope.backlog.settings.protect.is_empty() {
        return Ok(Vec::new());
    }
    let patterns = Patterns::new(&scope.backlog.settings.protect)?;
    let paths = scope.repo.changed_paths(base, commit).await?.into_iter();
    Ok(paths.filter(|path| patterns.match_path(path.as_ref())).take(NAMED).collect())
}

pub async fn send_back(scope: &Scope, change: &Change, fault: Fault, details: String) -> Result<()> {
    let cause = format!("It needs a repair, because {}.", fault.words());
    with_details(scope, change, Input::Faulted(fault), &cause, details).await
}

async fn with_details(scope: &Scope, change: &Change, input: Input, cause: &str, details: String) -> Result<()> {
    let cause = cause.to_owned();
    let recording = scope.update(change, move |tx, change| {
        sql::set_text(tx, change.id, Text::Fault, &details)?;
        change.apply(tx, input, &cause)
    });
    recording.await.map(drop)
}
