//! What a change is built on: the target's tip, with the changes before it that have not merged yet.

use std::collections::HashSet;

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::ChangeState;

use super::jobs::Scope;
use super::rules::Work;
use super::sql::{self, Text};
use super::{Change, message};
use crate::db::Tx;
use crate::error::Result;

/// The change with no content of its own yet. None if it has to wait until those before it have merged.
pub async fn fresh(scope: &Scope, change: &Change) -> Result<Option<Work>> {
    let (tip, after) = (scope.repo.tip(scope.target()).await?, change.after.clone());
    let unmerged = scope.read(move |tx| unmerged_before(tx, &after)).await?;
    let direct = unmerged.iter().filter(|(id, _)| change.after.contains(id));
    let built_on: Vec<_> = direct.map(|(id, work)| (*id, work.commit.clone())).collect();
    let mut base = tip.clone();
    if let ([_], [(_, only)]) = (&change.after[..], &built_on[..]) {
        base.clone_from(only);
    } else {
        for (id, work) in &unmerged {
            let merge = scope.repo.merge(&work.base, &work.commit, &base).await?;
            if !merge.conflicts.is_empty() {
                let waiting = |tx: &Tx, change: &mut Change| {
                    change.awaits_merges = true;
                    change.note(
                        tx,
                        change.state().into(),
                        "The changes before it conflict, so it waits until they have merged.",
                    )?;
                    change.save(tx)
                };
                return scope.update(change, waiting).await.map(|_| None);
            }
            base = scope.repo.commit(&merge.tree, &[&base, &work.commit], &format!("Merge {id}"), false).await?;
        }
    }
    Ok(Some(Work { commit: base.clone(), base, tip, built_on, is_single: false }))
}

/// Each after those that it comes after.
fn unmerged_before(tx: &Tx, after: &[ChangeId]) -> Result<Vec<(ChangeId, Work)>> {
    let Some(crew) =
        after.iter().find_map(|&id| sql::change(tx, id).transpose()).transpose()?.map(|change| change.crew)
    else {
        return Ok(Vec::new());
    };
    let (mut wanted, mut found): (HashSet<_>, _) = (after.iter().copied().collect(), Vec::new());
    for change in sql::unfinished(tx, crew)?.into_iter().rev().filter(|change| change.state() != ChangeState::Merged) {
        if wanted.contains(&change.id) {
            wanted.extend(&change.after);
            found.extend(change.progress.work.map(|work| (change.id, work)));
        }
    }
    found.reverse();
    Ok(found)
}

/// The change's work, merged with a fresh base, and git's words on any conflict. The branch only ever grows.
pub async fn renewed(scope: &Scope, change: &Change, work: &Work) -> Result<Option<(Work, Vec<String>)>> {
    let Some(fresh) = fresh(scope, change).await? else { return Ok(None) };
    if fresh.base == work.base {
        return Ok(Some((Work { commit: work.commit.clone(), is_single: work.is_single, ..fresh }, Vec::new())));
    }
    let merge = scope.repo.merge(&work.base, &work.commit, &fresh.base).await?;
    let message = commit_message(scope, change).await?;
    let commit = scope.repo.commit(&merge.tree, &[&work.commit, &fresh.base], &message, false).await?;
    Ok(Some((Work { commit, ..fresh }, merge.conflicts)))
}

/// The files whose conflict has no marks, as in a binary or deleted one, and which `tree` has as git left them:
/// with one side dropped. `start` is `work` on a newer base.
pub async fn unsettled(scope: &Scope, work: &Work, start: &Work, tree: &str) -> Result<Vec<String>> {
    let repo = &scope.repo;
    let mut paths = repo.merge(&work.base, &work.commit, &start.base).await?.conflicted_paths;
    if !paths.is_empty() {
        let edited = repo.changed_paths(&start.commit, tree).await?;
        for path in edited.iter().chain(&repo.with_conflict_marks(&start.base, &start.commit).await?) {
            paths.remove(path);
        }
    }
    Ok(paths.into_iter().collect())
}

pub async fn commit_message(scope: &Scope, change: &Change) -> Result<String> {
    let id = change.id;
    let stored = scope.read(move |tx| sql::text(tx, id, Text::Message)).await?;
    Ok(message::with_trailer(&stored.unwrap_or_else(|| message::from_builder("", &change.title)), id))
}
