//! How a project runs its tests, going by the files at its top.

use std::path::Path;

use serde_json::Value;

#[derive(Debug, PartialEq)]
pub struct Toolchain {
    pub test: &'static str,
    /// What a fresh checkout needs first.
    pub setup: Option<&'static str>,
}

/// The project's own recipe first, and then one for each language that it has.
pub fn detect(top: &Path) -> Vec<Toolchain> {
    let has = |name: &str| top.join(name).exists();
    let read = |name: &str| std::fs::read_to_string(top.join(name)).unwrap_or_default();
    let has_recipe = |names: &[&str], ends: &[char]| {
        let is_test = |line: &str| line.strip_prefix("test").is_some_and(|rest| rest.starts_with(ends));
        let is_variable = |line: &str| line.contains(":=") || line.split(':').next().is_some_and(|s| s.contains(" ="));
        names.iter().any(|name| read(name).lines().any(|line| is_test(line) && !is_variable(line)))
    };
    let package: Value = serde_json::from_str(read("package.json").trim_start_matches('\u{feff}')).unwrap_or_default();
    let node = package["scripts"]["test"].as_str().is_some_and(|script| !script.contains("no test specified"));
    let python = ["pyproject.toml", "pytest.ini", "setup.py", "setup.cfg", "conftest.py"].into_iter().any(has);

    // In each group, the first that applies.
    let groups: [&[(bool, &str, Option<&str>)]; 9] = [
        &[
            (has_recipe(&["justfile", "Justfile", ".justfile"], &[':', ' ']), "just test", None),
            (has_recipe(&["Makefile", "makefile", "GNUmakefile"], &[':', ' ']), "make test", None),
        ],
        &[(has("Cargo.toml"), "cargo test", None)],
        &[(has("go.mod"), "go test ./...", None)],
        &[
            (node && has("pnpm-lock.yaml"), "pnpm test", Some("pnpm install --frozen-lockfile")),
            (node && has("yarn.lock"), "yarn test", Some("yarn install")),
            (node && (has("bun.lock") || has("bun.lockb")), "bun run test", Some("bun install --frozen-lockfile")),
            (node && has("package-lock.json"), "npm test", Some("npm ci")),
            (node, "npm test", Some("npm install --no-package-lock")),
            (has("deno.json") || has("deno.jsonc"), "deno test", None),
        ],
        &[
            (python && has("uv.lock"), "uv run pytest", None),
            (python && has("poetry.lock"), "poetry run pytest", Some("poetry install")),
            (python, "pytest", None),
        ],
        &[
            (has("gradlew"), "./gradlew test", None),
            (has("mvnw"), "./mvnw test", None),
            (has("pom.xml"), "mvn test", None),
        ],
        &[
            (has("Gemfile") && has("spec"), "bundle exec rspec", Some("bundle install")),
            (has("Gemfile") && has("Rakefile"), "bundle exec rake test", Some("bundle install")),
        ],
        &[(has("mix.exs"), "mix test", Some("mix deps.get"))],
        &[(has("Package.swift"), "swift test", None)],
    ];
    let found = groups.into_iter().filter_map(|group| group.iter().find(|(applies, ..)| *applies));
    found.map(|&(_, test, setup)| Toolchain { test, setup }).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn tests_of(files: &[(&str, &str)]) -> Vec<&'static str> {
        let top = tempfile::tempdir().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(top.path().join(name), text).unwrap());
        detect(top.path()).into_iter().map(|toolchain| toolchain.test).collect()
    }

    #[test]
    fn a_lock_file_picks_the_tool_and_each_language_counts() {
        let package = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"vitest\"}}");
        assert_eq!(tests_of(&[package]), ["npm test"]);
        assert_eq!(tests_of(&[package, ("pnpm-lock.yaml", ""), ("Cargo.toml", "")]), ["cargo test", "pnpm test"]);
        assert_eq!(tests_of(&[("pyproject.toml", ""), ("uv.lock", "")]), ["uv run pytest"]);
        assert_eq!(
            tests_of(&[("justfile", "test *filter:\r\n  go test"), ("go.mod", "")]),
            ["just test", "go test ./..."]
        );
    }

    #[test]
    fn what_only_looks_like_a_test_command_is_none() {
        let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        let makefile = "test := a\ntest = b\ntests:\ntest-data: c\n";
        assert_eq!(tests_of(&[("package.json", placeholder), ("Makefile", makefile)]), [""; 0]);
    }
}
