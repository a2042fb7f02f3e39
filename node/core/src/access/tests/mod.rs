//! The rules of access, each tried on a node whose store is in memory.

mod callers;
mod cards;
mod grants;
mod roles;

use bedo_api::tasks::ShowTask;
use bedo_proto::{
    TaskId,
    rights::Role::{self, Admin, Guest, Member},
    task::State,
};

use crate::testing::{TestNode, command};

const OWNER: u8 = 0;
const ADMIN: u8 = 1;
const MEMBER: u8 = 2;
const GUEST: u8 = 3;
/// The member whose node the tests run, unless they say otherwise.
const HERE: u8 = 4;
const ROLES: [Role; 4] = [Admin, Member, Guest, Member];

fn node() -> TestNode {
    TestNode::new(HERE, &ROLES)
}

impl TestNode {
    fn state_of(&mut self, task: TaskId) -> State {
        self.call(&ShowTask(task.to_string())).unwrap().state
    }

    /// What becomes of a request by `asker` to run `line`.
    fn verdict(&mut self, asker: u8, line: &str) -> State {
        let task = self.request(asker, &command(line));
        self.state_of(task)
    }
}
