//! The keys of `[bots.NAME]`: the engine, two for the folder, and one for each of `SETTINGS`.
//!
//! It is read key by key, because the parser knows a value's line only while that value is being read.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::LazyLock;

use crewline_shared::bot::{BotChange, Kind, SETTINGS, Setting};
use crewline_shared::protocol::Engine;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{Error, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value, json};
use strum::VariantNames;

#[derive(Default)]
pub struct BotTable {
    pub engine: Option<Engine>,
    pub worktree: bool,
    pub dir: Option<PathBuf>,
    /// As the file has them: unchecked, and with relative paths.
    pub settings: BotChange,
}

/// In the order in which a mistake lists them, which starts with the role.
static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let mut keys: Vec<_> = SETTINGS.iter().map(|setting| setting.key).collect();
    keys.splice(1..1, ["engine", "worktree", "dir"]);
    keys
});

enum Key {
    Engine,
    Worktree,
    Dir,
    Setting(&'static Setting),
}

impl<'de> Deserialize<'de> for Key {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match String::deserialize(deserializer)?.as_str() {
            "engine" => Ok(Self::Engine),
            "worktree" => Ok(Self::Worktree),
            "dir" => Ok(Self::Dir),
            key => {
                let setting = SETTINGS.iter().find(|setting| setting.key == key);
                setting.map(Self::Setting).ok_or_else(|| Error::unknown_field(key, &KEYS))
            }
        }
    }
}

impl<'de> Deserialize<'de> for BotTable {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for BotTable {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut table: A) -> Result<Self, A::Error> {
        let mut settings = Map::new();
        while let Some(key) = table.next_key()? {
            match key {
                Key::Engine => self.engine = Some(table.next_value()?),
                Key::Worktree => self.worktree = table.next_value()?,
                Key::Dir => self.dir = Some(table.next_value()?),
                Key::Setting(setting) => {
                    settings.insert(setting.key.into(), next_value(&mut table, setting.kind)?);
                }
            }
        }
        Ok(Self { settings: serde_json::from_value(settings.into()).map_err(Error::custom)?, ..self })
    }
}

fn next_value<'de, A: MapAccess<'de>>(table: &mut A, kind: Kind) -> Result<Value, A::Error> {
    Ok(match kind {
        Kind::Switch => json!(table.next_value::<bool>()?),
        Kind::Number => json!(table.next_value::<u32>()?),
        Kind::Text | Kind::Prose => json!(table.next_value::<String>()?),
        Kind::List | Kind::Program => json!(table.next_value::<Vec<String>>()?),
        Kind::TextTable => json!(table.next_value::<BTreeMap<String, String>>()?),
        Kind::JsonTable => json!(table.next_value::<BTreeMap<String, Map<String, Value>>>()?),
    })
}

impl JsonSchema for BotTable {
    fn schema_name() -> Cow<'static, str> {
        "Bot".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut properties = json!({
            "engine": {
                "description": "What runs the bot: claude, or command if it has a program.",
                "type": "string",
                "enum": Engine::VARIANTS,
            },
            "worktree": {
                "description": "It works in its own git worktree and branch of the repository that holds this file.",
                "type": "boolean",
                "default": false,
            },
            "dir": {"description": "It works in this folder. A relative path starts at this file.", "type": "string"},
        });
        for setting in SETTINGS {
            let mut schema = match setting.kind {
                Kind::Switch => generator.subschema_for::<bool>(),
                Kind::Number => generator.subschema_for::<u32>(),
                Kind::Text | Kind::Prose => generator.subschema_for::<String>(),
                Kind::List | Kind::Program => generator.subschema_for::<Vec<String>>(),
                Kind::TextTable => generator.subschema_for::<BTreeMap<String, String>>(),
                Kind::JsonTable => generator.subschema_for::<BTreeMap<String, Map<String, Value>>>(),
            };
            schema.insert("description".into(), setting.help.into());
            schema.insert("default".into(), setting.default_value());
            properties[setting.key] = schema.into();
        }
        json_schema!({"type": "object", "additionalProperties": false, "properties": properties})
    }
}
