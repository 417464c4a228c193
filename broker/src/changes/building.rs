//! A change with its builder: the workspace and the task, the owner's comments meanwhile, and taking the work out.

use crewline_shared::ids::ChangeId;
use crewline_shared::protocol::{ChangeState, DeliveryState, Duty, MailMode, MessageKind, TaskStatus};
use crewline_shared::text::short_commit;

use super::jobs::Scope;
use super::record::Assignment;
use super::rules::{Fault, Input, Work};
use super::slots::Slot;
use super::sql::{self, Text};
use super::{Change, bases, branches, briefs, message, seats};
use crate::db::{Filter, Tx};
use crate::error::{Error, Result, refuse};
use crate::mail::{self, NewMessage};
use crate::text::{block_quote, names, preview};
use crate::workspaces::SharedClone;
use crate::{crews, runs, tasks};

const REASON_CHARS: usize = 600;

pub async fn start(scope: &Scope, id: ChangeId) -> Result<()> {
    let change = branches::current(scope, id).await?;
    let Some(seat) = change.builder_seat.as_ref().filter(|_| change.state() == ChangeState::Building) else {
        return Ok(());
    };
    let found = match change.work() {
        None => bases::fresh(scope, &change).await?.map(|work| (work, Vec::new())),
        Some(work) if change.progress.outdated => bases::renewed(scope, &change, work).await?,
        Some(work) => Some((work.clone(), Vec::new())),
    };
    let Some((start, conflicts)) = found else { return Ok(()) };
    if change.work().is_none() && !change.paths.is_empty() {
        return commit_attachments(scope, &change, start).await;
    }
    let Some(mut slot) = Slot::of_seat(scope, id, seat, Duty::Build).await? else { return Ok(()) };
    let Some(setup) = slot.prepare(&start.commit, &start.base, Some(id)).await? else { return Ok(()) };
    // Later the cause may be the builder's own edit, which it can mend.
    if let Some(problem) = setup.problem().filter(|_| change.work().is_none()) {
        refuse!("its set-up command {problem}");
    }
    let (site, state, home) = (slot.site.clone(), slot.setup_state().await?, scope.context.home.clone());
    let number = seat.slot;
    let assigning = scope.update(&change, move |tx, change| {
        let has_moved = ![0, number].contains(&std::mem::replace(&mut change.last_slot, number));
        let news = briefs::News {
            conflicts,
            setup_problem: setup.problem(),
            new_folder: has_moved.then(|| site.workspace.dir.clone()),
        };
        let brief = briefs::for_builder(tx, &home, change, &news)?;
        (change.comments.in_task, change.comments.due) = (change.comments.open.len(), None);
        seats::assign(tx, change, (&site, &state), start, &brief)
    });
    assigning.await.map(drop)
}

/// For a change whose files the owner has given, and has reviewed already.
async fn commit_attachments(scope: &Scope, change: &Change, start: Work) -> Result<()> {
    let folder = scope.context.home.attachments(change.id);
    let files: Vec<_> = change.attachments.iter().map(|name| folder.join(name)).zip(change.paths.clone()).collect();
    let tree = scope.repo.tree_with(&start.base, &files).await?;
    if scope.repo.trees([&start.base]).await? == [&*tree] {
        refuse!("{} has these files as they are, so there is nothing to change", scope.target());
    }
    let commit = scope.repo.commit(&tree, &[&start.base], &bases::commit_message(scope, change).await?, false).await?;
    let recording = scope.update(change, |tx, change| {
        change.apply(
            tx,
            Input::Saved(Work { commit, is_single: true, ..start }),
            "Its files are committed as they were given.",
        )?;
        change.progress.reviewed = change.progress.revision;
        change.apply(tx, Input::Built { comments_unheeded: false }, "It needs no builder.")
    });
    recording.await.map(drop)
}

/// For the planner. Returns whether the builder's task has ended, so that its work is to be collected.
pub fn follow(tx: &Tx, change: &mut Change) -> Result<bool> {
    let Some(job) = change.builder_seat.as_ref().and_then(|seat| seat.job.clone()) else { return Ok(false) };
    if seats::ended_task(tx, change, &job, change.state() == ChangeState::Building)?.is_some() {
        return Ok(true);
    }
    let (comments, run) = (&change.comments, crews::run(tx, job.run)?);
    let unsent = &comments.open[comments.sent()..];
    // A program reads nothing while it runs, and gets them in its next task.
    if !unsent.is_empty() && comments.due.is_none_or(|due| due <= tx.now) && !run.gets_mail(MailMode::TaskPerProcess) {
        let (body, sender) = (&briefs::comments(tx, unsent)?, Some(crews::owner_of(tx, change.crew)?.id));
        let note = NewMessage { crew: change.crew, sender, kind: MessageKind::Note, task: Some(job.task), body };
        change.comments.notes.push((mail::post(tx, &note, &[&run])?, comments.open.len()));
        change.save(tx)?;
    }
    Ok(false)
}

/// Commits what the builder has left, however its task ended, and then moves the change on.
pub async fn collect(scope: &Scope, id: ChangeId) -> Result<()> {
    let (home, repo) = (&scope.context.home, &scope.repo);
    let Some(job) = scope.read(move |tx| Ok(super::change(tx, id)?.builder_seat.and_then(|seat| seat.job))).await?
    else {
        return Ok(());
    };
    let Some(gone) = scope.cancelled.run_until_cancelled(runs::wait_until_gone(&scope.context, job.run)).await else {
        return Ok(());
    };
    gone?;
    let reading = scope.read(move |tx| {
        let task = tasks::task_in(tx, Filter::Everything, job.task)?;
        let report = (task.status == TaskStatus::Done, seats::report_of(tx, &task)?);
        Ok((
            super::change(tx, id)?,
            runs::site(tx, &crews::run(tx, job.run)?)?,
            sql::text(tx, id, Text::Message)?,
            report,
        ))
    });
    let (change, site, stored, (is_done, report)) = reading.await?;
    let clone = SharedClone::without_folder(home, &site).await?.ok_or(Error::Fault("it has no worktree".into()))?;
    let collected = clone.collect(&job.start.commit).await?;
    if crate::context::off_thread(move || Ok(site.setup_state())).await?.is_some_and(|state| !clone.is_set_up(&state)) {
        clone.forget_setup()?;
    }
    let words = match (collected.message, &stored) {
        (Some((own, rewritten)), _) if rewritten || stored.is_none() => Some(own),
        (_, None) if is_done => Some(report.clone()),
        _ => None,
    };
    let new_message =
        words.map(|words| message::from_builder(&words, &change.title)).filter(|new| Some(new) != stored.as_ref());
    let Assignment { start, .. } = &job;
    let [start_tree, base_tree] = repo.trees([&start.commit, &start.base]).await?;
    let is_empty = collected.tree == base_tree;
    let is_new = match change.work() {
        None => !is_empty,
        Some(work) => work != start || collected.tree != start_tree || new_message.is_some(),
    };
    let unsettled = match change.work().filter(|work| work.base != start.base) {
        Some(work) => bases::unsettled(scope, work, start, &collected.tree).await?,
        None => Vec::new(),
    };
    let prefix = format!("refs/crewline/{}/{id}/", names::handle(&scope.crew.name));
    let aside = clone.keep_side_work(&start.commit, &prefix).await?.join(", ");
    if !aside.is_empty() {
        let text = format!(
            "{id}: its builder left stashes or side branches, which are no part of it. They are kept as {aside}."
        );
        let crew = change.crew;
        scope.context.db.synced(move |tx| mail::tell_owner_once(tx, crew, &text)).await?;
    }
    let _lock = repo.lock().await;
    if is_new {
        let text = new_message.clone().or(stored).unwrap_or_else(|| message::from_builder("", &change.title));
        // The merge that the builder was given may have conflict marks, and stays off the branch.
        let mut parents = vec![change.work().map_or(&*start.base, |work| &work.commit)];
        parents.extend(change.work().filter(|work| work.base != start.base).map(|_| &*start.base));
        let commit = repo.commit(&collected.tree, &parents, &message::with_trailer(&text, id), false).await?;
        let work = Work { commit, is_single: change.work().is_none(), ..start.clone() };
        scope.context.db.synced(move |tx| save_work(tx, id, work, new_message)).await?;
        // The next step looks again, and tells what is wrong.
        let _ = branches::look(scope, Some(id)).await;
    }
    let ending = match () {
        () if !unsettled.is_empty() => Ending::Unsettled(report, unsettled),
        () if !is_done => Ending::Failed(report),
        () if !collected.nested.is_empty() => Ending::Nested(report, collected.nested),
        () if is_empty => Ending::Failed(format!("its builder changed nothing, and says: {report}")),
        () => Ending::Built(report),
    };
    scope.context.db.synced(move |tx| finish(tx, id, ending)).await
}

/// The seat's start moves along, so that collecting again after a crash finds nothing new.
fn save_work(tx: &Tx, id: ChangeId, work: Work, message: Option<String>) -> Result<()> {
    let mut change = super::change(tx, id)?;
    message.map_or(Ok(()), |message| sql::set_text(tx, id, Text::Message, &message))?;
    change.builder_seat.iter_mut().flat_map(|seat| &mut seat.job).for_each(|job| job.start = work.clone());
    let cause = format!("Revision {} is {}.", change.progress.revision + 1, short_commit(&work.commit));
    change.apply(tx, Input::Saved(work), &cause)
}

/// Each with the builder's words, or the broker's about it.
enum Ending {
    Built(String),
    Nested(String, Vec<String>),
    Unsettled(String, Vec<String>),
    Failed(String),
}

fn finish(tx: &Tx, id: ChangeId, ending: Ending) -> Result<()> {
    let mut change = super::change(tx, id)?;
    let Some(job) = change.builder_seat.as_mut().and_then(|seat| seat.job.take()) else { return Ok(()) };
    let (run, mut heard) = (crews::run(tx, job.run)?, change.comments.in_task);
    let mut all_arrived = true;
    for (note, sent) in std::mem::take(&mut change.comments.notes) {
        all_arrived &= mail::delivery_state(tx, note, run.id)? == Some(DeliveryState::Received);
        heard = if all_arrived { sent } else { heard };
        mail::withdraw(tx, note, &run, "withdrawn: it comes with the next task")?;
    }
    change.comments.in_task = 0;
    if change.state() != ChangeState::Building {
        return change.save(tx);
    }
    match ending {
        Ending::Failed(why) => {
            if change.progress.fault.is_none_or(|fault| fault == Fault::Unfinished) {
                sql::set_text(tx, id, Text::Fault, &why)?;
            }
            change.apply(tx, Input::Failed(preview(&why, REASON_CHARS)), "")
        }
        Ending::Unsettled(report, paths) => {
            let why =
                format!("its conflict in {} is as git left it, with one side lost", preview(&paths.join(", "), 200));
            sql::set_text(tx, id, Text::Fault, &format!("{why}. Your side is in HEAD^1, and the target's in HEAD^2."))?;
            change.progress.fault = Some(Fault::Unfinished);
            let why = format!("{why}. After a retry, its builder may leave that so. It says: {report}");
            change.apply(tx, Input::Failed(preview(&why, REASON_CHARS)), "")
        }
        Ending::Nested(result, paths) => {
            sql::set_text(tx, id, Text::Result, &result)?;
            sql::set_text(tx, id, Text::Fault, &paths.join("\n"))?;
            let cause = format!(
                "It has edits in {}, which no commit of the project can hold.",
                preview(&paths.join(", "), 300)
            );
            change.apply(tx, Input::Faulted(Fault::NestedRepository), &cause)
        }
        Ending::Built(result) => {
            sql::set_text(tx, id, Text::Result, &result)?;
            change.comments.open.drain(..heard);
            if !change.comments.open.is_empty() {
                change.progress.fault = None;
                return change.save(tx);
            }
            let is_same = job.revision == change.progress.revision;
            let comments_unheeded = is_same && (heard > 0 || change.progress.comments_unheeded);
            let cause = format!(
                "@{} has {}:\n{}",
                run.handle,
                if is_same { "changed nothing more" } else { "finished" },
                block_quote(&result)
            );
            change.apply(tx, Input::Built { comments_unheeded }, &cause)
        }
    }
}

/// The files are moved out of the pool, where the next change would clear them away.
pub fn give_up_collecting(tx: &Tx, id: ChangeId, why: &str) -> Result<()> {
    let Some(job) = super::change(tx, id)?.builder_seat.and_then(|seat| seat.job) else { return Ok(()) };
    let dir = crews::workspace(tx, job.run)?.dir;
    let aside = dir.with_file_name(format!("{id}-{}", job.task));
    let place =
        std::fs::rename(&dir, &aside).map_or(String::new(), |()| format!(" Its files are in {}.", aside.display()));
    let why = format!("its builder's work could not be committed.{place} {why}");
    let change = super::change(tx, id)?;
    if change.state() != ChangeState::Building {
        mail::tell_owner(tx, change.crew, &format!("{id}: {why}"))?;
    }
    finish(tx, id, Ending::Failed(why))
}
