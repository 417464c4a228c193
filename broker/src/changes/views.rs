//! What the owner reads about changes.

use std::collections::HashMap;

use crewline_shared::ids::{ChangeId, MessageId};
use crewline_shared::protocol::{
    Anchor, ChangeComment, ChangeDetail, ChangeLogLine, ChangeView, CheckView, DailySpend, Digest, Page, Recent,
    ReviewView, Revision, Settling, Verdict,
};
use crewline_shared::time::Time;

use super::jobs::Scope;
use super::reasons::Reasons;
use super::sql::{self, Text};
use super::{Change, diffs, owner};
use crate::auth::{Actor, Owner};
use crate::context::Context;
use crate::db::{CrewId, Filter, Tx};
use crate::error::{Result, keep_refusal};
use crate::review::{self, anchors};
use crate::{crews, spend};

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

pub fn settled(
    tx: &Tx,
    crews: Filter<CrewId>,
    before: Option<Settling>,
    most: u32,
) -> Result<Recent<ChangeView, Settling>> {
    let (before, most) = (before.unwrap_or((Time(i64::MAX), ChangeId(0))), most.clamp(1, CHANGES_A_PAGE) as usize);
    let placed = |change: &Change| Ok(((change.settled.unwrap_or(change.created), change.id), view(tx, change)?));
    Ok(Recent::of(sql::settled_before(tx, crews, before, most + 1)?.iter().map(placed).collect::<Result<_>>()?, most))
}

pub fn digest(tx: &Tx, reach: Filter<CrewId>, since: Time) -> Result<Digest> {
    let crews = match reach {
        Filter::Only(crew) => vec![crew],
        Filter::Everything => crews::crews(tx)?.iter().map(|crew| crew.id).collect(),
    };
    let cost_usd = crews.into_iter().map(|crew| spend::spent_since(tx, crew, since)).sum::<Result<f64>>()?;
    Ok(Digest { merged: sql::merged_since(tx, reach, since)?, cost_usd })
}

pub fn with_titles(tx: &Tx, mut spend: DailySpend) -> Result<DailySpend> {
    for (id, title, _) in &mut spend.changes {
        *title = sql::change(tx, *id)?.map(|change| change.title);
    }
    Ok(spend)
}

/// The change after a look at its repository, and that repository if it can be read.
pub(super) async fn looked_at(context: &Context, id: ChangeId) -> Result<(Change, Option<Scope>)> {
    let read = move |tx: &Tx| super::change(tx, id);
    let scope = owner::look(context, context.db.unsynced(read).await?.crew).await?.map(|(scope, _)| scope);
    Ok((context.db.unsynced(read).await?, scope))
}

pub async fn one(context: &Context, _: Owner, id: ChangeId) -> Result<ChangeView> {
    let (change, _) = looked_at(context, id).await?;
    context.db.read(move |tx| view(tx, &change)).await
}

pub(super) async fn mark_seen(context: &Context, change: &Change) -> Result<()> {
    let (id, seen) = (change.id, change.work().map(|work| (change.progress.revision, work.commit.clone())));
    if seen == change.seen {
        return Ok(());
    }
    context.db.unsynced(move |tx| sql::save(tx, &Change { seen, ..super::change(tx, id)? })).await
}

pub async fn detail(context: &Context, _: Owner, id: ChangeId, is_seen: bool) -> Result<ChangeDetail> {
    let ((change, scope), folder) = (looked_at(context, id).await?, context.home.attachments(id));
    if is_seen {
        mark_seen(context, &change).await?;
    }
    let stored = change.clone();
    let mut detail = context.db.read(move |tx| stored_detail(tx, &stored, &folder)).await?;
    let Some(scope) = scope else { return Ok(detail) };
    detail.latest = diffs::latest(&scope, &change).await;
    let Some(Revision { base, commit }) = &detail.latest else { return Ok(detail) };
    detail.files = keep_refusal(scope.repo.files(base, commit).await)?.unwrap_or_default();
    let mut texts = HashMap::new();
    for comment in &mut detail.comments {
        let (Some(then), Some(file), Some(line), Some(quote)) =
            (&comment.commit, &comment.file, comment.line, &comment.quote)
        else {
            continue;
        };
        // A comment on the base is about a line that the change removes.
        if then == commit || then == base {
            (comment.anchor, comment.line_now) = (Some(Anchor::Anchored), (then == commit).then_some(line));
            continue;
        }
        let [then, now] = [then, commit].map(|commit| (commit.clone(), file.clone()));
        for key @ (commit, file) in [&then, &now] {
            if !texts.contains_key(key) {
                texts.insert(key.clone(), scope.repo.read(commit, file).await);
            }
        }
        let (Some(then), now) = (&texts[&then], texts[&now].as_deref().unwrap_or_default()) else { continue };
        let (anchor, place) = anchors::follow(then, &(line - 1..line - 1 + quote.lines().count().max(1)), now)?;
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
    let checks: Vec<CheckView> = sql::details(tx, id, "check")?;
    let is_own =
        |check: &&CheckView| change.commits.iter().chain(&progress.merged_commit).any(|own| *own == check.commit);
    Ok(ChangeDetail {
        change: view(tx, change)?,
        request: sql::text(tx, id, Text::Request)?.unwrap_or_default(),
        attachments: change.attachments.iter().map(|name| attachments.join(name)).collect(),
        message: sql::text(tx, id, Text::Message)?,
        result: sql::text(tx, id, Text::Result)?,
        files: Vec::new(),
        own_check: checks.iter().rfind(is_own).cloned(),
        checks,
        approved_by: reviewer
            .map(|review| review.by.clone())
            .into_iter()
            .chain(is_current(progress.approved).then(|| "owner".into()))
            .collect(),
        can_be_approved: progress.can_be_approved(),
        can_be_retried: progress.can_be_retried() || progress.is_held(),
        latest: None,
        last_reviewed: diffs::last_reviewed(change, &reviews),
        reviews,
        comments,
    })
}

pub fn log(tx: &Tx, _: Owner, id: ChangeId, after: u64) -> Result<Vec<ChangeLogLine>> {
    super::change(tx, id).and_then(|_| sql::log(tx, id, after))
}

pub fn recent_log(
    tx: &Tx,
    _: Owner,
    id: ChangeId,
    only_checks: bool,
    before: Option<u64>,
) -> Result<Recent<ChangeLogLine, u64>> {
    // A check's log can be long.
    let (most, before) = (if only_checks { 10 } else { 300 }, before.unwrap_or(u64::MAX).min(i64::MAX as u64));
    let lines = sql::log_before(tx, super::change(tx, id)?.id, only_checks, before, most + 1)?;
    Ok(Recent::of(lines.into_iter().map(|line| (line.number, line)).collect(), most))
}
