//! Bedo Mesh: a peer-to-peer fleet for AI coding agents.
//!
//! The stable interfaces are the `bedo` command and its JSON. This package only joins the node's
//! core to its three faces; `docs/architecture.md` maps the crates.

use std::process::ExitCode;

use bedo_core::daemon;
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub use bedo_core::simulation;

/// Runs the `bedo` command with this process's arguments.
pub fn main() -> ExitCode {
    bedo_sys::inherited::contain();
    if let Some(status) = bedo_core::run_helper() {
        return status;
    }
    bedo_cli::run(bedo_cli::Daemon {
        found: daemon::enrol::found,
        join: daemon::enrol::join,
        serve: |home, foreground, ready| {
            daemon::serve(home, Box::new(bedo_web::Server::new(home.clone())), foreground, ready)
        },
        mcp: bedo_mcp::serve,
        authorize: bedo_core::authorize,
        backup: daemon::rescue::backup,
        restore: daemon::rescue::restore,
        dissolve: daemon::rescue::dissolve,
        check: daemon::rescue::check,
        repair: daemon::rescue::repair,
    })
}
