//! `bedo` with no command: how things stand on this machine, and what to do next.

use bedo_api::{
    Code, Error, Result,
    fleet::{GetBoard, Where},
    node::GetStatus,
};

use crate::session::{Session, Status};

type Advice = (&'static str, &'static str);

pub const INSTALL_HARNESS: Advice =
    ("bedo harness install claude", "let this machine run agents; `codex` works too");

pub fn run(session: &mut Session) -> Result<Status> {
    // The advice is for a person, so a script must name a command.
    if session.printer.json {
        return Err(Error::new(Code::Usage, "the command is incomplete", "see `bedo --help`"));
    }
    let (state, mut advice) = assess(session)?;
    advice.push(("bedo --help", "list every command"));
    let lines =
        String::from_iter(advice.iter().map(|(command, why)| format!("  {command:29}{why}\n")));
    session.show((), |()| format!("{state}\n\n{lines}"))?;
    // A script whose command came out empty must not take that for success.
    Ok(Status::USAGE)
}

fn assess(session: &mut Session) -> Result<(String, Vec<Advice>)> {
    if !session.home.has_fleet() {
        let state = "Bedo Mesh is a peer-to-peer fleet for AI coding agents. This machine is in no fleet yet.";
        let advice = vec![
            ("bedo demo", "watch a small fleet at work; it leaves nothing behind"),
            ("bedo init", "found a fleet on this machine"),
            ("bedo join KEY", "join a fleet, with a key from `bedo invite` on one of its machines"),
        ];
        return Ok((state.to_owned(), advice));
    }
    let status = match session.call(&GetStatus) {
        Err(error) if error.code == Code::NodeNotRunning => {
            let advice = vec![
                ("bedo up", "start it"),
                ("bedo service install", "have the system start it, now and whenever you log in"),
            ];
            return Ok((
                "This machine is in a fleet, but its node is not running.".to_owned(),
                advice,
            ));
        }
        status => status?,
    };
    let name = &status.machine.name;
    if status.machine.removed {
        let advice = vec![
            ("bedo join KEY --new-key", "come back, with a key from `bedo invite`"),
            ("bedo uninstall", "take bedo off this machine"),
        ];
        return Ok((format!("This machine, {name}, is no longer in its fleet."), advice));
    }
    let machines = session.call(&GetBoard(Where::default()))?.machines;
    let has_agents = machines.iter().any(|machine| !machine.harnesses.is_empty());
    let has_own_agents = !status.machine.harnesses.is_empty();
    let advice = [
        (status.cards > 0, ("bedo approvals", "see the cards that wait for your answer")),
        (!status.warnings.is_empty(), ("bedo doctor", "see what is wrong with this node")),
        (status.machines == 1, ("bedo invite --mine", "add another machine of yours")),
        (!has_agents, INSTALL_HARNESS),
        (
            has_agents && !has_own_agents,
            ("bedo bedos", "see the agents that you can `handoff` to or `chat` with"),
        ),
        (
            has_own_agents,
            ("bedo chat", "talk to this machine's Chief, which can hand work to others"),
        ),
        (status.machines > 1, ("bedo fleet", "see the machines and their Bedos")),
        (true, ("bedo web", "open the board and the threads in the browser")),
    ];
    let state = format!(
        "This machine is {name}. Machines online: {} of {}.",
        status.online, status.machines
    );
    Ok((state, advice.into_iter().filter(|(applies, _)| *applies).map(|(_, it)| it).collect()))
}
