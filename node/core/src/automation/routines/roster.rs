//! The routines that the roster file declares.

use std::collections::BTreeSet;

use bedo_api::{Result, config::roster::Declared};
use bedo_proto::{Name, sandbox::Isolation, task};

use super::{Routine, drop_orphans, key, put};
use crate::engine::Tx;

/// Takes up the roster's routines, and drops those whose declaration or Bedo has gone.
pub fn declare(tx: &mut Tx, roster: &[Declared]) -> Result<()> {
    let mut wanted: Vec<(&Name, &task::Routine)> = roster
        .iter()
        .flat_map(|bedo| bedo.routines.iter().map(move |terms| (&bedo.id, terms)))
        .collect();
    for routine in Routine::all(tx.db)?.iter().filter(|routine| routine.declared) {
        match wanted.iter().position(|(bedo, terms)| {
            **bedo == routine.bedo && key(&terms.label) == key(&routine.terms.label)
        }) {
            None => routine.delete(tx)?,
            Some(at) if *wanted[at].1 == routine.terms => _ = wanted.remove(at),
            Some(_) => {}
        }
    }
    wanted.into_iter().try_for_each(|(bedo, terms)| {
        put(tx, bedo, terms.clone(), BTreeSet::new(), true, Isolation::None).map(drop)
    })?;
    drop_orphans(tx)
}
