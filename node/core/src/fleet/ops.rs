//! The board, invitations and membership.

use std::sync::Arc;

use bedo_api::{Code, Error, Result, fleet::*};
use bedo_proto::{join_key::read_recovery_key, mask, membership::Member};

use super::{LEDGER, PRESENCE, invites};
use crate::{
    access::Caller,
    engine::Tx,
    node::{
        Node, Runtime,
        operation::{Items, Transact, Wait, register},
    },
    tasks::shorten,
};

fn board(node: &Node, tx: &Tx, place: Where) -> Result<Board> {
    let fleet = &node.fleet;
    fleet.own(tx.now)?;
    let machines = fleet.matching(&fleet.selector(place, tx.now)?, tx.now);
    Ok(Board {
        machines: machines.into_iter().map(|machine| fleet.machine(machine, tx.now)).collect(),
    })
}

register!(Transact for GetBoard);
impl Transact for GetBoard {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Board> {
        board(node, tx, self.0)
    }
}

register!(Wait for WaitForFleet);
impl Wait for WaitForFleet {
    async fn run(self, runtime: Arc<Runtime>, _: Caller, _: Items<()>) -> Result<Board> {
        let WaitForFleet { count, timeout, place } = self;
        let look = move |node: &mut Node, tx: &mut Tx| {
            let board = match board(node, tx, place.clone()) {
                // A machine that is waited for by name may not have joined yet.
                Err(error) if error.code == Code::NoMatch => return Ok(None),
                board => board?,
            };
            // A machine whose profile has not arrived has no version, and cannot be given work.
            let online = board
                .machines
                .iter()
                .filter(|machine| machine.online && !machine.version.is_empty());
            Ok((online.count() >= count).then_some(board))
        };
        runtime.until([LEDGER.any(), PRESENCE.any()], timeout, look).await?.ok_or_else(|| {
            let message = format!("fewer than {count} matching machines were online in time");
            Error::new(Code::Timeout, message, "`bedo fleet` shows which are")
        })
    }
}

register!(Transact for NewInvite);
impl Transact for NewInvite {
    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Invitation> {
        invites::create(tx, &node.fleet, self)
    }
}

register!(Transact for ListInvites);
impl Transact for ListInvites {
    fn run(self, _: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Invites> {
        Ok(Invites { invites: invites::list(tx)? })
    }
}

register!(Transact for RevokeInvite);
impl Transact for RevokeInvite {
    fn run(self, _: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Invite> {
        invites::revoke(tx, &self.id)
    }
}

register!(Transact for RemoveMachine);
impl Transact for RemoveMachine {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Removal> {
        // A machine whose membership has expired can still sign records, until a removal lists the
        // ones that stay valid. So it must be possible to remove it too.
        let is_lapsed = |member: &&Member| {
            member.removed.is_none() && member.name.as_str() == self.name.to_lowercase()
        };
        let found = node.fleet.find_machine(&self.name, tx.now);
        let machine =
            found.or_else(|error| node.fleet.members().all().find(is_lapsed).ok_or(error))?.id;
        let reason = self.reason.map(|reason| shorten(&mask::text(&reason).0, 512));
        node.fleet.remove(
            tx,
            machine,
            reason,
            self.distrust_since.map(|since| since.0),
            self.dry_run,
        )
    }
}

register!(Transact for Leave);
impl Transact for Leave {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Removal> {
        node.fleet.remove(tx, node.fleet.me, None, None, false)
    }
}

register!(Transact for SetRole);
impl Transact for SetRole {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Changed> {
        let machine = node.fleet.set_role(tx, &self.name, self.role)?;
        Ok(Changed { machine: node.fleet.machine(machine, tx.now) })
    }
}

register!(Transact for Recover);
impl Transact for Recover {
    const SPREAD: usize = 1;

    fn run(self, node: &mut Node, tx: &mut Tx, _: &Caller) -> Result<Removal> {
        // The file may be all that `init` printed, or hold the key broken over several lines.
        let mut words = self.key.split(|c: char| !c.is_ascii_alphanumeric());
        let key = words
            .find_map(|word| read_recovery_key(word).ok())
            .map_or_else(|| read_recovery_key(&self.key), Ok);
        let key = key.map_err(|cause| {
            Error::new(
                Code::KeyInvalid,
                format!("that is not a recovery key: {cause}"),
                "use the key that `bedo init` showed",
            )
        })?;
        node.fleet.recover(tx, &key, self.distrust_since.map(|since| since.0), self.dry_run)
    }
}
