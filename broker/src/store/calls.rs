use crewline_shared::ids::CallId;
use crewline_shared::time::Time;

use super::Store;
use super::columns::plain;
use crate::error::Result;
use crate::model::MemberId;

impl Store {
    /// `caller` is none for the owner.
    pub fn earlier_reply(&self, call: CallId, caller: Option<MemberId>) -> Result<Option<String>> {
        self.first("SELECT reply FROM calls WHERE id = ? AND caller = ?", (call.0, caller.map_or(0, |id| id.0)), plain)
    }

    pub fn keep_reply(&self, call: CallId, caller: Option<MemberId>, reply: &str) -> Result<()> {
        let row = (call.0, caller.map_or(0, |id| id.0), reply);
        self.run("INSERT OR REPLACE INTO calls VALUES (?, ?, ?)", row).map(drop)
    }

    /// A call's id starts with its time. At most `most` go, so that no one call pays for a whole day's.
    pub fn forget_calls_before(&self, time: Time, most: u32) -> Result<()> {
        let sql = "DELETE FROM calls WHERE id IN (SELECT id FROM calls WHERE id < ? LIMIT ?)";
        self.run(sql, (&time.0.max(0).to_be_bytes()[2..], most)).map(drop)
    }
}
