use crewline_shared::ids::MessageId;

use crate::db::{RunId, Tx};
use crate::error::Result;

/// When the run last asked for a change that is still open. Its older tasks may be waiting for that.
pub fn last_open_change(tx: &Tx, run: RunId) -> Result<Option<MessageId>> {
    tx.one("SELECT max(number) FROM changes WHERE requester = ? AND status = 'open'", [run])
}
