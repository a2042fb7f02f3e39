//! Bedo Mesh: a peer-to-peer fleet for AI coding agents.
//!
//! The stable interfaces are the `bedo` command and its JSON. `docs/architecture.md` maps the
//! modules, each of which imports only from those in the groups above it.

// Base.
mod api;
mod client;
mod config;
mod sys;

// Adapters.
mod git;
mod harness;
mod mesh;
mod store;
mod tmux;

// The engine.
mod engine;

// Jobs.
mod bedos;
mod fleet;
mod inbox;
mod mail;
mod reservations;
mod rights;
mod routines;
mod skills;
mod tasks;
mod threads;
mod workflows;

// Wiring.
mod daemon;
mod ops;
#[cfg(feature = "simulation")]
#[doc(hidden)]
pub mod simulation;

// Faces.
mod cli;
mod mcp;
mod web;

use std::process::ExitCode;

use harness::supervisor;

/// Runs the `bedo` command with this process's arguments.
pub fn main() -> ExitCode {
    sys::inherited::contain();
    if std::env::args_os().nth(1).is_some_and(|first| first == supervisor::SUBCOMMAND) {
        return supervisor::supervise().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if std::env::args_os().nth(1).is_some_and(|first| first == git::commit::SUBCOMMAND) {
        return git::commit::carry_out();
    }
    cli::run(cli::Daemon {
        found: daemon::enrol::found,
        join: daemon::enrol::join,
        serve: |home, foreground, ready| {
            daemon::serve(home, Box::new(web::Server::new(home.clone())), foreground, ready)
        },
        mcp: mcp::serve,
        backup: daemon::rescue::backup,
        restore: daemon::rescue::restore,
        check: daemon::rescue::check,
        repair: daemon::rescue::repair,
    })
}
