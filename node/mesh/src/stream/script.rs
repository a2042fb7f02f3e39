//! One link's streams under any sequence of a peer's frames and their owners' calls, for the fuzzer.

use std::{
    collections::{BTreeMap, VecDeque},
    task::{Context, Poll, Waker},
    time::Instant,
};

use bedo_proto::stream::{INITIAL_CREDIT, MAX_STREAMS, Purpose, Reset, StreamFrame, StreamId};
use serde::{Deserialize, Serialize};
use tokio::io::ReadBuf;

use super::table::Table;

/// Sizes count in units of this many bytes, so that a short script can use up a stream's credit.
const UNIT: usize = 1500;

#[derive(Serialize, Deserialize)]
pub enum Act {
    Peer(StreamFrame),
    PeerSends(StreamId, u8),
    Open,
    Read(StreamId, u8),
    Write(StreamId, u8),
    Finish(StreamId),
    Drop(StreamId),
}

/// What the two ends have agreed on for one stream.
struct Account {
    unread: VecDeque<u8>,
    unsent: VecDeque<u8>,
    peers_credit: u64,
    own_credit: u64,
    is_reset: bool,
}

impl Default for Account {
    fn default() -> Self {
        let (unread, unsent) = Default::default();
        Self {
            unread,
            unsent,
            peers_credit: INITIAL_CREDIT,
            own_credit: INITIAL_CREDIT,
            is_reset: false,
        }
    }
}

/// Plays `acts` until the peer breaks the protocol, and gives the count of bytes that were read and sent.
///
/// # Panics
/// If bytes are changed or reordered, either side gets past its credit, or the peer past its number of streams.
pub fn play(acts: Vec<Act>) -> usize {
    let (now, context) = (Instant::now(), Context::from_waker(Waker::noop()));
    let (mut table, mut accounts) = (Table::new(true, now), BTreeMap::<StreamId, Account>::new());
    let mut moved = 0;
    for (number, act) in acts.into_iter().enumerate() {
        let bytes = |units: u8| vec![number as u8; usize::from(units) * UNIT];
        let mut frame = None;
        match act {
            Act::Peer(given) => frame = Some(given),
            Act::PeerSends(id, units) => frame = Some(StreamFrame::Data(id, bytes(units))),
            Act::Open => {
                accounts.extend(table.open(&Purpose::Call).map(|id| (id, Account::default())))
            }
            Act::Read(id, units) => {
                let mut room = bytes(units);
                let mut read = ReadBuf::new(&mut room);
                _ = table.poll_read(id, &context, &mut read);
                moved += take(accounts.get_mut(&id).map(|it| &mut it.unread), read.filled());
            }
            Act::Write(id, units) => {
                if let Poll::Ready(Ok(count)) = table.poll_write(id, &context, &bytes(units)) {
                    accounts.entry(id).or_default().unsent.extend(&bytes(units)[..count]);
                }
            }
            Act::Finish(id) => _ = table.poll_finish(id, &context),
            Act::Drop(id) => {
                table.remove(id, Reset::Dropped);
                accounts.remove(&id);
            }
        }
        if let Some(frame) = frame {
            let Ok(opened) = table.receive(frame.clone(), now) else { break };
            if let Some((id, _)) = opened {
                table.accept(id);
                accounts.insert(id, Account::default());
            }
            book_received(&mut accounts, frame);
        }
        while let Poll::Ready(frame) = table.poll_frame(&context, now) {
            moved += book_sent(&mut accounts, frame);
        }
        assert!(accounts.keys().filter(|id| id.0 % 2 == 1).count() <= MAX_STREAMS);
    }
    moved
}

fn book_received(accounts: &mut BTreeMap<StreamId, Account>, frame: StreamFrame) {
    let (StreamFrame::Data(id, _) | StreamFrame::Credit(id, _) | StreamFrame::Reset(id, _)) = frame
    else {
        return;
    };
    let Some(account) = accounts.get_mut(&id).filter(|account| !account.is_reset) else { return };
    match frame {
        StreamFrame::Data(_, bytes) => {
            account.peers_credit = spend(account.peers_credit, &bytes);
            account.unread.extend(bytes);
        }
        StreamFrame::Credit(_, more) => {
            account.own_credit = account.own_credit.saturating_add(more)
        }
        _ => account.is_reset = true,
    }
}

fn book_sent(accounts: &mut BTreeMap<StreamId, Account>, frame: StreamFrame) -> usize {
    match frame {
        StreamFrame::Data(id, bytes) => {
            let account = accounts.get_mut(&id).expect("a stream that was dropped sends nothing");
            account.own_credit = spend(account.own_credit, &bytes);
            take(Some(&mut account.unsent), &bytes)
        }
        StreamFrame::Credit(id, more) => {
            accounts.entry(id).and_modify(|account| account.peers_credit += more);
            0
        }
        _ => 0,
    }
}

fn spend(credit: u64, bytes: &[u8]) -> u64 {
    credit.checked_sub(bytes.len() as u64).expect("nobody sends more than their credit")
}

/// Takes `bytes` off the front of `queue`, where they must be.
fn take(queue: Option<&mut VecDeque<u8>>, bytes: &[u8]) -> usize {
    let expected = queue.map(|queue| Vec::from_iter(queue.drain(..bytes.len())));
    assert!(expected.unwrap_or_default() == bytes, "a stream changed its bytes");
    bytes.len()
}
