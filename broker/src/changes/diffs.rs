//! A change's diff: all of a revision, or what differs from an earlier one.

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{ChangeDiff, DiffText, ReviewView, Revision, request};

use super::jobs::Scope;
use super::{Change, sql, views};
use crate::auth::Owner;
use crate::context::Context;
use crate::error::{Result, refuse};
use crate::text::quoted;
use crate::workspaces::is_object_id;

/// A merged change's own commits may be gone, and the target has what landed.
pub(super) async fn latest(scope: &Scope, change: &Change) -> Option<Revision> {
    let work = change.work()?;
    Some(match &change.progress.merged_commit {
        Some(merged) if scope.repo.trees([&work.base, &work.commit]).await.is_err() => {
            Revision { base: scope.repo.fork_point(&[&format!("{merged}^")]).await?, commit: merged.clone() }
        }
        _ => work.revision(),
    })
}

pub(super) fn last_reviewed(change: &Change, reviews: &[ReviewView]) -> Option<Revision> {
    let earlier = reviews.iter().rfind(|review| !change.commits.contains(&review.commit));
    change.owner_reviewed.clone().or(earlier.map(ReviewView::revision))
}

/// The earlier revision is first put on the later one's base, so that what the target gained meanwhile does not show.
pub(super) async fn between(
    scope: &Scope,
    since: Option<&Revision>,
    now: &Revision,
    whole_files: bool,
) -> Result<Vec<u8>> {
    let Some(since) = since else { return scope.repo.diff(&now.base, &now.commit, whole_files).await };
    let then = scope.repo.merge(&since.base, &since.commit, &now.base).await?;
    // A conflict that leaves no marks shows in no diff.
    let conflicts: String = then.conflicts.iter().map(|line| format!("{line}\n")).collect();
    Ok([conflicts.into_bytes(), scope.repo.diff(&then.tree, &now.commit, whole_files).await?].concat())
}

pub async fn of_latest(context: &Context, _: Owner, id: ChangeId, since_review: bool) -> Result<ChangeDiff> {
    let (change, scope) = views::looked_at(context, id).await?;
    let scope = match scope {
        Some(scope) => scope,
        None => Scope::open(context, change.crew, context.stopping.child_token()).await?,
    };
    let Some(now) = latest(&scope, &change).await else {
        refuse!(Conflict, "{id} is {}, and has no commit yet.", change.state())
    };
    let reviews: Vec<ReviewView> = scope.read(move |tx| sql::details(tx, id, "review")).await?;
    let since = last_reviewed(&change, &reviews).filter(|_| since_review);
    let diff = between(&scope, since.as_ref(), &now, false).await?.into();
    views::mark_seen(context, &change).await?;
    Ok(ChangeDiff { id, base: now.base, commit: now.commit, since: since.map(|since| since.commit), diff })
}

pub async fn of_revision(context: &Context, _: Owner, request: request::DiffRevision) -> Result<DiffText> {
    let request::DiffRevision { change, revision, since, whole_files } = request;
    for Revision { base, commit } in since.iter().chain([&revision]) {
        check_commit(base).and(check_commit(commit))?;
    }
    let crew = context.db.unsynced(move |tx| super::change(tx, change)).await?.crew;
    let scope = Scope::open(context, crew, context.stopping.child_token()).await?;
    Ok(between(&scope, since.as_ref(), &revision, whole_files).await?.into())
}

/// Anything else could be an option of git's.
pub(super) fn check_commit(commit: &str) -> Result<()> {
    if !is_object_id(commit) {
        refuse!("{} is not the full id of a commit.", quoted(commit));
    }
    Ok(())
}
