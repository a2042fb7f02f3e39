//! How fast one machine may make this one store requests.

use std::{collections::BTreeMap, time::Duration};

use bedo_proto::{MachineId, Time, rights::Role};

use crate::fleet::Fleet;

const WINDOW: Duration = Duration::from_secs(60);
/// More than a machine can run.
const MEMBERS_REQUESTS: u32 = 60_000;
const GUESTS_REQUESTS: u32 = 600;

#[derive(Default)]
pub struct Pace(BTreeMap<MachineId, (Time, u32)>);

impl Pace {
    /// Counts one request, and says whether it is within the limit.
    pub fn admits(&mut self, fleet: &Fleet, asker: MachineId, now: Time) -> bool {
        let is_guest = fleet.members().get(asker).is_none_or(|member| member.role == Role::Guest);
        let (since, count) = self.0.entry(asker).or_default();
        if !(*since..*since + WINDOW).contains(&now) {
            (*since, *count) = (now, 0);
        }
        *count = count.saturating_add(1);
        asker == fleet.me || *count <= if is_guest { GUESTS_REQUESTS } else { MEMBERS_REQUESTS }
    }
}
