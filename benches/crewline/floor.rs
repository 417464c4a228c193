//! What this machine charges for the steps that no design can avoid.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::Command;

use crate::bench::{Bench, timed};

pub fn run(bench: &Bench) {
    let (mut near, far) = UnixStream::pair().unwrap();
    std::thread::spawn(move || io::copy(&mut &far, &mut &far));
    let mut bytes = [0; 200];
    bench.latency("socket round trip, 200 B", 5000, || {
        timed(|| near.write_all(&bytes).and_then(|()| near.read_exact(&mut bytes)).unwrap())
    });

    let mut file = tempfile::tempfile_in(Bench::disk()).unwrap();
    bench.latency("append 4 KiB and fsync", 2000, || {
        timed(|| file.write_all(&[1; 4096]).and_then(|()| file.sync_all()).unwrap())
    });

    bench.latency("start a process", 300, || timed(|| Command::new("true").status().unwrap()));
}
