//! `crew.toml`.
