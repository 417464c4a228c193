//! Files that are private, or that a bot may have made.

use std::fs::{self, File, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path};

use nix::fcntl::{OFlag, openat};
use nix::sys::stat::Mode;

/// Whole or not at all, and readable by the owner alone.
pub fn write_private(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(path))?;
    file.write_all(bytes)?;
    file.persist(path).map(drop).map_err(|error| error.error)
}

/// As `write_private`, and it outlasts a power cut.
pub fn write_private_synced(path: &Path, bytes: &[u8]) -> io::Result<()> {
    write_private(path, bytes)?;
    path.ancestors().take(2).try_for_each(|file| File::open(file)?.sync_all())
}

/// Reads a regular file of at most this size. It fails if any part of the absolute path is a link, or becomes one meanwhile.
pub fn read_without_links(path: &Path, most_bytes: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open("/")?, Vec::new());
    let mut names = path.components().filter(|part| matches!(part, Component::Normal(_))).peekable();
    while let Some(name) = names.next() {
        // A folder on the way need not be readable.
        #[cfg(target_os = "linux")]
        let access = if names.peek().is_some() { OFlag::O_PATH } else { OFlag::O_RDONLY };
        #[cfg(not(target_os = "linux"))]
        let access = OFlag::O_RDONLY;
        let flags = access | OFlag::O_NOFOLLOW | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        file = openat(&file, name.as_os_str(), flags, Mode::empty())?.into();
    }
    if !file.metadata().is_ok_and(|file| file.is_file() && file.len() <= most_bytes) {
        return Err(io::Error::new(io::ErrorKind::InvalidData, "it is not a file, or too large"));
    }
    file.take(most_bytes).read_to_end(&mut bytes).map(|_| bytes)
}

/// Removes a file, a link or a folder, if it is there. Some tools, such as Go, make their folders read-only.
pub fn remove_all(path: &Path) -> io::Result<()> {
    match path.symlink_metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Ok(found) if found.is_dir() => fs::remove_dir_all(path).or_else(|_| {
            let folders = walkdir::WalkDir::new(path).into_iter().flatten().filter(|entry| entry.file_type().is_dir());
            folders.for_each(|folder| drop(fs::set_permissions(folder.path(), Permissions::from_mode(0o700))));
            fs::remove_dir_all(path)
        }),
        _ => fs::remove_file(path),
    }
}
