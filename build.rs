//! Links the programs so that they start fast and stay small in memory. docs/speed.md has the reasons.

use std::env;
use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rerun-if-changed=packaging/layout");
    if !variable("TARGET").ends_with("-linux-gnu") || variable("PROFILE") != "release" {
        return;
    }
    for program in ["crewline", "crewline-mcp"] {
        let wishes = [
            // At a fixed address nothing is relocated at the start, and all copies share their tables.
            "-no-pie".to_owned(),
            // One shared library less to load.
            "-Wl,--push-state,--whole-archive,-Bstatic,-lgcc_eh,--pop-state".to_owned(),
            // The functions in everyday use lie together, so that the rest is never mapped.
            format!("-T{}/packaging/layout/{program}.ld", variable("CARGO_MANIFEST_DIR")),
        ];
        for argument in wishes.iter().filter(|argument| linker_takes(argument)) {
            println!("cargo::rustc-link-arg-bin={program}={argument}");
        }
    }
}

/// The user may have chosen another linker, and mold and gold read no such script.
fn linker_takes(argument: &str) -> bool {
    let source = Path::new(&variable("OUT_DIR")).join("probe.rs");
    std::fs::write(&source, "fn main() {}").expect("OUT_DIR can be written");
    Command::new(variable("RUSTC"))
        .args(["--target", &variable("TARGET"), "--out-dir", &variable("OUT_DIR")])
        .args(variable("CARGO_ENCODED_RUSTFLAGS").split_terminator('\x1f'))
        .args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")))
        .arg(format!("-Clink-arg={argument}"))
        .arg(source)
        .output()
        .is_ok_and(|rustc| rustc.status.success())
}

fn variable(name: &str) -> String {
    env::var(name).expect("cargo sets it")
}
