//! What the owner does to a change. Each looks at the repository first, so it acts on what is true there.

use std::time::Duration;

use crewline_shared::ids::{CallId, ChangeId};
use crewline_shared::protocol::{ChangeAction, ChangeState, ChangeView, CommentOn, NewComment};
use crewline_shared::text::short_commit;
use tokio::sync::OwnedMutexGuard;

use super::jobs::Scope;
use super::rules::{Fault, Input, Work};
use super::sql::{self, Text};
use super::{Change, adding, branches, briefs, diffs, predecessors, queue, seats, views};
use crate::auth::Owner;
use crate::context::{Context, uninterrupted};
use crate::db::once::once;
use crate::db::{CrewId, Tx};
use crate::error::{Result, keep_refusal, refuse};
use crate::review::{self, Thread, anchors};
use crate::text::{block_quote, check_body, preview, quoted};
use crate::{crews, tasks};

/// How long a comment waits for the next.
const GATHERING: Duration = Duration::from_mins(1);
const QUOTE_BYTES: usize = 4000;

/// Looks at the crew's repository, and keeps the merge queue from moving while the guard lives.
/// None if the repository cannot be read, which must not keep the owner from a change.
pub(super) async fn look(context: &Context, crew: CrewId) -> Result<Option<(Scope, OwnedMutexGuard<()>)>> {
    let Ok(scope) = keep_refusal(Scope::open(context, crew, context.stopping.child_token()).await)? else {
        return Ok(None);
    };
    // git must not be cut short by a client that leaves.
    uninterrupted(async move {
        let lock = scope.repo.lock().await;
        scope.read(move |tx| queue::try_again_if_held(tx, crew)).await?;
        keep_refusal(branches::look(&scope, None).await).map(|_| Some((scope, lock)))
    })
    .await
}

pub async fn act(
    context: &Context,
    _: Owner,
    call: CallId,
    ids: Vec<ChangeId>,
    action: ChangeAction,
) -> Result<Vec<ChangeView>> {
    let all = ids.clone();
    let finding = context.db.unsynced(move |tx| all.iter().map(|&id| Ok(super::change(tx, id)?.crew)).collect());
    let mut crews: Vec<CrewId> = finding.await?;
    crews.dedup();
    let [crew] = crews[..] else { refuse!("Name the changes of one crew at a time.") };
    let _held = look(context, crew).await?;
    let acting = move |tx: &Tx| {
        for &id in &ids {
            let mut change = super::change(tx, id)?;
            match &action {
                ChangeAction::Approve { commit } => approve(tx, &mut change, commit.as_deref()),
                ChangeAction::Retry => retry(tx, &mut change),
                ChangeAction::Drop if change.state() == ChangeState::Merged => {
                    refuse!(
                        Conflict,
                        "{id} has merged, so it cannot be dropped. To undo it: crewline change comment {id} TEXT"
                    )
                }
                ChangeAction::Drop => change.apply(tx, Input::Dropped, "You dropped it."),
            }?;
        }
        tasks::loops::start_afresh(tx, crew);
        views::views(tx, &ids.iter().map(|&id| super::change(tx, id)).collect::<Result<Vec<_>>>()?)
    };
    context.db.synced(move |tx| once(tx, call, None, || acting(tx))).await
}

fn approve(tx: &Tx, change: &mut Change, commit: Option<&str>) -> Result<()> {
    let (id, progress) = (change.id, &change.progress);
    let is_approved =
        progress.revision > 0 && progress.approved == progress.revision && progress.state != ChangeState::Stuck;
    match progress.state {
        ChangeState::Dropped => refuse!(Conflict, "{id} was dropped."),
        _ if progress.can_be_approved() || is_approved => {}
        ChangeState::Merging | ChangeState::Merged => {}
        ChangeState::Stuck => {
            refuse!(Conflict, "{id} has not passed its check, so it cannot be approved. Comment, retry or drop it.")
        }
        state => {
            refuse!(Conflict, "{id} is {state}, and not ready for your approval. To wait: crewline change wait {id}")
        }
    }
    let (revision, latest) =
        (progress.revision, change.work().map_or("", |work| short_commit(&work.commit)).to_owned());
    let is_meant = match commit.map(|commit| commit.trim().to_ascii_lowercase()) {
        Some(start) if start.len() < 7 => refuse!("Give at least 7 characters of the commit."),
        Some(start) => change.commits.iter().any(|commit| commit.starts_with(&start)),
        None => change.seen.as_ref().is_none_or(|(seen, _)| *seen == revision),
    };
    if !is_meant {
        refuse!(StaleChange, "{id} is now at revision {revision} ({latest}), which is not the one you saw.");
    }
    if let Some(dropped) = predecessors(tx, change)?.iter().find(|earlier| earlier.state() == ChangeState::Dropped) {
        refuse!(Conflict, "{id} comes after {}, which was dropped. Retry it first, to go on without that.", dropped.id);
    }
    if change.progress.can_be_approved() && !seats::is_at_work(&change.builder_seat) {
        change.comments = Default::default();
    }
    change.owner_reviewed = change.work().map(Work::revision);
    change.apply(tx, Input::Approved, &format!("You approved {latest}."))
}

fn retry(tx: &Tx, change: &mut Change) -> Result<()> {
    let is_held = change.progress.is_held();
    if !change.progress.can_be_retried() && !is_held {
        refuse!(Conflict, "{} is {}, and not stuck.", change.id, change.state());
    }
    sql::forget_failed_checks(tx, change.crew)?;
    if is_held {
        return change.apply(tx, Input::Held(None), "You had it tried again.");
    }
    let (dropped, kept): (Vec<_>, Vec<_>) =
        predecessors(tx, change)?.into_iter().partition(|earlier| earlier.state() == ChangeState::Dropped);
    if !dropped.is_empty() {
        let mut request = sql::text(tx, change.id, Text::Request)?.unwrap_or_default();
        for Change { id, title, .. } in &dropped {
            request +=
                &format!("\n\nThis was to come after {id} ({title}), which was dropped. Bring none of that back.");
        }
        sql::set_text(tx, change.id, Text::Request, &request)?;
        // What it was approved with is no longer what would land.
        let inherited = dropped.iter().flat_map(|earlier| earlier.after.clone());
        change.after = kept.iter().map(|earlier| earlier.id).chain(inherited).collect();
        change.after.sort();
        change.after.dedup();
        (change.progress.outdated, change.progress.approved, change.progress.reviewed) =
            (change.work().is_some(), 0, 0);
    }
    if seats::cancelled_parent(tx, change)?.is_some() {
        change.parent = None;
    }
    // A failure that came from outside the commit may be over, and then no builder is needed.
    change.progress.fault.take_if(|fault| *fault == Fault::CheckFailed);
    change.apply(tx, Input::Retried, "You had it tried again.")
}

pub async fn comment(
    context: &Context,
    owner: Owner,
    call: CallId,
    id: ChangeId,
    new: NewComment,
) -> Result<ChangeView> {
    check_body("comment", &new.text)?;
    let reviewed = new.reviewed.iter().flat_map(|revision| [&revision.base, &revision.commit]);
    reviewed.chain(&new.commit).try_for_each(|commit| diffs::check_commit(commit))?;
    let crew = context.db.unsynced(move |tx| super::change(tx, id)).await?.crew;
    let held = look(context, crew).await?;
    let change = context.db.unsynced(move |tx| super::change(tx, id)).await?;
    // Line numbers are those of the diff that the owner has read.
    let latest = change.work().map(|work| &work.commit);
    let seen = change.seen.as_ref().map(|(_, commit)| commit);
    let commit = new.commit.as_ref().or(change.progress.merged_commit.as_ref()).or(seen).or(latest);
    let mut thread = Thread::new(id.0, commit.cloned().unwrap_or_default(), 0..0);
    if let Some(path) = &new.file {
        let (Some(commit), Some((scope, _))) = (commit, &held) else {
            refuse!(Conflict, "{id} has no commit to read yet. Comment without --file.")
        };
        let (path, base) = (path.trim_start_matches("./"), change.work().map_or(commit, |work| &work.base));
        let text = match (scope.repo.read(commit, path).await, new.lines) {
            (Some(text), _) => text,
            (None, None) if scope.repo.read(base, path).await.is_some() => String::new(),
            (None, _) => refuse!(
                "{id} has no file {} at {}. Give its path from the repository's top.",
                quoted(path),
                short_commit(commit)
            ),
        };
        if let Some((first, last)) = new.lines {
            let lines = anchors::choose(&CommentOn::Lines(first, last), "", &text).or_else(|_| {
                refuse!("{} has lines 1 to {} at {}.", quoted(path), text.lines().count(), short_commit(commit))
            })?;
            let quote = anchors::quote(&text, &lines);
            thread = Thread::new(id.0, commit.clone(), lines);
            thread.quote = Some(quote[..quote.floor_char_boundary(QUOTE_BYTES)].into());
        }
        thread.path = Some(path.into());
    }
    let commenting = move |tx: &Tx| {
        let mut change = super::change(tx, id)?;
        tasks::loops::start_afresh(tx, crew);
        match change.state() {
            ChangeState::Dropped => refuse!(Conflict, "{id} was dropped. Ask anew with `crewline change add`."),
            // Each comment of the review would become a follow-up of its own.
            ChangeState::Merged if new.more_follow && new.reviewed.is_some() => {
                refuse!(Conflict, "{id} has merged meanwhile, so your drafts stay. Reload, and ask for a follow-up.")
            }
            ChangeState::Merged => {
                let text = follow_up_text(tx, &change, &thread, &new.text)?;
                let follow_up = adding::follow_up(tx, &owner.in_crew(tx, crew)?, &change, &text)?;
                change.note(tx, "comment", &format!("{}\nIt is followed up in {}.", new.text, follow_up.id))?;
                change = follow_up;
            }
            _ => add_comment(tx, &mut change, &thread, &new)?,
        }
        views::view(tx, &change)
    };
    context.db.synced(move |tx| once(tx, call, None, || commenting(tx))).await
}

fn add_comment(tx: &Tx, change: &mut Change, thread: &Thread, new: &NewComment) -> Result<()> {
    if !briefs::has_room_for(tx, change, new.text.len())? {
        refuse!(
            Limit,
            "The comments that wait for the builder would be too long; nothing was sent. Wait for its revision."
        );
    }
    review::open(tx, thread)?;
    review::add_comment(tx, thread.id, crews::owner_of(tx, change.crew)?.id, &new.text)?;
    let place = briefs::place_of(thread).map_or(String::new(), |place| place + "\n");
    change.note(tx, "comment", &format!("{place}{}", new.text))?;
    change.comments.open.push(thread.id);
    change.comments.due = new.more_follow.then_some(tx.now + GATHERING);
    let latest = change.work().map(Work::revision).filter(|_| change.state() != ChangeState::Building);
    change.owner_reviewed = new.reviewed.clone().or(latest).or(change.owner_reviewed.take());
    change.apply(tx, Input::Commented, "You asked for a revision.")
}

fn follow_up_text(tx: &Tx, first: &Change, thread: &Thread, comment: &str) -> Result<String> {
    let place = briefs::place_of(thread).map_or(String::new(), |place| format!("\n\n{place}"));
    let request = sql::text(tx, first.id, Text::Request)?.unwrap_or_default();
    let commit = first.progress.merged_commit.as_deref().map_or("", short_commit);
    Ok(format!(
        "{comment}{place}\n\nThis follows up {}, which merged as {commit}. That was:\n{}",
        first.id,
        block_quote(&preview(&request, 4000))
    ))
}
