//! `docs/crew-toml.md` and `crew.schema.json` describe the file that is read.

use serde_json::{Value, json};

use crate::project::{Project, blocks};
use crate::support::*;

const PAGE: &str = include_str!("../../docs/crew-toml.md");
const SCHEMA: &str = include_str!("../../crew.schema.json");

pub fn example() -> &'static str {
    blocks(PAGE, "toml")[0]
}

#[test]
fn every_example_applies() {
    for example in blocks(PAGE, "toml") {
        let fx = Fixture::new();
        assert_says(&Project::new(&fx, "shop").up(example), &["Crew shop matches"]);
    }
}

#[test]
fn the_example_makes_the_crew_that_it_describes() {
    let fx = Fixture::new();
    let shop = Project::new(&fx, "shop");
    shop.write("crew.toml", example());
    // From elsewhere, since paths start at the file.
    let shown = fx.ok(&["up", "--yes", "~/shop"]);

    assert_says(&shown, &[&format!(r#""command":"{}/tools/search""#, shop.top.display())]);
    assert_eq!(fx.bot_dir("writer"), shop.top.join("docs"));
    assert_eq!(fx.bot("writer")["settings"]["deny"], json!(["Bash(git push:*)"]));
    assert_eq!(items_of(&fx.bot("writer")["settings"]["allow"]).len(), 5);
    assert!(fx.bot_dir("builder").join("greeting.txt").exists());
    assert_eq!(fx.bot("editor")["engine"], "external");
    assert_eq!(fx.ok(&["ask", "@counter", "one two three"]).trim(), "3");
    assert_eq!(fx.json(&["crew", "list"])[0]["daily_cap_usd"], 20.0);
    let routine = &fx.json(&["routine", "list"])[0];
    assert_eq!([&routine["bot"], &routine["zone"]], ["builder", "Europe/Berlin"]);
    assert_eq!(routine["deadline"]["secs"], 90 * 60);
}

#[test]
fn the_schema_is_current() {
    let printed = Fixture::new().ok(&["init", "--schema"]);
    assert!(printed == SCHEMA, "run: cargo run -- init --schema > crew.schema.json");
}

#[test]
fn the_page_has_every_key() {
    let schema: Value = serde_json::from_str(SCHEMA).unwrap();
    for table in schema["definitions"].as_object().unwrap().values().chain([&schema]) {
        for key in table["properties"].as_object().unwrap().keys() {
            assert!(PAGE.contains(&format!("`{key}`")) || PAGE.contains(&format!("`[{key}")), "{key}");
        }
    }
}
