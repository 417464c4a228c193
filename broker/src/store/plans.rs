//! Keeps table scans out of the everyday statements.
//!
//! The statements are read from this folder's source, so a new one is checked without being listed.

use std::collections::{BTreeSet, HashMap};

use super::Store;

/// The tables that grow with history.
const LARGE: [&str; 6] = ["messages", "deliveries", "tasks", "spend", "calls", "approvals"];
/// Their work is the whole database, or they are not the store.
const EXEMPT_FILES: [&str; 5] = ["backup.rs", "spec_packs.rs", "open.rs", "prune.rs", "plans.rs"];

/// Steps that read in key order and stop early: the function, and its step.
const WALKS: &[(&str, &str)] = &[
    // The last row.
    ("last_message", "SEARCH messages"),
    // A LIMIT ends them.
    ("forget_calls_before", "SEARCH calls USING PRIMARY KEY (id<?)"),
    ("task_ids_between", "SEARCH tasks USING INDEX sqlite_autoindex_tasks_1 (id>? AND id<?)"),
    // One batch of what is not yet indexed.
    ("index_more", "SEARCH messages USING INTEGER PRIMARY KEY (rowid>?)"),
    ("index_more", "SEARCH messages USING INTEGER PRIMARY KEY (rowid>? AND rowid<?)"),
    // One step, or one page.
    ("scan", "SEARCH messages USING INTEGER PRIMARY KEY (rowid>?)"),
    ("scan", "SEARCH messages USING INTEGER PRIMARY KEY (rowid<?)"),
    ("task_page", "SEARCH t USING INTEGER PRIMARY KEY (rowid>?)"),
];

#[test]
fn no_everyday_statement_scans_a_large_table() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("crewline.db")).unwrap();
    let (mut walks, mut scans, mut checked) = (BTreeSet::new(), Vec::new(), 0);
    for file in std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/store")).unwrap() {
        let path = file.unwrap().path();
        if path.is_dir() || EXEMPT_FILES.iter().any(|name| path.ends_with(name)) {
            continue;
        }
        for (function, sql) in statements(&std::fs::read_to_string(&path).unwrap()) {
            checked += 1;
            for step in unbounded_steps(&store, &sql) {
                match WALKS.iter().find(|&&walk| walk == (&function, &step)) {
                    Some(walk) => drop(walks.insert(walk)),
                    None => scans.push(format!("{function}: {step}\n    {sql}")),
                }
            }
        }
    }
    assert!(checked > 90, "only {checked} statements were found");
    assert!(scans.is_empty(), "these need an index, or a place in WALKS:\n{}", scans.join("\n"));
    assert_eq!(walks, WALKS.iter().collect(), "WALKS lists a step that no statement has");
}

#[test]
fn each_kind_of_scan_is_found() {
    let folder = tempfile::tempdir().unwrap();
    let store = Store::open(&folder.path().join("crewline.db")).unwrap();
    let source = r#"
        macro_rules! select { ($rest:literal) => { concat!("SELECT t.id FROM tasks t ", $rest) }; }
        fn by_key() { select!("WHERE id = ?"); }
        fn by_live_rows() { select!("WHERE status = 'open' ORDER BY deadline"); }
        fn by_alias() { select!("WHERE settled > ?"); }
        fn by_old_rows() { select!("WHERE parent NOT NULL ORDER BY origin"); }
        fn by_range() { "DELETE FROM messages WHERE id > ? AND sender = ?"; }
        fn by_join() { "SELECT 1 FROM crews c CROSS JOIN deliveries AS d ON d.problem = c.name"; }
        fn by_crew() { format!("SELECT {column} FROM spend WHERE crew = ?"); }
        fn by_minimum() { "SELECT min(sent) FROM messages"; }"#;
    let scanning = statements(source).into_iter().filter(|(_, sql)| !unbounded_steps(&store, sql).is_empty());
    let functions: Vec<String> = scanning.map(|(function, _)| function).collect();
    assert_eq!(functions, ["by_alias", "by_old_rows", "by_range", "by_join", "by_crew", "by_minimum"]);
}

/// The steps of the plan that read a large table neither by a key nor through an index of unsettled rows.
fn unbounded_steps(store: &Store, sql: &str) -> Vec<String> {
    let words: Vec<&str> = sql.split([' ', '\n', '(', ')', ',']).filter(|word| !matches!(*word, "" | "AS")).collect();
    let is_large =
        |name: &str| LARGE.contains(&name) || words.windows(2).any(|pair| LARGE.contains(&pair[0]) && pair[1] == name);
    let live = "SELECT name FROM sqlite_schema WHERE type = 'index' AND sql LIKE '% WHERE stat%'";
    let live_indexes: Vec<String> = store.all(live, [], |row| row.get(0)).unwrap();
    let is_bounded = |step: &str| {
        let by_key = step.contains("=?") && !["AUTOMATIC", "ANY(", "(crew=?)"].iter().any(|sign| step.contains(sign));
        by_key || step.split(' ').any(|word| live_indexes.iter().any(|index| index == word))
    };

    let plan = store.connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}"));
    let mut plan = plan.unwrap_or_else(|error| panic!("{error}\n{sql}"));
    let steps = plan.raw_query().mapped(|row| row.get::<_, String>(3)).map(Result::unwrap);
    let unbounded = |step: &String| {
        let table = step.strip_prefix("SCAN ").or(step.strip_prefix("SEARCH ")).and_then(|rest| rest.split(' ').next());
        table.is_some_and(is_large) && !is_bounded(step)
    };
    steps.filter(unbounded).collect()
}

/// As much of Rust as it takes to follow strings through the store's macros.
#[derive(Debug, PartialEq)]
enum Token {
    Text(String),
    Word(String),
    /// What a pair of brackets holds.
    Group(Vec<Token>),
}

type Macros<'a> = HashMap<&'a str, &'a [Token]>;

/// Each statement in the source, after the name of its function.
fn statements(source: &str) -> Vec<(String, String)> {
    fn visit<'a>(mut tokens: &'a [Token], macros: &mut Macros<'a>, texts: &mut Vec<(String, String)>, owner: &'a str) {
        let mut function = owner;
        while let [first, rest @ ..] = tokens {
            tokens = match (first, rest) {
                (Token::Word(word), [Token::Word(name), Token::Group(rule), rest @ ..]) if word == "macro_rules!" => {
                    macros.insert(name, &rule[1..]);
                    rest
                }
                (Token::Word(word), [Token::Word(name), ..]) if word == "fn" || word == "mod" => {
                    function = name;
                    rest
                }
                (Token::Word(word), [_, rest @ ..]) if word == "concat!" || template(word, macros).is_some() => {
                    texts.push((function.into(), expand(&tokens[..2], macros).concat()));
                    rest
                }
                (Token::Text(text), _) => {
                    texts.push((function.into(), text.clone()));
                    rest
                }
                (Token::Group(inner), _) if function != "tests" => {
                    visit(inner, macros, texts, function);
                    rest
                }
                _ => rest,
            };
        }
    }
    let mut texts = Vec::new();
    visit(&tokens(&mut source.chars().peekable()), &mut Macros::new(), &mut texts, "");
    texts.retain(|(_, text)| ["SELECT ", "INSERT ", "UPDATE ", "DELETE ", "WITH "].iter().any(|s| text.starts_with(s)));
    // A value stands in for each `{hole}` of a format string.
    let filled = |text: &str| text.split(['{', '}']).step_by(2).collect::<Vec<_>>().join("1");
    texts.into_iter().map(|(function, text)| (function, filled(&text))).collect()
}

fn template<'a>(word: &str, macros: &Macros<'a>) -> Option<&'a [Token]> {
    macros.get(word.strip_suffix('!')?).copied()
}

/// The strings that the tokens stand for, with `$` for a macro's parameter.
fn expand(tokens: &[Token], macros: &Macros) -> Vec<String> {
    let mut texts = Vec::new();
    let mut tokens = tokens.iter();
    while let Some(token) = tokens.next() {
        match token {
            Token::Text(text) => texts.push(text.clone()),
            Token::Group(inner) => texts.extend(expand(inner, macros)),
            Token::Word(word) if word.len() > 1 && word.starts_with('$') => texts.push("$".into()),
            Token::Word(word) => {
                let Some(template) = template(word, macros) else { continue };
                let mut arguments = expand(std::slice::from_ref(tokens.next().unwrap()), macros).into_iter();
                let filled = |part: String| if part == "$" { arguments.next().unwrap_or_default() } else { part };
                let text: String = expand(template, macros).into_iter().map(filled).collect();
                texts.push(text + &arguments.collect::<String>());
            }
        }
    }
    texts
}

/// Reads up to the bracket that closes this group.
fn tokens(source: &mut std::iter::Peekable<std::str::Chars>) -> Vec<Token> {
    let in_word = |c: &char| c.is_alphanumeric() || matches!(c, '_' | '!' | '$');
    let mut found = Vec::new();
    while let Some(c) = source.next() {
        match c {
            '(' | '[' | '{' => found.push(Token::Group(tokens(source))),
            ')' | ']' | '}' => break,
            '/' if source.peek() == Some(&'/') => drop(source.find(|&c| c == '\n')),
            '\'' if source.clone().nth(1) == Some('\'') => drop(source.nth(1)),
            '"' => {
                let mut text = String::new();
                while let Some(c) = source.next().filter(|&c| c != '"') {
                    text.extend(if c == '\\' { source.next() } else { Some(c) });
                }
                found.push(Token::Text(text));
            }
            c if in_word(&c) => {
                let rest = std::iter::from_fn(|| source.next_if(in_word));
                found.push(Token::Word(std::iter::once(c).chain(rest).collect()));
            }
            _ => {}
        }
    }
    found
}
