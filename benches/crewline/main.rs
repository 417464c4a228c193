//! Times the release binaries through the interfaces that users call.
//!
//! `just bench [--quick] [GROUP…]`. To add a group, give it a file and a line in `GROUPS`.

#[path = "../../tests/support/mod.rs"]
mod support;

mod bench;
mod command_line;
mod floor;
mod http;
mod memory;
mod sending;
mod tools;

use bench::Bench;

type Group = (&'static str, fn(&Bench));

const GROUPS: &[Group] = &[
    ("floor", floor::run),
    ("send", sending::latency),
    ("wake", sending::to_idle_receiver),
    ("throughput", sending::throughput),
    ("tools", tools::run),
    ("http-tools", http::tools),
    ("http-crowd", http::crowd),
    ("start", tools::cold_start),
    ("cli", command_line::run),
    ("memory", memory::run),
];

fn main() {
    let (flags, words): (Vec<String>, Vec<String>) = std::env::args().skip(1).partition(|word| word.starts_with('-'));
    // `cargo test --all-targets` runs this too, on debug binaries and without `--bench`.
    let quick = flags.iter().any(|flag| flag == "--quick") || !flags.iter().any(|flag| flag == "--bench");
    let chosen = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    if !GROUPS.iter().any(|(name, _)| chosen(name)) {
        let names: Vec<&str> = GROUPS.iter().map(|&(name, _)| name).collect();
        eprintln!("No group matches. The groups are: {}.", names.join(", "));
        std::process::exit(2);
    }

    let bench = Bench::start(quick);
    for (name, run) in GROUPS.iter().filter(|(name, _)| chosen(name)) {
        println!("\n{name}");
        run(&bench);
    }
}
