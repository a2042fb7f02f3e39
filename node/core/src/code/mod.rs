//! A task's code: the snapshot that goes to its executor, and the results that come back.

pub mod ops;
pub mod outputs;
pub mod transfer;
