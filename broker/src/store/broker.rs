//! The one row that belongs to the broker itself.

use crewline_shared::ids::MessageId;
use crewline_shared::protocol::Config;

use super::Store;
use super::columns::{Columns, typed};
use crate::error::Result;

impl Store {
    pub fn config(&self) -> Result<Config> {
        self.one("SELECT config FROM broker", [], |row| Columns::of(row).json())
    }

    pub fn set_config(&self, config: &Config) -> Result<()> {
        self.run("UPDATE broker SET config = ?", [serde_json::to_string(config)?]).map(drop)
    }

    pub fn notified(&self) -> Result<MessageId> {
        self.one("SELECT notified FROM broker", [], typed)
    }

    pub fn set_notified(&self, message: MessageId) -> Result<()> {
        self.run("UPDATE broker SET notified = ?", [message.0]).map(drop)
    }
}
