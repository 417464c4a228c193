//! A change with its reviewer, which gets a fresh run for each review.

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{ChangeState, Duty, ReviewView, TaskStatus, Verdict};

use super::jobs::Scope;
use super::rules::{Fault, Input, Work};
use super::slots::Slot;
use super::sql::{self, Text};
use super::{Change, briefs, diffs, seats};
use crate::db::Tx;
use crate::error::{Result, keep_refusal, refuse};
use crate::text::{block_quote, preview};
use crate::{crews, runs};

pub async fn start(scope: &Scope, id: ChangeId) -> Result<()> {
    let (repo, home) = (&scope.repo, &scope.context.home);
    let reading = move |tx: &Tx| Ok((super::change(tx, id)?, sql::details::<ReviewView>(tx, id, "review")?.pop()));
    let (change, last) = scope.read(reading).await?;
    let (Some(seat), Some(work)) = (&change.reviewer_seat, change.work().cloned()) else { return Ok(()) };
    let Some(mut slot) = Slot::of_seat(scope, id, seat, Duty::Review).await? else { return Ok(()) };
    let Some(setup) = slot.prepare(&work.commit, &work.base, None).await? else { return Ok(()) };
    if let Some(problem) = setup.problem() {
        refuse!("the set-up command for its reviewer {problem}");
    }
    let index = slot.site.records(home).join("target.index");
    repo.copy_files(&repo.tip(scope.target()).await?, &slot.site.target_copy(home), &index).await?;
    // One that is too large for git's answer is listed by its files.
    let diff = keep_refusal(repo.diff(&work.base, &work.commit, false).await)?.ok();
    let since = match &last {
        Some(last) => keep_refusal(diffs::between(scope, Some(&last.revision()), &work.revision(), false).await)?.ok(),
        None => None,
    };
    let material = briefs::Material { files: repo.files(&work.base, &work.commit).await?, diff, last: last.zip(since) };
    let (site, state, home) = (slot.site.clone(), slot.setup_state().await?, home.clone());
    let assigning = scope.update(&change, move |tx, change| {
        let brief = briefs::for_reviewer(tx, &home, change, &material)?;
        seats::assign(tx, change, (&site, &state), work, &brief)
    });
    assigning.await.map(drop)
}

/// For the planner: takes the verdict, and ends a review that is over or no longer wanted.
pub fn follow(tx: &Tx, change: &mut Change) -> Result<()> {
    let Some(seat) = change.reviewer_seat.clone() else { return Ok(()) };
    let is_wanted = change.state() == ChangeState::Reviewing
        && seat.job.as_ref().is_none_or(|job| change.work() == Some(&job.start));
    let ended = seat.job.as_ref().map(|job| seats::ended_task(tx, change, job, is_wanted)).transpose()?.flatten();
    if is_wanted && ended.is_none() {
        return Ok(());
    }
    change.reviewer_seat = None;
    let (Some(job), Some(task)) = (seat.job, ended) else { return change.save(tx) };
    let (run, text) = (crews::run(tx, job.run)?, seats::report_of(tx, &task)?);
    if run.is_live() {
        runs::end(tx, &run)?;
    }
    if !is_wanted {
        return change.save(tx);
    }
    let Some(verdict) = task.verdict.filter(|_| task.status == TaskStatus::Done) else {
        return change.apply(tx, Input::Failed(format!("its review failed: {}", preview(&text, 600))), "");
    };
    let Work { base, commit, .. } = job.start;
    let review = ReviewView { time: tx.now, by: seat.bot, base, commit, verdict, text };
    let line = format!("@{} says {verdict}:\n{}", review.by, block_quote(&review.text));
    change.note_with(tx, "review", &line, Some(serde_json::to_string(&review)?))?;
    if verdict == Verdict::Approve {
        return change.apply(tx, Input::Reviewed, "Its reviewer has approved it.");
    }
    sql::set_text(tx, change.id, Text::Fault, &review.text)?;
    change.apply(tx, Input::Faulted(Fault::ReviewerObjects), "Its reviewer asks for a revision.")
}
