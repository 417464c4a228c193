use crate::crew;
use crate::support::*;

const BODIES: [&str; 7] = [
    r#"She said "ship it" twice"#,
    "cats AND dogs",
    "dogs and NOT cats, NEAR(a b)",
    "body:main.rs -rf 100% a_b*",
    "请修复登录页面的错误",
    "Go to the CAFÉ",
    "it's 'quoted'; DROP TABLE messages",
];

#[test]
fn a_search_means_only_its_own_text() {
    let fx = crew();
    fx.add_external("bot");
    for body in BODIES {
        fx.ok(&["send", "@bot", body]);
    }
    let cases: [(&str, &[usize]); 19] = [
        (r#""ship it""#, &[0]),
        (r#"it" tw"#, &[0]),
        ("\"", &[0]),
        ("cats AND dogs", &[1]),
        ("cats OR dogs", &[]),
        ("NOT", &[2]),
        ("NEAR(a", &[2]),
        ("body:main", &[3]),
        ("-rf", &[3]),
        ("%", &[3]),
        ("_", &[3]),
        ("cat*", &[]),
        ("登录页面", &[4]),
        ("登录", &[4]),
        ("错", &[4]),
        ("go", &[5]),
        ("café", &[5]),
        ("'; drop", &[6]),
        ("DOGS", &[1, 2]),
    ];
    for (query, expected) in cases {
        let found = fx.run(&["log", "--json", "--search", query]).json_lines();
        let found: Vec<_> = found.iter().map(|line| text_of(&line["body"])).collect();
        assert_eq!(found, expected.iter().map(|&index| BODIES[index]).collect::<Vec<_>>(), "{query}");
    }
}

#[test]
fn a_search_takes_the_newest_matches_and_follows_new_ones() {
    let fx = crew();
    fx.add_external("bot");
    for body in ["needle one", "needle two", "hay"] {
        fx.ok(&["send", "@bot", body]);
    }
    let follow = fx.spawn(&["log", "--follow", "--search", "needle", "--limit", "1"]);
    eventually("the newest match shows", || follow.stdout().contains("needle two"));
    for body in ["more hay", "needle three"] {
        fx.ok(&["send", "@bot", body]);
    }
    eventually("the new match shows", || follow.stdout().contains("needle three"));
    assert_omits(&follow.stdout(), &["needle one", "hay"]);
}
