//! The paths that Claude Code's sandbox keeps read-only in its folder. Where one is missing, an empty file stands in
//! for it while a command runs.

use std::path::{Path, PathBuf};

const NAMES: &str =
    ".bash_profile .bashrc .gitconfig .gitmodules .idea .mcp.json .profile .ripgreprc .vscode .zprofile .zshrc";
const IN_DOT_CLAUDE: &str = "agents commands hooks launch.json loop.md output-styles routines scheduled_tasks.json \
    settings.json settings.local.json skills workflows";

/// `folder` is where the bot starts, from the top of its repository.
pub fn paths(folder: &Path) -> Vec<PathBuf> {
    let names =
        NAMES.split(' ').map(PathBuf::from).chain(IN_DOT_CLAUDE.split(' ').map(|name| Path::new(".claude").join(name)));
    let mut paths: Vec<_> = names.flat_map(|name| [folder.join(&name), name]).collect();
    paths.dedup();
    paths
}

/// The same, one a line.
pub fn listing(folder: &Path) -> String {
    paths(folder).iter().map(|path| format!("{}\n", path.display())).collect()
}

/// Keeps those stand-ins out of `git add -A`, but not a real folder of such a name.
pub fn ignore_file(folder: &Path) -> String {
    paths(folder)
        .iter()
        .map(|path| super::git::pattern(path))
        .map(|pattern| format!("{pattern}\n!{pattern}/\n"))
        .collect()
}
