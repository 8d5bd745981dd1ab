fn main() -> std::process::ExitCode {
    kafsck::run_command_line()
}
