//! A proposal's review threads. Only the owner can open or resolve one; a bot can read them and reply.

use crewline_shared::ids::{ProposalId, ThreadId};
use crewline_shared::protocol::{CommentOn, CommentView, MessageKind, ProposalView, ThreadView};

use super::library::Library;
use super::{Proposal, Writes, check_enabled, no_such_thread, proposal_in, record_change};
use crate::auth::{Caller, Owner};
use crate::crews::{self, Run};
use crate::db::{Filter, Tx};
use crate::error::{Result, refuse};
use crate::mail::{self, NewMessage};
use crate::review::{self, Thread, anchors};
use crate::text::{block_quote, check_body, preview};

pub(super) fn proposal_view(tx: &Tx, proposal: &Proposal) -> Result<ProposalView> {
    Ok(ProposalView {
        id: proposal.id,
        crew: crews::crew(tx, proposal.crew)?.name,
        author: crews::run(tx, proposal.author)?.handle,
        path: proposal.path.clone(),
        summary: proposal.summary.clone(),
        status: proposal.status,
        revision: proposal.revision,
        commit: proposal.tip.to_string(),
        unresolved_threads: review::threads(tx, proposal.id.0)?.iter().filter(|thread| !thread.resolved).count(),
        created: proposal.created,
    })
}

pub(super) fn views(tx: &Tx, library: &Library, proposal: &Proposal) -> Result<Vec<ThreadView>> {
    let view = |thread: Thread| view(library, proposal, &thread, review::comments(tx, thread.id)?);
    review::threads(tx, proposal.id.0)?.into_iter().map(view).collect()
}

fn view(library: &Library, proposal: &Proposal, thread: &Thread, comments: Vec<CommentView>) -> Result<ThreadView> {
    let repository = library.open()?;
    let text = |tip| repository.text(repository.revision(tip, &proposal.path)?.1);
    let then = text(thread.revision.parse()?)?;
    let (anchor, line) = anchors::follow(&then, &thread.lines(), &text(proposal.tip)?)?;
    let (line, quote) = (line.map(|line| line + 1), anchors::quote(&then, &thread.lines()));
    Ok(ThreadView { id: thread.id, proposal: proposal.id, anchor, line, quote, resolved: thread.resolved, comments })
}

/// The owner's comment opens its thread, and goes to the author as mail. `seen` is the commit whose lines they mean.
pub(super) fn prepare_comment(
    tx: &Tx,
    library: &Library,
    _: Owner,
    proposal: Proposal,
    seen: Option<String>,
    on: CommentOn,
    body: String,
) -> Result<Writes<ThreadView>> {
    let id = proposal.id;
    proposal.check_unsettled()?;
    check_body("comment", &body)?;
    if !crews::run(tx, proposal.author)?.is_live() {
        refuse!(Conflict, "The author of {id} was removed, so nobody would read a comment. Approve or reject it.");
    }
    let thread = match on {
        CommentOn::Thread(thread) => thread_of(tx, id, thread)?,
        _ if seen.is_some_and(|seen| seen != proposal.tip.to_string()) => {
            refuse!(StaleRevision, "{id} was revised since you saw it.")
        }
        on => {
            let repository = library.open()?;
            let (before, after) = repository.revision(proposal.tip, &proposal.path)?;
            let lines = anchors::choose(&on, &repository.text_or_empty(before)?, &repository.text(after)?)?;
            Thread::new(id.0, proposal.tip.to_string(), lines)
        }
    };
    let view = view(library, &proposal, &thread, Vec::new())?;
    Ok(Box::new(move |tx| {
        let me = crews::owner_of(tx, proposal.crew)?.id;
        review::open(tx, &thread)?;
        review::add_comment(tx, thread.id, me, &body)?;
        let (path, quote) = (&proposal.path, block_quote(&preview(&view.quote, 600)));
        let body = &format!(
            "A comment on your proposal {id} ({path}), thread {}, about:\n{quote}\n\n{body}\n\n\
             Revise it with spec_propose, giving proposal {id}, and reply with spec_comment.",
            thread.id
        );
        let note = NewMessage { crew: proposal.crew, sender: Some(me), kind: MessageKind::Note, task: None, body };
        mail::post(tx, &note, &[&crews::run(tx, proposal.author)?])?;
        record_change(tx, proposal.crew, &format!("{id} has a comment from the owner"))?;
        Ok(ThreadView { resolved: false, comments: review::comments(tx, thread.id)?, ..view })
    }))
}

/// What a bot may see of a proposal's threads.
pub fn shown_to(tx: &Tx, library: &Library, me: &Run, id: ProposalId) -> Result<(ProposalView, Vec<ThreadView>)> {
    let proposal = open_to(tx, me, id)?;
    let mut threads = views(tx, library, &proposal)?;
    // A thread quotes text that is not approved, which only its author may be shown.
    if proposal.author != me.id {
        threads.iter_mut().for_each(|thread| thread.quote.clear());
    }
    Ok((proposal_view(tx, &proposal)?, threads))
}

pub fn reply(tx: &Tx, caller: &Caller, id: ProposalId, thread: ThreadId, body: &str) -> Result<()> {
    let me = caller.run();
    let proposal = open_to(tx, me, id)?;
    thread_of(tx, id, thread)?;
    proposal.check_unsettled()?;
    check_body("body", body)?;
    let owner = crews::owner_of(tx, me.crew)?;
    mail::admit(tx, caller, &[&owner])?;
    review::add_comment(tx, thread, me.id, body)?;
    let body = &format!("A reply in thread {thread} of {id} ({}):\n{body}", proposal.path);
    let note = NewMessage { crew: me.crew, sender: Some(me.id), kind: MessageKind::Note, task: None, body };
    mail::post(tx, &note, &[&owner]).map(drop)
}

fn open_to(tx: &Tx, bot: &Run, id: ProposalId) -> Result<Proposal> {
    check_enabled(tx, bot.crew)?;
    if !crews::definition(tx, bot.member)?.settings.comment {
        refuse!(Forbidden, "You may not read or answer comments on proposals. Ask the owner.");
    }
    proposal_in(tx, Filter::Only(bot.crew), id)
}

fn thread_of(tx: &Tx, proposal: ProposalId, id: ThreadId) -> Result<Thread> {
    let thread = review::thread(tx, id)?.filter(|thread| thread.subject == proposal.0);
    thread.ok_or_else(|| no_such_thread(proposal, &id.to_string()))
}
