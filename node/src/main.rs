//! The `bedo` command.

fn main() -> std::process::ExitCode {
    bedo::main()
}
