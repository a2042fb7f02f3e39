//! What kind of machine this is.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::{Duration, Instant},
};

use bedo_proto::{Name, Tag};

pub use crate::os::{default_home, link_opener};

/// Programs whose presence tells where a kind of work can run.
const TOOLS: &[&str] = &[
    "adb",
    "bun",
    "cargo",
    "clang",
    "cmake",
    "deno",
    "docker",
    "dotnet",
    "flutter",
    "gcc",
    "git",
    "go",
    "gradle",
    "java",
    "kubectl",
    "make",
    "node",
    "npm",
    "nvcc",
    "nvidia-smi",
    "podman",
    "python3",
    "ruby",
    "swift",
    "tmux",
    "uv",
    "xcodebuild",
];

pub const PLATFORM: &str = env::consts::OS;
pub const ARCH: &str = env::consts::ARCH;

/// Whether this is Linux within Windows.
pub fn is_wsl() -> bool {
    is_wsl_kernel(&rustix::system::uname().release().to_string_lossy())
}

fn is_wsl_kernel(release: &str) -> bool {
    release.to_ascii_lowercase().contains("microsoft")
}

/// The known tools and those in `extra` that are on the PATH. It blocks.
pub fn tools(extra: &[String]) -> BTreeSet<Tag> {
    let programs = TOOLS.iter().copied().chain(extra.iter().map(String::as_str));
    let is_stub = crate::os::stubs();
    programs
        .filter(|program| find_program(program).is_some_and(|file| !is_stub(&file)))
        .filter_map(|program| program.parse().ok())
        .collect()
}

/// Whether `program` is on the PATH, or is the absolute path of an executable.
pub fn has_program(program: &str) -> bool {
    // Cached, because each profile checks every harness, and a busy node signs hundreds of profiles
    // a second.
    static SEEN: Mutex<BTreeMap<String, (Instant, bool)>> = Mutex::new(BTreeMap::new());
    let mut seen = SEEN.lock().unwrap_or_else(PoisonError::into_inner);
    seen.retain(|_, (at, _)| at.elapsed() < Duration::from_secs(1));
    seen.entry(program.to_owned())
        .or_insert_with(|| (Instant::now(), find_program(program).is_some()))
        .1
}

/// Where `program` is on the PATH. An absolute path stands for itself.
pub fn find_program(program: &str) -> Option<PathBuf> {
    find_on(&env::var_os("PATH").unwrap_or_default(), program)
}

/// As [`has_program`], for another process's `path`.
pub fn is_on(path: &std::ffi::OsStr, program: &str) -> bool {
    find_on(path, program).is_some()
}

fn find_on(path: &std::ffi::OsStr, program: &str) -> Option<PathBuf> {
    let runnable = |path: &Path| {
        path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
    };
    env::split_paths(path).map(|folder| folder.join(program)).find(|file| runnable(file))
}

/// The first label of the host name.
pub fn name() -> Name {
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let label: String = host.chars().take_while(|c| *c != '.').take(48).collect();
    label.parse().or_else(|_| "machine".parse()).expect("the fallback is a valid name")
}

#[test]
fn wsl_is_known_by_its_kernel() {
    assert!(is_wsl_kernel("6.6.87.2-microsoft-standard-WSL2"));
    assert!(!is_wsl_kernel("6.8.0-1021-azure"));
}
