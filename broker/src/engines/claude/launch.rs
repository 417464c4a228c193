//! Claude Code's command line and generated files, for a headless bot and for one in a terminal.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crewline_settings::{FolderSettings, Surroundings, mcp_config, owners_programs, rules, settings};
use crewline_shared::account::{is_provider, part_of};
use crewline_shared::home::Home;
use crewline_shared::protocol::{Duty, Launch};
use crewline_shared::vars;
use uuid::Uuid;

use super::instructions::Instructions;
use super::project::Project;
use super::sandbox::{self, Confined};
use super::{account, plugin};
use crate::context::off_thread;
use crate::engines::{Profile, Start};
use crate::error::{Result, refusal, refuse};
use crate::host::process::{self, STARTED_IN};
use crate::host::{self, write_private};
use crate::sandbox::{Policy, shell_word};
use crate::workspaces::Confinement;

const HEADLESS: &str = "-p --input-format stream-json --output-format stream-json --verbose --replay-user-messages \
    --permission-prompt-tool stdio";

/// The link in a run's private folder to its temporary one.
const TMP: &str = "tmp";

pub struct Headless {
    pub launch: Launch,
    /// None where Claude Code loads the project itself.
    pub instructions: Option<Instructions>,
    /// For the owner: what the bot goes without.
    pub omissions: Vec<String>,
}

/// For the run with this private folder.
pub fn copies_folder(home: &Home, private: &Path) -> PathBuf {
    home.project_copies().join(private.file_name().unwrap_or_default())
}

/// `conversation` is the run's own, or else the id for a new one.
pub fn headless(
    home: &Home,
    start: &Start,
    program: PathBuf,
    conversation: Uuid,
    policy: Option<&Policy>,
) -> Result<Headless> {
    let (bot, project) = (&start.profile.bot.settings, project_of(home, start)?);
    let unloaded = (!bot.repo_hooks).then(|| project.settings()).transpose()?;
    let copies = copies_folder(home, &start.private);
    let _ = std::fs::remove_dir_all(&copies);
    let plugin = copies.join("plugin");
    let has_plugin = unloaded.is_some() && plugin::write(&project, &plugin)?;
    let skills = project.folders().into_iter().map(|folder| folder.join(".claude/skills")).chain([plugin.clone()]);
    let place = Place {
        project: &project,
        terminal: false,
        unloaded: unloaded.as_deref(),
        readable: skills.filter(|_| has_plugin).collect(),
        policy,
        inherited: vars::all().map(|(name, _)| name).collect(),
    };
    let mut launch = common(home, start, program, place)?;
    let arguments = &mut launch.arguments;
    arguments.extend(HEADLESS.split_whitespace().map(String::from));
    arguments.extend(has_plugin.then(|| format!("--plugin-dir={}", plugin.display())));
    arguments.push(match start.conversation {
        // Which account pays is the owner's choice, and a conversation goes on after they have changed it.
        Some(_) => "--allow-account-switch".into(),
        None => format!("--session-id={conversation}"),
    });
    arguments.extend(start.trial.then(|| "--no-session-persistence".into()));
    // A second line of defence, for when the cost cannot be read during a turn.
    arguments.extend(start.budget_usd.map(|budget| format!("--max-budget-usd={:.4}", budget.max(0.0) + 0.0001)));
    let (instructions, text) = unloaded.as_ref().map(|_| Instructions::load(project.clone())).unzip();
    let chosen = unloaded.iter().flatten().rev().find_map(|settings| settings.content["outputStyle"].as_str());
    let owners = account::settings()?;
    let chosen = chosen.or(owners["outputStyle"].as_str());
    let style = instructions.as_ref().zip(chosen).and_then(|(instructions, name)| instructions.output_style(name));
    if let Some(text) = text.map(|text| text + &style.unwrap_or_default()).filter(|text| !text.is_empty()) {
        // Unlike the system prompt, an added folder's CLAUDE.md reaches subagents too.
        let folder = copies.join("instructions");
        std::fs::create_dir_all(&folder)?;
        write_private(&folder.join("CLAUDE.md"), text.as_bytes())?;
        arguments.push(format!("--add-dir={}", folder.display()));
        launch.env.insert("CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD".into(), "1".into());
    }
    let mut omissions = project.omissions(bot, &unloaded.unwrap_or_default());
    omissions.extend(owners_programs(&owners).map(|keys| {
        format!("Bots run none of the {keys} in your own Claude Code settings. Those of a project apply with `--repo-hooks`.")
    }));
    Ok(Headless { launch, instructions, omissions })
}

/// The policy for the run's commands, if they are to be confined. An inner error says why they cannot be.
pub async fn confine(home: &Home, start: &Start, program: &Path) -> Result<Result<Option<Policy>, String>> {
    remove_tmp(&start.private);
    if !start.profile.site.confined {
        return Ok(Ok(None));
    }
    if let Err(problem) = sandbox::self_test(home, program).await {
        return Ok(Err(problem));
    }
    let Confinement { policy, tmp } = start.profile.site.confine(home).await?;
    // A process in a terminal outlives the broker, and a killed broker removes nothing.
    std::fs::create_dir_all(&start.private)?;
    std::os::unix::fs::symlink(tmp.keep(), start.private.join(TMP))?;
    Ok(Ok(Some(policy)))
}

/// Removes the temporary folder of the run's last process.
pub fn remove_tmp(private: &Path) {
    if let Ok(tmp) = private.join(TMP).read_link() {
        let _ = [tmp, private.join(TMP)].map(|path| host::remove_all(&path));
    }
}

pub async fn in_terminal(home: &Home, start: Start, inherited: Vec<String>) -> Result<Launch> {
    let own = &start.profile.site.given(&start.profile.site.inherited());
    if let Err(lack) = account::check_secrets(own) {
        refuse!("It cannot open: {}. {}", lack.words, lack.advice.unwrap_or_default());
    }
    let (program, home) = (program_outside(&start)?, home.clone());
    // Where there is no sandbox, Claude Code asks the owner before each command.
    let policy = confine(&home, &start, &program).await?.unwrap_or_default();
    let writing = off_thread(move || {
        let (project, policy) = (&project_of(&home, &start)?, policy.as_ref());
        common(
            &home,
            &start,
            program,
            Place { project, terminal: true, unloaded: None, readable: Vec::new(), policy, inherited },
        )
    });
    let mut launch = writing.await?;
    launch.env.insert(vars::TERMINAL.into(), "1".into());
    // It outlives the broker, so a tool call may have to start the next one.
    launch.env.remove(vars::SOCKET);
    Ok(launch)
}

/// `env` is the bot's own, which may have another `PATH`.
pub fn program(env: &BTreeMap<String, String>) -> Result<PathBuf> {
    process::find(&vars::get(vars::CLAUDE).unwrap_or("claude".into()), env, &STARTED_IN)
        .map_err(|missing| refusal!("{missing}. Install Claude Code, or set {}.", vars::CLAUDE))
}

/// On the bot's own `PATH`, but never from its workspace, where the bot could put any program.
pub fn program_outside(start: &Start) -> Result<PathBuf> {
    let site = &start.profile.site;
    let path = site.given(&site.inherited()).remove("PATH").map(|path| sandbox::outside(&path, site));
    program(&path.map(|path| ("PATH".into(), path)).into_iter().collect())
}

fn project_of(home: &Home, start: &Start) -> Result<Project> {
    let site = &start.profile.site;
    let project = Project::at(site.start_folder(home)?, &site.workspace);
    Ok(if site.duty == Some(Duty::Review) {
        project.read_from(site.target_copy(home).canonicalize()?)
    } else {
        project
    })
}

struct Place<'a> {
    project: &'a Project,
    terminal: bool,
    /// The folder's settings, if Claude Code is not to load them itself.
    unloaded: Option<&'a [FolderSettings]>,
    readable: Vec<PathBuf>,
    policy: Option<&'a Policy>,
    /// The names of the variables that its process inherits.
    inherited: Vec<String>,
}

fn common(home: &Home, start: &Start, program: PathBuf, place: Place) -> Result<Launch> {
    let Profile { handle, crew, bot, site, about_changes } = &start.profile;
    let Place { project, terminal, unloaded, readable: skills, policy, inherited } = place;
    let (crewline, readable) = (process::this_program(), [site.readable(home), skills].concat());
    std::fs::create_dir_all(&start.private)?;
    let write = |name: &str, text: String| -> Result<String> {
        write_private(&start.private.join(name), text.as_bytes())?;
        Ok(start.private.join(name).to_string_lossy().into_owned())
    };
    // Claude Code's settings are a file, so the secrets of the owner's `env` go in its environment instead.
    let (mut owner_settings, mut secrets) = (account::settings()?, account::variables_in_settings());
    secrets.retain(|name, value| host::may_be_secret(name, value));
    if let Some(env) = owner_settings.get_mut("env").and_then(|env| env.as_object_mut()) {
        env.retain(|name, _| !secrets.contains_key(name));
    }
    let around = Surroundings {
        private: &[home.private(), home.private().canonicalize()?],
        readable: &readable,
        read_only: &home.project_copies(),
        owner_config: &host::account::claude_config_dir(),
        owner_settings: &owner_settings,
        // Where Claude Code loads them, it also reports what is wrong with them.
        folder_settings: &unloaded.map_or_else(|| project.settings().unwrap_or_default(), <[_]>::to_vec),
        loads_folder: unloaded.is_none(),
        status_line: terminal.then(|| format!("{} status-line", shell_word(&crewline))),
    };
    let mut launch = site.launch(home, &start.token, program, Vec::new())?;
    // The provider may be chosen in the settings alone, and the broker's cloud variables still be some other tool's.
    if account::variables_in_settings().keys().any(|name| is_provider(name)) {
        launch.without.extend(inherited.iter().filter(|name| part_of(name, true).is_some()).cloned());
    }
    let given = site.given(&site.inherited());
    launch.env.extend(secrets.into_iter().filter(|(name, _)| !given.contains_key(name)));
    let mut settings = settings(&around, &bot.settings, &given);
    if let Some(policy) = policy {
        let confined =
            Confined { policy, site, unasked: site.is_in_own_folder(home), readable: readable.clone(), inherited };
        confined.apply(&mut settings, &mut launch, &start.private)?;
    }
    let (shim, shim_arguments) = crewline_shared::shim_command(&crewline);
    let servers = mcp_config(&shim, shim_arguments, &bot.settings.mcp_servers);
    let more = [policy.map_or("", |_| sandbox::RULES), about_changes];
    let prompt = rules(handle, crew, &more, &bot.role, bot.settings.instructions.as_deref());
    // With `=`, a flag that takes a list cannot swallow the arguments that the owner adds.
    let mut arguments = vec![
        format!("--mcp-config={}", write("mcp.json", format!("{servers:#}"))?),
        "--strict-mcp-config".into(),
        format!("--setting-sources={}", if unloaded.is_some() { "" } else { "project,local" }),
        "--settings".into(),
        write("settings.json", format!("{settings:#}"))?,
        format!("--append-system-prompt-file={}", write("rules.md", prompt)?),
        "--system-prompt-snapshot=off".into(),
        "--permission-mode=acceptEdits".into(),
    ];
    // Managed settings can void the rules in a file, but not these.
    let denials = settings["permissions"]["deny"].as_array().into_iter().flatten().filter_map(|rule| rule.as_str());
    arguments.extend(denials.map(|rule| format!("--disallowedTools={rule}")));
    arguments.extend(bot.settings.model.iter().map(|model| format!("--model={model}")));
    arguments.extend(start.conversation.iter().flat_map(|id| ["--resume".into(), id.to_string()]));
    Ok(Launch { arguments, ..launch })
}
