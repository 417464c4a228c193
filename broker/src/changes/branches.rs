//! Keeps changes in step with the owner's repository: their branches, the owner's commits there, and the target.
//!
//! Nothing watches the repository. It is looked at before each step, and whenever the owner asks about a change.

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::ChangeState;
use crewline_shared::text::short_commit;

use super::jobs::Scope;
use super::record::branch_folder;
use super::rules::{Input, Work};
use super::{Change, bases, checks, message, seats, sql};
use crate::db::Tx;
use crate::error::{Result, keep_refusal};
use crate::mail;

/// The target's tip when it was last searched for trailers.
#[derive(Clone, Default)]
struct Searched(String);

/// The caller holds the repository's lock. With `only`, other changes' branches are left alone.
pub async fn look(scope: &Scope, only: Option<ChangeId>) -> Result<()> {
    let (crew, folder) = (scope.crew.id, branch_folder(&scope.crew.name));
    let mut changes = scope.read(move |tx| sql::unfinished(tx, crew)).await?;
    changes.retain(|change| change.work().is_some() && change.state() != ChangeState::Merged);
    if changes.is_empty() {
        return Ok(());
    }
    let own = changes.iter().find(|change| Some(change.id) == only).map(|change| &*change.branch);
    let branches = scope.repo.branches(&[scope.target(), own.unwrap_or(&folder)]).await?;
    let tip = branches.get(scope.target());
    if let Some(tip) = tip {
        find_merged(scope, &changes, tip).await?;
    }
    let target = tip.map(|tip| checks::state_of_target(scope, tip)).transpose()?;
    for change in &changes {
        if change.progress.failing_target.as_ref().is_some_and(|failing| Some(failing) != target.as_ref()) {
            scope.apply(change, Input::Outdated, format!("{} or its check has changed.", scope.target())).await?;
        } else if only.is_none_or(|id| id == change.id)
            && let Err(why) = follow_branch(scope, change, branches.get(&change.branch), tip).await
        {
            let commit = change.work().map_or("", |work| &work.commit);
            if scope.repo.trees([commit]).await.is_ok() {
                return Err(why);
            }
            let why = format!("its commit {} is gone from the repository. Drop it, and ask anew", short_commit(commit));
            if change.state() != ChangeState::Stuck {
                scope.apply(change, Input::Failed(why), String::new()).await?;
            }
        }
    }
    Ok(())
}

/// The change as it stands after a look.
pub async fn current(scope: &Scope, id: ChangeId) -> Result<Change> {
    let _lock = scope.repo.lock().await;
    look(scope, Some(id)).await?;
    scope.read(move |tx| super::change(tx, id)).await
}

/// This is also what makes a change land only once, if the broker dies between moving the target and recording that.
async fn find_merged(scope: &Scope, changes: &[Change], tip: &str) -> Result<()> {
    let crew = scope.crew.id;
    if scope.read(move |tx| Ok(tx.recall::<Searched>(crew.0))).await?.0 == tip {
        return Ok(());
    }
    let mut starts: Vec<&str> = changes.iter().filter_map(|change| Some(&*change.work()?.base)).chain([tip]).collect();
    starts.sort_unstable();
    starts.dedup();
    let trailers: Vec<_> = changes.iter().map(|change| message::trailer(change.id)).collect();
    let found = scope.repo.messages_with(&trailers, tip, scope.repo.fork_point(&starts).await.as_deref()).await?;
    let mut doubts = Vec::new();
    for change @ Change { id, branch, .. } in changes {
        let newest = found.iter().find(|(_, text)| message::changes_named_in(text).any(|named| named == *id));
        let (Some((landed, _)), Some(work)) = (newest, change.work()) else { continue };
        let Ok(merge) = scope.repo.merge(&work.base, &work.commit, landed).await else { continue };
        if !merge.conflicts.is_empty() || scope.repo.trees([landed]).await? != [&*merge.tree] {
            doubts.push(format!(
                "{id} counts as merged by its trailer, but {} differs from its latest revision, which stays on {branch}. \
                 To have the rest made: crewline change comment {id} TEXT",
                scope.target()
            ));
        }
    }
    let (ids, tip): (Vec<_>, _) = (changes.iter().map(|change| change.id).collect(), tip.to_owned());
    let recording = scope.context.db.synced(move |tx| {
        for (commit, text) in &found {
            for id in message::changes_named_in(text).filter(|id| ids.contains(id)) {
                let cause = format!("The target has its trailer, in {}.", short_commit(commit));
                super::change(tx, id)?.apply(tx, Input::Merged(commit.clone()), &cause)?;
            }
        }
        tx.remember(crew.0, Searched(tip));
        doubts.iter().try_for_each(|doubt| mail::tell_owner(tx, crew, doubt))
    });
    recording.await
}

async fn follow_branch(scope: &Scope, change: &Change, branch: Option<&String>, tip: Option<&String>) -> Result<()> {
    let (repo, Some(work)) = (&scope.repo, change.work()) else { return Ok(()) };
    let mark_published = |tx: &Tx, change: &mut Change| {
        change.is_published = true;
        change.save(tx)
    };
    let theirs = match branch {
        Some(branch) if *branch == work.commit && change.is_published => return Ok(()),
        Some(branch) if *branch == work.commit => return scope.update(change, mark_published).await.map(drop),
        Some(branch) if change.is_published || !repo.is_ancestor(branch, &work.commit).await => branch,
        // The owner may have it checked out with edits, and then it follows later.
        behind => {
            return match keep_refusal(repo.fast_forward(&change.branch, behind.map(|old| &**old), &work.commit).await)?
            {
                Ok(()) => scope.update(change, mark_published).await.map(drop),
                Err(why) if behind.is_none() => Err(why),
                Err(_) => Ok(()),
            };
        }
    };
    // What the builder makes meanwhile is merged with it afterwards.
    if seats::is_at_work(&change.builder_seat) || change.state().is_settled() {
        return Ok(());
    }
    let mut commit = theirs.clone();
    if !change.is_published && !repo.is_ancestor(&work.commit, theirs).await {
        // Any conflict stays in the files, where the check finds it for the builder.
        let shared = repo.fork_point(&[theirs, &work.commit]).await.unwrap_or(work.base.clone());
        let (merge, message) =
            (repo.merge(&shared, theirs, &work.commit).await?, bases::commit_message(scope, change).await?);
        commit = repo.commit(&merge.tree, &[&work.commit, theirs], &message, false).await?;
    }
    let mut new = Work { commit, is_single: false, ..work.clone() };
    // The owner may have rebased it, or merged the target into it.
    if let Some(tip) = tip
        && let Some(fork) = repo.fork_point(&[&new.commit, tip]).await
        && (repo.is_ancestor(&work.base, &fork).await || !repo.is_ancestor(&work.base, &new.commit).await)
    {
        (new.base, new.tip) = (fork, tip.clone());
    }
    let (cause, is_published) =
        (format!("You committed {} on its branch.", short_commit(theirs)), new.commit == *theirs);
    let adopting = scope.update(change, move |tx, change| {
        change.apply(tx, Input::OwnerCommitted(new), &cause)?;
        (change.has_owners_commits, change.is_published) = (true, is_published);
        change.save(tx)
    });
    adopting.await.map(drop)
}
