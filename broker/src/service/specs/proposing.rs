//! A bot proposes a text, or revises its proposal.

use crewline_shared::ids::{MessageId, ProposalId};
use crewline_shared::protocol::{MessageKind, ProposalStatus};
use git2::Oid;

use super::bases::rebase;
use crate::error::{Result, refuse};
use crate::model::{Filter, MemberId};
use crate::rules::forgery::defang;
use crate::rules::text::{check_body, preview};
use crate::secrets;
use crate::service::auth::Caller;
use crate::service::queue::Work;
use crate::service::tools::RESULT_BYTES;
use crate::specs::arguments::Draft;
use crate::specs::{self, Merged, Snapshot, documents};
use crate::store::{NewMessage, Proposal};

const SUMMARY_CHARS: usize = 500;

impl Work<'_> {
    pub(super) fn propose(&self, caller: &Caller, draft: Draft) -> Result<String> {
        let (me, crew) = (caller.member(), caller.crew());
        let specs = self.approved(crew, None)?;
        if !self.db.bot(me.id)?.settings.propose {
            refuse!("You may not propose changes to the specs. Ask a crewmate who may, or the owner.");
        }
        let path = documents::check_path(&draft.path)?;
        check_body("content", &draft.content)?;
        check_body("summary", &draft.summary)?;
        let content = documents::check_text(&path, &documents::unmarked(&draft.content))?;
        if specs::has_conflict_marks(&content) {
            refuse!("The content still holds conflict marks; nothing was proposed. Settle each marked part first.");
        }
        let earlier = draft.revises.map(|id| self.revisable(caller, id, &path)).transpose()?;
        let owner = self.db.owner_of(crew.id)?;
        self.admit(caller, &[&owner])?;

        let repository = self.repository(crew.id)?;
        let current = specs.documents.get(&path).map(|document| document.blob);
        let known = match &draft.base {
            Some(rev) => Some(self.approved(crew, Some(rev))?.documents.get(&path).map(|document| document.blob)),
            None => self.likeliest_base(&repository, me.id, &path, &content)?,
        };
        let (base, blind) = (known.unwrap_or(current), known.is_none() && current.is_some());
        let head = specs.commit.map(|commit| commit.to_string()).unwrap_or_default();
        let insist = format!("If you mean to undo what was approved since, give base {head}.");
        let text = match rebase(&repository, base, current, &content)? {
            Merged::Clean(text) if text == repository.text_or_empty(current)? => {
                let insist = if base == current { "" } else { &insist };
                refuse!("This changes nothing in the approved {path}, so nothing was proposed. {insist}")
            }
            Merged::Clean(text) => text,
            Merged::Conflict(marked) => {
                refuse!(
                    "Nothing was proposed. {insist}\n{}",
                    defang(&self.conflict_for_author(me.id, &path, current, &marked)?)
                )
            }
        };
        check_fit(&specs, &path, &text)?;
        let (blob, authored) = (repository.add_text(&text)?, repository.add_text(&content)?);
        if earlier.is_none()
            && let Some(same) = self
                .db
                .proposals(crew.id, false)?
                .into_iter()
                .find(|open| (open.author, &open.path, open.authored) == (me.id, &path, authored))
        {
            return Ok(format!("You already proposed this: {} waits for review, so no second was made.", same.id));
        }

        let id =
            earlier.as_ref().map_or_else(|| ProposalId(secrets::random_bits(ProposalId::BITS)), |earlier| earlier.id);
        let (revision, summary) =
            (earlier.as_ref().map_or(1, |earlier| earlier.revision + 1), preview(&draft.summary, SUMMARY_CHARS));
        // Its message keeps this commit's id apart from any approved one's.
        let message = format!("Proposal {id}, revision {revision}\n\n{summary}\n");
        let tip = repository.commit(specs.commit, &[(path.clone(), Some(blob))], &me.handle, &message, self.now)?;
        let mut proposal = Proposal {
            id,
            crew: crew.id,
            author: me.id,
            path,
            summary,
            status: ProposalStatus::Open,
            revision,
            tip,
            authored,
            seen: earlier.as_ref().and_then(|earlier| earlier.seen),
            message: MessageId(0),
            blind,
            created: earlier.as_ref().map_or(self.now, |earlier| earlier.created),
        };
        if let Some(earlier) = earlier {
            self.clear_from_inbox(&earlier)?;
        }
        let unread = if blind { " Its author had not read the text that it replaces." } else { "" };
        let body = &format!("{id} (revision {revision}) of {}: {}{unread}", proposal.path, proposal.summary);
        let news = NewMessage { crew: crew.id, sender: Some(me.id), kind: MessageKind::Proposal, task: None, body };
        proposal.message = self.post(&news, &[&owner])?;
        self.db.save_proposal(&proposal)?;
        if current.is_none() {
            self.db.add_known_version(me.id, &proposal.path, None)?;
        }

        let merged =
            if text == content { String::new() } else { format!(" It was merged with later changes. {insist}") };
        Ok(match self.merge_by_policy(crew, &mut proposal, false)? {
            true => {
                format!("{id} is approved: the owner lets changes to {} merge by themselves.{merged}", proposal.path)
            }
            false => format!(
                "Proposed {id}, revision {revision}.{merged} It is not approved yet, so do not build on it; \
                 the owner's comments and verdict come as mail."
            ),
        })
    }

    fn revisable(&self, caller: &Caller, id: ProposalId, path: &str) -> Result<Proposal> {
        let proposal = self.proposal_in(Filter::Only(caller.crew().id), id)?;
        if proposal.author != caller.member().id {
            refuse!("{id} is another bot's, and only its author can revise it. Leave out proposal to open your own.");
        }
        if proposal.is_settled() {
            refuse!("{id} is already {}. Leave out proposal to open a new one.", proposal.status);
        }
        if proposal.path != path {
            refuse!(
                "{id} is for {}, not {path}. Use that path, or leave out proposal to open a new one.",
                proposal.path
            );
        }
        Ok(proposal)
    }

    /// An author who is shown the whole marked text now knows the approved one; otherwise it must read that again.
    pub(super) fn conflict_for_author(
        &self,
        author: MemberId,
        path: &str,
        current: Option<Oid>,
        marked: &str,
    ) -> Result<String> {
        let intro = format!("{path} has changed, and your text conflicts with the change.");
        if defang(marked).len() < RESULT_BYTES - 1000 || current.is_none() {
            self.db.add_known_version(author, path, current)?;
            let marked = &marked[..marked.floor_char_boundary(RESULT_BYTES - 1000)];
            return Ok(format!("{intro} Settle each marked part of this, and propose the whole text again:\n{marked}"));
        }
        let first = &marked[marked.find("<<<<<<< ").unwrap_or(0)..];
        let first = &first[..first.floor_char_boundary(RESULT_BYTES / 4)];
        Ok(format!(
            "{intro} Read it again with spec_read, redo your change and propose that. The first conflict:\n{first}"
        ))
    }

    pub(super) fn clear_from_inbox(&self, proposal: &Proposal) -> Result<()> {
        self.db.receive(proposal.message, self.db.owner_of(proposal.crew)?.id)
    }
}

/// Whether the crew's specs can take this document.
pub fn check_fit(specs: &Snapshot, path: &str, text: &str) -> Result<()> {
    documents::check_text(path, text)?;
    let others = specs.documents.iter().filter(|(other, _)| *other != path);
    documents::check_set(others.map(|(other, document)| (other.as_str(), document.bytes)).chain([(path, text.len())]))
}
