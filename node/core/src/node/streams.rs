//! Opening a stream to another machine, which may run a release without streams.

use bedo_api::Result;
use bedo_mesh::stream::{Stream, StreamError};
use bedo_proto::{MachineId, presence::Feature, stream::Purpose};

use super::Runtime;

pub enum Opened {
    Stream(Stream),
    /// The machine does not allow it, and says why.
    Refused(String),
    /// The machine has no such streams, or no room for another. It still answers calls.
    Unavailable,
    OutOfReach,
}

impl Runtime {
    pub async fn open(&self, peer: MachineId, purpose: Purpose) -> Result<Opened> {
        let has_streams =
            self.engine.run(move |node, _| Ok(node.fleet.has_feature(peer, Feature::Streams)));
        if !has_streams.await? {
            return Ok(Opened::Unavailable);
        }
        self.summon(peer).await;
        Ok(match self.mesh.open(peer, &purpose).await {
            Ok(stream) => Opened::Stream(stream),
            Err(StreamError::Refused(why)) => Opened::Refused(why),
            Err(StreamError::TooMany | StreamError::UnknownPurpose) => Opened::Unavailable,
            Err(_) => Opened::OutOfReach,
        })
    }
}
