//! What the workspace's tests need from inside a node. It is built only with the `simulation`
//! feature, and is not an interface: it changes with the tests.

mod impostor;
mod machine;

pub use impostor::Impostor;
pub use machine::{Disk, Machine, Output};
