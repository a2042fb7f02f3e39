//! What a process takes over from whoever started it, and must not hand on.
//!
//! A node lives for weeks and works for other people. So its tasks must not depend on the script,
//! shell or agent from which somebody happened to run `bedo up`.

use std::io;

use nix::sys::signal::{SigSet, Signal};
use tokio::signal::unix::{SignalKind, signal};

/// The variables by which a coding agent marks the commands of its own session. Another agent that
/// finds them takes itself for a part of that session.
pub const AGENT_VARIABLES: [&str; 14] = [
    "AI_AGENT",
    "CLAUDECODE",
    "CLAUDE_CODE_CHILD_SESSION",
    "CLAUDE_CODE_ENTRYPOINT",
    "CLAUDE_CODE_PROVIDER_MANAGED_BY_HOST",
    "CLAUDE_CODE_SESSION_ATTENDED",
    "CLAUDE_CODE_SESSION_ID",
    "CLAUDE_CODE_SSE_PORT",
    "CLAUDE_EFFORT",
    "CLAUDE_PID",
    "CODEX_SESSION_ID",
    "CODEX_THREAD_ID",
    "GEMINI_CLI",
    "QWEN_CODE",
];

/// The signals that `nohup`, shells and other launchers leave ignored. The node itself handles
/// SIGINT and SIGTERM, and `Command` resets SIGPIPE, so no child of a node ignores those.
const OFTEN_IGNORED: [Signal; 12] = [
    Signal::SIGALRM,
    Signal::SIGCHLD,
    Signal::SIGHUP,
    Signal::SIGQUIT,
    Signal::SIGTSTP,
    Signal::SIGTTIN,
    Signal::SIGTTOU,
    Signal::SIGUSR1,
    Signal::SIGUSR2,
    Signal::SIGWINCH,
    Signal::SIGXCPU,
    Signal::SIGXFSZ,
];

/// Keeps the descriptors that this process was started with from its children, and unblocks every
/// signal. The descriptors stay open here, where they may be a lock or a file such as `/dev/fd/63`.
/// Call it before any thread is started.
pub fn contain() {
    close_fds::set_fds_cloexec(3, &[]);
    SigSet::empty().thread_set_mask().ok();
}

/// Makes sure that this process can wait for its children, which it cannot if SIGCHLD is ignored.
pub fn keep_exit_statuses() -> io::Result<()> {
    catch(&[Signal::SIGCHLD])
}

/// Makes child processes start with the default action for each signal. This process catches and
/// survives those signals from then on, so do not call it where closing the terminal must end the
/// process.
pub fn reset_signals_for_children() -> io::Result<()> {
    catch(&OFTEN_IGNORED)
}

/// Installs a handler for each signal, because `exec` keeps an ignored signal ignored but resets a
/// handled one. The handlers outlive the temporary runtime.
pub(crate) fn catch(signals: &[Signal]) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_io().build()?;
    let _entered = runtime.enter();
    signals.iter().try_for_each(|number| signal(SignalKind::from_raw(*number as i32)).map(drop))
}
