//! `crew.toml`: its text is a `Source`, which is checked into what is `Wanted`; a `Plan` leads there.

mod bot_table;
mod format;
mod git;
mod plan;
mod protect;
pub mod proving;
mod settings;
mod source;
mod starter;
mod toolchains;
mod wanted;

pub use format::schema;
pub use plan::{Plan, Standing};
pub use source::Source;
pub use starter::Starter;
pub use wanted::Wanted;

pub const FILE_NAME: &str = "crew.toml";

pub const TESTS_RUN_ANY_CODE: &str =
    "With no sandbox, a bot that may run tests can run any code that it writes, as you.";
