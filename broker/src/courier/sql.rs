use crewline_shared::ids::MessageId;

use super::envelope::Mail;
use super::ledger::{Carrier, Receipt, State};
use crate::db::{RunId, Tx, word};
use crate::error::Result;

/// Oldest first, for as long as `take` returns true.
pub fn each_waiting(tx: &Tx, run: RunId, mut take: impl FnMut(Mail) -> bool) -> Result<()> {
    let sql = "SELECT m.id, sent, kind, body, read_bytes, repeat, in_conversation, failed_attempts, reader, restarts,
                   (SELECT handle || coalesce('/' || change, '') FROM runs r JOIN members s ON s.id = member WHERE r.id = sender) AS \"from\",
                   (SELECT json_object('id', t.id, 'status', status, 'parent', parent,
                                       'deadline', deadline + max(0, ?2 - coalesce(held_since, ?2)),
                                       'late', json(iif(late, 'true', 'false')),
                                       'work', iif(end_commit NOT NULL, json_array(branch, end_commit), NULL))
                    FROM tasks t WHERE t.id = m.task) AS task
               FROM deliveries d JOIN messages m ON m.id = d.message
               WHERE run = ?1 AND state = 'waiting' ORDER BY d.message";
    tx.each(sql, (run, tx.now.0), |mail| Ok(take(mail)))
}

pub fn add_receipt(tx: &Tx, run: RunId, carrier: &Carrier, messages: impl Iterator<Item = MessageId>) -> Result<()> {
    let messages = serde_json::to_string(&messages.map(|id| id.0).collect::<Vec<_>>())?;
    let row = (run, carrier.call.0, tx.now.0, messages, carrier.connection, &carrier.request);
    tx.execute("INSERT OR REPLACE INTO receipts VALUES (?, ?, 'handed', ?, ?, ?, ?)", row)
}

/// In the order of their last change. Apart from the unconfirmed ones, a run has only a few.
pub fn receipts(tx: &Tx, run: RunId) -> Result<Vec<Receipt>> {
    tx.all("SELECT run, batch, state, time, messages, request FROM receipts WHERE run = ? ORDER BY time, batch", [run])
}

pub fn handed_on_connection(tx: &Tx, connection: u64) -> Result<Vec<Receipt>> {
    tx.all("SELECT * FROM receipts WHERE connection = ? AND state = 'handed'", [connection])
}

pub fn set_state(tx: &Tx, receipt: &Receipt, state: State) -> Result<()> {
    let sql = "UPDATE receipts SET state = ?, time = ? WHERE run = ? AND batch = ?";
    tx.execute(sql, (word(state), tx.now.0, receipt.run, receipt.batch.0))
}

pub fn forget_request(tx: &Tx, receipt: &Receipt) -> Result<()> {
    tx.execute("UPDATE receipts SET request = NULL WHERE run = ? AND batch = ?", (receipt.run, receipt.batch.0))
}

pub fn delete_receipt(tx: &Tx, receipt: &Receipt) -> Result<()> {
    tx.execute("DELETE FROM receipts WHERE run = ? AND batch = ?", (receipt.run, receipt.batch.0))
}

pub fn cut_off_handed(tx: &Tx) -> Result<()> {
    tx.execute("UPDATE receipts SET state = 'cut_off' WHERE state = 'handed'", [])
}
