//! The check for commands that work on the home's files themselves, such as `backup`.
//!
//! It runs in the command's own process. A running node decides. Without one no task runs, and the
//! store says which agents may still be running in terminals.

use std::{sync::mpsc, thread, time::Duration};

use bedo_api::{
    Code, Error, Identity, Need, Result,
    client::Client,
    config::{Config, Home},
    node::Authorize,
};
use bedo_sys::ancestry::{self, Ancestor};

use super::{
    identify::{agents_above, own_token, refuse_unknown},
    needs::not_the_operator,
};
use crate::{agents::inbox::registry::Agent, store::Db};

/// Far longer than a busy node takes to answer.
const PATIENCE: Duration = Duration::from_secs(10);

/// Refuses unless this process, which claims `identity`, meets `need` on the node of `home`.
pub fn authorize(home: &Home, identity: &Identity, need: Need) -> Result<()> {
    let Err(error) = ask_node(home, identity, need) else { return Ok(()) };
    let needs_operator = matches!(need, Need::Operator | Need::Approver);
    match error.code {
        Code::NoFleet => Ok(()),
        // A node of an earlier release answers with `Usage`, since it lacks the operation.
        Code::NodeNotRunning | Code::NodeStopped | Code::Usage if needs_operator => {
            require_operator(home, identity, need)
        }
        // Only a node knows for whom an agent works, and the log must stay readable when it hangs.
        Code::NodeNotRunning | Code::NodeStopped | Code::Usage | Code::Timeout
            if !needs_operator =>
        {
            Ok(())
        }
        _ => Err(error),
    }
}

fn ask_node(home: &Home, identity: &Identity, need: Need) -> Result<()> {
    let mut node = Client::connect(home, identity.clone())?;
    let (tell, told) = mpsc::channel();
    thread::spawn(move || tell.send(node.call(&Authorize(need))));
    told.recv_timeout(PATIENCE).unwrap_or_else(|_| {
        let hint = "its process id is in node.lock in the home: resume or end that, and try again";
        Err(Error::new(Code::Timeout, "the node runs, but does not answer", hint))
    })
}

fn require_operator(home: &Home, identity: &Identity, need: Need) -> Result<()> {
    let is_task = match home.read_key() {
        Ok(key) => own_token(identity, key.id()).is_some(),
        Err(_) => identity.session.is_some(),
    };
    if is_task || identity.bedo.is_some() {
        return Err(not_the_operator(None));
    }
    // The defaults trust the least, so they stand in for settings that cannot be read.
    let config = Config::load(home).unwrap_or_default();
    let ancestry = match ancestry::of(std::process::id()) {
        Ok(ancestry) => ancestry,
        Err(error) => return refuse_unknown(&config, &error.to_string()),
    };
    let above = match stored_agents_above(home, &config, &ancestry, need) {
        Err(_) if config.callers.trust_unknown => Vec::new(),
        above => above?,
    };
    match above.first() {
        Some(agent) => Err(not_the_operator(Some(&agent.id))),
        None => Ok(()),
    }
}

fn stored_agents_above(
    home: &Home,
    config: &Config,
    ancestry: &[Ancestor],
    need: Need,
) -> Result<Vec<Agent>> {
    if !home.store().exists() {
        return Ok(Vec::new());
    }
    let db = Db::read_only(&home.store())?;
    // No agent could register with a store of format 1.
    if db.number("SELECT count(*) FROM sqlite_schema WHERE name = 'registered'", &[])? == 0 {
        return Ok(Vec::new());
    }
    agents_above(&db, config, ancestry, need)
}
