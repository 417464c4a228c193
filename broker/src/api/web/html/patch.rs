//! git's diff as files and numbered lines.

use std::ops::Range;

use diffy::patch_set::{FileMode, FileOperation, FilePatch, ParseOptions, PatchSet};

use crate::error::{Error, Result};

const LOCK_FILES: [&str; 6] =
    ["package-lock.json", "npm-shrinkwrap.json", "pnpm-lock.yaml", "go.sum", "packages.lock.json", "Package.resolved"];
const GENERATED_ENDINGS: [&str; 9] =
    [".lock", ".min.js", ".min.css", ".js.map", ".css.map", ".pb.go", "_pb2.py", ".g.dart", ".lockfile"];
const GENERATED_MARKS: [&str; 2] = ["@generated", "DO NOT EDIT"];

pub struct File<'a> {
    pub path: String,
    /// The same, unless it was renamed.
    pub old_path: String,
    /// What the lines do not say: new, deleted, binary, executable.
    pub labels: Vec<&'static str>,
    pub hunks: Vec<Hunk<'a>>,
}

pub struct Hunk<'a> {
    pub heading: String,
    pub lines: Vec<Line<'a>>,
}

pub struct Line<'a> {
    /// Its numbers. An added line has no old one, and a removed line no new one.
    pub old: Option<usize>,
    pub new: Option<usize>,
    /// With its line break.
    pub bytes: &'a [u8],
}

pub struct Patches<'a> {
    /// The lines before the first file, which tell of conflicts.
    pub remarks: String,
    patches: Vec<FilePatch<'a, [u8]>>,
}

impl<'a> Patches<'a> {
    pub fn parse(diff: &'a [u8]) -> Result<Self> {
        let before = diff.split_inclusive(|&byte| byte == b'\n').take_while(|line| !line.starts_with(b"diff --git "));
        let (remarks, rest) = diff.split_at(before.map(<[u8]>::len).sum());
        let patches = (!rest.is_empty()).then(|| PatchSet::parse_bytes(rest, ParseOptions::gitdiff()));
        let patches: Result<_, _> = patches.into_iter().flatten().collect();
        let patches = patches.map_err(|_| Error::Fault("git's diff cannot be read".into()))?;
        Ok(Self { remarks: String::from_utf8_lossy(remarks).into_owned(), patches })
    }

    pub fn files(&self) -> Vec<File<'_>> {
        self.patches.iter().map(file).collect()
    }
}

fn file<'a>(patch: &'a FilePatch<'a, [u8]>) -> File<'a> {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let unprefixed = |path: &[u8]| text(path.get(2..).unwrap_or_default());
    let (old_path, path, label) = match patch.operation() {
        FileOperation::Create(path) => (unprefixed(path), unprefixed(path), Some("new")),
        FileOperation::Delete(path) => (unprefixed(path), unprefixed(path), Some("deleted")),
        FileOperation::Modify { original, modified } => (unprefixed(original), unprefixed(modified), None),
        FileOperation::Rename { from, to } | FileOperation::Copy { from, to } => {
            (text(from), text(to), Some("renamed"))
        }
    };
    let mode = match (patch.old_mode(), patch.new_mode()) {
        (_, Some(FileMode::Symlink)) | (Some(FileMode::Symlink), None) => Some("symbolic link"),
        (_, Some(FileMode::Gitlink)) | (Some(FileMode::Gitlink), None) => Some("submodule"),
        (None | Some(FileMode::Regular), Some(FileMode::Executable)) => Some("executable"),
        (Some(FileMode::Executable), Some(FileMode::Regular)) => Some("no longer executable"),
        _ => None,
    };
    let labels = [label, mode, patch.patch().is_binary().then_some("binary")].into_iter().flatten().collect();
    let hunks = patch.patch().as_text().into_iter().flat_map(|text| text.hunks()).map(hunk).collect();
    File { path, old_path, labels, hunks }
}

fn hunk<'a>(hunk: &diffy::Hunk<'a, [u8]>) -> Hunk<'a> {
    let (mut old, mut new) = (hunk.old_range().start().., hunk.new_range().start()..);
    let line = |line: &diffy::Line<'a, [u8]>| match *line {
        diffy::Line::Context(bytes) => Line { old: old.next(), new: new.next(), bytes },
        diffy::Line::Delete(bytes) => Line { old: old.next(), new: None, bytes },
        diffy::Line::Insert(bytes) => Line { old: None, new: new.next(), bytes },
    };
    let within = String::from_utf8_lossy(hunk.function_context().unwrap_or_default());
    let heading = format!("@@ -{} +{} @@ {}", hunk.old_range(), hunk.new_range(), within.trim());
    Hunk { heading, lines: hunk.lines().iter().map(line).collect() }
}

impl File<'_> {
    pub fn lines(&self) -> impl Iterator<Item = &Line<'_>> {
        self.hunks.iter().flat_map(|hunk| &hunk.lines)
    }

    pub fn is_generated(&self) -> bool {
        let name = self.path.rsplit('/').next().unwrap_or_default();
        let mut top = self.lines().take(10).filter(|line| line.new.is_some_and(|number| number <= 5));
        LOCK_FILES.contains(&name)
            || GENERATED_ENDINGS.iter().any(|ending| name.ends_with(ending))
            || top.any(|line| {
                GENERATED_MARKS.iter().any(|mark| memchr::memmem::find(line.bytes, mark.as_bytes()).is_some())
            })
    }
}

impl Hunk<'_> {
    /// For each line, the one that it replaces or is replaced by.
    pub fn partners(&self) -> Vec<Option<usize>> {
        let (mut partners, mut unanswered) = (vec![None; self.lines.len()], 0..0);
        for (place, line) in self.lines.iter().enumerate() {
            match (line.old, line.new) {
                (Some(_), None) if unanswered.end == place => unanswered.end += 1,
                (Some(_), None) => unanswered = place..place + 1,
                (None, _) => {
                    if let Some(removed) = unanswered.next() {
                        (partners[removed], partners[place]) = (Some(place), Some(removed));
                    }
                }
                _ => unanswered = 0..0,
            }
        }
        partners
    }
}

/// The words of `text` between what it starts and ends with in common with `other`. Empty if the two share little.
pub fn difference(text: &str, other: &str) -> Range<usize> {
    let shared = |(a, b): (char, char)| (a == b).then_some(a.len_utf8());
    let start: usize = text.chars().zip(other.chars()).map_while(shared).sum();
    let tail: usize = text[start..].chars().rev().zip(other[start..].chars().rev()).map_while(shared).sum();
    let start = text[..start].trim_end_matches(char::is_alphanumeric).len();
    let end = text.len() - text[text.len() - tail..].trim_start_matches(char::is_alphanumeric).len();
    let kept = text[..start].trim().len() + text[end..].trim().len();
    if 3 * kept >= text.trim().len().max(other.trim().len()) { start..end } else { 0..0 }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_words_that_differ_are_pointed_out() {
        let marked = |text: &'static str, other| &text[difference(text, other)];
        assert_eq!(marked("let total = price * 12;", "let total = price * 14;"), "12");
        assert_eq!(marked("call(é, second)", "call(è, second)"), "é");
        assert_eq!(marked("    return early;", "    nothing alike here;"), "");
    }
}
