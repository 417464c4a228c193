//! One change: its review, its checks and its story.

use askama::Template;
use axum::Form;
use axum::body::Body;
use axum::extract::{Path, Query};
use axum::http::header::{CONTENT_DISPOSITION, CONTENT_TYPE};
use axum::response::IntoResponse;
use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{
    Anchor, ChangeAction, ChangeDetail, ChangeLogLine, ChangeState, NewComment, Recent, ReviewView, Revision, Verdict,
    request,
};
use crewline_shared::text::short_commit;
use serde::Deserialize;

use super::reviewing::{self, Comment, View};
use crate::api::web::browser::{About, Browser, Section, fragment};
use crate::api::web::html::diff::{Diff, Options};
use crate::api::web::html::{self, markdown};
use crate::api::web::replies::{Answer, Done, Problem, done, done_then};

#[derive(Template)]
#[template(path = "change_review.html")]
struct Review {
    detail: ChangeDetail,
    view: View,
}

impl Review {
    /// It names every commit, so that all parts of a long diff are of the same revision.
    fn diff_url(&self, Revision { base, commit }: &Revision) -> String {
        let since = self.since().map(|since| format!("&since_base={}&since_commit={}", since.base, since.commit));
        let View { split, whole, .. } = self.view;
        format!(
            "/changes/{}/diff?base={base}&commit={commit}&split={split}&whole={whole}{}",
            self.detail.change.id,
            since.unwrap_or_default()
        )
    }

    fn since(&self) -> Option<&Revision> {
        self.detail.last_reviewed.as_ref().filter(|_| self.view.since)
    }

    /// Without a first line that only repeats the title.
    fn request(&self) -> &str {
        match html::first_line_and_rest(&self.detail.request) {
            (first, rest) if first == self.detail.change.title && !rest.trim().is_empty() => rest,
            _ => &self.detail.request,
        }
    }

    fn is_outdated(&self, review: &ReviewView) -> bool {
        !self.detail.approved_by.contains(&review.by) && self.detail.change.commit.as_ref() != Some(&review.commit)
    }

    fn attachment_names(&self) -> Vec<String> {
        self.detail
            .attachments
            .iter()
            .map(|path| path.file_name().unwrap_or_default().to_string_lossy().into())
            .collect()
    }
}

async fn detail(browser: &Browser, id: String) -> Answer<ChangeDetail> {
    let change = browser.ask(request::FindChange(id)).await?;
    Ok(browser.ask(request::ShowChange { change, mark_seen: false }).await?)
}

pub async fn review(browser: Browser, Path(id): Path<String>, Query(view): Query<View>) -> Answer {
    let detail = detail(&browser, id).await?;
    let about = About { revision: detail.change.revision, ..Section::Board.titled(&detail.change.title) };
    browser.page(about, Review { detail, view }).await
}

#[derive(Deserialize)]
pub struct LogQuery {
    before: Option<u64>,
}

#[derive(Template)]
#[template(path = "change_log.html")]
struct Log {
    detail: ChangeDetail,
    only_checks: bool,
    log: Recent<ChangeLogLine, u64>,
}

impl Log {
    /// The target is checked too, to tell whose fault a failure is.
    fn is_of_target(&self, check: &ChangeLogLine) -> bool {
        self.detail
            .change
            .base
            .as_ref()
            .is_some_and(|base| check.text.starts_with(&format!("On {}", short_commit(base))))
    }

    /// The newest check of the change itself, whose log is open.
    fn is_opened(&self, check: &ChangeLogLine) -> bool {
        self.log.items.iter().find(|line| !self.is_of_target(line)).is_some_and(|line| line.number == check.number)
    }

    fn tab(&self) -> &'static str {
        if self.only_checks { "checks" } else { "activity" }
    }

    /// Oldest first: each line of the story by itself, and the steps that one bot took in a row together.
    fn passages(&self) -> impl Iterator<Item = &[ChangeLogLine]> {
        self.log.items.chunk_by(|one, next| one.bot.is_some() && one.bot == next.bot).rev()
    }
}

pub async fn checks(browser: Browser, Path(id): Path<String>, Query(query): Query<LogQuery>) -> Answer {
    log(browser, id, true, query.before).await
}

pub async fn activity(browser: Browser, Path(id): Path<String>, Query(query): Query<LogQuery>) -> Answer {
    log(browser, id, false, query.before).await
}

async fn log(browser: Browser, id: String, only_checks: bool, before: Option<u64>) -> Answer {
    let detail = detail(&browser, id).await?;
    let log = browser.ask(request::RecentChangeLog { change: detail.change.id, only_checks, before }).await?;
    let about = About { shows_steps: !only_checks, ..Section::Board.titled(&detail.change.title) };
    browser.page(about, Log { detail, only_checks, log }).await
}

#[derive(Deserialize)]
pub struct DiffQuery {
    base: String,
    commit: String,
    since_base: Option<String>,
    since_commit: Option<String>,
    split: bool,
    whole: bool,
    #[serde(default)]
    part: usize,
}

pub async fn diff(browser: Browser, Path(change): Path<ChangeId>, Query(query): Query<DiffQuery>) -> Answer {
    let DiffQuery { base, commit, since_base, since_commit, split, whole, part } = query;
    let since = since_base.zip(since_commit).map(|(base, commit)| Revision { base, commit });
    let options = Options { side_by_side: split, has_old_commit: since.is_none(), part };
    let diff = browser
        .ask(request::DiffRevision { change, revision: Revision { base, commit }, since, whole_files: whole })
        .await?;
    fragment(move || Diff::of(&diff.exact_bytes().unwrap_or_else(|| diff.text().into()), options)).await
}

/// Never with a type that a browser would show. The script makes a picture of it, or saves it.
pub async fn attachment(browser: Browser, Path((id, place)): Path<(String, usize)>) -> Answer {
    let missing = || Problem::not_found("This attachment is gone.");
    let path = detail(&browser, id).await?.attachments.into_iter().nth(place).ok_or_else(missing)?;
    let bytes = tokio::fs::read(path).await.map_err(|_| missing())?;
    Ok(([(CONTENT_TYPE, "application/octet-stream"), (CONTENT_DISPOSITION, "attachment")], Body::from(bytes))
        .into_response())
}

pub async fn comment(browser: Browser, Path(change): Path<ChangeId>, Form(comment): Form<Comment>) -> Answer<Done> {
    let Comment { text, commit, shown_base, shown_commit, file, first, last, more_follow } = comment;
    let reviewed = shown_base.zip(shown_commit).map(|(base, commit)| Revision { base, commit });
    let comment = NewComment { text, commit, reviewed, file, lines: first.zip(last), more_follow };
    match browser.ask(request::CommentOnChange { change, comment }).await? {
        same if same.id == change => done(format!("Sent to @{}.", same.builder)),
        follow_up => done_then("Added a follow-up.", format!("/changes/{}", follow_up.id)),
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Approve,
    Retry,
    Drop,
}

#[derive(Deserialize)]
pub struct OnScreen {
    #[serde(default)]
    commit: String,
}

pub async fn act(
    browser: Browser,
    Path((change, action)): Path<(ChangeId, Action)>,
    Form(shown): Form<OnScreen>,
) -> Answer<Done> {
    let (action, said) = match action {
        Action::Approve => (ChangeAction::Approve { commit: Some(shown.commit) }, "Approved."),
        Action::Retry => (ChangeAction::Retry, "It is being tried again."),
        Action::Drop => (ChangeAction::Drop, "Dropped. Its branch stays."),
    };
    browser.ask(request::ActOnChanges { changes: vec![change], action }).await?;
    done(said)
}
