//! Every test that needs real processes or the simulator, in one target so that it links once.

mod harness;

mod agents;
mod bad_input;
mod bedos;
mod bench;
mod callers;
mod cards;
mod chaos;
mod chat;
mod clocks;
mod code;
mod commits;
mod exports;
mod fixtures;
mod gates;
mod git;
mod grants;
mod handoffs;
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
mod mentions;
mod misbehaviour;
mod networks;
mod output;
#[cfg(target_os = "linux")]
mod own_program;
#[cfg(target_os = "linux")]
mod panes;
mod parsers;
mod permissions;
mod presence;
mod profiles;
mod real_agents;
mod replies;
mod rescue;
mod reservations;
mod revocations;
mod routines;
mod schema;
mod secrets;
mod service;
mod setbacks;
mod simulator;
mod skills;
mod sources;
mod stopping;
mod streams;
mod tasks;
mod threads;
mod transfers;
mod turns;
mod unprompted;
mod upgrade;
mod vanished;
mod walkthrough;
mod web;
mod workflows;
