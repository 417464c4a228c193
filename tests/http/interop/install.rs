//! Installs a folder of `tests/interop` under `target`, once for each content of it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::system;

use crate::support::files_under;

const NPM: &[&str] = &["npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund"];

pub fn typescript() -> PathBuf {
    installed("typescript", "package-lock.json", &[NPM])
}

pub fn programs() -> PathBuf {
    installed("programs", "package-lock.json", &[NPM])
}

pub fn python() -> PathBuf {
    let pip = ["venv/bin/python", "-m", "pip", "install", "--no-deps", "--no-compile", "-r", "requirements.txt"];
    installed("python", "requirements.txt", &[&["python3", "-m", "venv", "--clear", "venv"], &pip])
}

fn installed(name: &str, pins: &str, steps: &[&[&str]]) -> PathBuf {
    let source = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/interop").join(name);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join("interop").join(name);
    fs::create_dir_all(&folder).unwrap();
    let guard = File::create(folder.join("install.lock")).unwrap();
    guard.lock().unwrap();
    for (path, text) in files_under(&source).into_iter().filter(|(path, _)| path.parent() == Some(&source)) {
        let copy = folder.join(path.file_name().unwrap());
        if !fs::read_to_string(&copy).is_ok_and(|old| old == text) {
            fs::write(copy, text).unwrap();
        }
    }

    // Written last, so that an interrupted install is done again.
    let stamp = folder.join("installed-from");
    if fs::read(&stamp).ok() != fs::read(folder.join(pins)).ok() {
        let _ = fs::remove_file(&stamp);
        for step in steps {
            let program = if step[0].contains('/') { folder.join(step[0]) } else { system(step[0]) };
            let output = Command::new(program).args(&step[1..]).current_dir(&folder).output().unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.success(), "`{}` failed in {}:\n{said}", step.join(" "), folder.display());
        }
        fs::copy(folder.join(pins), stamp).unwrap();
    }
    folder
}
