//! The rules, as pure functions. They know nothing of storage or transport, and time is passed in.

pub mod address;
pub mod arguments;
pub mod chain;
pub mod day;
pub mod envelope;
pub mod folders;
pub mod forgery;
pub mod names;
pub mod notes;
pub mod presence;
pub mod rate;
pub mod retry;
pub mod schedule;
pub mod settings;
pub mod stall;
pub mod text;
