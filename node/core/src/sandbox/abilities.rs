//! Which sandboxes work on this machine.

use std::thread;

use bedo_api::config::{Config, Home};
use bedo_proto::sandbox::Isolation;
use bedo_sys::sandbox::Lack;

use super::{Place, Sandbox};

#[derive(Clone, Debug, Default)]
pub struct Abilities {
    /// The strongest sandbox that works.
    pub best: Isolation,
    /// Why the next stronger one does not.
    pub lack: Option<Lack>,
}

impl Abilities {
    /// Starts a program in each kind of sandbox. It blocks.
    pub fn try_out(home: &Home) -> Self {
        const ALL: [Isolation; 3] = [Isolation::Guarded, Isolation::Confined, Isolation::Offline];
        let attempt = |isolation| {
            let view = Sandbox::new(isolation, home, &Config::default(), Place::Nowhere).view();
            view.and_then(|view| view.try_out().err())
        };
        let lacks = thread::scope(|scope| {
            ALL.map(|isolation| scope.spawn(move || attempt(isolation)))
                .map(|tried| tried.join().expect("a trial only starts a program"))
        });
        let mut found = Self::default();
        for (isolation, lack) in ALL.into_iter().zip(lacks) {
            if lack.is_some() {
                return Self { lack, ..found };
            }
            found.best = isolation;
        }
        found
    }

    /// What work that needs `required` gets here. The error says why it cannot run, worded to follow the
    /// machine's name.
    pub fn give(&self, required: Isolation) -> Result<Isolation, String> {
        required.given(self.best).ok_or_else(|| cannot_give(required))
    }
}

/// Why work is declined, worded to follow the machine's name.
pub fn cannot_give(required: Isolation) -> String {
    format!(
        "has no sandbox for work that must be {required}; `bedo doctor` there says why, and gives the cure"
    )
}
