//! Reservations: a claim on some paths of a repository, for a while.
//!
//! Each machine lists its own in its profile. Who holds what follows from all the lists alone, so
//! machines that have heard the same profiles agree.

use std::{collections::BTreeSet, fmt, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use crate::{Digest, MachineId, Name, Short, Time};

pub const MIN_TTL: Duration = Duration::from_secs(5 * 60);
pub const MAX_TTL: Duration = Duration::from_secs(24 * 3600);
/// The most reservations that one machine lists, so that its profile fits in one record.
pub const MAX_RESERVATIONS: usize = 256;
const MAX_SCOPE: usize = 256;
/// Bytes of a reference to the work, such as a ticket's number.
pub const MAX_WORK: usize = 128;

#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a path or a glob of at most {MAX_SCOPE} bytes inside the repository")]
pub struct BadScope(String);

/// Paths from the top of a repository. `*` and `?` stay within one name and `**` does not. All else
/// is literal, brackets too, and a path with no wildcard also covers what is below it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Scope(String);

impl TryFrom<String> for Scope {
    type Error = BadScope;

    fn try_from(text: String) -> Result<Self, BadScope> {
        let is_odd = |name: &str| ["", ".", ".."].contains(&name);
        if text.len() > MAX_SCOPE || text.split('/').any(is_odd) {
            Err(BadScope(text.chars().take(MAX_SCOPE).collect()))
        } else {
            Ok(Self(text))
        }
    }
}

impl fmt::Display for Scope {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

impl Scope {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// Whether some path could be in both.
    pub fn overlaps(&self, other: &Scope) -> bool {
        overlap(&self.0, &other.0)
    }

    /// As [`Scope::overlaps`], for a file whose name may be of any length.
    pub fn covers(&self, file: &str) -> bool {
        overlap(&self.0, file)
    }
}

fn overlap(one: &str, other: &str) -> bool {
    let is_above = |folder: &str, inner: &str| {
        inner.strip_prefix(folder).is_some_and(|rest| rest.starts_with('/'))
            && !folder.contains(['*', '?'])
    };
    let names = |path: &str| path.split('/').map(|name| name.chars().collect()).collect();
    let [first, second]: [Vec<Vec<char>>; 2] = [one, other].map(names);
    let names_meet = |one: &Vec<char>, other: &Vec<char>| {
        meet(one, other, |c| *c == '*', |a, b| a == b || *a == '?' || *b == '?')
    };
    is_above(one, other)
        || is_above(other, one)
        || meet(&first, &second, |name| *name == ['*', '*'], names_meet)
}

/// Whether two patterns match a common sequence. A star stands for any run of elements.
fn meet<T>(
    one: &[T],
    other: &[T],
    is_star: impl Fn(&T) -> bool,
    fits: impl Fn(&T, &T) -> bool,
) -> bool {
    // `row[j]` says whether `one[i..]` meets `other[j..]`, and `below` the same for `i + 1`.
    let mut below = vec![false; other.len() + 2];
    for i in (0..=one.len()).rev() {
        let mut row = vec![false; other.len() + 2];
        for j in (0..=other.len()).rev() {
            row[j] = match (one.get(i), other.get(j)) {
                (None, None) => true,
                (a, b) if a.is_some_and(&is_star) || b.is_some_and(&is_star) => {
                    below[j] || row[j + 1]
                }
                (Some(a), Some(b)) => below[j + 1] && fits(a, b),
                _ => false,
            };
        }
        below = row;
    }
    below[0]
}

/// What all clones of a repository share, whatever their folders are called.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repository {
    /// For people.
    pub name: Short<64>,
    /// Of its first commit and of its origin's address. A clone may lack one.
    #[serde(deserialize_with = "at_most_two")]
    pub keys: BTreeSet<Digest>,
}

fn at_most_two<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeSet<Digest>, D::Error> {
    Ok(BTreeSet::deserialize(deserializer)?.into_iter().take(2).collect())
}

impl Repository {
    pub fn is(&self, other: &Repository) -> bool {
        !self.keys.is_disjoint(&other.keys)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Reservation {
    pub repository: Repository,
    pub scope: Scope,
    /// The Bedo that holds the reservation. `None` means the machine's person.
    pub bedo: Option<Name>,
    pub work: Option<Short<MAX_WORK>>,
    /// When the reservation was first made. A renewal keeps this date, and so keeps its priority.
    pub since: Time,
    pub until: Time,
}

/// A reservation, and the machine that lists it.
#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    pub machine: MachineId,
    pub reservation: Reservation,
}

impl Claim {
    pub fn is_live(&self, now: Time) -> bool {
        now < self.reservation.until
    }

    pub fn has_holder_of(&self, other: &Claim) -> bool {
        (self.machine, &self.reservation.bedo) == (other.machine, &other.reservation.bedo)
    }

    pub fn collides_with(&self, other: &Claim) -> bool {
        let (one, two) = (&self.reservation, &other.reservation);
        !self.has_holder_of(other)
            && one.repository.is(&two.repository)
            && one.scope.overlaps(&two.scope)
    }
}

pub struct Settled {
    /// The claims that stand, including expired ones. No two of them collide.
    pub held: Vec<Claim>,
    /// Each losing claim, with the index in `held` of the claim that beat it.
    pub lost: Vec<(Claim, usize)>,
}

/// A live claim beats an expired one, and otherwise the earlier wins.
pub fn settle(mut claims: Vec<Claim>, now: Time) -> Settled {
    claims.sort_by_cached_key(|claim| {
        let Reservation { since, bedo, scope, .. } = claim.reservation.clone();
        (!claim.is_live(now), since, claim.machine, bedo, scope)
    });
    let mut settled = Settled { held: Vec::new(), lost: Vec::new() };
    for claim in claims {
        match settled.held.iter().position(|held| held.collides_with(&claim)) {
            Some(winner) => settled.lost.push((claim, winner)),
            None => settled.held.push(claim),
        }
    }
    settled
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn scopes_overlap_when_a_path_could_be_in_both() {
        for (one, other, expected) in [
            ("src/auth/**", "src/auth/a.rs", true),
            ("src/auth", "src/auth/deep/a.rs", true),
            ("src/auth", "src/author.rs", false),
            ("src/*.rs", "src/auth/a.rs", false),
            ("src/**/*.rs", "src/a.rs", true),
            ("**/*.rs", "docs/a.md", false),
            ("**/*.rs", "docs/**", true),
            ("src/a*", "src/*b", true),
            ("src/*.rs", "src/*.md", false),
            ("a?c", "a*d", false),
            ("app/[id]/page.tsx", "app/i/page.tsx", false),
            ("app/[id]/**", "app/[id]/page.tsx", true),
            ("**", "ünï", true),
        ] {
            assert_eq!([overlap(one, other), overlap(other, one)], [expected; 2], "{one} {other}");
        }
    }

    fn claim() -> impl Strategy<Value = Claim> {
        (0..3_u8, "[ab*](/[ab*])?", 0..4_i64, 0..4_i64).prop_map(
            |(machine, scope, since, until)| {
                let repository =
                    Repository { name: Short::default(), keys: [Digest::default()].into() };
                let (scope, since, until) = (Scope(scope), Time(since), Time(until));
                let reservation =
                    Reservation { repository, scope, bedo: None, work: None, since, until };
                Claim { machine: MachineId([machine; 32]), reservation }
            },
        )
    }

    proptest! {
        #[test]
        fn no_two_holders_collide_and_the_order_of_hearing_does_not_matter(
            mut claims in prop::collection::vec(claim(), 0..8),
        ) {
            let holders = |claims: &[Claim]| -> Vec<_> {
                let held = settle(claims.to_vec(), Time(1)).held;
                assert!(held.iter().all(|one| held.iter().all(|other| !one.collides_with(other))));
                held.into_iter().map(|claim| (claim.machine, claim.reservation.scope)).collect()
            };
            let first = holders(&claims);
            claims.reverse();
            prop_assert_eq!(first, holders(&claims));
        }
    }
}
