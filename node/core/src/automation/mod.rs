//! Work that goes on without a person: routines and workflows.

pub mod routines;
pub mod workflows;
