//! How each bot is run.

use uuid::Uuid;

use super::Store;
use super::columns::{Columns, plain};
use crate::error::Result;
use crate::model::{Bot, MemberId};

impl Store {
    pub fn bot(&self, id: MemberId) -> Result<Bot> {
        self.one("SELECT role, dir, program, settings FROM bots WHERE member = ?", [id.0], |row| {
            let mut next = Columns::of(row);
            Ok(Bot {
                role: next.plain()?,
                dir: next.plain::<String>()?.into(),
                program: next.json()?,
                settings: next.json()?,
            })
        })
    }

    /// Claude Code keeps conversations by folder, so a new folder starts afresh.
    pub fn save_bot(&self, id: MemberId, bot: &Bot) -> Result<()> {
        let sql = "INSERT INTO bots (member, role, dir, program, settings) VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT DO UPDATE SET role = ?2, dir = ?3, program = ?4, settings = ?5,
                   conversation = iif(dir = ?3, conversation, NULL), setup_done = iif(dir = ?3, setup_done, NULL)";
        let (program, settings) = (serde_json::to_string(&bot.program)?, serde_json::to_string(&bot.settings)?);
        self.run(sql, (id.0, &bot.role, bot.dir.to_string_lossy(), program, settings)).map(drop)
    }

    pub fn conversation(&self, id: MemberId) -> Result<Option<Uuid>> {
        self.one("SELECT conversation FROM bots WHERE member = ?", [id.0], plain)
    }

    pub fn set_conversation(&self, id: MemberId, conversation: Option<Uuid>) -> Result<()> {
        let sql = "UPDATE bots SET conversation = ?2 WHERE member = ?1 AND conversation IS NOT ?2";
        self.run(sql, (id.0, conversation)).map(drop)
    }

    pub fn last_commit(&self, id: MemberId) -> Result<Option<String>> {
        Ok(self.first("SELECT last_commit FROM bots WHERE member = ?", [id.0], plain)?.flatten())
    }

    pub fn set_last_commit(&self, id: MemberId, commit: &str) -> Result<()> {
        self.run("UPDATE bots SET last_commit = ? WHERE member = ?", (commit, id.0)).map(drop)
    }

    pub fn setup_done(&self, id: MemberId) -> Result<Option<String>> {
        self.one("SELECT setup_done FROM bots WHERE member = ?", [id.0], plain)
    }

    pub fn set_setup_done(&self, id: MemberId, command: Option<&str>) -> Result<()> {
        self.run("UPDATE bots SET setup_done = ? WHERE member = ?", (command, id.0)).map(drop)
    }
}
