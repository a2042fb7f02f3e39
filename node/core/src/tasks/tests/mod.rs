//! The rules of tasks, each tried on a node whose store is in memory.

mod asker;
mod executor;

use bedo_api::tasks::{ShowTask, Task};
use bedo_proto::{TaskId, rights::Role, task::State};

use crate::testing::TestNode;

/// The machine whose node the tests run.
const HERE: u8 = 0;
/// Two admins, who need no card.
const ONE: u8 = 1;
const OTHER: u8 = 2;

fn node() -> TestNode {
    TestNode::new(HERE, &[Role::Admin, Role::Admin])
}

impl TestNode {
    fn task(&mut self, id: TaskId) -> Task {
        self.call(&ShowTask(id.to_string())).unwrap()
    }

    fn states<const N: usize>(&mut self, ids: [TaskId; N]) -> [State; N] {
        ids.map(|id| self.task(id).state)
    }

    /// The state of a task, and the code of its fault.
    fn fate(&mut self, id: TaskId) -> (State, String) {
        let task = self.task(id);
        (task.state, task.error_code.unwrap_or_default())
    }

    fn setbacks(&mut self) -> Vec<String> {
        self.step(|_, tx| Ok(tx.setbacks().map(ToString::to_string).collect())).unwrap()
    }
}
