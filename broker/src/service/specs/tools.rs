//! The texts of the five spec tools.

use std::fmt::Write;
use std::ops::Bound;

use crewline_shared::ids::{ProposalId, ThreadId};
use crewline_shared::protocol::{SpecHits, SpecText, ThreadView};
use crewline_shared::text::count;

use super::threads::Replying;
use crate::error::{Result, refuse};
use crate::rules::envelope::fitting;
use crate::rules::forgery::defang;
use crate::rules::text::{block_quote, preview};
use crate::service::auth::Caller;
use crate::service::queue::Work;
use crate::service::tools::RESULT_BYTES;
use crate::specs::arguments::SpecAction;
use crate::specs::documents;

const LINKS: usize = 15;
/// Room for a result's own lines and its links.
const FRAME_BYTES: usize = 2 * LINKS * 202 + 600;

impl Work<'_> {
    pub fn spec_tool(&self, caller: &Caller, action: SpecAction) -> Result<String> {
        match action {
            SpecAction::List { after } => self.spec_list(caller, after),
            SpecAction::Read { path, rev, offset } => self.spec_read(caller, &path, rev.as_deref(), offset),
            SpecAction::Search { query, paths } => {
                let nowhere = paths.as_ref().is_some_and(Vec::is_empty);
                Ok(hits(self.search_specs(caller.crew(), &query, paths)?, nowhere))
            }
            SpecAction::Propose(draft) => self.propose(caller, draft),
            SpecAction::Comment { proposal, reply } => spec_comment(&self.commenter(caller)?, proposal, reply),
        }
    }

    fn spec_list(&self, caller: &Caller, after: Option<String>) -> Result<String> {
        let specs = self.approved(caller.crew(), None)?;
        let Some(commit) = specs.commit else { return Ok("No spec is approved yet. spec_propose offers one.".into()) };
        let start = after.map_or(Bound::Unbounded, |after| Bound::Excluded(after.trim().to_owned()));
        let (mut lines, mut more, mut last) = (String::new(), String::new(), "");
        for (path, document) in specs.documents.range((start, Bound::Unbounded)) {
            if lines.len() > RESULT_BYTES - 1500 {
                more = format!(
                    "[crewline] This list continues: call spec_list with after \"{last}\", or use spec_search."
                );
                break;
            }
            let _ = writeln!(lines, "{}", defang(&format!("{path} · {}", document.title)).trim_end_matches(" · "));
            last = path;
        }
        Ok(format!("[crewline] {} at commit {commit}\n{lines}{more}", count(specs.documents.len(), "approved spec")))
    }

    fn spec_read(&self, caller: &Caller, path: &str, rev: Option<&str>, offset: usize) -> Result<String> {
        let specs = self.approved(caller.crew(), rev)?;
        let wanted = documents::check_path(path)?;
        if rev.is_none() && !specs.documents.contains_key(&wanted) {
            self.db.add_known_version(caller.member().id, &wanted, None)?;
        }
        let SpecText { commit, entry, content } = self.read_spec(caller.crew(), &specs, path)?;
        let path = &entry.path;
        let Some(rest) = content.get(offset..) else {
            refuse!("{path} has no offset {offset}. Use the one that the last part gave, or leave it out.");
        };
        let blob = specs.documents[path].blob;
        let current = self.approved(caller.crew(), None)?.documents.get(path).is_some_and(|head| head.blob == blob);
        let part = fitting(rest, RESULT_BYTES - FRAME_BYTES);
        if part.len() == rest.len() {
            self.db.add_known_version(caller.member().id, path, Some(blob))?;
        }
        let closing = match offset + part.len() {
            end if end < content.len() => {
                format!("This spec continues: call spec_read with rev {commit} and offset {end}.")
            }
            _ => format!("End of {path} · links: {} · backlinks: {}", some_of(&entry.links), some_of(&entry.backlinks)),
        };
        let age = if current { "" } else { " · since replaced" };
        Ok(format!("[crewline] spec {path} · approved · commit {commit}{age}\n{}\n[crewline] {closing}", defang(part)))
    }
}

fn some_of(paths: &[String]) -> String {
    match paths.len() {
        0 => "none".into(),
        1..=LINKS => paths.join(", "),
        all => format!("{} and {} more", paths[..LINKS].join(", "), all - LINKS),
    }
}

fn hits(SpecHits { total, hits }: SpecHits, nowhere: bool) -> String {
    if nowhere {
        return "Nothing was found, because paths is empty. Leave it out to search every spec.".into();
    }
    let cut = if total > hits.len() {
        format!("; the first {} follow, so add a word to narrow it", hits.len())
    } else {
        String::new()
    };
    let lines: String = hits.iter().map(|hit| format!("\n{}:{}: {}", hit.path, hit.line, hit.text)).collect();
    format!("[crewline] {} found{cut}.{}", count(total, "approved spec"), defang(&lines))
}

fn spec_comment(review: &impl Replying, id: ProposalId, reply: Option<(ThreadId, String)>) -> Result<String> {
    if let Some((thread, body)) = reply {
        return review
            .reply(id, thread, &body)
            .map(|()| format!("Replied in {thread}. Only the owner can resolve it."));
    }
    let (proposal, mut threads) = review.threads(id)?;
    threads.sort_by_key(|thread| thread.resolved);
    let (path, status, revision) = (proposal.path, proposal.status, proposal.revision);
    let mut text = format!(
        "[crewline] proposal {id} of {path} · {status} · revision {revision} · {}",
        count(threads.len(), "thread")
    );
    let comments = threads.iter().map(|thread| thread.comments.len() + 1).sum::<usize>().max(1);
    for (shown, thread) in threads.iter().enumerate() {
        // Each comment also went to the author as mail, in full.
        let entry = describe(thread, (RESULT_BYTES / 2 / comments).max(200));
        if text.len() + entry.len() > RESULT_BYTES - 100 {
            return Ok(format!("{text}\n[crewline] {} left out.", count(threads.len() - shown, "more thread")));
        }
        text.push_str(&entry);
    }
    Ok(text)
}

fn describe(thread: &ThreadView, chars: usize) -> String {
    let line = thread.line.map_or(String::new(), |line| format!(" at line {line}"));
    let state = if thread.resolved { "resolved" } else { "unresolved" };
    let mut words = String::new();
    if !thread.quote.is_empty() {
        let _ = write!(words, "\nOn your proposed text:\n{}", block_quote(&preview(&thread.quote, chars)));
    }
    for comment in &thread.comments {
        let _ = write!(words, "\n@{}: {}", comment.from, preview(&comment.body, chars));
    }
    format!("\n[crewline] thread {} · {}{line} · {state}{}", thread.id, thread.anchor, defang(&words))
}
