//! All SQL. Nothing here decides anything; the service calls it inside a transaction.

mod approvals;
mod backup;
mod bots;
mod broker;
mod calls;
mod columns;
mod crews;
mod deliveries;
mod history;
mod members;
mod messages;
mod open;
#[cfg(test)]
mod plans;
mod prune;
mod routines;
mod search;
mod spec_packs;
mod specs;
mod spend;
mod tasks;

use std::cell::Cell;

pub use approvals::{Approval, ApprovalState};
pub use backup::{back_up, check, damaged_specs, restore};
pub use deliveries::{Handed, Handover};
pub use history::PAGE_MESSAGES;
pub use messages::NewMessage;
pub use routines::Scheduled;
use rusqlite::{Connection, OptionalExtension, Params, Row};
pub use search::{Scan, uses_index};
pub use specs::{Proposal, Thread};
pub use spend::{Spend, SpendPlace};

use crate::error::Result;

pub struct Store {
    connection: Connection,
    durability: Cell<Durability>,
    /// The file can shrink, once the open transaction has committed.
    shrinking: Cell<bool>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Durability {
    /// On disk before anyone is answered.
    Synced,
    /// Survives a crash of the broker, but perhaps not a power cut.
    Unsynced,
}

impl Store {
    pub fn begin(&self, durability: Durability) -> Result<()> {
        if self.durability.get() != durability {
            let level = if durability == Durability::Synced { "FULL" } else { "NORMAL" };
            self.connection.pragma_update(None, "synchronous", level)?;
            self.durability.set(durability);
        }
        // Deferred, so that reads go on while another program holds the write lock.
        self.run("BEGIN", []).map(drop)
    }

    pub fn commit(&self) -> Result<()> {
        self.run("COMMIT", [])?;
        if self.shrinking.take() {
            // A later checkpoint does it if a reader is in the way now.
            let _ = self.connection.execute_batch("PRAGMA wal_checkpoint(TRUNCATE)");
        }
        Ok(())
    }

    /// SQLite ends a transaction by itself on some errors.
    pub fn in_transaction(&self) -> bool {
        !self.connection.is_autocommit()
    }

    pub fn roll_back(&self) {
        if self.in_transaction() {
            let _ = self.run("ROLLBACK", []);
        }
    }

    /// Counts rows written since the store was opened.
    pub fn changes(&self) -> u64 {
        self.connection.total_changes()
    }

    fn run(&self, sql: &str, params: impl Params) -> Result<usize> {
        Ok(self.connection.prepare_cached(sql)?.execute(params)?)
    }

    fn first<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Read<T>) -> Result<Option<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read).optional()?)
    }

    /// For a row that must exist: its absence is a fault.
    fn one<T>(&self, sql: &str, params: impl Params, read: impl FnOnce(&Row) -> Read<T>) -> Result<T> {
        Ok(self.connection.prepare_cached(sql)?.query_row(params, read)?)
    }

    fn all<T>(&self, sql: &str, params: impl Params, read: impl FnMut(&Row) -> Read<T>) -> Result<Vec<T>> {
        Ok(self.connection.prepare_cached(sql)?.query_map(params, read)?.collect::<Read<_>>()?)
    }

    /// Reads rows only for as long as `visit` returns true.
    fn each(&self, sql: &str, params: impl Params, mut visit: impl FnMut(&Row) -> Read<bool>) -> Result<()> {
        let mut statement = self.connection.prepare_cached(sql)?;
        let mut rows = statement.query(params)?;
        while let Some(row) = rows.next()?
            && visit(row)?
        {}
        Ok(())
    }
}

type Read<T> = rusqlite::Result<T>;
