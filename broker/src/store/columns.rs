//! Values as SQLite holds them.

use std::str::FromStr;

use crewline_shared::ids::{MessageId, ProposalId, TaskId, ThreadId};
use crewline_shared::time::Time;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Row, ToSql};
use serde::de::DeserializeOwned;

use super::Read;
use crate::model::{CrewId, Filter, MemberId};

/// A type that is stored as something simpler.
pub trait Column: Sized {
    fn from_value(value: ValueRef) -> FromSqlResult<Self>;
}

macro_rules! integers {
    ($($name:ident),+) => {$(
        impl Column for $name {
            fn from_value(value: ValueRef) -> FromSqlResult<Self> {
                value.as_i64().map(Self)
            }
        }
    )+};
}
integers!(CrewId, MemberId, MessageId, ProposalId, TaskId, ThreadId, Time);

impl<T: Column> Column for Option<T> {
    fn from_value(value: ValueRef) -> FromSqlResult<Self> {
        if value == ValueRef::Null { Ok(None) } else { T::from_value(value).map(Some) }
    }
}

macro_rules! words {
    ($($name:ty),+) => {$(
        impl Column for $name {
            fn from_value(value: ValueRef) -> FromSqlResult<Self> {
                Self::from_str(value.as_str()?).map_err(FromSqlError::other)
            }
        }
    )+};
}
words!(
    crewline_shared::protocol::BotState,
    crewline_shared::protocol::DeliveryState,
    crewline_shared::protocol::Engine,
    crewline_shared::protocol::MessageKind,
    crewline_shared::protocol::ProposalStatus,
    crewline_shared::protocol::TaskStatus,
    super::ApprovalState,
    super::Handover,
    git2::Oid
);

pub fn word(value: impl Into<&'static str>) -> &'static str {
    value.into()
}

/// Reads a row's columns in order.
pub struct Columns<'a> {
    row: &'a Row<'a>,
    next: usize,
}

struct Stored<T>(T);

impl<T: Column> FromSql for Stored<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        T::from_value(value).map(Self)
    }
}

struct Json<T>(T);

impl<T: DeserializeOwned> FromSql for Json<T> {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map(Self).map_err(|_| FromSqlError::InvalidType)
    }
}

impl<'a> Columns<'a> {
    pub fn of(row: &'a Row) -> Self {
        Self { row, next: 0 }
    }

    pub fn plain<T: FromSql>(&mut self) -> Read<T> {
        self.next += 1;
        self.row.get(self.next - 1)
    }

    pub fn typed<T: Column>(&mut self) -> Read<T> {
        self.plain().map(|Stored(value)| value)
    }

    pub fn json<T: DeserializeOwned>(&mut self) -> Read<T> {
        self.plain().map(|Json(value)| value)
    }
}

pub fn typed<T: Column>(row: &Row) -> Read<T> {
    Columns::of(row).typed()
}

pub fn plain<T: FromSql>(row: &Row) -> Read<T> {
    row.get(0)
}

/// For `?1 IS NULL OR crew = ?1`.
impl ToSql for Filter<CrewId> {
    fn to_sql(&self, parameter: Assign) -> Read<()> {
        match self {
            Self::Everything => parameter.assign_null(),
            Self::Only(crew) => parameter.assign_int(crew.0),
        }
    }
}
