//! A project's instructions, as plain Claude Code would load them: `CLAUDE.md` or else `AGENTS.md`, their imports,
//! and `.claude/rules/`. Claude Code loads them only along with the project's settings, which can run programs.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use super::frontmatter;
use super::project::Project;
use crate::text::patterns::Patterns;

const CLAUDE_FILES: [&str; 3] = ["CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md"];
const AGENTS_FILES: [&str; 2] = ["AGENTS.md", ".claude/AGENTS.md"];
const IMPORT_DEPTH: u32 = 5;

#[derive(Clone)]
pub struct Instructions {
    project: Project,
    /// The files that every agent of the process starts with.
    at_start: HashSet<PathBuf>,
    /// Each later one, with the agent that has been shown it. The main agent's id is empty.
    shown: HashSet<(String, PathBuf)>,
}

impl Instructions {
    /// Also returns the text that every agent of the process starts with.
    pub fn load(project: Project) -> (Self, String) {
        let mut instructions = Self { project, at_start: HashSet::new(), shown: HashSet::new() };
        let mut text = instructions.new_text("", &instructions.project.folders(), None);
        if let Some(local) = instructions.project.owners_local_instructions() {
            text += &format!("The owner's instructions from CLAUDE.local.md:\n\n{}\n\n", local.trim());
        }
        instructions.at_start = instructions.shown.drain().map(|(_, file)| file).collect();
        (instructions, text)
    }

    /// The text of the project's output style of this name.
    pub fn output_style(&self, name: &str) -> Option<String> {
        let styles = self.project.folders().into_iter().rev().map(|folder| folder.join(".claude/output-styles"));
        styles.flat_map(|folder| self.project.markdown_under(&folder)).find_map(|file| {
            let content = self.project.read(&file)?;
            let (entries, body) = frontmatter::split(&content);
            let is_named = entries.iter().any(|(key, value)| *key == "name" && frontmatter::list(value) == [name]);
            (is_named || file.file_stem()? == name).then(|| format!("The project's output style:\n\n{}\n", body.trim()))
        })
    }

    /// What comes on top once an agent has read or changed these files.
    pub fn for_files(&mut self, agent: &str, files: &[PathBuf]) -> String {
        let mut text = String::new();
        for file in files {
            let Some(file) = self.project.locate(file) else { continue };
            let folders = self.project.folders_down_to(file.parent().unwrap_or(&file));
            text += &self.new_text(agent, &folders, Some(&file));
        }
        text
    }

    fn new_text(&mut self, agent: &str, folders: &[PathBuf], touched: Option<&Path>) -> String {
        let has_own = |folder: &PathBuf| CLAUDE_FILES.iter().any(|name| folder.join(name).exists());
        let uses_claude_md = folders.iter().chain(&self.project.folders()).any(has_own);
        let (names, mut text) = (if uses_claude_md { &CLAUDE_FILES[..] } else { &AGENTS_FILES }, String::new());
        for folder in folders {
            let mut rules = self.project.markdown_under(&folder.join(".claude/rules"));
            rules.retain(|rule| applies(&self.project.read(rule).unwrap_or_default(), folder, touched));
            for file in names.iter().map(|name| folder.join(name)).chain(rules) {
                self.add(agent, &file, IMPORT_DEPTH, &mut text);
            }
        }
        text
    }

    fn add(&mut self, agent: &str, file: &Path, depth: u32, text: &mut String) {
        let Some(file) = self.project.inside(file) else { return };
        if self.at_start.contains(&file) || !self.shown.insert((agent.into(), file.clone())) {
            return;
        }
        let Some(content) = self.project.read(&file) else { return };
        let body = frontmatter::split(&content).1;
        *text += &format!("Project instructions from {}:\n\n{}\n\n", file.display(), body.trim());
        for import in imports(body).filter(|_| depth > 0) {
            self.add(agent, &file.with_file_name(import), depth - 1, text);
        }
    }
}

/// A rule with `paths` applies only once a file that they match has been touched.
fn applies(rule: &str, folder: &Path, touched: Option<&Path>) -> bool {
    let (entries, _) = frontmatter::split(rule);
    let Some((_, paths)) = entries.iter().find(|(key, _)| *key == "paths") else { return true };
    let Some(file) = touched.and_then(|file| file.strip_prefix(folder).ok()) else { return false };
    frontmatter::list(paths).into_iter().any(|pattern| Patterns::new(&[pattern]).is_ok_and(|set| set.match_path(file)))
}

/// The `@path` words outside code.
fn imports(text: &str) -> impl Iterator<Item = &str> {
    let words =
        text.split("```").step_by(2).flat_map(|prose| prose.split('`').step_by(2)).flat_map(str::split_whitespace);
    words.filter_map(|word| word.strip_prefix('@')).map(|path| path.trim_end_matches(['.', ',', ';', ':', ')']))
}
