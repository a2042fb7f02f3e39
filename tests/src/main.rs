//! `bedo`, built for this package's tests.

fn main() -> std::process::ExitCode {
    bedo::main()
}
