//! Patterns for paths, as in .gitignore: one with no slash matches at any depth, and a folder stands for all in it.

use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use super::quoted;
use crate::error::{Result, refuse};

pub struct Patterns(GlobSet);

impl Patterns {
    /// Letter case does not count, as on many file systems.
    pub fn new(patterns: &[String]) -> Result<Self> {
        let mut set = GlobSetBuilder::new();
        for pattern in patterns {
            let plain = pattern.trim().trim_end_matches('/');
            if plain.is_empty() || plain.starts_with('!') {
                refuse!("The pattern {} would match nothing. Write one such as Makefile or ci/**.", quoted(pattern));
            }
            let from_top = plain.trim_start_matches("./").trim_start_matches('/');
            let glob = if plain.contains('/') { from_top.into() } else { format!("**/{plain}") };
            match GlobBuilder::new(&glob).literal_separator(true).case_insensitive(true).build() {
                Ok(glob) => set.add(glob),
                Err(error) => refuse!("The pattern {} cannot be read: {}.", quoted(pattern), error.kind()),
            };
            // `folder/**` also stands for a link in the folder's place.
            if let Some(Ok(folder)) = glob.strip_suffix("/**").map(|folder| GlobBuilder::new(folder).build()) {
                set.add(folder);
            }
        }
        set.build().map(Self).or_else(|error| refuse!("The patterns cannot be read: {}.", error.kind()))
    }

    pub fn match_path(&self, path: &Path) -> bool {
        path.ancestors().any(|path| self.0.is_match(path))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn they_match_as_in_gitignore() {
        let patterns =
            Patterns::new(&["Makefile", ".github/**", "/top.sh", "./ci/", "*.mk"].map(String::from)).unwrap();
        for path in ["Makefile", "sub/makefile", ".github/a/b.yml", ".github", "top.sh", "ci/x/y", "a/b.mk"] {
            assert!(patterns.match_path(path.as_ref()), "{path}");
        }
        for path in ["Makefile.old", "sub/top.sh", "sub/.github/a", "src/ci/x"] {
            assert!(!patterns.match_path(path.as_ref()), "{path}");
        }
        assert!(["!a", " ", "a["].iter().all(|&pattern| Patterns::new(&[pattern.into()]).is_err()));
    }
}
