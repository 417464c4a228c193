//! The paths that `init` protects: what decides a check, and what instructs a bot.

use super::git::Repository;

/// Protected whether or not the project has them yet, since a change could add them.
const ALWAYS: &str =
    "crew.toml CLAUDE.md AGENTS.md .claude/ .mcp.json .github/ .gitattributes .gitmodules .worktreeinclude";

/// A project that has one file of a group uses tools that would read the others too.
const GROUPS: [&str; 8] = [
    "Makefile GNUmakefile *.mk",
    "package.json .npmrc .yarnrc.yml .pnpmfile.cjs bunfig.toml jest.config.* vitest.config.* vite.config.* .mocharc.*",
    "pyproject.toml setup.py setup.cfg tox.ini pytest.ini noxfile.py conftest.py",
    "Cargo.toml build.rs .cargo/ rust-toolchain*",
    "go.mod go.work",
    "pom.xml mvnw .mvn/",
    "build.gradle build.gradle.kts settings.gradle* gradlew",
    "Gemfile Rakefile .rspec",
];

/// Each only where the project has it.
const SINGLES: &str = "justfile Justfile Taskfile.yml CMakeLists.txt meson.build deno.json mix.exs composer.json \
    .ci/ .circleci/ .buildkite/ .gitlab-ci.yml Jenkinsfile azure-pipelines.yml .husky/ .githooks/ lefthook.yml \
    .pre-commit-config.yaml .envrc GEMINI.md .cursor/ .cursorrules";

/// `commands` are the set-up and the tests, whose scripts count too. They start in `dir`.
pub fn patterns(repository: &Repository, commands: &str, dir: &str) -> Vec<String> {
    let files = repository.files();
    let has = |name: &str| match name.strip_suffix('/') {
        Some(_) => files.iter().any(|file| file.starts_with(name)),
        None => files.iter().any(|file| file.rsplit('/').next() == Some(name)),
    };
    let groups = GROUPS.iter().filter(|group| group.split(' ').any(has)).flat_map(|group| group.split(' '));
    let names = ALWAYS.split(' ').chain(groups).chain(SINGLES.split_whitespace().filter(|name| has(name)));
    let words = commands.split_whitespace().map(|word| word.trim_matches(['"', '\'']).trim_start_matches("./"));
    let scripts = words.map(|word| format!("{dir}{word}")).filter(|path| files.contains(path));
    let literal = |path: String| {
        format!(
            "/{}",
            path.chars().map(|c| if "*?[]{}\\".contains(c) { format!("\\{c}") } else { c.into() }).collect::<String>()
        )
    };
    let mut patterns: Vec<String> = names.map(String::from).collect();
    for path in scripts.chain(repository.hooks_folder()).map(literal) {
        if !patterns.iter().any(|known| *known == path || *known == path[1..]) {
            patterns.push(path);
        }
    }
    patterns
}
