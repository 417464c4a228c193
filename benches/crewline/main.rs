//! Times the release binaries through the interfaces that users call.
//!
//! `just bench [--quick] [GROUP…]`. To add a group, give it a file and a line in `GROUPS`.

mod bench;
mod changes;
mod command_line;
mod common;
mod floor;
mod http;
mod memory;
mod scale;
mod sending;
mod specs;
mod tools;
mod waits;
mod web;
mod width;
mod worktrees;

use bench::Bench;
use common::Arguments;
use crewline_test_support as support;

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
    ("specs", specs::run),
    ("worktrees", worktrees::run),
    ("backlog", changes::backlog),
    ("changes", changes::broker_alone),
    ("memory", memory::run),
    ("width", width::run),
    ("web", web::run),
    ("waits", waits::run),
    ("scale", scale::run),
];

fn main() {
    let arguments = Arguments::read(&GROUPS.iter().map(|&(name, _)| name).collect::<Vec<_>>());
    arguments.print_heading();
    let bench = Bench { quick: arguments.quick };
    for (name, run) in GROUPS.iter().filter(|(name, _)| arguments.choose(name)) {
        println!("\n{name}");
        run(&bench);
    }
}
