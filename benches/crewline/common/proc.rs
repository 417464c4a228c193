//! What Linux knows of a running process.

use std::fs;

/// `field` is `Rss:` or `Pss:`.
pub fn mebibytes(pid: u32, field: &str) -> f64 {
    number(&fs::read_to_string(format!("/proc/{pid}/smaps_rollup")).unwrap(), field) / 1024.0
}

/// How often its threads have gone to sleep, and so how often they were woken.
pub fn wake_ups(pid: u32) -> f64 {
    of_threads(pid, "status", |status| number(status, "voluntary_ctxt_switches:"))
}

pub fn cpu_seconds(pid: u32) -> f64 {
    of_threads(pid, "schedstat", |times| times.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9)
}

fn of_threads(pid: u32, file: &str, read: fn(&str) -> f64) -> f64 {
    let threads = fs::read_dir(format!("/proc/{pid}/task")).unwrap();
    threads.filter_map(|thread| fs::read_to_string(thread.ok()?.path().join(file)).ok()).map(|text| read(&text)).sum()
}

fn number(text: &str, field: &str) -> f64 {
    let value = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    value.trim_end_matches("kB").trim().parse().unwrap()
}
