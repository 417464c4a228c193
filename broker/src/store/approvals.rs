use crewline_shared::ids::{MessageId, TaskId};
use rusqlite::Row;

use super::columns::{Columns, word};
use super::{Read, Store};
use crate::error::Result;
use crate::model::MemberId;

#[derive(Clone, Copy, Debug, PartialEq, strum::EnumString, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum ApprovalState {
    Open,
    Approved,
    Always,
    Denied,
    /// The bot has had the answer, or the question was withdrawn.
    Closed,
}

#[derive(Clone, Debug)]
pub struct Approval {
    pub id: MessageId,
    pub member: MemberId,
    pub task: Option<TaskId>,
    pub request: String,
    /// What `approve --always` grants.
    pub rules: Vec<String>,
    pub state: ApprovalState,
    pub reason: Option<String>,
}

fn approval(row: &Row) -> Read<Approval> {
    let mut next = Columns::of(row);
    Ok(Approval {
        id: next.typed()?,
        member: next.typed()?,
        task: next.typed()?,
        request: next.plain()?,
        rules: next.json()?,
        state: next.typed()?,
        reason: next.plain()?,
    })
}

impl Store {
    pub fn approval(&self, id: MessageId) -> Result<Option<Approval>> {
        self.first("SELECT * FROM approvals WHERE message = ?", [id.0], approval)
    }

    /// All that are not closed.
    pub fn approvals(&self, member: MemberId) -> Result<Vec<Approval>> {
        self.all("SELECT * FROM approvals WHERE member = ? AND state != 'closed'", [member.0], approval)
    }

    pub fn add_approval(&self, approval: &Approval) -> Result<()> {
        let Approval { id, member, task, request, rules, .. } = approval;
        let row = (id.0, member.0, task.map(|id| id.0), request, serde_json::to_string(rules)?);
        self.run("INSERT INTO approvals (message, member, task, request, rules) VALUES (?, ?, ?, ?, ?)", row).map(drop)
    }

    pub fn set_approval(&self, id: MessageId, state: ApprovalState, reason: Option<&str>) -> Result<()> {
        self.run("UPDATE approvals SET state = ?, reason = ? WHERE message = ?", (word(state), reason, id.0)).map(drop)
    }
}
