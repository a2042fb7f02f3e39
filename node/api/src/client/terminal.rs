//! What a caller knows of its own terminal and agent, which the node cannot see.

use std::{env, path::PathBuf};

use bedo_proto::Name;
use bedo_sys::{identity, process};

use super::Client;
use crate::{
    Code, Error, Result,
    bedos::Bedo,
    inbox::{FindRegistered, Register, Spawn, Tmux, Unregister},
};

fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

/// The server at `socket`, or the one that tmux would choose, and the caller's own pane there.
fn tmux(socket: Option<PathBuf>) -> Tmux {
    // TMUX is the socket, the server's pid and a session's number.
    let own = variable("TMUX").and_then(|all| all.rsplitn(3, ',').last().map(PathBuf::from));
    let usual = || {
        let folder = variable("TMUX_TMPDIR").unwrap_or_else(|| "/tmp".to_owned());
        PathBuf::from(folder).join(format!("tmux-{}/default", process::user_id()))
    };
    let socket = socket.or(own.clone()).unwrap_or_else(usual);
    let target = variable("TMUX_PANE").filter(|_| own.as_ref() == Some(&socket));
    Tmux { socket: std::path::absolute(&socket).unwrap_or(socket), target }
}

/// The tmux pane that `target` names. An empty `target` means the caller's own pane.
pub fn pane(socket: Option<PathBuf>, target: &str) -> Result<Tmux> {
    match (tmux(socket), target.trim()) {
        (Tmux { target: None, .. }, "") => Err(Error::new(
            Code::Usage,
            "no pane was named, and this does not run in tmux",
            "name one, such as %3; `tmux list-panes -a` lists them",
        )),
        (_, "") if identity::is_shared() => Err(Error::new(
            Code::Usage,
            "this agent's sessions share one process, which cannot tell their panes apart",
            "name the pane with `bedo register ID --pane TARGET`, or start `codex --no-daemon`",
        )),
        (own, "") => Ok(own),
        (own, target) => Ok(Tmux { target: Some(target.to_owned()), ..own }),
    }
}

/// A request to spawn a worker in the caller's folder and with the caller's PATH.
pub fn worker(id: Name, socket: Option<PathBuf>) -> Result<Spawn> {
    Ok(Spawn {
        id,
        job: None,
        harness: None,
        model: None,
        profile: None,
        here: false,
        program: Vec::new(),
        tmux: tmux(socket),
        cwd: env::current_dir().map_err(|error| Error::io("find", ".".as_ref(), &error))?,
        path: variable("PATH").unwrap_or_default(),
    })
}

impl Client {
    pub fn bedo(&self) -> Option<&Name> {
        self.identity.bedo.as_ref()
    }

    /// Makes later calls act as the Bedo that the calling agent's process registered. Does nothing
    /// if this client already names a Bedo or runs in a task.
    pub fn recognise(&mut self) -> Result<()> {
        if self.identity.bedo.is_none()
            && !self.is_in_task()
            && !self.is_sandboxed
            && let Some(process) = identity::of_agent()
        {
            self.identity.bedo = self.call(&FindRegistered { process, surely_agent: false })?;
        }
        Ok(())
    }

    /// Registers a Bedo, and makes later calls act as it. If this client was acting as a Bedo that
    /// the node does not know, the call is repeated without that name.
    pub fn register(&mut self, register: &Register) -> Result<Bedo> {
        self.identity.bedo.take_if(|own| *own == register.id);
        let bedo = match self.call(register) {
            Err(error)
                if error.code == Code::UnknownRecipient && self.identity.bedo.take().is_some() =>
            {
                self.call(register)
            }
            first => first,
        }?;
        self.identity.bedo = Some(bedo.id.clone());
        Ok(bedo)
    }

    pub fn unregister(&mut self, id: Name) -> Result<Bedo> {
        let bedo = self.call(&Unregister(id))?;
        self.identity.bedo.take_if(|own| *own == bedo.id);
        Ok(bedo)
    }
}
