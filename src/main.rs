fn main() -> std::process::ExitCode {
    crewline_cli::main()
}
