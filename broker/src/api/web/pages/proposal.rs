//! The review of a proposal to change a spec.

use askama::Template;
use axum::Form;
use axum::extract::{Path, Query};
use crewline_shared::ids::{ProposalId, ThreadId};
use crewline_shared::protocol::{Anchor, CommentOn, ProposalDiff, ProposalStatus, request};
use serde::Deserialize;

use super::reviewing::{self, Comment, View};
use crate::api::web::browser::{About, Browser, Section, fragment};
use crate::api::web::html::diff::{ChangedLines, Diff, Options};
use crate::api::web::html::{self, markdown};
use crate::api::web::replies::{Answer, Done, done};
use crate::error::{Result, refusal};

#[derive(Template)]
#[template(path = "proposal.html")]
struct Review {
    shown: ProposalDiff,
    view: View,
}

async fn read(browser: &Browser, proposal: ProposalId) -> Result<ProposalDiff> {
    browser.ask(request::SpecDiff { crew: None, proposal, mark_seen: false }).await
}

pub async fn review(browser: Browser, Path(id): Path<ProposalId>, Query(view): Query<View>) -> Answer {
    let shown = read(&browser, id).await?;
    let about = About { revision: shown.proposal.revision, ..Section::Specs.titled(&shown.proposal.summary) };
    browser.page(about, Review { shown, view }).await
}

#[derive(Deserialize)]
pub struct DiffQuery {
    commit: String,
    #[serde(default)]
    part: usize,
}

pub async fn diff(
    browser: Browser,
    Path(id): Path<ProposalId>,
    Query(query): Query<DiffQuery>,
    Query(view): Query<View>,
) -> Answer {
    let shown = read(&browser, id).await?;
    if shown.proposal.commit != query.commit {
        return Err(refusal!(StaleRevision, "{id} has been revised.").into());
    }
    let options = Options { side_by_side: view.split, has_old_commit: false, part: query.part };
    match view.rendered {
        true => fragment(move || Rendered::of(shown)).await,
        false => fragment(move || Diff::of(shown.diff.as_bytes(), options)).await,
    }
}

/// The proposed document, with each block that it replaces struck out before it.
#[derive(Template)]
#[template(path = "proposal_rendered.html")]
struct Rendered {
    path: String,
    /// Each with its class: `same`, `added` or `removed`.
    blocks: Vec<(&'static str, markdown::Block)>,
}

impl Rendered {
    fn of(ProposalDiff { proposal, diff, base_text, proposed_text, .. }: ProposalDiff) -> Result<Self> {
        let spec = Some(markdown::Spec { crew: &proposal.crew, path: &proposal.path, query: "" });
        let ChangedLines { removed, added } = ChangedLines::of(&diff)?;
        let mut placed = Vec::new();
        for block in markdown::blocks(&base_text, spec) {
            let first = removed.get(removed.partition_point(|&(line, _)| line < block.lines.start));
            if let Some(&(line, stood_before)) = first.filter(|(line, _)| block.lines.contains(line)) {
                placed.push((stood_before.saturating_sub(line - block.lines.start), "removed", block));
            }
        }
        for block in markdown::blocks(&proposed_text, spec) {
            let gains = added.get(added.partition_point(|&line| line < block.lines.start));
            let loses = removed.get(removed.partition_point(|&(_, stood_before)| stood_before <= block.lines.start));
            let differs = gains.into_iter().chain(loses.map(|(_, line)| line)).any(|line| block.lines.contains(line));
            placed.push((block.lines.start, if differs { "added" } else { "same" }, block));
        }
        placed.sort_by_key(|&(line, ..)| line);
        Ok(Self { path: proposal.path, blocks: placed.into_iter().map(|(_, class, block)| (class, block)).collect() })
    }
}

pub async fn comment(browser: Browser, Path(proposal): Path<ProposalId>, Form(comment): Form<Comment>) -> Answer<Done> {
    let on =
        comment.first.zip(comment.last).map_or(CommentOn::FirstChange, |(first, last)| CommentOn::Lines(first, last));
    browser.ask(request::SpecComment { crew: None, proposal, commit: comment.commit, on, body: comment.text }).await?;
    done("Sent to its author.")
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Approve,
    Reject,
    Reply,
    Resolve,
}

#[derive(Deserialize)]
pub struct Fields {
    /// The one that was on screen.
    #[serde(default)]
    commit: String,
    #[serde(default)]
    text: String,
    thread: Option<ThreadId>,
}

pub async fn act(
    browser: Browser,
    Path((proposal, action)): Path<(ProposalId, Action)>,
    Form(fields): Form<Fields>,
) -> Answer<Done> {
    let Fields { commit, text, thread } = fields;
    let thread = thread.ok_or_else(|| refusal!("Name a thread."));
    let now = match action {
        Action::Approve => browser.ask(request::SpecApprove { crew: None, proposal, commit: Some(commit) }).await?,
        Action::Reject => {
            let reason = Some(text).filter(|text| !text.trim().is_empty());
            browser.ask(request::SpecReject { crew: None, proposal, reason }).await?
        }
        Action::Resolve => browser.ask(request::SpecResolve { crew: None, thread: thread? }).await?,
        Action::Reply => {
            let on = CommentOn::Thread(thread?);
            browser.ask(request::SpecComment { crew: None, proposal, commit: None, on, body: text }).await?;
            return done("Sent to its author.");
        }
    };
    done(format!("{} is {}.", now.id, now.status))
}
