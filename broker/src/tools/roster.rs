//! The text of `crew_roster`.

use crewline_shared::ids::MessageId;
use crewline_shared::limits::RESULT_BYTES;
use crewline_shared::protocol::MailMode;
use crewline_shared::text::count;

use crate::auth::Caller;
use crate::db::{Filter, Tx};
use crate::error::Result;
use crate::tasks::{self, Side};
use crate::text::forgery::defang;
use crate::text::preview;
use crate::{courier, crews};

pub fn text(tx: &Tx, caller: &Caller) -> Result<String> {
    let (me, crew) = (caller.run(), caller.crew());
    let mut lines = vec![format!("You are @{} in the crew {}.", me.address(), crew.name)];
    let bots = crews::bots(tx, Filter::Only(crew.id))?;
    let role_bytes = (RESULT_BYTES / bots.len().max(1)).saturating_sub(200);
    for bot in bots {
        let (role, workspace) = (crews::definition(tx, bot.member)?.role, crews::workspace(tx, bot.id)?);
        let mut facts = vec![format!("@{}", bot.handle)];
        facts.push(if bot.id == me.id { "you".into() } else { courier::presence(tx, &bot, crew)?.to_string() });
        facts.push(count(tasks::count_open(tx, bot.id, Side::Assigned, MessageId(0))?, "open task"));
        facts.extend(bot.gets_mail(MailMode::TaskPerProcess).then(|| "a program: tasks only".to_owned()));
        facts.extend(workspace.worktree.map(|tree| format!("branch {} in {}", tree.branch, workspace.dir.display())));
        let role = preview(&role, role[..role.floor_char_boundary(role_bytes)].chars().count());
        facts.extend((!role.is_empty()).then(|| format!("role: {role}")));
        lines.push(facts.join(" · "));
    }
    lines.push("@owner · the person who runs this crew".into());
    Ok(defang(&lines.join("\n")).into_owned())
}
