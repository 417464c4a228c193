//! Who is calling. Only this folder can make a `Caller` or an `Owner`.

pub mod secrets;
pub mod sessions;
mod sql;

use crewline_shared::ids::Secret;
pub use sql::{has_token, set_token, token_of};

use crate::crews::{self, Crew, Run};
use crate::db::{CrewId, Filter, RunId, Tx};
use crate::error::{Result, refuse};
use crate::text::names;

/// The hash of a token that a caller has shown. Only the hash is ever stored.
#[derive(Clone, Copy, PartialEq, Eq, Hash, serde::Deserialize)]
#[serde(transparent)]
pub struct TokenHash([u8; 32]);

impl TokenHash {
    pub fn of(token: &Secret) -> Self {
        Self(secrets::hash(token))
    }
}

/// A run acting in its own crew.
pub struct Caller {
    run: Run,
    crew: Crew,
}

impl Caller {
    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn crew(&self) -> &Crew {
        &self.crew
    }
}

/// Proof that the owner's key was shown, or a session that was made with it.
#[derive(Clone, Copy)]
pub struct Owner(());

impl Owner {
    pub fn by_key(shown: &Secret, key: TokenHash) -> Result<Self> {
        if TokenHash::of(shown) != key {
            refuse!(WrongKey, "This is not the owner's key for this broker.");
        }
        Ok(Self(()))
    }

    /// For an order that only the owner can have stored, such as a routine.
    pub fn by_standing_order() -> Self {
        Self(())
    }

    pub fn in_crew(self, tx: &Tx, crew: CrewId) -> Result<Caller> {
        Ok(Caller { run: crews::owner_of(tx, crew)?, crew: crews::crew(tx, crew)? })
    }
}

/// Who makes a request that both a bot and the owner can.
#[derive(Clone, Copy)]
pub enum Actor {
    Bot(TokenHash),
    Owner(Owner),
}

impl Actor {
    /// The crews that it can see, narrowed to the one that it names.
    pub fn reach(self, tx: &Tx, named: Option<&str>) -> Result<Filter<CrewId>> {
        match (self, named) {
            (Self::Bot(token), _) => {
                let own = caller(tx, token)?.crew;
                if let Some(other) = named.filter(|named| names::handle(named) != names::handle(&own.name)) {
                    return Err(crews::no_such_crew(other, vec![own.name]));
                }
                Ok(Filter::Only(own.id))
            }
            (Self::Owner(_), Some(named)) => Ok(Filter::Only(crews::crew_named(tx, named)?.id)),
            (Self::Owner(_), None) => Ok(Filter::Everything),
        }
    }

    /// The actor as a member of a crew that is within its reach.
    pub fn in_crew(self, tx: &Tx, crew: CrewId) -> Result<Caller> {
        match self {
            Self::Bot(token) => caller(tx, token),
            Self::Owner(owner) => owner.in_crew(tx, crew),
        }
    }
}

/// Called inside every operation, so that a revoked token stops working at once.
pub fn caller(tx: &Tx, token: TokenHash) -> Result<Caller> {
    match bearer(tx, token)? {
        Some(caller) => Ok(caller),
        None => refuse!(BadToken, "This token is not valid: it is wrong, or a newer one has replaced it."),
    }
}

/// None if the token is not valid.
pub fn bearer(tx: &Tx, token: TokenHash) -> Result<Option<Caller>> {
    let Some(id) = sql::run_with(tx, token)? else { return Ok(None) };
    let run = crews::run(tx, id)?;
    Ok(Some(Caller { crew: crews::crew(tx, run.crew)?, run }))
}

/// It replaces the run's last token.
pub fn issue_token(tx: &Tx, run: RunId) -> Result<Secret> {
    let token = secrets::fresh("crw_");
    set_token(tx, run, Some(TokenHash::of(&token))).map(|()| token)
}
