//! Who is calling. Only this file can make a `Caller` or an `Owner`.

use crewline_shared::ids::Secret;
use crewline_shared::protocol::BotRef;

use super::Service;
use super::queue::Work;
use crate::error::{Error, Result, refuse};
use crate::model::{Crew, CrewId, Filter, Member, OWNER};
use crate::rules::text::quoted;
use crate::rules::{address, names};
use crate::secrets::{self, Hash};
use crate::store::Scheduled;

/// A member acting in its own crew.
pub struct Caller {
    member: Member,
    crew: Crew,
}

impl Caller {
    pub fn member(&self) -> &Member {
        &self.member
    }

    pub fn crew(&self) -> &Crew {
        &self.crew
    }
}

/// Proof that the owner's key was shown.
#[derive(Clone, Copy)]
pub struct Owner(());

/// Who makes a request that both a bot and the owner can.
#[derive(Clone, Copy)]
pub enum Actor {
    Bot(Hash),
    Owner(Owner),
}

impl Service {
    pub(super) fn owner(&self, key: &Secret) -> Result<Owner> {
        if secrets::hash(key) != self.shared.owner_key {
            refuse!("This is not the owner's key for this broker. Check that CREWLINE_HOME and CREWLINE_SOCKET agree.");
        }
        Ok(Owner(()))
    }

    /// Refuses a token that is not a bot's current one.
    pub async fn authenticate(&self, token: &Secret) -> Result<()> {
        let token = secrets::hash(token);
        self.unsynced(move |work| work.caller(&token).map(drop)).await
    }
}

impl Work<'_> {
    /// Checked in every operation, so that a replaced token stops working at once.
    pub fn caller(&self, token: &Hash) -> Result<Caller> {
        let Some(member) = self.db.member_by_token(token)? else {
            refuse!(
                "This token is not valid: it is wrong, or a newer one has replaced it. \
                 Stop, and ask the owner for a new one (`crewline bot token`)."
            );
        };
        Ok(Caller { crew: self.db.crew(member.crew)?, member })
    }

    pub fn owner_in(&self, _: Owner, crew: CrewId) -> Result<Caller> {
        Ok(Caller { member: self.db.owner_of(crew)?, crew: self.db.crew(crew)? })
    }

    /// Only the owner can store a routine, so it acts for them.
    pub fn owner_by_routine(&self, routine: &Scheduled) -> Result<Caller> {
        self.owner_in(Owner(()), routine.crew)
    }

    /// The crews that an actor can see, narrowed to the one that it names.
    pub fn reach(&self, actor: Actor, crew: Option<&str>) -> Result<Filter<CrewId>> {
        match (actor, crew) {
            (Actor::Bot(token), named) => {
                let own = self.caller(&token)?.crew;
                if let Some(named) = named.filter(|named| names::handle(named) != names::handle(&own.name)) {
                    return Err(no_such_crew(named, vec![own.name]));
                }
                Ok(Filter::Only(own.id))
            }
            (Actor::Owner(owner), Some(named)) => Ok(Filter::Only(self.crew_named(owner, named)?.id)),
            (Actor::Owner(_), None) => Ok(Filter::Everything),
        }
    }

    pub fn crew_named(&self, _: Owner, name: &str) -> Result<Crew> {
        match self.db.crew_by_handle(&names::handle(name))? {
            Some(crew) => Ok(crew),
            None => Err(no_such_crew(name, self.db.crews()?.into_iter().map(|crew| crew.name).collect())),
        }
    }

    /// With no name, the only crew that there is.
    pub fn crew_meant(&self, owner: Owner, name: Option<&str>) -> Result<Crew> {
        if let Some(name) = name {
            return self.crew_named(owner, name);
        }
        match <[Crew; 1]>::try_from(self.db.crews()?) {
            Ok([only]) => Ok(only),
            Err(none) if none.is_empty() => refuse!("There is no crew yet. Add one with `crewline crew add NAME`."),
            Err(several) => refuse!("Say which crew with --crew: {}.", list(several.into_iter().map(|crew| crew.name))),
        }
    }

    /// A handle alone is enough where only one crew has it.
    pub fn bot_named(&self, owner: Owner, bot: &BotRef) -> Result<Member> {
        let crews = match &bot.crew {
            Some(name) => vec![self.crew_named(owner, name)?],
            None => self.db.crews()?,
        };
        let handle = names::handle(&bot.handle);
        if handle == OWNER {
            refuse!("@owner is you. Name one of your bots; `crewline bot list` shows them.");
        }
        let mut found = Vec::new();
        for crew in &crews {
            found.extend(self.db.member_by_handle(crew.id, &handle)?.map(|member| (member, crew.name.clone())));
        }
        if found.len() > 1 {
            refuse!(
                "Several crews have a bot @{handle}. Say which with --crew: {}.",
                list(found.into_iter().map(|(_, crew)| crew))
            );
        }
        match found.pop() {
            Some((member, _)) => Ok(member),
            None => {
                let bots = self.db.bots(self.reach(Actor::Owner(owner), bot.crew.as_deref())?)?;
                Err(address::no_such_bot(&bot.handle, bots.into_iter().map(|bot| bot.handle).collect()))
            }
        }
    }
}

fn no_such_crew(name: &str, known: Vec<String>) -> Error {
    Error::Refused(if known.is_empty() {
        format!("There is no crew {}. Add it with `crewline crew add`.", quoted(name))
    } else {
        format!("There is no crew {}. Use one of: {}.", quoted(name), address::nearest_first(name, known).join(", "))
    })
}

fn list(names: impl Iterator<Item = String>) -> String {
    names.collect::<Vec<_>>().join(", ")
}
