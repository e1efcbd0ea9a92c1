//! The command for users.

fn main() -> std::process::ExitCode {
    spank_rightsize::cli_main()
}
