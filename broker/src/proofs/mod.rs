//! The model test and the property tests. `PROPTEST_CASES` sets how many cases each tries,
//! and `PROPTEST_RNG_SEED` repeats a run.

mod broker;
mod histories;
mod model;
mod parsers;
mod rules;
mod world;

use proptest::test_runner::Config;

fn cases(by_default: u32) -> Config {
    let config = Config { failure_persistence: None, ..Config::default() };
    if std::env::var_os("PROPTEST_CASES").is_some() { config } else { Config { cases: by_default, ..config } }
}
