//! The environment variables that crewline reads.

use std::ffi::OsString;

pub const HOME: &str = "CREWLINE_HOME";
pub const TOKEN: &str = "CREWLINE_TOKEN";
pub const SOCKET: &str = "CREWLINE_SOCKET";
pub const CLAUDE: &str = "CREWLINE_CLAUDE";
pub const LOG: &str = "CREWLINE_LOG";

/// A variable's value; an empty one counts as unset.
pub fn get(name: &str) -> Option<OsString> {
    std::env::var_os(name).filter(|value| !value.is_empty())
}
