//! Entry points for `cargo fuzz`.
