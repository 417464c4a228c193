//! Changes, from `change add` to a commit on the target, with real git and real checks.

mod bad_input;
mod claude;
mod histories;
mod kills;
mod life;
mod owner;
mod queue;
mod workspaces;

use crewline_test_support as support;
