fn main() -> std::process::ExitCode {
    ocdock::main()
}
