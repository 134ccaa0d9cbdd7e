fn main() -> std::process::ExitCode {
    vkwitness::cli::main()
}
