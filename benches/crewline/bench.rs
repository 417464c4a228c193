//! Sampling, and the rows of the report.

use std::path::Path;
use std::time::{Duration, Instant};

use crate::support::{Fixture, Shim, envelopes};

pub struct Bench {
    quick: bool,
}

impl Bench {
    pub fn start(quick: bool) -> Self {
        let cores = std::thread::available_parallelism().unwrap();
        let build = if cfg!(debug_assertions) { "debug" } else { "release" };
        println!("crewline {}, {build} build, {cores} cores", env!("CARGO_PKG_VERSION"));
        println!("data in {}", Self::disk().display());
        if quick {
            println!("few samples: these figures only show that the benchmark runs");
        }
        Self { quick }
    }

    /// Not the temporary folder, which may be in memory, where a sync costs nothing.
    pub fn disk() -> &'static Path {
        Path::new(env!("CARGO_TARGET_TMPDIR"))
    }

    /// A fresh broker, whose crew has no rate limit and no note budget. All else is the default.
    pub fn crew(&self) -> Fixture {
        Fixture::under(Self::disk()).with_crew(&["--sends-per-minute", "0", "--note-budget", "0"])
    }

    /// How many samples to take, given how many a full run takes.
    pub fn samples(&self, full: usize) -> usize {
        if self.quick { full.div_ceil(50) } else { full }
    }

    /// Prints the median and 99th percentile of the times that `sample` gives, after a tenth more to warm up.
    pub fn latency(&self, label: &str, full: usize, mut sample: impl FnMut() -> Duration) {
        let count = self.samples(full);
        let warm_up = count.div_ceil(10);
        let mut times: Vec<Duration> = (0..warm_up + count).map(|_| sample()).collect::<Vec<_>>().split_off(warm_up);
        times.sort();
        let millis = |percent: usize| times[(count * percent).div_ceil(100) - 1].as_secs_f64() * 1e3;
        self.row(label, &format!("p50 {:8.3} ms   p99 {:8.3} ms   n = {count}", millis(50), millis(99)));
    }

    pub fn row(&self, label: &str, figures: &str) {
        println!("  {label:<44}{figures}");
    }
}

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    let outcome = work();
    let elapsed = started.elapsed();
    drop(outcome);
    elapsed
}

/// Ordinary text of exactly this size.
pub fn body(bytes: usize) -> String {
    "Run the tests again and tell me which of them fail.\n".chars().cycle().take(bytes).collect()
}

/// Reads and confirms all waiting mail, so that a mailbox never reaches its limit.
pub fn drain(reader: &mut Shim) {
    while !envelopes(&reader.mail()).is_empty() {}
}
