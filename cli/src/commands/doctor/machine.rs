//! The checks that need no broker.

use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crewline_shared::client::Endpoint;
use crewline_shared::home::Home;
use crewline_shared::protocol::Finding;
use nix::sys::statvfs::statvfs;
use nix::unistd::{AccessFlags, access, getuid};

use super::{failed, passed};
use crate::text;

/// Below this, the next few large messages would fill the disk.
const LEAST_FREE_BYTES: u64 = 32 << 20;

pub fn home(home: &Home) -> Finding {
    let root = home.root();
    if let Some((problem, fix)) = [root, &home.private()].into_iter().find_map(folder_problem) {
        return failed("home", problem, fix);
    }
    let nearest = root.ancestors().find(|folder| folder.exists()).unwrap_or(root);
    if let Err(error) = access(nearest, AccessFlags::W_OK) {
        let problem = format!("{} cannot be written: {}", nearest.display(), error.desc());
        return failed("home", problem, "Make it writable, or set CREWLINE_HOME to another folder.");
    }
    // These fields have other widths on macOS.
    #[allow(clippy::useless_conversion)]
    let free = statvfs(nearest).map(|disk| u64::from(disk.blocks_available()) * u64::from(disk.fragment_size()));
    match free {
        Ok(free @ ..LEAST_FREE_BYTES) => failed(
            "home",
            format!("{} has only {} free", root.display(), text::size(free)),
            "Free some space; `crewline prune --older-than 30d` removes old history.",
        ),
        _ => passed("home", root.display()),
    }
}

fn folder_problem(folder: &Path) -> Option<(String, String)> {
    let name = folder.display();
    let elsewhere = "Set CREWLINE_HOME to a folder of your own.".to_owned();
    match folder.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => Some((format!("{name} cannot be used: {error}"), elsewhere)),
        Ok(found) if !found.is_dir() => Some((format!("{name} is not a folder"), elsewhere)),
        Ok(found) if found.uid() != getuid().as_raw() => Some((format!("{name} belongs to another user"), elsewhere)),
        // An empty one holds nothing yet, and the broker closes it before it does.
        Ok(found) if found.mode() & 0o077 != 0 && folder.read_dir().is_ok_and(|mut files| files.next().is_some()) => {
            Some((format!("{name} is open to other users"), format!("chmod 700 {folder:?}")))
        }
        Ok(_) => None,
    }
}

pub async fn socket(endpoint: &Endpoint) -> Finding {
    let socket = endpoint.socket();
    let socket = socket.display();
    match endpoint.connect().await {
        Ok(Some(_)) => passed("socket", socket),
        Ok(None) if endpoint.given_socket.is_none() => passed("socket", format!("{socket} (no broker was running)")),
        Ok(None) => failed(
            "socket",
            format!("nothing listens at {socket}"),
            "Start the broker or the forwarding that CREWLINE_SOCKET names, or unset it.",
        ),
        Err(failure) => failed("socket", failure, "Give this user, and any sandbox, access to that path."),
    }
}
