//! Working out which changes another machine lacks, by heads and hashes.
//!
//! Each machine numbers a thread's changes from 1 as they arrive, which puts every change after
//! its parents. The asker names a few changes that it has; the other side finds the first one it
//! cannot have, and sends its log from there in pages.

use std::collections::{BTreeMap, BTreeSet};

use bedo_proto::RecordId;

/// A change's place in the graph and in this machine's log.
#[derive(Clone, Debug)]
pub struct Node {
    pub number: i64,
    pub parents: BTreeSet<RecordId>,
}

/// The numbers of the changes that an asker lists besides its heads, for a log of `count` changes.
/// The gaps double, so a peer that lacks the newest still knows a change close to where the two
/// logs diverged.
pub fn landmarks(count: i64) -> impl Iterator<Item = i64> {
    let gaps = std::iter::successors(Some(1), |gap: &i64| gap.checked_mul(2));
    gaps.map(move |gap| count - gap).take_while(|number| *number > 0)
}

/// The lowest number among the changes that are neither in `have` nor ancestors of one. The work
/// follows the distance between the two machines, not the length of the thread.
pub fn first_missing<E>(
    heads: &BTreeSet<RecordId>,
    have: &[RecordId],
    mut find: impl FnMut(RecordId) -> Result<Option<Node>, E>,
) -> Result<Option<i64>, E> {
    let mut walk = Walk::default();
    for id in have {
        walk.reach(find(*id)?, true);
    }
    if walk.frontier.is_empty() {
        return Ok((!heads.is_empty()).then_some(1));
    }
    for id in heads {
        walk.reach(find(*id)?, false);
    }
    let mut first = None;
    while walk.missing > 0
        && let Some((number, (parents, held))) = walk.frontier.pop_last()
    {
        if !held {
            walk.missing -= 1;
            first = Some(number);
        }
        for parent in parents {
            walk.reach(find(parent)?, held);
        }
    }
    Ok(first)
}

/// A walk from new to old, so that a change is visited after all of its children.
#[derive(Default)]
struct Walk {
    /// By number: a change's parents, and whether the peer is known to hold it.
    frontier: BTreeMap<i64, (BTreeSet<RecordId>, bool)>,
    missing: usize,
}

impl Walk {
    fn reach(&mut self, node: Option<Node>, held: bool) {
        let Some(node) = node else { return };
        let (_, known_held) = self.frontier.entry(node.number).or_insert_with(|| {
            self.missing += 1;
            (node.parents, false)
        });
        if held && !*known_held {
            *known_held = true;
            self.missing -= 1;
        }
    }
}
