//! Every test that needs real processes or the simulator, in one target so that it links once.
//!
//! Those for Linux alone need its namespaces, bubblewrap or `/proc`.

// Parts of the harness serve only those.
#![cfg_attr(not(target_os = "linux"), allow(dead_code))]

mod agents;
mod allowances;
mod apps;
mod attachments;
mod bad_input;
mod bedos;
#[cfg(target_os = "linux")]
mod bench;
mod callers;
mod cards;
#[cfg(target_os = "linux")]
mod chaos;
mod chat;
mod clocks;
mod code;
mod commits;
mod crews;
mod devices;
mod exports;
mod first_steps;
mod fixtures;
mod gates;
mod git;
mod grants;
mod guides;
mod handoffs;
mod harness;
mod harnesses;
mod imports;
mod inbox;
#[cfg(target_os = "linux")]
mod inherited;
mod install;
mod joining;
mod keepers;
mod limits;
mod membership;
mod memory;
mod mentions;
mod misbehaviour;
mod model_commands;
mod morning;
#[cfg(target_os = "linux")]
mod networks;
mod notifications;
mod output;
#[cfg(target_os = "linux")]
mod own_program;
#[cfg(target_os = "linux")]
mod panes;
mod parsers;
mod permissions;
mod presence;
mod profiles;
mod questions;
#[cfg(target_os = "linux")]
mod real_agents;
mod remote;
mod replies;
mod rescue;
mod reservations;
mod revocations;
mod routines;
#[cfg(target_os = "linux")]
mod sandboxes;
mod schema;
mod secrets;
mod service;
mod setbacks;
mod simulator;
mod skills;
mod sources;
mod steps;
mod stopping;
mod stored_secrets;
mod streams;
mod tasks;
mod threads;
mod transfers;
mod turns;
mod uninstall;
mod unprompted;
#[cfg(target_os = "linux")]
mod upgrade;
mod vanished;
mod walkthrough;
mod web;
mod workflows;
mod workspaces;
mod worktrees;
