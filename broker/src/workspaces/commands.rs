//! Starting a program in a workspace, in the sandbox or out of it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use crewline_shared::home::Home;
use crewline_shared::ids::Secret;
use crewline_shared::protocol::Launch;
use crewline_shared::time::rough;
use crewline_shared::vars;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use super::{Confinement, Site};
use crate::error::Result;
use crate::host::{self, Exit, process};
use crate::sandbox::{self, Network, hints};
use crate::text::tail;

/// What decides which packages a project needs.
const LOCK_FILES: &str = "package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml yarn.lock bun.lock bun.lockb \
    deno.lock pyproject.toml setup.py setup.cfg uv.lock poetry.lock requirements.txt requirements-dev.txt \
    requirements-test.txt Cargo.lock go.mod go.sum Gemfile.lock mix.lock composer.lock";
const SHELL_LIMIT: Duration = Duration::from_hours(1);
const KEPT_BYTES: usize = 256 << 10;
const HINTS_FROM_BYTES: usize = 4000;
const SHOWN_BYTES: usize = 1200;
const LOCK_FILE_BYTES: u64 = 16 << 20;

/// Keep it for as long as the program runs.
pub struct Sandbox {
    network: Network,
    _tmp: TempDir,
}

impl Sandbox {
    /// The settings that a program which failed with this output may need.
    pub fn hints(&self, output: &str) -> Vec<String> {
        hints::for_refused(&self.network.refused())
            .into_iter()
            .chain(hints::for_output(output).into_iter().map(String::from))
            .collect()
    }
}

/// A shell command to be run in a workspace.
pub struct Shell<'a> {
    pub command: &'a str,
    pub reach: Reach,
    pub limit: Duration,
}

impl<'a> Shell<'a> {
    pub fn new(command: &'a str, reach: Reach) -> Self {
        Self { command, reach, limit: SHELL_LIMIT }
    }
}

#[derive(Default)]
pub struct Finished {
    /// How it ended, with any setting that it may need. None if it passed.
    pub failure: Option<String>,
    /// The end of its output.
    pub output: String,
}

impl Finished {
    /// The failure with the last lines of the output.
    pub fn problem(&self) -> Option<String> {
        Some(format!("{}\n{}", self.failure.as_ref()?, tail(&self.output, SHOWN_BYTES)))
    }
}

/// What a program in a workspace may reach.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    Everything,
    Sandbox,
    /// The sandbox, and the broker with its bot's token.
    SandboxAndCrew,
}

impl Site {
    /// For a program that is not confined, with its bot's token.
    pub fn launch(&self, home: &Home, token: &Secret, program: PathBuf, arguments: Vec<String>) -> Result<Launch> {
        let inherited = self.inherited();
        let mut changed: BTreeMap<_, _> =
            inherited.clone().into_iter().filter(|(name, value)| vars::get(name) != Some(value.into())).collect();
        changed.extend(self.given(&inherited));
        let without = vars::all().map(|(name, _)| name).filter(|name| !inherited.contains_key(name)).collect();
        Ok(Launch {
            program,
            arguments,
            dir: self.start_folder(home)?,
            env: process::environment(home, token, changed),
            without,
        })
    }

    /// `words` are a program, which is looked for on the workspace's `PATH`, and its arguments.
    pub async fn command(
        &self,
        home: &Home,
        token: &Secret,
        words: &[String],
        reach: Reach,
    ) -> Result<(Launch, Option<Sandbox>)> {
        let mut launch = self.launch(home, token, PathBuf::new(), words[1..].into())?;
        launch.program = process::find(words[0].as_ref(), &launch.env, &launch.dir)?;
        if reach == Reach::Everything {
            return Ok((launch, None));
        }
        let Confinement { mut policy, tmp } = self.confine(home).await?;
        if reach == Reach::SandboxAndCrew {
            policy.variables.extend(
                launch.env.into_iter().filter(|(name, _)| [vars::TOKEN, vars::SOCKET, vars::HOME].contains(&&**name)),
            );
            // Never a link in the workspace, which could lead anywhere.
            let outside = Some(launch.program.clone()).filter(|program| !program.starts_with(&self.workspace.dir));
            policy.allow_reading(outside.into_iter().chain([home.socket()]));
            policy.sockets.get_or_insert_default().push(home.socket());
        }
        let network = Network::open(&mut policy, tmp.path()).await?;
        let mut arguments = sandbox::command_line(&policy, &launch.dir, Some(&network))?;
        let program = arguments.remove(0).into();
        // The variables are for the command, and must not act on what confines it.
        let (loader, env): (BTreeMap<_, _>, _) =
            policy.variables.into_iter().partition(|(name, _)| process::steers_loader(name));
        arguments.extend((!loader.is_empty()).then(|| "/usr/bin/env".into()));
        arguments.extend(loader.iter().map(|(name, value)| format!("{name}={value}")));
        arguments.extend([launch.program.to_string_lossy().into_owned()].into_iter().chain(launch.arguments));
        let without = std::env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned()).collect();
        Ok((Launch { program, arguments, dir: launch.dir, env, without }, Some(Sandbox { network, _tmp: tmp })))
    }

    /// Runs a shell command to its end, unless it is interrupted. `private` is a folder for its keeper's lock.
    pub async fn run_shell(
        &self,
        home: &Home,
        private: &Path,
        token: &Secret,
        Shell { command, reach, limit }: Shell<'_>,
        interrupted: impl Future,
    ) -> Result<Option<Finished>> {
        let words = ["/bin/sh".into(), "-c".into(), format!("exec >&2\n{command}")];
        let ((launch, sandbox), mut is_late) = (self.command(home, token, &words, reach).await?, false);
        let cut = async { is_late = tokio::time::timeout(limit, interrupted).await.is_err() };
        let Exit { status, stderr: output, .. } = host::run_to_end(home, private, launch, "", KEPT_BYTES, cut).await?;
        let how = match status {
            Some(status) if status.success() => return Ok(Some(Finished { failure: None, output })),
            Some(status) => process::describe(status),
            None if is_late => format!("was ended after {}", rough(limit)),
            None => return Ok(None),
        };
        let hints = sandbox.iter().flat_map(|sandbox| sandbox.hints(tail(&output, HINTS_FROM_BYTES)));
        Ok(Some(Finished {
            failure: Some(hints.fold(format!("{how}."), |text, hint| format!("{text}\n{hint}"))),
            output,
        }))
    }

    /// In a project with submodules, a number that changes whenever the clone's HEAD moves.
    pub fn head_moves(&self) -> Option<usize> {
        self.workspace.worktree.as_ref().filter(|tree| tree.repo.join(".gitmodules").exists())?;
        host::read_without_links(&self.workspace.dir.join(".git/logs/HEAD"), LOCK_FILE_BYTES).ok().map(|log| log.len())
    }

    /// The set-up command, and what it would install. None without such a command. It reads files.
    pub fn setup_state(&self) -> Option<String> {
        let command = self.setup.clone()?;
        Some(self.digest_of_lock_files().map_or(command.clone(), |digest| format!("{command}\n# {digest}")))
    }

    pub fn digest_of_lock_files(&self) -> Option<String> {
        let (dir, mut digest, mut any) = (&self.workspace.dir, Sha256::new(), false);
        for folder in [dir.clone(), dir.join(self.package())].iter().filter(|_| self.workspace.worktree.is_some()) {
            for content in LOCK_FILES
                .split_whitespace()
                .filter_map(|name| host::read_without_links(&folder.join(name), LOCK_FILE_BYTES).ok())
            {
                digest.update(content);
                any = true;
            }
        }
        any.then(|| crate::text::hex(&digest.finalize()))
    }
}
