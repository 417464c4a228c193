//! What `/mcp` and the web page share: a port, its connections, and the names that it answers to.

mod address;
mod allowed_hosts;
mod connection;
mod listener;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use address::{Address, Origin};
pub use allowed_hosts::{AllowedHosts, LOOPBACK, only_host, without_port};
pub use connection::{Connection, READ_TIME};
pub use listener::Listener;

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
