//! The types that a setting can have.

use std::collections::BTreeMap;

use serde_json::Value;

/// How a setting is typed, written in a file and shown.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Switch,
    Number,
    Text,
    /// Text that may run over many lines.
    Prose,
    /// Texts that each stand alone.
    List,
    /// Texts that make one command line.
    Program,
    /// Texts by name.
    TextTable,
    /// JSON objects by name.
    JsonTable,
}

impl Kind {
    /// A table's values may be secret, so they are shown only where the owner's own file holds them.
    pub fn is_table(self) -> bool {
        matches!(self, Self::TextTable | Self::JsonTable)
    }
}

/// The type of a setting's field.
pub trait Stored: Sized {
    /// Its type in a `BotChange`.
    type Given;
    const KIND: Kind;

    fn from_given(given: Self::Given) -> Self;
    fn to_given(&self) -> Self::Given;
    fn without_secrets(self) -> Self {
        self
    }
}

impl Stored for Option<String> {
    type Given = String;
    const KIND: Kind = Kind::Text;

    fn from_given(text: String) -> Self {
        Some(text.trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn to_given(&self) -> String {
        self.clone().unwrap_or_default()
    }
}

macro_rules! stored_as_given {
    ($type:ty, $kind:ident $(, $method:item)?) => {
        impl Stored for $type {
            type Given = Self;
            const KIND: Kind = Kind::$kind;

            fn from_given(given: Self) -> Self {
                given
            }

            fn to_given(&self) -> Self {
                self.clone()
            }

            $($method)?
        }
    };
}

stored_as_given!(bool, Switch);
stored_as_given!(u32, Number);
stored_as_given!(String, Text);
stored_as_given!(Vec<String>, List);
stored_as_given!(BTreeMap<String, String>, TextTable, fn without_secrets(self) -> Self { names_only(self) });
stored_as_given!(BTreeMap<String, Value>, JsonTable, fn without_secrets(self) -> Self { names_only(self) });

fn names_only<T: Default>(table: BTreeMap<String, T>) -> BTreeMap<String, T> {
    table.into_keys().map(|name| (name, T::default())).collect()
}
