use std::ops::Range;

use crewline_shared::ids::{MessageId, ProposalId, ThreadId};
use crewline_shared::protocol::{CommentView, ProposalStatus};
use crewline_shared::time::Time;
use git2::Oid;
use rusqlite::Row;

use super::columns::{Columns, plain, typed, word};
use super::{Read, Store};
use crate::error::Result;
use crate::model::{CrewId, Filter, MemberId};

#[derive(Clone)]
pub struct Proposal {
    pub id: ProposalId,
    pub crew: CrewId,
    pub author: MemberId,
    pub path: String,
    pub summary: String,
    pub status: ProposalStatus,
    pub revision: u32,
    /// The commit of its latest revision.
    pub tip: Oid,
    /// The text as its author sent it, before any merge.
    pub authored: Oid,
    /// The revision that the owner was last shown.
    pub seen: Option<Oid>,
    pub message: MessageId,
    pub created: Time,
    /// It replaces a document that its author had not read to the end.
    pub blind: bool,
}

impl Proposal {
    pub fn is_settled(&self) -> bool {
        matches!(self.status, ProposalStatus::Approved | ProposalStatus::Rejected)
    }
}

pub struct Thread {
    pub id: ThreadId,
    pub proposal: ProposalId,
    /// The revision that it was opened on, and the lines there, counted from 0.
    pub tip: Oid,
    pub lines: Range<usize>,
    pub resolved: bool,
}

fn proposal(row: &Row) -> Read<Proposal> {
    let mut next = Columns::of(row);
    Ok(Proposal {
        id: next.typed()?,
        crew: next.typed()?,
        author: next.typed()?,
        path: next.plain()?,
        summary: next.plain()?,
        status: next.typed()?,
        revision: next.plain()?,
        tip: next.typed()?,
        authored: next.typed()?,
        seen: next.typed()?,
        message: next.typed()?,
        created: next.typed()?,
        blind: next.plain()?,
    })
}

fn thread(row: &Row) -> Read<Thread> {
    let mut next = Columns::of(row);
    Ok(Thread {
        id: next.typed()?,
        proposal: next.typed()?,
        tip: next.typed()?,
        lines: next.plain::<usize>()? - 1..next.plain()?,
        resolved: next.plain()?,
    })
}

impl Store {
    pub fn spec_head(&self, crew: CrewId) -> Result<Option<Oid>> {
        self.first("SELECT id FROM spec_commits WHERE crew = ? ORDER BY place DESC LIMIT 1", [crew.0], typed)
    }

    /// Only a full id matches.
    pub fn approved_commit(&self, crew: CrewId, id: &str) -> Result<Option<Oid>> {
        self.first("SELECT id FROM spec_commits WHERE crew = ? AND id = ?", (crew.0, id), typed)
    }

    pub fn set_spec_head(&self, crew: CrewId, commit: Oid) -> Result<()> {
        self.run("INSERT INTO spec_commits (crew, id) VALUES (?, ?)", (crew.0, commit.to_string())).map(drop)
    }

    pub fn has_spec_history(&self, crew: CrewId) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM spec_commits WHERE crew = ?1) OR EXISTS (SELECT 1 FROM spec_proposals WHERE crew = ?1)";
        self.one(sql, [crew.0], plain)
    }

    pub fn spec_policy(&self, crew: CrewId) -> Result<Vec<String>> {
        let patterns =
            self.first("SELECT patterns FROM spec_policies WHERE crew = ?", [crew.0], |row| Columns::of(row).json());
        Ok(patterns?.unwrap_or_default())
    }

    pub fn set_spec_policy(&self, crew: CrewId, patterns: &[String]) -> Result<()> {
        self.run("INSERT OR REPLACE INTO spec_policies VALUES (?, ?)", (crew.0, serde_json::to_string(patterns)?))
            .map(drop)
    }

    /// The latest first. `None` stands for no such document.
    pub fn known_versions(&self, member: MemberId, path: &str) -> Result<Vec<Option<Oid>>> {
        self.all(
            "SELECT blob FROM spec_reads WHERE member = ? AND path = ? ORDER BY place DESC",
            (member.0, path),
            typed,
        )
    }

    /// Keeps the last few. Once a member has seen a text, it no longer believes that there is none.
    pub fn add_known_version(&self, member: MemberId, path: &str, blob: Option<Oid>) -> Result<()> {
        if self.known_versions(member, path)?.first() == Some(&blob) {
            return Ok(());
        }
        let row = (member.0, path, blob.map(|blob| blob.to_string()));
        let sql =
            "DELETE FROM spec_reads WHERE member = ?1 AND path = ?2 AND (blob IS ?3 OR blob IS NULL OR place NOT IN
                   (SELECT place FROM spec_reads WHERE member = ?1 AND path = ?2 ORDER BY place DESC LIMIT 7))";
        self.run(sql, row.clone())?;
        self.run("INSERT INTO spec_reads (member, path, blob) VALUES (?, ?, ?)", row).map(drop)
    }

    pub fn forget_known_versions(&self, member: MemberId, path: &str) -> Result<()> {
        self.run("DELETE FROM spec_reads WHERE member = ? AND path = ?", (member.0, path)).map(drop)
    }

    pub fn proposal(&self, crew: Filter<CrewId>, id: ProposalId) -> Result<Option<Proposal>> {
        self.first("SELECT * FROM spec_proposals WHERE id = ?2 AND (?1 IS NULL OR crew = ?1)", (crew, id.0), proposal)
    }

    /// Oldest first.
    pub fn proposals(&self, crew: CrewId, settled_too: bool) -> Result<Vec<Proposal>> {
        let sql = match settled_too {
            true => "SELECT * FROM spec_proposals WHERE crew = ? ORDER BY created, message",
            false => {
                "SELECT * FROM spec_proposals WHERE crew = ? AND status IN ('open', 'conflicted') ORDER BY created, message"
            }
        };
        self.all(sql, [crew.0], proposal)
    }

    pub fn save_proposal(&self, proposal: &Proposal) -> Result<()> {
        let Proposal {
            id,
            crew,
            author,
            path,
            summary,
            status,
            revision,
            tip,
            authored,
            seen,
            message,
            created,
            blind,
        } = proposal;
        let (tip, authored, seen) = (tip.to_string(), authored.to_string(), seen.map(|seen| seen.to_string()));
        let row = (
            id.0,
            crew.0,
            author.0,
            path,
            summary,
            word(*status),
            revision,
            tip,
            authored,
            seen,
            message.0,
            created.0,
            blind,
        );
        self.run("INSERT OR REPLACE INTO spec_proposals VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn thread(&self, id: ThreadId) -> Result<Option<Thread>> {
        self.first("SELECT * FROM spec_threads WHERE id = ?", [id.0], thread)
    }

    pub fn threads(&self, proposal: ProposalId) -> Result<Vec<Thread>> {
        self.all("SELECT * FROM spec_threads WHERE proposal = ? ORDER BY created, first_line", [proposal.0], thread)
    }

    pub fn add_thread(&self, Thread { id, proposal, tip, lines, .. }: &Thread, now: Time) -> Result<()> {
        let row = (id.0, proposal.0, tip.to_string(), lines.start + 1, lines.end, now.0);
        self.run("INSERT INTO spec_threads VALUES (?, ?, ?, ?, ?, 0, ?)", row).map(drop)
    }

    pub fn set_resolved(&self, thread: ThreadId, resolved: bool) -> Result<()> {
        self.run("UPDATE spec_threads SET resolved = ? WHERE id = ?", (resolved, thread.0)).map(drop)
    }

    pub fn comments(&self, thread: ThreadId) -> Result<Vec<CommentView>> {
        let sql = "SELECT handle, time, body FROM spec_comments c JOIN members m ON m.id = author WHERE thread = ? ORDER BY c.rowid";
        self.all(sql, [thread.0], |row| {
            let mut next = Columns::of(row);
            Ok(CommentView { from: next.plain()?, time: next.typed()?, body: next.plain()? })
        })
    }

    pub fn add_comment(&self, thread: ThreadId, author: MemberId, body: &str, now: Time) -> Result<()> {
        self.run("INSERT INTO spec_comments VALUES (?, ?, ?, ?)", (thread.0, author.0, now.0, body)).map(drop)
    }
}
