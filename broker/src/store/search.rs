//! Finding messages, a step at a time, and their full-text index.

use crewline_shared::ids::MessageId;

use super::Store;
use super::columns::typed;
use crate::error::Result;
use crate::model::{CrewId, Filter};

/// Text indexed in one transaction, so that other calls wait only milliseconds.
const BYTES_AT_ONCE: usize = 256 * 1024;
/// Text read in one step of a scan, for the same reason.
const SCAN_BYTES: usize = 512 * 1024;
/// What a row costs a scan besides its text.
const ROW_BYTES: usize = 250;

// Both give rows that do not match too, so that a step can end between matches.
macro_rules! indexed {
    ($rest:literal) => {
        concat!(
            "SELECT f.rowid, 0, ?1 IS NULL OR ?1 IS (SELECT crew FROM messages WHERE id = f.rowid)
             FROM search f WHERE search MATCH ?3 AND ",
            $rest
        )
    };
}

macro_rules! unindexed {
    ($rest:literal) => {
        concat!(
            "SELECT id, octet_length(body), ?3 IS NULL OR instr(lower(body), lower(?3)) FROM messages WHERE ",
            $rest
        )
    };
}

#[derive(Clone, Copy)]
pub enum Scan {
    After(MessageId),
    /// Newest first.
    Before(MessageId),
}

/// Not for a text that is too short for a trigram.
pub fn uses_index(text: &str) -> bool {
    text.chars().count() >= 3 && !text.contains('\0')
}

/// The text as a query that means only itself.
fn phrase(text: &str) -> Option<String> {
    uses_index(text).then(|| format!("\"{}\"", text.replace('"', "\"\"")))
}

impl Store {
    /// One step: at most `wanted` matches, and the last message read if the step ran out first.
    /// A search needs the index to be up to date.
    pub fn scan(
        &self,
        crew: Filter<CrewId>,
        search: Option<&str>,
        from: Scan,
        wanted: usize,
    ) -> Result<(Vec<MessageId>, Option<MessageId>)> {
        let phrase = search.and_then(phrase);
        let sql = match (&phrase, crew, from) {
            (Some(_), _, Scan::After(_)) => indexed!("f.rowid > ?2 ORDER BY f.rowid"),
            (Some(_), _, Scan::Before(_)) => indexed!("f.rowid < ?2 ORDER BY f.rowid DESC"),
            (None, Filter::Everything, Scan::After(_)) => unindexed!("?1 IS NULL AND id > ?2 ORDER BY id"),
            (None, Filter::Everything, Scan::Before(_)) => unindexed!("?1 IS NULL AND id < ?2 ORDER BY id DESC"),
            (None, Filter::Only(_), Scan::After(_)) => unindexed!("crew = ?1 AND id > ?2 ORDER BY id"),
            (None, Filter::Only(_), Scan::Before(_)) => unindexed!("crew = ?1 AND id < ?2 ORDER BY id DESC"),
        };
        let (Scan::After(mut last) | Scan::Before(mut last)) = from;
        let (mut found, mut bytes) = (Vec::new(), 0);
        self.each(sql, (crew, last.0, phrase.as_deref().or(search)), |row| {
            last = typed(row)?;
            bytes += ROW_BYTES + row.get::<_, usize>(1)?;
            if row.get(2)? && found.len() < wanted {
                found.push(last);
            }
            Ok(bytes < SCAN_BYTES && found.len() < wanted)
        })?;
        let ran_out = bytes >= SCAN_BYTES && found.len() < wanted;
        Ok((found, ran_out.then_some(last)))
    }

    /// True once every message is in the index.
    pub fn index_more(&self) -> Result<bool> {
        let indexed: MessageId = self.one("SELECT indexed FROM broker", [], typed)?;
        let (mut last, mut bytes) = (indexed.0, 0);
        self.each("SELECT id, octet_length(body) FROM messages WHERE id > ? ORDER BY id", [indexed.0], |row| {
            last = row.get(0)?;
            bytes += 50 + row.get::<_, usize>(1)?;
            Ok(bytes < BYTES_AT_ONCE)
        })?;
        if last > indexed.0 {
            self.run(
                "INSERT INTO search (rowid, body) SELECT id, body FROM messages WHERE id > ? AND id <= ?",
                [indexed.0, last],
            )?;
            self.run("UPDATE broker SET indexed = ?", [last])?;
        }
        Ok(bytes < BYTES_AT_ONCE)
    }

    /// The next search builds it again.
    pub(super) fn empty_index(&self) -> Result<()> {
        self.run("INSERT INTO search (search) VALUES ('delete-all')", [])?;
        self.run("UPDATE broker SET indexed = 0", []).map(drop)
    }
}
