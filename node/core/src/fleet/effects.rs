//! What the fleet asks of the mesh.

use std::sync::{Arc, atomic::Ordering};

use bedo_mesh::{LinkPlan, Routes};
use bedo_proto::{MachineId, wire::Frame};

use crate::{engine::Effect, node::Runtime};

pub struct SendFrame {
    pub to: MachineId,
    pub frame: Frame,
}

impl Effect for SendFrame {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.mesh.send(self.to, &self.frame);
    }
}

/// The machines to keep links with.
impl Effect for LinkPlan {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.membership.fetch_add(1, Ordering::Release);
        runtime.mesh.follow(*self);
    }
}

impl Effect for Routes {
    fn release(self: Box<Self>, runtime: &Arc<Runtime>) {
        runtime.mesh.route(*self);
    }
}
