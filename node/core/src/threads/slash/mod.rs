//! Slash commands, such as `/stop`. Each is carried out by calling other operations as the caller
//! who typed it, so it has that caller's rights and no others. No text in a thread is ever read as
//! a command.

mod cards;
mod command;
mod context;
mod health;
mod ops;
mod work;
