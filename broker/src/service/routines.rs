//! Tasks that the owner gives on a schedule.

use crewline_shared::protocol::{BotRef, Routine, RoutineView, TaskStatus};
use crewline_shared::time::Time;
use jiff::tz::TimeZone;

use super::auth::Owner;
use super::queue::Work;
use crate::error::{Error, Result, refuse};
use crate::model::{CrewId, Filter};
use crate::rules::text::{check_body, quoted};
use crate::rules::{chain, names, schedule};
use crate::store::Scheduled;

impl Work<'_> {
    pub fn add_routine(
        &self,
        owner: Owner,
        routine: Routine,
        crew: Option<String>,
        replace: bool,
    ) -> Result<RoutineView> {
        let name = names::check_name(&routine.name)?;
        check_body("task", &routine.body)?;
        chain::check_deadline(routine.deadline)?;
        let bot = self.bot_named(owner, &BotRef { handle: routine.bot.clone(), crew })?;
        let zone = routine.zone.clone().or_else(|| TimeZone::system().iana_name().map(str::to_owned));
        let routine = Routine { name, bot: bot.handle, zone: zone.or(Some("UTC".into())), ..routine };
        let Some(next_run) = self.next_run_of(&routine)? else {
            refuse!("The schedule {} never comes.", quoted(&routine.cron))
        };
        let handle = names::handle(&routine.name);
        let old = self.db.routines(Filter::Only(bot.crew))?.into_iter().find(|old| old.handle == handle);
        if old.is_some() && !replace {
            refuse!("There is already a routine {}. Remove it first, or choose another name.", quoted(&routine.name));
        }
        let last_task = old.and_then(|old| old.last_task);
        let entry = Scheduled { crew: bot.crew, handle, member: bot.id, routine, next_run: Some(next_run), last_task };
        self.db.save_routine(&entry)?;
        self.wake_courier_by(next_run);
        self.routine_view(entry)
    }

    pub fn remove_routine(&self, crew: Filter<CrewId>, name: &str) -> Result<RoutineView> {
        let mut named = self.db.routines(crew)?.into_iter().filter(|entry| entry.handle == names::handle(name));
        match (named.next(), named.next()) {
            (Some(entry), None) => self.db.remove_routine(&entry).and_then(|()| self.routine_view(entry)),
            (Some(_), Some(_)) => refuse!("Several crews have a routine {}. Say which with --crew.", quoted(name)),
            (None, _) => refuse!("There is no routine {}. `crewline routine list` shows them.", quoted(name)),
        }
    }

    pub fn routine_views(&self, crew: Filter<CrewId>) -> Result<Vec<RoutineView>> {
        self.db.routines(crew)?.into_iter().map(|entry| self.routine_view(entry)).collect()
    }

    fn routine_view(&self, Scheduled { crew, routine, next_run, last_task, .. }: Scheduled) -> Result<RoutineView> {
        Ok(RoutineView { routine, crew: self.db.crew(crew)?.name, next_run, last_task })
    }

    fn next_run_of(&self, routine: &Routine) -> Result<Option<Time>> {
        schedule::next_run(&routine.cron, routine.zone.as_deref().unwrap_or("UTC"), self.now)
    }

    /// Starts those that are due, and returns when the next is.
    pub fn run_routines(&self) -> Result<Option<Time>> {
        for mut entry in self.db.routines_due(self.now)? {
            entry.next_run = None;
            match self.start_routine(&mut entry) {
                Err(Error::Refused(why)) => {
                    self.tell_owner(entry.crew, &format!("The routine {} did not run. {why}", entry.routine.name))?;
                }
                other => other?,
            }
            self.db.save_routine(&entry)?;
        }
        self.db.next_routine_run()
    }

    /// A run is left out while the last one's task is still open.
    fn start_routine(&self, entry: &mut Scheduled) -> Result<()> {
        entry.next_run = self.next_run_of(&entry.routine)?;
        let last = entry.last_task.map(|task| self.db.task(Filter::Only(entry.crew), task)).transpose()?.flatten();
        if last.is_none_or(|task| task.status != TaskStatus::Open) {
            let Routine { bot, body, deadline, .. } = &entry.routine;
            entry.last_task = self.send(&self.owner_by_routine(entry)?, bot, body, Some(*deadline))?.task;
        }
        Ok(())
    }
}
