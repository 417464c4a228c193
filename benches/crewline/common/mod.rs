//! What `just bench` and `just bench-peers` share.

// Each benchmark uses its own part of this module.
#![allow(dead_code)]

pub mod client;
pub mod floor;
pub mod history;
pub mod proc;
pub mod report;

use std::path::Path;
use std::time::{Duration, Instant};

pub struct Arguments {
    pub quick: bool,
    /// `cargo test --all-targets` runs benchmarks too, on debug binaries and without `--bench`.
    pub as_test: bool,
    words: Vec<String>,
}

impl Arguments {
    /// Exits if the words choose none of these groups.
    pub fn read(groups: &[&str]) -> Self {
        let (flags, words): (Vec<String>, _) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
        let as_test = !flags.iter().any(|flag| flag == "--bench");
        let arguments = Self { quick: as_test || flags.iter().any(|flag| flag == "--quick"), as_test, words };
        if !groups.iter().any(|group| arguments.choose(group)) {
            eprintln!("No group matches. The groups are: {}.", groups.join(", "));
            std::process::exit(2);
        }
        arguments
    }

    pub fn choose(&self, group: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| group.contains(word))
    }

    pub fn print_heading(&self) {
        let cores = std::thread::available_parallelism().unwrap();
        let build = if cfg!(debug_assertions) { "debug" } else { "release" };
        println!("crewline {}, {build} build, {cores} cores", env!("CARGO_PKG_VERSION"));
        println!("data in {}", disk().display());
        if self.quick {
            println!("few samples: these figures only show that the benchmark runs");
        }
    }
}

/// Not the temporary folder, which may be in memory, where a sync costs nothing.
pub fn disk() -> &'static Path {
    Path::new(env!("CARGO_TARGET_TMPDIR"))
}

pub fn timed<T>(work: impl FnOnce() -> T) -> Duration {
    let started = Instant::now();
    let outcome = work();
    let elapsed = started.elapsed();
    drop(outcome);
    elapsed
}

/// Runs the command to its end, asserts success, and gives its stdout.
#[track_caller]
pub fn output_of(command: &mut std::process::Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {:?}: {error}", command.get_program()));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(output.status.success(), "{:?} failed: {stdout}{stderr}", command.get_program());
    stdout
}

/// Ordinary text of exactly this size.
pub fn body(bytes: usize) -> String {
    "Run the tests again and tell me which of them fail. ".chars().cycle().take(bytes).collect()
}

pub fn millis(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// By nearest rank.
pub fn percentile(values: &[f64], percent: usize) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() * percent).div_ceil(100).max(1) - 1]
}
