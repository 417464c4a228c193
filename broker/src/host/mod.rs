//! This machine: a bot's processes, the keeper that ends them, their account, and private files.

pub mod account;
mod credentials;
mod files;
pub mod keeper;
pub mod process;
mod to_end;

pub use credentials::{Credentials, may_be_secret};
pub use files::{read_without_links, remove_all, write_private, write_private_synced};
pub use to_end::{Exit, run_to_end};

/// How much memory this machine has.
#[cfg(target_os = "linux")]
pub fn memory_bytes() -> Option<u64> {
    <procfs::Meminfo as procfs::Current>::current().ok().map(|memory| memory.mem_total)
}

#[cfg(not(target_os = "linux"))]
pub fn memory_bytes() -> Option<u64> {
    let said = std::process::Command::new("/usr/sbin/sysctl").args(["-n", "hw.memsize"]).output().ok()?;
    String::from_utf8_lossy(&said.stdout).trim().parse().ok()
}
