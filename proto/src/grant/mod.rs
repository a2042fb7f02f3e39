//! Grants: signed permission for one key to ask certain things of certain machines.

mod chain;
mod pattern;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

pub use chain::{Chain, Flaw, Judge, MAX_CHAIN, Refusal};
pub use pattern::{BadPattern, Pattern};

use crate::{
    Body, Kind, MachineId, Name, Nonce, RecordId, Time,
    rights::{Right, Rights},
    sandbox::Isolation,
    task::{Manage, Work},
};

/// A field that this version does not know may be a restriction, so it makes the whole grant
/// unreadable, and an unreadable grant allows nothing.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Grant {
    pub holder: MachineId,
    pub rights: Rights,
    /// `None` is every machine.
    pub machines: Option<BTreeSet<MachineId>>,
    pub commands: Vec<Pattern>,
    /// The only ports that the right `forward` reaches. With none, it reaches all.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub ports: BTreeSet<u16>,
    pub bedo: Option<Name>,
    pub project: Option<Name>,
    pub uses: Option<u32>,
    /// The sandbox that work under this grant gets at least.
    #[serde(default, skip_serializing_if = "Isolation::is_none")]
    pub sandbox: Isolation,
    pub issued: Time,
    pub expires: Time,
    /// Whether the holder may pass it on.
    pub delegate: bool,
    pub parent: Option<RecordId>,
    /// Keeps two otherwise equal grants apart.
    pub nonce: Nonce,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Revocation {
    pub grant: RecordId,
}

impl Body for Grant {
    const KIND: Kind = Kind::GRANT;
}

impl Body for Revocation {
    const KIND: Kind = Kind::REVOCATION;
}

impl Grant {
    pub fn covers(&self, machine: MachineId) -> bool {
        self.machines.as_ref().is_none_or(|machines| machines.contains(&machine))
    }

    /// Checks this link's own terms. `work` is `None` for a right that starts no work.
    fn admits(&self, executor: MachineId, right: Right, work: Option<&Work>) -> Result<(), Flaw> {
        if !self.rights.contains(&right) {
            return Err(Flaw::Right(right));
        }
        if !self.covers(executor) {
            return Err(Flaw::Machine);
        }
        // Each executor counts uses by itself, so a limit of uses is valid only in a grant for
        // exactly one machine.
        if self.uses.is_some() && self.machines.as_ref().is_none_or(|machines| machines.len() != 1)
        {
            return Err(Flaw::Machine);
        }
        let (bedo, project) = match work {
            Some(Work::Command(command)) => {
                let project = command.project.as_ref().filter(|_| command.cwd.is_none());
                if !self.commands.is_empty() {
                    if command.terminal.is_some() || command.keep {
                        return Err(Flaw::Interactive);
                    }
                    if !self.commands.iter().any(|pattern| pattern.matches(&command.argv)) {
                        return Err(Flaw::Command);
                    }
                    let reads_files = command.inputs.repo.is_none() && !command.inputs.is_empty();
                    if !command.env.is_empty()
                        || command.cwd.is_some()
                        || command.stdin.is_some()
                        || command.streams_stdin
                        || reads_files
                    {
                        return Err(Flaw::Extras);
                    }
                }
                // A command that matches one of the grant's patterns passes the Bedo restriction
                // too.
                (self.bedo.as_ref().filter(|_| !self.commands.is_empty()), project)
            }
            Some(Work::Copy(_)) if !self.commands.is_empty() => return Err(Flaw::Interactive),
            Some(Work::Copy(files)) => {
                (None, files.project.as_ref().filter(|_| files.stays_within()))
            }
            Some(Work::Forward(forward)) => match forward.ports.difference(&self.ports).next() {
                Some(port) if !self.ports.is_empty() => return Err(Flaw::Port(*port)),
                _ => (None, None),
            },
            Some(Work::Turn(turn)) => (Some(&turn.bedo), turn.project.as_ref()),
            Some(Work::Manage(Manage::NewSession(bedo, _) | Manage::StopTurns(bedo, _))) => {
                (Some(bedo), None)
            }
            _ if right == Right::Exec && !self.commands.is_empty() => return Err(Flaw::Command),
            _ => (None, None),
        };
        match (&self.bedo, &self.project) {
            (Some(only), _) if bedo != Some(only) => Err(Flaw::Bedo(only.clone())),
            (_, Some(only)) if project != Some(only) => Err(Flaw::Project(only.clone())),
            _ => Ok(()),
        }
    }
}
