//! What this machine charges for the steps that no design can avoid.

use crate::bench::Bench;
use crate::common::floor;

pub fn run(bench: &Bench) {
    bench.latency("socket round trip, 200 B", 5000, floor::socket_round_trip());
    bench.latency("synced SQLite commit, 200 B", 2000, floor::synced_commit());
    bench.latency("the same through a bare relay, and back", 2000, floor::relayed_commit());
    bench.latency("start a process", 300, floor::process_start());
}
