//! Installs pinned npm packages under `target/`, once.

use std::error::Error;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use super::binaries::target_tmp;

/// Returns their folder, in which `needed` is a file that the packages must bring.
pub fn install(name: &str, manifest: &str, lock: &str, needed: &str) -> Result<PathBuf, String> {
    let folder = target_tmp().join(name);
    let attempt = || -> Result<(), Box<dyn Error>> {
        fs::create_dir_all(&folder)?;
        let guard = File::create(folder.join("install.lock"))?;
        guard.lock()?;
        // Written last, so that an interrupted install is done again.
        let (stamp, needed) = (folder.join("node_modules/.installed-from"), folder.join(needed));
        if needed.exists() && fs::read_to_string(&stamp).is_ok_and(|installed| installed == lock) {
            return Ok(());
        }
        fs::write(folder.join("package.json"), manifest)?;
        fs::write(folder.join("package-lock.json"), lock)?;
        let npm = Command::new("npm")
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund"])
            .current_dir(&folder)
            .output()
            .map_err(|error| format!("cannot run npm: {error}"))?;
        if !npm.status.success() || !needed.exists() {
            return Err(format!("npm gave no {}\n{}", needed.display(), String::from_utf8_lossy(&npm.stderr)).into());
        }
        Ok(fs::write(stamp, lock)?)
    };
    attempt().map(|()| folder.clone()).map_err(|error| {
        format!(
            "The packages of tests/{name} could not be installed: {error}\n\
             Install Node.js with npm, check that `npm ci --ignore-scripts` works in {}, and run the tests again.",
            folder.display()
        )
    })
}
