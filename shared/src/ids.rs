//! Ids and secrets.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::time::Time;

/// Crockford's base 32, which leaves out the letters that are misread.
const DIGITS: &[u8; 32] = b"0123456789abcdefghjkmnpqrstvwxyz";

#[derive(Debug, thiserror::Error)]
#[error("expected an id that starts with {0}")]
pub struct NotAnId(&'static str);

/// An id is text in JSON, and a number in the database's rows.
#[derive(Deserialize)]
#[serde(untagged)]
enum IdForm {
    Stored(i64),
    Shown(String),
}

macro_rules! id {
    ($(#[$doc:meta])* $name:ident, $prefix:literal, $width:literal) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "IdForm", into = "String")]
        pub struct $name(pub i64);

        impl $name {
            pub const BITS: u32 = 5 * $width;

            /// The first and the last id that start with this text.
            pub fn starting_with(start: &str) -> Option<(Self, Self)> {
                let start = start.trim().to_ascii_lowercase();
                let digits = Some(start.strip_prefix($prefix).unwrap_or(&start)).filter(|digits| !digits.is_empty())?;
                let filled = |digit: &str| format!("{digits}{}", digit.repeat(usize::saturating_sub($width, digits.len())));
                filled("0").parse().ok().zip(filled("z").parse().ok())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str($prefix)?;
                write_digits(f, self.0, $width)
            }
        }

        impl FromStr for $name {
            type Err = NotAnId;

            fn from_str(text: &str) -> Result<Self, NotAnId> {
                read_digits(text, $prefix, $width).map(Self).ok_or(NotAnId($prefix))
            }
        }

        impl TryFrom<IdForm> for $name {
            type Error = NotAnId;

            fn try_from(form: IdForm) -> Result<Self, NotAnId> {
                match form {
                    IdForm::Stored(number) => Ok(Self(number)),
                    IdForm::Shown(text) => text.parse(),
                }
            }
        }

        impl From<$name> for String {
            fn from(id: $name) -> Self {
                id.to_string()
            }
        }
    };
}

id!(
    /// Rises with time, so it orders mail and reveals nothing of other crews' traffic.
    MessageId,
    "msg_",
    11
);
id!(
    /// Random.
    TaskId,
    "tsk_",
    10
);

id!(
    /// Random.
    ChangeId,
    "chg_",
    8
);
id!(
    /// Random.
    ProposalId,
    "prp_",
    8
);
id!(
    /// Random.
    ThreadId,
    "thr_",
    8
);

fn write_digits(f: &mut impl fmt::Write, value: i64, width: u32) -> fmt::Result {
    (0..width).rev().try_for_each(|place| f.write_char(DIGITS[(value >> (5 * place)) as usize & 31].into()))
}

/// Forgives letter case, a missing prefix, and the quotes or full stop copied along with an id.
fn read_digits(text: &str, prefix: &str, width: usize) -> Option<i64> {
    let text = text.trim_matches(|c: char| !c.is_alphanumeric()).to_ascii_lowercase();
    let digits = text.strip_prefix(prefix).unwrap_or(&text);
    if digits.len() != width {
        return None;
    }
    digits.bytes().try_fold(0, |value, digit| Some(value << 5 | DIGITS.iter().position(|&d| d == digit)? as i64))
}

/// Names one call. It pairs the reply with the request, makes a repeated call take effect once,
/// and names the batch of mail that the reply carries.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct CallId(pub Uuid);

impl CallId {
    /// Ordered by time, so that the store appends them and drops the old ones as one range.
    pub fn fresh() -> Self {
        Self(Uuid::now_v7())
    }

    /// By its maker's clock.
    pub fn made(self) -> Option<Time> {
        let (seconds, nanos) = self.0.get_timestamp()?.to_unix();
        Some(Time(i64::try_from(seconds).ok()? * 1000 + i64::from(nanos / 1_000_000)))
    }
}

/// A bot's token or the owner's key. It has no `Display`, and its `Debug` shows nothing.
#[derive(Clone, Serialize, Deserialize)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: &str) -> Self {
        Self(text.trim().to_owned())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_read_as_models_copy_it() {
        let id = TaskId(0x3_1234_5678_9abc);
        let text = id.to_string();
        for copy in [text.clone(), text.to_uppercase(), format!(" `{text}`."), text[4..].to_owned()] {
            assert_eq!(copy.parse::<TaskId>().unwrap(), id, "{copy}");
        }
        assert!(MessageId(7).to_string().parse::<TaskId>().is_err());
    }
}
