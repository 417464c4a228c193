fn main() -> std::process::ExitCode {
    crewline_shim::main()
}
