//! Adding changes, for the owner and for a bot.

use std::fs;
use std::path::{Component, Path, PathBuf};

use crewline_shared::home::Home;
use crewline_shared::ids::{CallId, ChangeId, TaskId};
use crewline_shared::limits;
use crewline_shared::protocol::{ChangeState, ChangeTerms, ChangesAdded, request};

use super::record::{Comments, backlog_of, branch_folder};
use super::rules::Progress;
use super::sql::{self, Text};
use super::{Change, views};
use crate::auth::{Caller, Owner, secrets};
use crate::context::{Context, off_thread, uninterrupted};
use crate::crews::{self, Crew, Run, hold_ups};
use crate::db::once::{earlier_reply, once};
use crate::db::{Filter, Tx};
use crate::error::{Result, refuse};
use crate::text::{check_body, names, preview, quoted};
use crate::workspaces::OwnersRepo;
use crate::{host, tasks};

const TITLE_CHARS: usize = 72;

pub async fn by_owner(
    context: &Context,
    owner: Owner,
    call: CallId,
    request: request::AddChanges,
) -> Result<ChangesAdded> {
    let (request::AddChanges { crew, changes, terms }, context) = (request, context.clone());
    uninterrupted(async move {
        let (db, home) = (&context.db, context.home.clone());
        if let Some(added) = db.unsynced(move |tx| earlier_reply(tx, call, None)).await? {
            return Ok(added);
        }
        let finding = db.unsynced(move |tx| {
            let crew = crew_meant(tx, crew.as_deref())?;
            Ok((backlog_of(tx, crew.id)?, crew))
        });
        let (backlog, crew) = finding.await?;
        let (repo, target) = (OwnersRepo::open(&home, &backlog.repository).await?, &backlog.settings.target);
        repo.tip(target).await?;
        if !repo.knows_committer().await {
            refuse!("git does not know who you are, so nothing could be committed. Set user.name and user.email.");
        }
        let remarks = repo.remarks_on_checkout(target).await;
        let ids: Vec<ChangeId> = changes.iter().map(|_| fresh_id()).collect();
        let (folders, files) = (ids.iter().map(|&id| home.attachments(id)).collect::<Vec<_>>(), terms.clone());
        let adding = async {
            let names = off_thread({
                let ids = ids.clone();
                move || keep_attachments(&home, &ids, &files)
            });
            let attachments = names.await?;
            let operation = move |tx: &Tx| {
                let (caller, mut added) = (owner.in_crew(tx, crew.id)?, Vec::new());
                check_room(tx, &crew, changes.len())?;
                for (place, new) in changes.iter().enumerate() {
                    let mut after = earlier_changes(tx, &crew, &new.after)?;
                    for &earlier in &new.after_places {
                        after.push(if earlier < place {
                            ids[earlier]
                        } else {
                            refuse!("A change can only come after an earlier one.")
                        });
                    }
                    let change = Change {
                        priority: terms.priority,
                        attachments: attachments.clone(),
                        paths: terms.paths.clone(),
                        ..draft(tx, &caller, ids[place], &new.text, after, terms.builder.as_deref())?
                    };
                    added.push(store(tx, change, &new.text)?);
                }
                tasks::loops::start_afresh(tx, crew.id);
                Ok(ChangesAdded { changes: views::views(tx, &added)?, remarks })
            };
            db.synced(move |tx| once(tx, call, None, || operation(tx))).await
        };
        adding.await.inspect_err(|_| folders.iter().for_each(|folder| drop(host::remove_all(folder))))
    })
    .await
}

/// Returns what the bot is told.
pub fn by_bot(
    tx: &Tx,
    caller: &Caller,
    to: &str,
    text: &str,
    after: &[String],
    for_task: Option<TaskId>,
) -> Result<String> {
    let (me, crew) = (caller.run(), caller.crew());
    if me.change.is_some() {
        refuse!(Forbidden, "A change cannot ask for another; nothing was sent. Name further work in your result.");
    }
    let change = draft(tx, caller, fresh_id(), text, earlier_changes(tx, crew, after)?, Some(to))?;
    // A model repeats a call that a crash left out of its conversation.
    for same in
        sql::unfinished(tx, crew.id)?.iter().filter(|open| open.requester == me.id && open.title == change.title)
    {
        if !same.state().is_settled() && sql::text(tx, same.id, Text::Request)?.as_deref() == Some(text) {
            return Ok(format!(
                "You already asked for this change: {} is {}, so no second was made.",
                same.id,
                same.state()
            ));
        }
    }
    check_room(tx, crew, 1)?;
    let position = tasks::position_of_next(tx, caller, &builder_named(tx, crew, to)?, secrets::task_id(), for_task)?;
    hold_ups::changed(tx, crew.id);
    let id = store(tx, Change { hops: position.hops, parent: position.parent, ..change }, text)?.id;
    Ok(format!("Added the change {id}. You are told how it ends, which may wait for the owner's review."))
}

/// For a comment on a change that has merged.
pub(super) fn follow_up(tx: &Tx, caller: &Caller, first: &Change, text: &str) -> Result<Change> {
    check_room(tx, caller.crew(), 1)?;
    let change = draft(tx, caller, fresh_id(), text, vec![first.id], first.builder.as_deref())?;
    store(tx, Change { priority: first.priority, ..change }, text)
}

fn fresh_id() -> ChangeId {
    ChangeId(secrets::random_bits(ChangeId::BITS))
}

/// The crew that is named, or else the only one that takes changes.
fn crew_meant(tx: &Tx, name: Option<&str>) -> Result<Crew> {
    let mut crews = if name.is_none() { crews::crews(tx)? } else { Vec::new() };
    crews.retain(|crew| backlog_of(tx, crew.id).is_ok());
    <[Crew; 1]>::try_from(crews).map_or_else(|_| crews::crew_meant(tx, name), |[only]| Ok(only))
}

fn check_room(tx: &Tx, crew: &Crew, more: usize) -> Result<()> {
    if sql::unfinished(tx, crew.id)?.len() + more > limits::OPEN_CHANGES {
        refuse!(Limit, "A crew has at most {} open changes; nothing was added.", limits::OPEN_CHANGES);
    }
    Ok(())
}

fn earlier_changes(tx: &Tx, crew: &Crew, ids: &[String]) -> Result<Vec<ChangeId>> {
    let earlier = |id: &String| {
        let change = super::change(tx, super::find(tx, Filter::Only(crew.id), id)?)?;
        if change.state() == ChangeState::Dropped {
            refuse!(Conflict, "{} was dropped, so nothing can come after it.", change.id);
        }
        Ok(change.id)
    };
    ids.iter().map(earlier).collect()
}

/// The standing run of a bot that can have runs for changes.
pub(super) fn builder_named(tx: &Tx, crew: &Crew, name: &str) -> Result<Run> {
    match crews::run_by_handle(tx, crew.id, &names::handle(name))? {
        Some(bot) if bot.is_supervised() => Ok(bot),
        Some(other) => refuse!("@{} is not a bot that the broker runs, so it cannot work on a change.", other.handle),
        None => {
            let bots = crews::bots(tx, Filter::Only(crew.id))?.into_iter().filter(Run::is_supervised);
            Err(crews::no_such_bot(name, bots.map(|bot| bot.handle).collect()))
        }
    }
}

fn draft(
    tx: &Tx,
    caller: &Caller,
    id: ChangeId,
    text: &str,
    mut after: Vec<ChangeId>,
    to: Option<&str>,
) -> Result<Change> {
    let (crew, backlog) = (caller.crew(), backlog_of(tx, caller.crew().id)?);
    check_body("request", text)?;
    if crews::setup(tx, crew.id)?.check().is_none() {
        refuse!(
            "The crew has no check, so no change could merge. Give `check` under [changes], and run `crewline up`."
        );
    }
    let builder = builder_named(tx, crew, to.unwrap_or(&backlog.settings.builder))?.handle;
    after.sort();
    after.dedup();
    let first_line = text.lines().map(|line| line.trim_start_matches('#')).find(|line| !line.trim().is_empty());
    Ok(Change {
        id,
        crew: crew.id,
        requester: caller.run().id,
        created: tx.now,
        settled: None,
        title: preview(first_line.unwrap_or(text), TITLE_CHARS),
        priority: 0,
        after,
        builder: Some(builder).filter(|builder| *builder != backlog.settings.builder),
        branch: format!("{}/{id}", branch_folder(&crew.name)),
        attachments: Vec::new(),
        paths: Vec::new(),
        parent: None,
        hops: 0,
        progress: Progress::default(),
        awaits_merges: false,
        is_published: false,
        has_owners_commits: false,
        commits: Vec::new(),
        builder_run: None,
        last_slot: 0,
        builder_seat: None,
        reviewer_seat: None,
        comments: Comments::default(),
        seen: None,
        owner_reviewed: None,
        in_inbox: None,
    })
}

fn store(tx: &Tx, change: Change, request: &str) -> Result<Change> {
    sql::add(tx, &change)?;
    sql::set_text(tx, change.id, Text::Request, request)?;
    crews::wake_backlog(tx);
    let asked = format!("@{} asks for it.", crews::run(tx, change.requester)?.handle);
    change.note(tx, change.state().into(), &asked).map(|()| change)
}

/// Copies the files for each change, and returns their names there.
fn keep_attachments(home: &Home, changes: &[ChangeId], terms: &ChangeTerms) -> Result<Vec<String>> {
    let ChangeTerms { attachments: files, paths, .. } = terms;
    if paths.is_empty() && files.len() > limits::ATTACHMENTS {
        refuse!(Limit, "A change has at most {} attachments.", limits::ATTACHMENTS);
    }
    let is_plain = |part: Component| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    if let Some(path) = paths.iter().find(|path| !Path::new(path).components().all(is_plain)) {
        refuse!("{} is not a path down from the repository's top.", quoted(path));
    }
    let mut names = Vec::new();
    for (place, file) in files.iter().enumerate() {
        let name = preview(&file.file_name().unwrap_or_default().to_string_lossy(), 200);
        let name = if names.contains(&name) { format!("{place}-{name}") } else { name };
        match fs::metadata(file) {
            Err(error) => refuse!("{} cannot be attached: {error}.", file.display()),
            Ok(found) if !found.is_file() => refuse!("{} cannot be attached, as it is not a file.", file.display()),
            Ok(found) if found.len() > limits::ATTACHMENT_BYTES => {
                refuse!(
                    Limit,
                    "{} is over the limit of {} MiB for an attachment.",
                    file.display(),
                    limits::ATTACHMENT_BYTES >> 20
                )
            }
            Ok(_) => {}
        }
        let mut first_copy: Option<PathBuf> = None;
        for folder in changes.iter().map(|&id| home.attachments(id)) {
            fs::create_dir_all(&folder)?;
            let kept = match &first_copy {
                Some(first) => fs::hard_link(first, folder.join(&name)),
                None => fs::copy(file, first_copy.insert(folder.join(&name))).map(drop),
            };
            kept.or_else(|error| refuse!("{} cannot be attached: {error}.", file.display()))?;
        }
        names.push(name);
    }
    Ok(names)
}
