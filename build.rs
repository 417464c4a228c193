fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Every bot has a shim. At a fixed address it needs no relocation, so all of them share its tables.
    // It holds no C and takes no network connection; the broker keeps address randomisation.
    if std::env::var("TARGET").is_ok_and(|target| target.ends_with("-linux-gnu")) {
        println!("cargo::rustc-link-arg-bin=crewline-mcp=-no-pie");
    }
}
