//! The steps from the crew that the broker has to the one that a file wants.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use crewline_broker::rules_api::handle;
use crewline_shared::bot::Definition;
use crewline_shared::client::Client;
use crewline_shared::protocol::{
    Answerable, BacklogChange, BotChange, BotRef, BotSettings, BotView, CrewChange, CrewSetup, CrewView, Engine,
    Failure, OwnerRequest, Routine, request,
};
use crewline_shared::text::count;
use futures_util::future::LocalBoxFuture;
use serde::Serialize;

use super::format::Limits;
use super::settings::{FOLDER, SANDBOX, Setting, Settings};
use super::{Source, TESTS_RUN_ANY_CODE, Wanted};
use crate::output::Screen;

/// What the broker has under a crew's name. Bots and routines are by handle.
#[derive(Default)]
pub struct Standing {
    crew: Option<(CrewView, CrewSetup)>,
    bots: BTreeMap<String, (Engine, Settings)>,
    routines: BTreeMap<String, Routine>,
}

impl Standing {
    pub async fn fetch(client: &Client, view: Option<CrewView>) -> Result<Self> {
        let Some(view) = view else { return Ok(Self::default()) };
        let name = &view.name;
        let crew = || Some(name.to_owned());
        let work = client.endpoint().home.work();
        let work = work.canonicalize().unwrap_or(work).join(handle(name));
        let mut bots = BTreeMap::new();
        for bot in client.owner(request::Bots { crew: crew() }).await? {
            let named = BotRef { handle: bot.handle.clone(), crew: crew() };
            let settings = client.owner(request::BotSettings(named)).await?;
            let has_own_folder = bot.dir == work.join(&bot.handle);
            bots.insert(bot.handle.clone(), (bot.engine, listed(bot, settings, has_own_folder)));
        }
        let routines = client.owner(request::Routines { crew: crew() }).await?;
        let routines = routines.into_iter().map(|view| (handle(&view.routine.name), view.routine)).collect();
        let setup = client.owner(request::CrewSetup(name.clone())).await?;
        Ok(Self { crew: Some((view, setup)), bots, routines })
    }
}

fn listed(bot: BotView, settings: BotSettings, has_own_folder: bool) -> Settings {
    // It then differs from any folder that a file can want, and so is made again.
    let gone = (!bot.dir.exists()).then(|| PathBuf::from(format!("{}, which is gone", bot.dir.display())));
    let worktree_of = settings.worktree.clone().map(|tree| tree.repo).filter(|_| gone.is_none());
    let dir = gone.or((!has_own_folder).then_some(bot.dir));
    let definition = Definition { role: bot.role, program: bot.program, settings };
    Settings::of_bot(bot.engine, &definition, worktree_of.as_deref(), dir.as_deref())
}

#[derive(Serialize)]
pub struct Plan {
    pub crew: String,
    pub file: PathBuf,
    pub steps: Vec<Step>,
    /// Bots that the crew has and the file does not. They are left as they are.
    pub unlisted_bots: Vec<String>,
    /// A bot with no sandbox may run commands unasked.
    #[serde(skip)]
    runs_any_code: bool,
}

#[derive(Serialize)]
pub struct Step {
    action: Action,
    kind: &'static str,
    name: String,
    removed: Vec<Setting>,
    added: Vec<Setting>,
    #[serde(skip)]
    request: Option<Sending>,
}

/// Sends a step's request. It is a closure because each kind of request is a type of its own.
type Sending = Box<dyn FnOnce(&Client) -> LocalBoxFuture<'_, Result<(), Failure>>>;

#[derive(Clone, Copy, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
enum Action {
    Add,
    Change,
    Remove,
}

impl Step {
    /// None where nothing differs.
    fn between(kind: &'static str, name: &str, old: Option<Settings>, new: Option<Settings>) -> Option<Self> {
        let action = match (&old, &new) {
            (None, _) => Action::Add,
            (_, None) => Action::Remove,
            _ => Action::Change,
        };
        let (old, new) = (old.unwrap_or_default(), new.unwrap_or_default());
        let removed: Vec<_> = old.without(&new).into_iter().map(Setting::without_secret).collect();
        let step = Self { action, kind, name: name.into(), removed, added: new.without(&old), request: None };
        Some(step).filter(|step| !(step.removed.is_empty() && step.added.is_empty()))
    }

    fn by(self, request: impl Answerable + Into<OwnerRequest> + 'static) -> Self {
        Self { request: Some(Box::new(|client| Box::pin(async { client.owner(request).await.map(drop) }))), ..self }
    }

    fn title(&self) -> String {
        format!("{} {} {}", self.action, self.kind, self.name)
    }

    fn draw(&self, screen: Screen) -> Screen {
        let signed = self.removed.iter().map(|old| ('-', old)).chain(self.added.iter().map(|new| ('+', new)));
        signed.fold(screen.heading(self.title()), |screen, (sign, Setting { key, value })| match value.contains('\n') {
            true => screen.line(format!("  {sign} {key}")).body(value),
            false => screen.line(format!("  {sign} {key:<16} {value}")),
        })
    }
}

impl Plan {
    pub fn new(source: &Source, wanted: &Wanted, standing: &Standing) -> Result<Self> {
        let mut steps = Vec::from_iter(crew_step(wanted, standing.crew.as_ref()));
        let Standing { bots, routines, .. } = standing;
        let (mut unlisted_bots, mut unlisted_routines) = (bots.clone(), routines.clone());
        let crew = || Some(wanted.name.clone());

        for bot in &wanted.bots {
            let old = unlisted_bots.remove(&bot.handle);
            if let Some((engine, _)) = old.as_ref().filter(|(engine, _)| *engine != bot.engine) {
                let why = format!(
                    "The engine of @{} is {engine}, and cannot change. Rename the bot here, or first run: {}",
                    bot.handle,
                    removal(&wanted.name, &bot.handle)
                );
                return Err(source.mistake(&["bots", &bot.key, "engine"], why));
            }
            let old = old.map(|(_, settings)| settings);
            let new = Settings::of_bot(bot.engine, &bot.definition, bot.worktree_of.as_deref(), bot.dir.as_deref());
            let Some(step) = Step::between("bot", &format!("@{}", bot.handle), old, Some(new)) else { continue };
            // It holds every value, so that a line which leaves the file leaves the bot.
            let mut change = BotChange::from(bot.definition.clone());
            (change.dir, change.worktree_of) = (bot.dir.clone(), bot.worktree_of.clone());
            steps.push(if let Action::Add = step.action {
                step.by(request::AddBot { name: bot.key.clone(), crew: crew(), engine: bot.engine, change })
            } else {
                if step.added.iter().all(|setting| setting.key != FOLDER) {
                    (change.dir, change.worktree_of) = (None, None);
                } else if change.worktree_of.is_none() {
                    // An empty path leads back to the bot's own folder.
                    change.dir.get_or_insert_default();
                }
                step.by(request::SetBot { bot: BotRef { handle: bot.handle.clone(), crew: crew() }, change })
            });
        }

        for routine in &wanted.routines {
            let old = unlisted_routines.remove(&handle(&routine.name)).as_ref().map(Settings::of_routine);
            let step = Step::between("routine", &routine.name, old, Some(Settings::of_routine(routine)));
            let request = request::AddRoutine { routine: routine.clone(), crew: crew(), replace: true };
            steps.extend(step.map(|step| step.by(request)));
        }
        for routine in unlisted_routines.into_values() {
            let step = Step::between("routine", &routine.name, Some(Settings::of_routine(&routine)), None);
            steps.extend(step.map(|step| step.by(request::RemoveRoutine { name: routine.name, crew: crew() })));
        }
        let unlisted_bots = unlisted_bots.into_keys().collect();
        let is_free = |bot: &BotSettings| {
            !(bot.sandbox && wanted.setup.sandbox.enabled) && bot.allow.iter().any(|rule| rule.starts_with("Bash"))
        };
        let runs_any_code = !steps.is_empty() && wanted.bots.iter().any(|bot| is_free(&bot.definition.settings));
        Ok(Self { crew: wanted.name.clone(), file: wanted.file.clone(), steps, unlisted_bots, runs_any_code })
    }

    pub fn draw(&self) -> Screen {
        let mut screen = self.steps.iter().fold(Screen::default(), |screen, step| step.draw(screen).line(""));
        for bot in &self.unlisted_bots {
            let removal = removal(&self.crew, bot);
            screen = screen.line(format!("@{bot} is not in the file, and stays as it is. To remove it: {removal}"));
        }
        if self.runs_any_code {
            screen = screen.heading(TESTS_RUN_ANY_CODE);
        }
        self.warnings().fold(screen, Screen::heading)
    }

    /// What would run as the owner, or reach beyond the repository, with no approval.
    fn warnings(&self) -> impl Iterator<Item = String> {
        let folder = self.file.parent().unwrap_or(&self.file);
        let top = folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder);
        let risk = move |setting @ Setting { key, value }: &Setting, is_crew: bool| match *key {
            FOLDER if Path::new(value).is_absolute() && !Path::new(value).starts_with(top) => {
                Some(format!("can edit {value}, outside this repository"))
            }
            SANDBOX if is_crew => Some("runs set-up and all that its bots may run as you, with no sandbox".into()),
            "changes.merge" if value == "auto" => Some("merges changes that you have not read".into()),
            _ if let Some(opened) = key.strip_prefix("sandbox.") => Some(format!("opens its sandbox ({opened})")),
            _ => setting.declaration()?.warning.map(String::from),
        };
        self.steps.iter().filter_map(move |step| {
            let mut risks: Vec<_> =
                step.added.iter().filter_map(|setting| risk(setting, step.kind == "crew")).collect();
            risks.dedup();
            (!risks.is_empty()).then(|| format!("Without asking, {} {}.", step.name, risks.join(", and ")))
        })
    }

    pub async fn apply(&mut self, client: &Client) -> Result<()> {
        let all = count(self.steps.len(), "step");
        for (done, step) in self.steps.iter_mut().enumerate() {
            let Some(send) = step.request.take() else { continue };
            send(client).await.with_context(|| format!("{} failed, with {done} of {all} done", step.title()))?;
        }
        Ok(())
    }
}

fn crew_step(wanted: &Wanted, old: Option<&(CrewView, CrewSetup)>) -> Option<Step> {
    let Wanted { name, file, limits, specs, setup, .. } = wanted;
    let change = CrewChange {
        max_hops: Some(limits.max_hops),
        note_budget: Some(limits.note_budget),
        sends_per_minute: Some(limits.sends_per_minute),
        daily_cap_usd: Some(limits.daily_cap_usd),
        chain_budget_usd: Some(limits.chain_budget_usd),
        specs: Some(*specs),
        workspace: Some(setup.workspace.clone()),
        sandbox: Some(setup.sandbox.clone()),
        changes: Some(setup.changes.clone().map_or(BacklogChange::Remove, BacklogChange::Set)),
        file: Some(file.clone()),
        ..CrewChange::default()
    };
    let old = old.map(|(old, setup)| {
        let CrewView { max_hops, note_budget, sends_per_minute, daily_cap_usd, chain_budget_usd, .. } = *old;
        let limits = Limits { max_hops, note_budget, sends_per_minute, daily_cap_usd, chain_budget_usd };
        Settings::of_crew(old.file.as_deref(), limits, old.specs, setup)
    });
    let step = Step::between("crew", name, old, Some(Settings::of_crew(Some(file), *limits, *specs, setup)))?;
    Some(match step.action {
        Action::Add => step.by(request::AddCrew { name: name.clone(), change }),
        _ => step.by(request::SetCrew { crew: name.clone(), change }),
    })
}

fn removal(crew: &str, bot: &str) -> String {
    format!("crewline bot remove @{bot} --crew {}", handle(crew))
}
