//! What this machine charges for the steps that no design can avoid. Each function gives a sampler.

use std::io::{self, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::time::Duration;

use super::{body, disk, timed};

pub fn socket_round_trip() -> impl FnMut() -> Duration {
    let (mut near, far) = UnixStream::pair().unwrap();
    std::thread::spawn(move || io::copy(&mut &far, &mut &far));
    let mut bytes = [0; 200];
    move || timed(|| near.write_all(&bytes).and_then(|()| near.read_exact(&mut bytes)).unwrap())
}

/// One row of 200 bytes into one table, in a write-ahead log that has reached its usual size.
pub fn synced_commit() -> impl FnMut() -> Duration {
    let folder = tempfile::tempdir_in(disk()).unwrap();
    let database = rusqlite::Connection::open(folder.path().join("floor.db")).unwrap();
    let setup = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;
                 CREATE TABLE notes (body); INSERT INTO notes VALUES (zeroblob(5000000))";
    database.execute_batch(setup).unwrap();
    let body = body(200);
    move || {
        let _kept = &folder;
        timed(|| database.prepare_cached("INSERT INTO notes VALUES (?)").unwrap().execute([&body]).unwrap())
    }
}

/// The whole way of a send with none of its work: through another process to a commit, and back through another.
/// It takes longer than its steps do alone, because each process and the disk fall asleep while they wait.
pub fn relayed_commit() -> impl FnMut() -> Duration {
    let ((mut request, mut requested), (mut reply, mut replied)) = (relay(), relay());
    let (mut bytes, mut commit) = ([0; 200], synced_commit());
    std::thread::spawn(move || {
        while requested.read_exact(&mut bytes).is_ok() {
            commit();
            reply.write_all(&bytes).unwrap();
        }
    });
    move || timed(|| request.write_all(&bytes).and_then(|()| replied.read_exact(&mut bytes)).unwrap())
}

/// The two ends of a `cat`, which exits when the first is dropped.
fn relay() -> (UnixStream, UnixStream) {
    let [(input, stdin), (stdout, output)] = [(); 2].map(|()| UnixStream::pair().unwrap());
    let mut cat = Command::new("/bin/cat");
    cat.env_clear().stdin(OwnedFd::from(stdin)).stdout(OwnedFd::from(stdout));
    std::thread::spawn(move || cat.status());
    (input, output)
}

pub fn process_start() -> impl FnMut() -> Duration {
    || timed(|| Command::new("/usr/bin/true").env_clear().status().unwrap())
}
