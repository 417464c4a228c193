//! What the owner reads about changes.

use crewline_shared::ids::{ChangeId, MessageId};
use crewline_shared::protocol::{
    ChangeComment, ChangeDetail, ChangeDiff, ChangeLogLine, ChangeView, Page, ReviewView, Verdict,
};

use super::jobs::Scope;
use super::reasons::Reasons;
use super::sql::{self, Text};
use super::{Change, owner, reviewing};
use crate::auth::{Actor, Owner};
use crate::context::Context;
use crate::crews;
use crate::db::{Filter, Tx};
use crate::error::{Result, keep_refusal, refuse};
use crate::review::{self, anchors};

const CHANGES_A_PAGE: u32 = 500;

pub(super) fn view(tx: &Tx, change: &Change) -> Result<ChangeView> {
    view_among(tx, change, &mut Reasons::default())
}

/// Oldest first is quickest.
pub(super) fn views<'a>(tx: &Tx, changes: impl IntoIterator<Item = &'a Change>) -> Result<Vec<ChangeView>> {
    let mut reasons = Reasons::default();
    changes.into_iter().map(|change| view_among(tx, change, &mut reasons)).collect()
}

fn view_among(tx: &Tx, change: &Change, reasons: &mut Reasons) -> Result<ChangeView> {
    let (progress, backlog) = (&change.progress, crews::setup(tx, change.crew)?.changes);
    let (reason, is_behind_owner) = match (&progress.reason, &backlog) {
        (None, Some(backlog)) if !change.state().is_settled() => reasons.of(tx, change, backlog)?,
        (reason, _) => (reason.clone(), false),
    };
    Ok(ChangeView {
        id: change.id,
        crew: crews::crew(tx, change.crew)?.name,
        title: change.title.clone(),
        state: change.state(),
        reason,
        waits_for_owner: progress.waits_for_owner() || is_behind_owner,
        after: change.after.clone(),
        priority: change.priority,
        from: crews::run(tx, change.requester)?.handle,
        builder: backlog.as_ref().map_or("", |backlog| change.builder(backlog)).into(),
        branch: change.branch.clone(),
        base: change.work().map(|work| work.base.clone()),
        commit: change.work().map(|work| work.commit.clone()),
        merged_commit: progress.merged_commit.clone(),
        revision: progress.revision,
        rounds: progress.rounds,
        cost_usd: sql::cost(tx, change.id)?,
        created: change.created,
        settled: change.settled,
    })
}

pub async fn list(
    context: &Context,
    owner: Owner,
    crew: Option<String>,
    all: bool,
    after: Option<MessageId>,
) -> Result<Page<ChangeView>> {
    let finding = context
        .db
        .unsynced(move |tx| Ok((Actor::Owner(owner).reach(tx, crew.as_deref())?, sql::crews_with_unfinished(tx)?)));
    let (crews, busy) = finding.await?;
    for crew in busy.into_iter().filter(|&busy| after.is_none() && !matches!(crews, Filter::Only(crew) if crew != busy))
    {
        owner::look(context, crew).await?;
    }
    let reading = context.db.read(move |tx| {
        let rows = sql::page(tx, crews, all, after.unwrap_or(MessageId(0)), CHANGES_A_PAGE)?;
        let (next, more) =
            (rows.last().map_or(MessageId(0), |(number, _)| *number), rows.len() == CHANGES_A_PAGE as usize);
        Ok(Page { items: views(tx, rows.iter().map(|(_, change)| change))?, next, more })
    });
    reading.await
}

/// The change after a look at its repository, and that repository if it can be read.
async fn looked_at(context: &Context, id: ChangeId) -> Result<(Change, Option<Scope>)> {
    let read = move |tx: &Tx| super::change(tx, id);
    let scope = owner::look(context, context.db.unsynced(read).await?.crew).await?.map(|(scope, _)| scope);
    Ok((context.db.unsynced(read).await?, scope))
}

pub async fn one(context: &Context, _: Owner, id: ChangeId) -> Result<ChangeView> {
    let (change, _) = looked_at(context, id).await?;
    context.db.read(move |tx| view(tx, &change)).await
}

/// Its two ends. A merged change's own commits may be gone, and the target has what landed.
async fn ends(scope: &Scope, change: &Change) -> Option<(String, String)> {
    let work = change.work()?;
    Some(match &change.progress.merged_commit {
        Some(merged) if scope.repo.trees([&work.base, &work.commit]).await.is_err() => {
            (format!("{merged}^"), merged.clone())
        }
        _ => (work.base.clone(), work.commit.clone()),
    })
}

async fn mark_seen(context: &Context, change: &Change) -> Result<()> {
    let (id, seen) = (change.id, change.work().map(|work| (change.progress.revision, work.commit.clone())));
    if seen == change.seen {
        return Ok(());
    }
    context.db.unsynced(move |tx| sql::save(tx, &Change { seen, ..super::change(tx, id)? })).await
}

pub async fn detail(context: &Context, _: Owner, id: ChangeId) -> Result<ChangeDetail> {
    let ((change, scope), folder) = (looked_at(context, id).await?, context.home.attachments(id));
    mark_seen(context, &change).await?;
    let stored = change.clone();
    let mut detail = context.db.read(move |tx| stored_detail(tx, &stored, &folder)).await?;
    let Some(scope) = scope else { return Ok(detail) };
    let Some((base, commit)) = ends(&scope, &change).await else { return Ok(detail) };
    detail.files = keep_refusal(scope.repo.files(&base, &commit).await)?.unwrap_or_default();
    for comment in &mut detail.comments {
        let (Some(then), Some(file), Some(line), Some(quote)) =
            (&comment.commit, &comment.file, comment.line, &comment.quote)
        else {
            continue;
        };
        let Some(then) = scope.repo.read(then, file).await else { continue };
        let now = scope.repo.read(&commit, file).await.unwrap_or_default();
        let (anchor, place) = anchors::follow(&then, &(line - 1..line - 1 + quote.lines().count().max(1)), &now)?;
        (comment.anchor, comment.line_now) = (Some(anchor), place.map(|place| place + 1));
    }
    Ok(detail)
}

fn stored_detail(tx: &Tx, change: &Change, attachments: &std::path::Path) -> Result<ChangeDetail> {
    let (id, progress, mut comments) = (change.id, &change.progress, Vec::new());
    for thread in review::threads(tx, id.0)? {
        comments.extend(review::comments(tx, thread.id)?.into_iter().map(|comment| ChangeComment {
            id: thread.id,
            time: comment.time,
            text: comment.body,
            commit: Some(thread.revision.clone()).filter(|commit| !commit.is_empty()),
            file: thread.path.clone(),
            line: thread.quote.as_ref().map(|_| thread.lines().start + 1),
            quote: thread.quote.clone(),
            anchor: None,
            line_now: None,
        }));
    }
    let reviews: Vec<ReviewView> = sql::details(tx, id, "review")?;
    let is_current = |revision: u32| revision > 0 && revision == progress.revision;
    let reviewer = reviews.last().filter(|last| last.verdict == Verdict::Approve && is_current(progress.reviewed));
    Ok(ChangeDetail {
        change: view(tx, change)?,
        request: sql::text(tx, id, Text::Request)?.unwrap_or_default(),
        attachments: change.attachments.iter().map(|name| attachments.join(name)).collect(),
        message: sql::text(tx, id, Text::Message)?,
        result: sql::text(tx, id, Text::Result)?,
        files: Vec::new(),
        checks: sql::details(tx, id, "check")?,
        approved_by: reviewer
            .map(|review| review.by.clone())
            .into_iter()
            .chain(is_current(progress.approved).then(|| "owner".into()))
            .collect(),
        reviews,
        comments,
    })
}

pub async fn diff(context: &Context, _: Owner, id: ChangeId, since_review: bool) -> Result<ChangeDiff> {
    let (change, scope) = looked_at(context, id).await?;
    let scope = match scope {
        Some(scope) => scope,
        None => Scope::open(context, change.crew, context.stopping.child_token()).await?,
    };
    let (Some(work), Some((base, commit))) = (change.work(), ends(&scope, &change).await) else {
        refuse!(Conflict, "{id} is {}, and has no commit yet.", change.state())
    };
    let reviews: Vec<ReviewView> = scope.read(move |tx| sql::details(tx, id, "review")).await?;
    let by_reviewer = reviews
        .into_iter()
        .rfind(|review| !change.commits.contains(&review.commit))
        .map(|review| (review.base, review.commit));
    let reviewed =
        change.owner_reviewed.clone().map(|work| (work.base, work.commit)).or(by_reviewer).filter(|_| since_review);
    let bytes = match &reviewed {
        Some((base, commit)) => reviewing::since(&scope, base, commit, work).await?,
        None => scope.repo.diff(&base, &commit).await?,
    };
    mark_seen(context, &change).await?;
    Ok(ChangeDiff { id, base, commit, since: reviewed.map(|(_, commit)| commit), diff: bytes.into() })
}

pub fn log(tx: &Tx, _: Owner, id: ChangeId, after: u64) -> Result<Vec<ChangeLogLine>> {
    super::change(tx, id).and_then(|_| sql::log(tx, id, after))
}
