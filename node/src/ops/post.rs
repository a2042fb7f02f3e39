//! Mail, whether it comes over a link or by keeper, and what is left with keepers.

use bedo_proto::{
    Digest, Kind, MachineId, Record, TaskId,
    sealed::{Carried, Letter},
    wire::{Frame, KeeperFrame},
};

use super::Node;
use crate::{
    api::Result,
    engine::{Topic, Topics, Tx},
    mail::{self, depots, keeper},
    rights::{card_copies, cards},
    tasks::{
        custody::{self, Pickup},
        executor, origin,
    },
};

/// The other kinds of mail only change what this machine has asked for, or have limits of their own.
const ADD_A_ROW: [Kind; 4] = [Kind::REQUEST, Kind::CANCEL, Kind::INQUIRY, Kind::CARD];

impl Node {
    /// Says whether the record is done with. What cannot be read is: repeating it would not help.
    pub(super) fn open_mail(&mut self, tx: &mut Tx, record: &Record) -> Result<bool> {
        let (Self { fleet, threads, mail_rate, .. }, author) = (&mut *self, record.author());
        if record.fleet() != fleet.id() || !fleet.is_active(author, tx.now) {
            return Ok(true);
        }
        if author != fleet.me
            && ADD_A_ROW.contains(&record.kind())
            && !mail_rate.admits(author, fleet.is_guest(author), record, tx.now)
        {
            return Ok(false);
        }
        let opened = match record.kind() {
            Kind::REQUEST => {
                record.open().map(|request| executor::receive_request(tx, fleet, author, request))
            }
            Kind::CANCEL => {
                record.open().map(|cancel| executor::receive_cancel(tx, fleet, author, &cancel))
            }
            Kind::RECEIPT => record
                .open()
                .map(|receipt| origin::receive_receipt(tx, fleet, threads, author, receipt)),
            Kind::INQUIRY => {
                record.open().map(|inquiry| executor::receive_inquiry(tx, fleet, author, &inquiry))
            }
            Kind::CARD => Ok(card_copies::receive(tx, fleet, record)),
            Kind::ANSWER => {
                record.open().map(|answer| cards::receive_answer(tx, fleet, author, &answer))
            }
            Kind::CARRIED => record.open().map(|carried| self.unload(tx, author, carried)),
            _ => Ok(Ok(())),
        };
        opened.unwrap_or(Ok(())).map(|()| true)
    }

    fn unload(&mut self, tx: &mut Tx, author: MachineId, carried: Carried) -> Result<()> {
        match carried {
            Carried::Thread(frame) => self.threads.receive_carried(tx, &self.fleet, author, frame),
            Carried::Parcels { task, keeper, pack } => {
                custody::expect(tx, author, task, Pickup { keeper, pack })
            }
            Carried::Fetched(task) if custody::recipient(tx.db, task)? == Some(author) => {
                custody::fetched(tx, &self.fleet, task)
            }
            Carried::Fetched(_) => Ok(()),
        }
    }

    pub(super) fn receive_keeper_frame(
        &mut self,
        tx: &mut Tx,
        peer: MachineId,
        frame: KeeperFrame,
    ) -> Result<()> {
        let fleet = &self.fleet;
        let answer = match frame {
            KeeperFrame::Ask => Some(keeper::holding(tx.db, peer)?),
            KeeperFrame::Leave(record) => {
                keeper::take(tx, fleet, peer, &record)?.map(|(envelope, taken)| KeeperFrame::Left {
                    to: envelope.to,
                    letter: envelope.letter,
                    taken,
                })
            }
            KeeperFrame::Deliver { record, ledger } => self.collect(tx, &record, ledger)?,
            KeeperFrame::Collected { from, letter, ack } => {
                keeper::collected(tx.db, peer, from, letter)?;
                return ack.map_or(Ok(()), |ack| keeper::take(tx, fleet, peer, &ack).map(drop));
            }
            KeeperFrame::Release { from, task } => return keeper::release(tx.db, peer, from, task),
            KeeperFrame::Holding { letters, bundles } => {
                let was_asked = self.depots.hear(tx, peer, &letters)?;
                return if was_asked { custody::review(tx, fleet, peer, &bundles) } else { Ok(()) };
            }
            KeeperFrame::Left { to, letter, taken } => {
                let task = depots::left(tx, peer, to, letter, taken)?
                    .and_then(|slot| custody::task_in(&slot));
                return task.map_or(Ok(()), |task| custody::announce(tx, fleet, task));
            }
        };
        answer.into_iter().for_each(|answer| self.fleet.send(tx, peer, Frame::Keeper(answer)));
        Ok(())
    }

    /// Takes in a letter from a keeper. With no answer, the keeper offers it again.
    fn collect(
        &mut self,
        tx: &mut Tx,
        sealed: &Record,
        ledger: Digest,
    ) -> Result<Option<KeeperFrame>> {
        let from = sealed.author();
        let opened = depots::open(&self.fleet, sealed).filter(|_| self.fleet.ledger().knows(from));
        let Some((envelope, letter)) = opened else { return Ok(None) };
        let is_behind = ledger != self.fleet.ledger().digest();
        let ack = match letter {
            Some(Letter::Mail(record))
                if is_behind && [Kind::REQUEST, Kind::ANSWER].contains(&record.kind()) =>
            {
                return Ok(None);
            }
            Some(Letter::Mail(record)) if record.author() == from => {
                match self.open_mail(tx, &record)? {
                    true => depots::acknowledgement(tx, &self.fleet, &record)?,
                    false => return Ok(None),
                }
            }
            Some(Letter::Ack(record)) => mail::acknowledged(tx.db, from, record).map(|()| None)?,
            _ => None,
        };
        Ok(Some(KeeperFrame::Collected { from, letter: envelope.letter, ack }))
    }

    /// The tasks whose parcels are still on their way to a keeper.
    pub(super) fn unconsigned(&self, tx: &mut Tx) -> Result<Vec<TaskId>> {
        let pending = custody::pending(tx, &self.fleet, &self.depots.keepers(&self.fleet, tx.now))?;
        Ok(pending.into_iter().map(|(task, _)| task).collect())
    }

    /// Leaves with the keepers what the machines that are away should get.
    pub(super) fn use_keepers(&mut self, tx: &mut Tx, topics: Topics) -> Result<()> {
        let (fleet, now) = (&self.fleet, tx.now);
        self.depots.greet(tx, fleet);
        let keepers = self.depots.keepers(fleet, now);
        self.dispatcher.has_keeper = !keepers.is_empty();
        if keepers.is_empty() {
            return self.threads.carry(tx, fleet, &[], &[], false);
        }
        let members = fleet.active(now).map(|member| member.id);
        let away: Vec<_> =
            members.filter(|machine| depots::is_away(fleet, *machine, now)).collect();
        self.threads.carry(tx, fleet, &away, &keepers, topics.any(&[Topic::Presence]))?;
        if topics.any(&[Topic::Presence, Topic::Mail]) {
            custody::advance(tx, fleet, &keepers)?;
            keepers.into_iter().try_for_each(|keeper| depots::leave(tx, fleet, keeper))?;
        }
        Ok(())
    }
}
