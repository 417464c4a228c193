use crewline_shared::ids::{CallId, MessageId, TaskId};
use crewline_shared::protocol::{DeliveryState, MessageKind};
use rusqlite::Row;

use super::columns::{Columns, plain, typed, word};
use super::{Read, Store};
use crate::error::Result;
use crate::model::{Mail, MailTask, MemberId};

/// How far a handed batch has got.
#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum Handover {
    /// Whoever took it will report on it.
    Open,
    /// It reached the client, so the generation's next call confirms it.
    PassedOn,
    /// The broker restarted, so only its shim knows whether it arrived.
    CutOff,
}

/// A delivery that is being dealt with: handed, waiting or dead, as its query says.
#[derive(Clone, Debug)]
pub struct Handed {
    pub message: MessageId,
    pub member: MemberId,
    pub batch: Option<CallId>,
    pub handover: Option<Handover>,
    pub failed_attempts: u32,
    pub sender: Option<MemberId>,
    pub kind: MessageKind,
    pub task: Option<TaskId>,
}

macro_rules! select {
    ($rest:literal) => {
        concat!(
            "SELECT message, member, batch, handover, failed_attempts, sender, kind, task
             FROM deliveries JOIN messages ON id = message ",
            $rest
        )
    };
}

fn handed(row: &Row) -> Read<Handed> {
    let mut next = Columns::of(row);
    Ok(Handed {
        message: next.typed()?,
        member: next.typed()?,
        batch: next.plain::<Option<_>>()?.map(CallId),
        handover: next.typed()?,
        failed_attempts: next.plain()?,
        sender: next.typed()?,
        kind: next.typed()?,
        task: next.typed()?,
    })
}

fn mail(row: &Row) -> Read<Mail> {
    let mut next = Columns::of(row);
    Ok(Mail {
        id: next.typed()?,
        sent: next.typed()?,
        from: next.plain()?,
        kind: next.typed()?,
        body: next.plain()?,
        read_bytes: next.plain()?,
        repeat: next.plain()?,
        in_conversation: next.plain()?,
        failed_attempts: next.plain()?,
        task: match next.typed()? {
            None => None,
            Some(id) => Some(MailTask {
                id,
                status: next.typed()?,
                deadline: next.typed()?,
                late: next.plain()?,
                parent: next.typed()?,
                work: next.plain::<Option<_>>()?.zip(next.plain()?),
            }),
        },
    })
}

impl Store {
    pub fn add_delivery(&self, message: MessageId, member: MemberId) -> Result<()> {
        self.run("INSERT INTO deliveries (message, member) VALUES (?, ?)", (message.0, member.0)).map(drop)
    }

    pub fn delivery_state(&self, message: MessageId, member: MemberId) -> Result<DeliveryState> {
        self.one("SELECT state FROM deliveries WHERE message = ? AND member = ?", (message.0, member.0), typed)
    }

    /// Whether the member may have seen any of this message.
    pub fn was_offered(&self, message: MessageId, member: MemberId) -> Result<bool> {
        let sql = "SELECT state IN ('handed', 'received') OR repeat OR in_conversation OR read_bytes > 0
                   FROM deliveries WHERE message = ? AND member = ?";
        self.one(sql, (message.0, member.0), plain)
    }

    pub fn has_waiting(&self, member: MemberId, tasks_too: bool) -> Result<bool> {
        let sql = "SELECT EXISTS (SELECT 1 FROM deliveries WHERE member = ? AND state = 'waiting'
                   AND (? OR (SELECT kind FROM messages WHERE id = message) != 'task'))";
        self.one(sql, (member.0, tasks_too), plain)
    }

    /// Nothing may overtake the rest of that message.
    pub fn has_part_in_flight(&self, member: MemberId) -> Result<bool> {
        let sql =
            "SELECT EXISTS (SELECT 1 FROM deliveries WHERE member = ? AND state = 'handed' AND part_end NOT NULL)";
        self.one(sql, [member.0], plain)
    }

    /// Oldest first, for as long as `visit` returns true.
    pub fn each_waiting(&self, member: MemberId, mut visit: impl FnMut(Mail) -> bool) -> Result<()> {
        let sql = "SELECT m.id, sent, handle, kind, body, read_bytes, repeat, in_conversation, failed_attempts,
                          t.id, status, deadline, late, parent, branch, end_commit
                   FROM deliveries d JOIN messages m ON m.id = d.message
                   LEFT JOIN members s ON s.id = sender LEFT JOIN tasks t ON t.id = m.task
                   WHERE member = ? AND state = 'waiting' ORDER BY d.message";
        self.each(sql, [member.0], |row| mail(row).map(&mut visit))
    }

    pub fn waiting(&self, member: MemberId) -> Result<Vec<Handed>> {
        self.all(select!("WHERE member = ? AND state = 'waiting' ORDER BY message"), [member.0], handed)
    }

    pub fn first_waiting(&self, member: MemberId) -> Result<Option<Handed>> {
        self.first(select!("WHERE member = ? AND state = 'waiting' ORDER BY message LIMIT 1"), [member.0], handed)
    }

    pub fn handed(&self, member: MemberId) -> Result<Vec<Handed>> {
        self.all(select!("WHERE member = ? AND state = 'handed' ORDER BY message"), [member.0], handed)
    }

    /// Those that the owner has neither retried nor dismissed.
    pub fn dead(&self, message: MessageId) -> Result<Vec<Handed>> {
        self.all(select!("WHERE message = ? AND state = 'dead' AND NOT dismissed"), [message.0], handed)
    }

    pub fn hand(&self, message: MessageId, member: MemberId, batch: CallId, part_end: Option<usize>) -> Result<()> {
        let sql = "UPDATE deliveries SET state = 'handed', batch = ?, handover = 'open', part_end = ?
                   WHERE message = ? AND member = ?";
        self.run(sql, (batch.0, part_end, message.0, member.0)).map(drop)
    }

    pub fn set_handover(&self, member: MemberId, batch: CallId, handover: Handover) -> Result<()> {
        let sql = "UPDATE deliveries SET handover = ? WHERE member = ? AND state = 'handed' AND batch = ?";
        self.run(sql, (word(handover), member.0, batch.0)).map(drop)
    }

    pub fn cut_off_open_handovers(&self) -> Result<()> {
        self.run("UPDATE deliveries SET handover = 'cut_off' WHERE state = 'handed' AND handover = 'open'", [])
            .map(drop)
    }

    /// A message with more parts to come goes back to waiting. Gives each message, and whether it did.
    pub fn confirm_batch(&self, member: MemberId, batch: CallId) -> Result<Vec<(MessageId, bool)>> {
        let sql = "UPDATE deliveries SET state = iif(part_end IS NULL, 'received', 'waiting'),
                   read_bytes = coalesce(part_end, 0), repeat = 0, batch = NULL, handover = NULL, part_end = NULL
                   WHERE member = ? AND state = 'handed' AND batch = ? RETURNING message, state = 'waiting'";
        self.all(sql, (member.0, batch.0), |row| Ok((typed(row)?, row.get(1)?)))
    }

    /// For a receipt that proved false. None if the delivery is dead or has been pruned.
    pub fn forget_receipt(&self, message: MessageId, member: MemberId) -> Result<Option<Handed>> {
        let key = (message.0, member.0);
        self.run("UPDATE deliveries SET read_bytes = 0 WHERE message = ? AND member = ?", key)?;
        self.first(select!("WHERE message = ? AND member = ? AND state != 'dead'"), key, handed)
    }

    /// For a message that was read some other way than in a batch.
    pub fn receive(&self, message: MessageId, member: MemberId) -> Result<()> {
        let sql = "UPDATE deliveries SET state = 'received', batch = NULL, handover = NULL, part_end = NULL
                   WHERE message = ? AND member = ? AND state != 'received'";
        self.run(sql, (message.0, member.0)).map(drop)
    }

    /// Back to waiting, as a repeat. With a problem it counts as a failed attempt.
    pub fn release(&self, delivery: &Handed, problem: Option<&str>, in_conversation: bool) -> Result<()> {
        let sql = "UPDATE deliveries SET state = 'waiting', batch = NULL, handover = NULL, repeat = 1,
                   in_conversation = (in_conversation OR ?4) AND part_end IS NULL, part_end = NULL,
                   failed_attempts = failed_attempts + (?3 NOT NULL), problem = coalesce(?3, problem)
                   WHERE message = ?1 AND member = ?2";
        self.run(sql, (delivery.message.0, delivery.member.0, problem, in_conversation)).map(drop)
    }

    /// For a reader who has none of what the last one was shown.
    pub fn start_waiting_mail_over(&self, member: MemberId) -> Result<()> {
        let sql = "UPDATE deliveries SET in_conversation = 0, read_bytes = 0, repeat = 1
                   WHERE member = ? AND state = 'waiting' AND (in_conversation OR read_bytes > 0)";
        self.run(sql, [member.0]).map(drop)
    }

    /// `dismissed` keeps it out of the owner's inbox.
    pub fn kill(&self, message: MessageId, member: MemberId, problem: &str, dismissed: bool) -> Result<()> {
        let sql = "UPDATE deliveries SET state = 'dead', problem = ?, dismissed = ?, batch = NULL, handover = NULL
                   WHERE message = ? AND member = ? AND state != 'received'";
        self.run(sql, (problem, dismissed, message.0, member.0)).map(drop)
    }

    pub fn dismiss(&self, delivery: &Handed) -> Result<()> {
        let sql = "UPDATE deliveries SET dismissed = 1 WHERE message = ? AND member = ?";
        self.run(sql, (delivery.message.0, delivery.member.0)).map(drop)
    }

    pub fn revive(&self, delivery: &Handed) -> Result<()> {
        let sql = "UPDATE deliveries SET state = 'waiting', failed_attempts = 0, problem = NULL, read_bytes = 0,
                   in_conversation = 0 WHERE message = ? AND member = ?";
        self.run(sql, (delivery.message.0, delivery.member.0)).map(drop)
    }
}
