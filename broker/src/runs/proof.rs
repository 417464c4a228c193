//! For `up`: runs a crew's set-up and tests once, in a worktree like its bots' that is then thrown away.

use std::fs;
use std::path::PathBuf;

use crewline_shared::protocol::{BotSettings, Proof};

use crate::auth::{Owner, secrets};
use crate::context::Context;
use crate::crews;
use crate::error::{Result, keep_refusal};
use crate::workspaces::{self, Reach, SharedClone, Shell, Site, Workspace, self_test};

/// No bot can have this handle.
const HANDLE: &str = "_proof";

/// `inside` is a path in the repository. It is not run again while the settings are those with which it passed.
pub async fn prove(context: &Context, _: Owner, crew: String, inside: PathBuf) -> Result<Proof> {
    let reading = context.db.unsynced(move |tx| {
        let crew = crews::crew_named(tx, &crew)?;
        Ok((crews::setup(tx, crew.id)?, crew))
    });
    let ((setup, crew), home) = (reading.await?, &context.home);
    let mut site = Site::new(&crew.name, HANDLE, Workspace::default(), setup.clone(), &BotSettings::default());
    let (passed, settings) = (
        site.records(home).join("passed"),
        format!("{} {}", crew.id.0, secrets::digest(&serde_json::to_string(&setup)?)),
    );
    if fs::read_to_string(&passed).is_ok_and(|then| then == settings) {
        return Ok(Proof::Earlier);
    }
    if setup.sandbox.enabled && self_test::of_runner(home).await.is_err() {
        return Ok(Proof::NoSandbox);
    }
    let worktree = Some(workspaces::repository(&inside, format!("crew/{}", site.name.display())).await?);
    fs::create_dir_all(site.own_folder(home))?;
    site = Site::new(
        &crew.name,
        HANDLE,
        Workspace { dir: site.own_folder(home).canonicalize()?, worktree },
        setup,
        &BotSettings::default(),
    );
    let Some(mut clone) = SharedClone::without_folder(home, &site).await? else { return Ok(Proof::Earlier) };
    // An earlier one may have been cut short.
    clone.discard().await?;
    fs::create_dir_all(&site.workspace.dir)?;
    let outcome = keep_refusal(stages(context, &site, &mut clone).await);
    clone.discard().await?;
    workspaces::remove_home(home, &site);
    if let Ok(Ok(Proof::Passed)) = outcome {
        fs::write(passed, settings)?;
    }
    Ok(outcome?.unwrap_or_else(|why| Proof::Failed { stage: "worktree".into(), how: why.to_string() }))
}

async fn stages(context: &Context, site: &Site, clone: &mut SharedClone) -> Result<Proof> {
    let (home, settings) = (&context.home, &site.crew.workspace);
    let announce = |stage: &str| fs::write(home.proof_stage(&site.name.with_file_name("")), stage);
    announce("Making a worktree to try the tests in")?;
    clone.make("HEAD").await?;
    let reach = if site.confined { Reach::Sandbox } else { Reach::Everything };
    for (stage, command) in [("setup", &settings.setup), ("test", &settings.test)] {
        let Some(command) = command else { continue };
        announce(&format!("Running {command}"))?;
        // The token is nobody's.
        let (private, token) = (site.records(home).join("process"), secrets::fresh("crw_"));
        let running = site.run_shell(home, &private, &token, Shell::new(command, reach), context.stopping.cancelled());
        if let Some(how) = running.await?.map_or(Some("was cut short, as the broker stops".into()), |end| end.problem())
        {
            return Ok(Proof::Failed { stage: stage.into(), how });
        }
    }
    Ok(Proof::Passed)
}
