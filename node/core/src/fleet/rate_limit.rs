//! How fast one machine may make this one store its records.

use std::{collections::BTreeMap, time::Duration};

use bedo_proto::{MachineId, Record, Time};

const WINDOW: Duration = Duration::from_secs(60);
/// A member's records in one window. This is more requests than a machine can run.
const MEMBERS_RECORDS: usize = 60_000;
const GUESTS_RECORDS: usize = 600;
/// A record counts once, plus once for every this many bytes. So a guest gets about 20 MB a minute.
const BYTES_PER_RECORD: usize = 32 << 10;

/// Counts one kind of traffic, for each machine.
#[derive(Default)]
pub struct RateLimit(BTreeMap<MachineId, Window>);

#[derive(Default)]
struct Window {
    since: Time,
    records: usize,
}

impl RateLimit {
    /// Says whether `machine` is still within its limit, and if so counts `record` against it. The
    /// last record may overshoot, so that none is too large ever to pass.
    pub fn admits(
        &mut self,
        machine: MachineId,
        is_guest: bool,
        record: &Record,
        now: Time,
    ) -> bool {
        let window = self.0.entry(machine).or_default();
        if !(window.since..window.since + WINDOW).contains(&now) {
            *window = Window { since: now, records: 0 };
        }
        let has_room = window.records < if is_guest { GUESTS_RECORDS } else { MEMBERS_RECORDS };
        if has_room {
            window.records += 1 + record.bytes().len() / BYTES_PER_RECORD;
        }
        has_room
    }
}
