//! The full-text index of messages.

use crewline_shared::ids::MessageId;

use super::Store;
use super::columns::typed;
use crate::error::Result;

/// Text indexed in one transaction, so that other calls wait only milliseconds.
const BYTES_AT_ONCE: usize = 256 * 1024;

/// Not for a text that is too short for a trigram.
pub fn uses_index(text: &str) -> bool {
    text.chars().count() >= 3 && !text.contains('\0')
}

/// The text as a query that means only itself.
pub fn phrase(text: &str) -> Option<String> {
    uses_index(text).then(|| format!("\"{}\"", text.replace('"', "\"\"")))
}

impl Store {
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
