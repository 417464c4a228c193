//! The tests that need the broker's inside: the model test, property tests, query plans and the layout.
//! `PROPTEST_CASES` sets how many cases a random test tries, and `PROPTEST_RNG_SEED` repeats a run.

mod broker;
mod changes;
mod histories;
mod layout;
mod model;
mod parsers;
mod plans;
mod scripted;
mod source;
mod supervised;
mod world;

use proptest::test_runner::Config;

fn cases(by_default: u32) -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() { config } else { Config { cases: by_default, ..config } }
}
