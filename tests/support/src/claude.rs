//! The real Claude Code, at the version that `tests/claude-code` pins.

use std::env::consts::{ARCH, OS};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use super::npm;

const MANIFEST: &str = include_str!("../../claude-code/package.json");
const LOCK: &str = include_str!("../../claude-code/package-lock.json");

static INSTALLED: LazyLock<Result<PathBuf, String>> = LazyLock::new(|| {
    let os = if OS == "macos" { "darwin" } else { OS };
    let arch = if ARCH == "aarch64" { "arm64" } else { "x64" };
    let program = format!("node_modules/@anthropic-ai/claude-code-{os}-{arch}/claude");
    npm::install("claude-code", MANIFEST, LOCK, &program).map(|folder| folder.join(program))
});

/// The program's path. The first call of a test run installs it if need be.
pub fn claude_code() -> &'static Path {
    INSTALLED.as_ref().unwrap_or_else(|advice| panic!("{advice}"))
}
