//! The crew file that `init` writes.

use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow};
use crewline_broker::rules_api::{self, check_name, handle};
use serde::Serialize;

use super::git::Repository;
use super::{FILE_NAME, protect, toolchains};

#[derive(Serialize)]
pub struct Starter {
    pub file: PathBuf,
    pub crew: String,
    pub tests: Vec<String>,
    pub setup: Option<String>,
    /// The package that the bots start in, from the repository's top.
    pub dir: Option<PathBuf>,
    /// The branch that changes land on.
    pub target: String,
    /// The allow rules of the repository's Claude Code settings, which the file has as comments.
    pub offered_rules: Vec<String>,
    /// What the owner has to do before the crew can work.
    pub to_do: Vec<&'static str>,
    #[serde(skip)]
    pub text: String,
}

impl Starter {
    /// With no `tests`, they are detected.
    pub fn for_repository_at(folder: &Path, name: Option<&str>, mut tests: Vec<String>) -> Result<Self> {
        let repository = Repository::holding(folder)?;
        let crew = match name {
            Some(name) => check_name(name).map_err(|why| anyhow!(why))?,
            None => check_name(&handle(&repository.top.file_name().unwrap_or_default().to_string_lossy()))
                .unwrap_or_else(|_| "crew".into()),
        };
        // The nearest package that has tests.
        let (top, folder) = (&repository.top, folder.canonicalize()?);
        let mut packages = folder
            .ancestors()
            .take_while(|folder| folder.starts_with(top))
            .map(|folder| (folder, toolchains::detect(folder, top)));
        let (package, toolchains) = packages.find(|(_, found)| !found.is_empty()).unwrap_or((top, Vec::new()));
        let dir = package.strip_prefix(top).ok().filter(|_| package != top).map(PathBuf::from);
        if tests.is_empty() {
            let most = if toolchains.first().is_some_and(|first| first.is_recipe) { 1 } else { usize::MAX };
            tests.extend(toolchains.iter().take(most).map(|toolchain| toolchain.test.clone()));
        }
        let joined = |commands: Vec<String>| Some(commands.join(" && ")).filter(|command| !command.is_empty());
        let setup = joined(toolchains.iter().filter_map(|toolchain| toolchain.setup.clone()).collect());
        let line = |key: &str, value: Option<String>| {
            value.map_or(String::new(), |value| format!("{key} = \"{}\"\n", escaped(&value)))
        };
        let path: String =
            toolchains.iter().filter_map(|toolchain| toolchain.path).map(|path| format!("{path}:")).collect();
        let workspace = [
            line("dir", dir.as_ref().map(|dir| dir.to_string_lossy().into())),
            line("setup", setup.clone()),
            line("test", joined(tests.clone())),
            line("env.PATH", (!path.is_empty()).then(|| path + "$PATH")),
        ];
        let offered_rules = rules_api::allow_rules_of(top);
        let usual = ["main", "master"].into_iter().find(|name| repository.has_branch(name));
        let target = repository.branch().unwrap_or(usual.unwrap_or("main").into());
        let (commands, folder) = (
            format!("{} {}", tests.join(" "), setup.as_deref().unwrap_or_default()),
            dir.as_ref().map(|dir| format!("{}/", dir.display())),
        );
        let protect = protect::patterns(&repository, &commands, &folder.unwrap_or_default());
        let text = text(&crew, (&target, &protect), &tests, &workspace.concat(), &offered_rules);
        let to_do = [
            (
                !offered_rules.is_empty(),
                "This repository's Claude Code settings allow more. To give the bots those rules, uncomment them in `allow`.",
            ),
            (
                tests.is_empty(),
                "No test command was found. Give yours as `test` under [workspace]: no change merges without a check.",
            ),
            (!repository.has_commit(), "Make a first commit: the bots' worktrees start from one."),
            (!repository.knows_committer(), "Set git's user.name and user.email, or the bots cannot commit."),
        ];
        let to_do = to_do.into_iter().filter_map(|(applies, advice)| applies.then_some(advice)).collect();
        Ok(Self { file: repository.top.join(FILE_NAME), crew, tests, setup, dir, offered_rules, to_do, target, text })
    }
}

fn text(
    name: &str,
    (target, protect): (&str, &[String]),
    tests: &[String],
    workspace: &str,
    offered: &[String],
) -> String {
    let mut comments: String = offered.iter().map(|rule| format!("  # \"{}\",\n", escaped(rule))).collect();
    if !offered.is_empty() {
        comments.insert_str(
            0,
            "  # From this repository's Claude Code settings. Uncomment those that the bots may have too.\n",
        );
    }
    let each = |shape: fn(&str) -> String, between: &str, none: &str| match tests {
        [] => none.to_owned(),
        _ => tests.iter().map(|test| shape(&escaped(test))).collect::<Vec<_>>().join(between),
    };
    // Go's `./...` is only the usual argument.
    let rule = |test: &str| format!("\"Bash({}:*)\",", test.trim_end_matches(" ./..."));
    let quoted =
        |patterns: &[String]| patterns.iter().map(|pattern| format!(" \"{}\",", escaped(pattern))).collect::<String>();
    format!(
        include_str!("starter.toml"),
        name = escaped(name),
        offered = comments,
        test_rules = each(rule, " ", "# Your test command goes here, as in \"Bash(make test:*)\","),
        tests = each(|test| format!("`{test}`"), " and ", "the tests"),
        target = escaped(target),
        check = if tests.is_empty() {
            "# check = \"make test\"".into()
        } else {
            format!("check = \"{}\"", escaped(&tests.join(" && ")))
        },
        protect = protect.chunks(6).map(|line| format!("\n {}", quoted(line))).collect::<String>(),
        workspace = workspace,
    )
}

/// For the inside of a TOML string. None of the values holds a control character.
fn escaped(text: &str) -> String {
    text.replace('\\', "\\\\").replace('"', "\\\"")
}
