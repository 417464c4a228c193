//! The file that `init` writes.

use serde_json::json;

use crate::project::Project;
use crate::support::*;

#[test]
fn it_lands_at_the_top_of_the_repository_and_starts_nothing() {
    let fx = Fixture::new();
    let shop = Project::new(&fx, "My [new] Shop");
    shop.write("package.json", r#"{"scripts": {"test": "vitest"}}"#);
    shop.write("package-lock.json", "{}");
    assert_says(&shop.sh("cd docs && crewline init"), &["my-new-shop", "make test", "npm ci", "crewline up"]);
    assert!(!fx.home().exists());

    assert_says(&shop.sh("cd docs && crewline up --yes --no-test"), &["npm ci", "node_modules/.bin:$PATH"]);
    let builder = fx.bot("builder");
    assert_eq!(builder["settings"]["worktree"]["branch"], "crew/my-new-shop/builder");
    assert_eq!(builder["settings"]["allow"][0], "Bash(make test:*)");
}

#[test]
fn an_existing_file_is_never_overwritten() {
    let fx = Fixture::new();
    let shop = Project::new(&fx, "shop");
    shop.write("crew.toml", "# mine");
    assert_says(&shop.sh_fails("crewline init"), &["already there"]);
    assert_eq!(shop.read("crew.toml"), "# mine");
}

#[test]
fn names_and_commands_with_quotes_stay_text() {
    let fx = Fixture::new();
    let shop = Project::new(&fx, "shop");
    shop.sh(r#"git switch -c 'say-"""{name}' && crewline init --crew 'The "A\" team' --test './t -k "a\b"'"#);
    shop.sh("crewline up --yes");
    let lead = fx.bot("lead");
    assert_eq!(lead["crew"], r#"The "A\" team"#);
    assert_eq!(lead["settings"]["allow"][0], r#"Bash(./t -k "a\b":*)"#);
    assert_eq!(fx.json(&["crew", "list"])[0]["target"], r#"say-"""{name}"#);
}

#[test]
fn it_protects_what_decides_a_check_or_instructs_a_bot() {
    let fx = Fixture::new();
    let shop = Project::new(&fx, "shop");
    for file in ["ci/[all].sh", "tools/hooks/pre-commit", ".gitlab-ci.yml"] {
        shop.write(file, "");
    }
    shop.sh("git add . && git config core.hooksPath tools/hooks && crewline init --test 'sh ./ci/[all].sh'");
    let protected = [
        r#""Makefile""#,
        r#""/ci/\\[all\\].sh""#,
        r#""/tools/hooks""#,
        ".gitlab-ci.yml",
        r#""crew.toml""#,
        "CLAUDE.md",
    ];
    assert_says(&shop.read("crew.toml"), &protected);
    assert_omits(&shop.read("crew.toml"), &["Cargo.toml"]);
}

#[test]
fn what_would_stop_the_crew_is_said() {
    let fx = Fixture::new();
    assert_says(&fx.fails(&["init"]), &["git repository"]);

    let shop = Project::empty(&fx, "shop");
    write_file(&fx.owner_home().join(".gitconfig"), "[user]\nuseConfigOnly = true\n");
    assert_says(&shop.sh_fails("crewline init --test 'make && make test'"), &["one plain command"]);
    assert_says(&shop.sh("crewline init"), &["No test command", "first commit", "user.email"]);
    assert_says(&shop.sh_fails("crewline up --yes"), &["crew.toml:", "Commit first"]);
    assert_eq!(fx.json(&["crew", "list"]), json!([]));
}
