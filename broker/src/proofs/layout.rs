//! Keeps the folders as ARCHITECTURE.md draws them: imports go down and never in a circle, and a table has one writer.

use std::collections::{BTreeMap, BTreeSet};

use super::source::{self, Token};

/// Lowest first. A folder may import from its own floor and those below.
const FLOORS: [&[&str]; 4] = [
    &["context", "db", "error", "events", "logging", "text"],
    &[
        "approvals",
        "auth",
        "courier",
        "crews",
        "engines",
        "host",
        "mail",
        "review",
        "sandbox",
        "spend",
        "tasks",
        "workspaces",
    ],
    &["admin", "changes", "history", "maintenance", "routines", "runs", "specs", "tools"],
    &["api", "daemon", "fuzzing", "lib", "rules_api"],
];

type Imports = BTreeMap<String, BTreeSet<String>>;

#[test]
fn no_folder_imports_upwards_or_in_a_circle() {
    let imports = imports(&source::files());
    assert_eq!(imports.keys().map(String::as_str).collect::<BTreeSet<_>>(), FLOORS.concat().into_iter().collect());
    assert_eq!(flaws(&imports), [""; 0]);
}

#[test]
fn each_way_to_import_upwards_or_in_a_circle_is_found() {
    let flaws = |files: &[(&str, &str)]| {
        flaws(&imports(&files.iter().map(|&(path, text)| (path.into(), text.into())).collect::<Vec<_>>()))
    };
    for upwards in [
        "use crate::api::Api;",
        "use crate::{db::{Tx, word}, api::{self}};",
        "fn post() { crate::api::answer() }",
        "use super::super::api;",
    ] {
        assert_eq!(flaws(&[("mail/sql.rs", upwards)]), ["mail imports api, which is above it"], "{upwards}");
    }
    assert_eq!(flaws(&[("mail/mod.rs", "use super::api;")]), ["mail imports api, which is above it"]);
    assert_eq!(flaws(&[("mail/sql.rs", "use super::api; // crate::api\nconst A: &str = \"crate::api\";")]), [""; 0]);
    let circle = [
        ("mail/mod.rs", "use crate::tasks;"),
        ("tasks/mod.rs", "use crate::auth;"),
        ("auth/mod.rs", "use crate::mail;"),
    ];
    assert_eq!(
        flaws(&circle),
        ["auth", "mail", "tasks"].map(|folder| format!("{folder} imports itself through others"))
    );
}

#[test]
fn each_table_is_written_by_one_folder() {
    let mut writers: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
    for (path, text) in &source::files() {
        for (_, sql) in source::statements(text) {
            let words: Vec<&str> = sql.split_whitespace().collect();
            if let ["INSERT" | "DELETE", "INTO" | "FROM", table, ..]
            | ["INSERT", "OR", _, "INTO", table, ..]
            | ["UPDATE", table, ..] = words[..]
            {
                writers.entry(table.into()).or_default().insert(folder_of(path).into());
            }
        }
    }
    assert!(writers.len() > 20, "only {writers:?} were found");
    writers.retain(|_, folders| folders.len() > 1);
    assert_eq!(writers, BTreeMap::new());
}

fn flaws(imports: &Imports) -> Vec<String> {
    let floor = |folder: &str| FLOORS.iter().position(|floor| floor.contains(&folder));
    let mut flaws = Vec::new();
    for (folder, imported) in imports {
        let above = imported.iter().filter(|other| floor(other) > floor(folder));
        flaws.extend(above.map(|other| format!("{folder} imports {other}, which is above it")));
        let (mut reached, mut next) = (BTreeSet::new(), Vec::from_iter(imported));
        while let Some(other) = next.pop() {
            next.extend(imports.get(other).filter(|_| reached.insert(other)).into_iter().flatten());
        }
        flaws.extend(reached.contains(folder).then(|| format!("{folder} imports itself through others")));
    }
    flaws
}

fn folder_of(path: &str) -> &str {
    path.split(['/', '.']).next().unwrap()
}

fn imports(files: &[(String, String)]) -> Imports {
    let mut imports = Imports::new();
    for (path, text) in files {
        let depth = path.trim_end_matches("/mod.rs").split('/').count();
        let named = named_from_root(&source::tokens(&mut text.chars().peekable()), depth);
        imports
            .entry(folder_of(path).into())
            .or_default()
            .extend(named.into_iter().filter(|name| name != folder_of(path)));
    }
    imports
}

/// What follows `crate::`, or as many `super::` as lead to the root from this depth.
fn named_from_root(tokens: &[Token], depth: usize) -> Vec<String> {
    let is = |token: &Token, word: &str| matches!(token, Token::Word(found) if found == word);
    let word = |token: &Token| if let Token::Word(word) = token { Some(word.clone()) } else { None };
    let mut names = Vec::new();
    for (place, token) in tokens.iter().enumerate() {
        let supers = tokens[..place].iter().rev().take_while(|token| is(token, "super")).count();
        let from_root = supers == depth || (place > 0 && is(&tokens[place - 1], "crate"));
        match token {
            Token::Group(list) if from_root => {
                names.extend(list.split(|token| *token == Token::Comma).filter_map(|path| word(path.first()?)));
            }
            Token::Group(inner) => names.extend(named_from_root(inner, depth)),
            _ => names.extend(word(token).filter(|_| from_root)),
        }
    }
    names
}
