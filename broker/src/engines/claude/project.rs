//! The project that a bot's folder is in. Its files are anyone's text, so none is read from outside it, and its
//! settings, which can run a program or send the owner's key elsewhere, are not loaded as they are.

use std::path::{Path, PathBuf};

use crewline_settings::FolderSettings;
use crewline_shared::protocol::BotSettings;
use walkdir::WalkDir;

use super::account;
use crate::error::{Result, refuse};
use crate::host;
use crate::text::preview;
use crate::workspaces::Workspace;

const SHARED: &str = ".claude/settings.json";
const LOCAL: &str = ".claude/settings.local.json";
/// A longer file is no instruction, and would fill the model's context.
const FILE_BYTES: u64 = 1 << 20;

#[derive(Clone)]
pub struct Project {
    /// The bot's folder, by its real path.
    pub dir: PathBuf,
    /// The top of the repository that holds it, or else the folder itself.
    top: PathBuf,
    /// The owner's checkout, if the folder is a worktree.
    checkout: Option<PathBuf>,
    /// The top of the bot's own files. It differs from `top` where the project is read from a copy.
    workspace: PathBuf,
}

impl Project {
    /// A repository that is the owner's whole home does not count.
    pub fn at(dir: PathBuf, workspace: &Workspace) -> Self {
        let home = std::env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_default();
        let top = dir.ancestors().find(|folder| folder.join(".git").exists()).filter(|top| !home.starts_with(top));
        Self {
            top: top.unwrap_or(&dir).into(),
            workspace: top.unwrap_or(&dir).into(),
            checkout: workspace.worktree.as_ref().map(|tree| tree.repo.clone()),
            dir,
        }
    }

    /// For a reviewer, which must not take its instructions from the change that it reviews.
    pub fn read_from(self, copy: PathBuf) -> Self {
        let below_top = self.dir.strip_prefix(&self.top).unwrap_or(&self.dir);
        Self { dir: copy.join(below_top).components().collect(), top: copy, ..self }
    }

    /// The path in the project of a file that the bot has touched, unless that lies outside.
    pub fn locate(&self, file: &Path) -> Option<PathBuf> {
        let real = self.workspace.join(self.dir.strip_prefix(&self.top).ok()?).join(file).canonicalize().ok()?;
        Some(self.top.join(real.strip_prefix(&self.workspace).ok()?))
    }

    /// From the top down to the bot's.
    pub fn folders(&self) -> Vec<PathBuf> {
        self.folders_down_to(&self.dir)
    }

    pub fn folders_down_to(&self, last: &Path) -> Vec<PathBuf> {
        let upwards: Vec<_> = last.ancestors().take_while(|folder| folder.starts_with(&self.top)).collect();
        upwards.into_iter().rev().map(PathBuf::from).collect()
    }

    /// The real path, unless that is missing or lies outside.
    pub fn inside(&self, path: &Path) -> Option<PathBuf> {
        path.canonicalize().ok().filter(|real| real.starts_with(&self.top))
    }

    pub fn read(&self, file: &Path) -> Option<String> {
        Some(String::from_utf8_lossy_owned(host::read_without_links(&self.inside(file)?, FILE_BYTES).ok()?))
    }

    /// git ignores this file, so a worktree has none of its own.
    pub fn owners_local_instructions(&self) -> Option<String> {
        let checkout = self.checkout.clone().filter(|_| !self.top.join("CLAUDE.local.md").exists())?;
        Self { top: checkout.clone(), ..self.clone() }.read(&checkout.join("CLAUDE.local.md"))
    }

    pub fn markdown_under(&self, folder: &Path) -> Vec<PathBuf> {
        let walk = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
        let paths =
            walk.filter_entry(|entry| self.inside(entry.path()).is_some()).flatten().map(|entry| entry.into_path());
        paths.filter(|path| path.extension().is_some_and(|extension| extension == "md")).collect()
    }

    /// The files that Claude Code would load, the weakest first.
    pub fn settings(&self) -> Result<Vec<FolderSettings>> {
        let above = self.checkout.as_ref().or((self.top != self.dir).then_some(&self.top));
        let files = [(&self.dir, SHARED), (&self.dir, LOCAL)].into_iter().chain(above.map(|top| (top, LOCAL)));
        let read = |(folder, name): (&PathBuf, &str)| {
            let file = folder.join(name);
            let root = if self.checkout.is_some() { &self.dir } else { folder };
            // A link in the bot's own folder may lead anywhere.
            let leaves = file.starts_with(&self.top) && file.exists() && self.inside(&file).is_none();
            if leaves {
                refuse!("{} is a link out of its project.", file.display());
            }
            Ok(FolderSettings { content: account::read_settings(&file)?, root: root.into(), file })
        };
        files.map(read).collect()
    }

    /// For the owner: what plain Claude Code would have here, and the bot does not. All worktrees of a repository
    /// give the same words, so that a crew's owner is told once.
    pub fn omissions(&self, bot: &BotSettings, unloaded: &[FolderSettings]) -> Vec<String> {
        let owners = |file: &Path| match (&self.checkout, file.strip_prefix(&self.dir)) {
            (Some(checkout), Ok(name)) => checkout.join(name),
            _ => file.into(),
        };
        let ignored = |settings: &FolderSettings| {
            let keys = preview(&settings.ignored_keys(&bot.allow).join(", "), 300);
            (!keys.is_empty()).then(|| {
                format!(
                    "Bots ignore {keys} in {}. Give them rules with `crewline bot set --allow`, or let all of that \
                     file apply with `--repo-hooks`.",
                    owners(&settings.file).display()
                )
            })
        };
        let unstarted = |file: PathBuf| {
            let servers = serde_json::from_str::<serde_json::Value>(self.read(&file)?.trim_start_matches('\u{feff}'))
                .ok()?["mcpServers"]
                .take();
            let names: Vec<&str> = servers.as_object()?.keys().map(String::as_str).collect();
            names.iter().any(|&name| !bot.mcp_servers.contains_key(name)).then(|| {
                format!(
                    "Bots do not get the MCP servers in {} ({}). To give one to a bot: `crewline bot set @BOT \
                     --mcp-server NAME=JSON`, or `mcp_servers` in crew.toml.",
                    owners(&file).display(),
                    preview(&names.join(", "), 300)
                )
            })
        };
        let servers = self.folders().into_iter().map(|folder| folder.join(".mcp.json")).filter_map(unstarted);
        unloaded.iter().filter_map(ignored).chain(servers).collect()
    }
}
