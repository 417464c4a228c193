//! Whole commands, from the start of the process to its exit, with the broker running.

use crate::bench::{Bench, body, timed};

pub fn run(bench: &Bench) {
    let fx = bench.crew();
    fx.add_external("reader");
    let body = body(200);
    for (label, arguments) in
        [("crewline send, 200 B", &["send", "@reader", &body][..]), ("crewline status", &["status"])]
    {
        let mut command = fx.command(arguments);
        bench.latency(label, 500, || timed(|| assert!(command.output().unwrap().status.success())));
    }
}
