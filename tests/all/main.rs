//! Every test that needs real processes or the simulator, in one target so that it links once.

mod harness;

mod bad_input;
mod bedos;
mod cards;
mod grants;
mod joining;
mod membership;
mod misbehaviour;
mod output;
mod presence;
mod secrets;
mod simulator;
mod sources;
mod tasks;
mod threads;
