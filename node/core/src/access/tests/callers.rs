use bedo_api::{
    Code, Identity, Need, Result,
    node::Authorize,
    rights::{GetAudit, ListCards, ShowCard},
};
use bedo_proto::{Name, rights::Right};
use bedo_sys::ancestry::Ancestor;

use super::*;
use crate::{
    access::{Caller, Connection, Credentials},
    agents::inbox::registry::{self, Process},
    tasks::Run,
    testing::id,
};

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// A caller that claims no identity and has these ancestors, nearest first. A process whose name
/// ends in `tty` leads a terminal's session.
fn below(processes: &[&str]) -> Credentials {
    let ancestor = |identity: &&str| Ancestor {
        pid: 0,
        identity: (*identity).to_owned(),
        leads_terminal: identity.ends_with("tty"),
    };
    let connection = Connection::Process(processes.iter().map(ancestor).collect());
    Credentials { identity: Identity::default(), connection }
}

fn naming(bedo: &str, credentials: Credentials) -> Credentials {
    Credentials {
        identity: Identity { bedo: Some(name(bedo)), ..credentials.identity },
        ..credentials
    }
}

fn with_token(token: &str) -> Credentials {
    let identity = Identity { session: Some(token.to_owned()), ..Identity::default() };
    Credentials { identity, ..below(&["shell"]) }
}

fn in_task(token: &str) -> Credentials {
    Credentials {
        identity: Identity::default(),
        connection: Connection::Task { session: token.to_owned() },
    }
}

impl TestNode {
    fn admit(&mut self, credentials: Credentials, need: Need) -> Result<Caller, Code> {
        self.step(move |node, tx| Caller::admit(node, tx, &credentials, need))
            .map_err(|error| error.code)
    }

    fn who(&mut self, credentials: Credentials) -> Caller {
        self.admit(credentials, Need::Anyone).unwrap()
    }

    fn register(&mut self, id: &str, process: &str, uses_tools: bool) {
        let (id, process) = (name(id), Process { identity: process.to_owned(), uses_tools });
        self.step(move |_, tx| registry::register(tx, &id, None, None, Some(process))).unwrap();
    }

    /// Starts a command for `asker`, and gives its id and its token.
    fn start_task(&mut self, asker: u8) -> (TaskId, String) {
        let task = self.request(asker, &command("true"));
        let run = self.step(move |_, tx| Run::load(tx.db, task)).unwrap();
        (task, run.unwrap().phase.session().unwrap().clone())
    }
}

#[test]
fn a_process_below_nothing_that_the_node_knows_is_the_operator() {
    let mut node = node();
    node.register("dev", "agent", true);
    node.register("ci", "script", false);
    for credentials in [below(&["shell"]), below(&["script"]), with_token("of-another-node")] {
        assert_eq!(node.admit(credentials, Need::Approver), Ok(Caller::Operator));
    }
}

#[test]
fn what_a_caller_says_of_itself_can_only_lower_it() {
    let mut node = node();
    let mcp =
        Credentials { identity: Identity { agent: true, ..Identity::default() }, ..below(&[]) };
    for credentials in [mcp, naming("chief", below(&[])), naming("chief.m4", below(&[]))] {
        assert_eq!(node.admit(credentials, Need::Operator), Err(Code::AgentForbidden));
    }
    let stranger = naming("nobody", below(&[]));
    assert_eq!(node.admit(stranger, Need::Anyone), Err(Code::UnknownRecipient));
}

#[test]
fn a_task_is_known_by_its_token_or_its_processes_and_only_while_it_runs() {
    let mut node = node();
    let (_, token) = node.start_task(ADMIN);
    for credentials in [with_token(&token), in_task(&token)] {
        assert_eq!(node.who(credentials.clone()).cause().behalf, [id(ADMIN)].into());
        assert_eq!(node.admit(credentials, Need::Operator), Err(Code::AgentForbidden));
    }
    let ended = in_task(&format!("{token}-ended"));
    assert_eq!(node.admit(ended, Need::Anyone), Err(Code::AgentForbidden));
}

#[test]
fn a_task_gains_nothing_from_the_token_of_another() {
    let mut node = node();
    let [(_, own), (_, other)] = [ADMIN, OWNER].map(|asker| node.start_task(asker));
    let credentials = Credentials { connection: in_task(&own).connection, ..with_token(&other) };
    assert_eq!(node.who(credentials).cause().behalf, [id(ADMIN)].into());
}

#[test]
fn a_task_has_only_the_rights_of_its_asker() {
    let mut node = node();
    node.configure(|config| config.rights.admin = [Right::Exec].into());
    let (_, token) = node.start_task(ADMIN);
    let verdict = |node: &mut TestNode, need| {
        node.call_as(in_task(&token), &Authorize(need)).map_err(|error| error.code)
    };
    assert_eq!(verdict(&mut node, Need::Holds(Right::Exec)), Ok(()));
    assert_eq!(verdict(&mut node, Need::Reads(Right::Configure)), Err(Code::Forbidden));

    node.configure(|config| config.callers.open_reads = true);
    assert_eq!(verdict(&mut node, Need::Reads(Right::Configure)), Ok(()));
    assert_eq!(verdict(&mut node, Need::Holds(Right::Configure)), Err(Code::Forbidden));
}

#[test]
fn a_command_acts_as_the_nearest_agent_above_it() {
    let mut node = node();
    node.register("outer", "first", true);
    node.register("inner", "second", true);
    for (processes, bedo) in
        [(["sh", "second", "first"], "inner"), (["sh", "make", "first"], "outer")]
    {
        assert_eq!(node.who(below(&processes)).cause().bedo, Some(name(bedo)));
        assert_eq!(node.admit(below(&processes), Need::Operator), Err(Code::AgentForbidden));
    }
}

#[test]
fn a_trusted_agent_is_the_operator_except_for_cards() {
    let mut node = node();
    node.register("dev", "agent", true);
    node.configure(|config| config.callers.trust_terminal_agents = true);
    assert_eq!(node.admit(below(&["agent"]), Need::Operator), Ok(Caller::Operator));
    assert_eq!(node.admit(below(&["agent"]), Need::Approver), Err(Code::AgentForbidden));
}

#[test]
fn a_caller_that_cannot_be_looked_up_is_refused_unless_the_settings_trust_it() {
    let mut node = node();
    let connection = Connection::Unknown { reason: "it has gone".to_owned() };
    let unknown = Credentials { identity: Identity::default(), connection };
    assert_eq!(node.admit(unknown.clone(), Need::Anyone), Err(Code::Forbidden));
    node.configure(|config| config.callers.trust_unknown = true);
    assert_eq!(node.admit(unknown.clone(), Need::Operator), Ok(Caller::Operator));
    assert_eq!(node.admit(naming("chief", unknown), Need::Operator), Err(Code::AgentForbidden));
}

#[test]
fn a_caller_is_refused_if_the_registered_agents_cannot_be_read() {
    let mut node = node();
    let lookup = node.step(|node, tx| {
        tx.db.batch("DROP TABLE registered")?;
        Caller::admit(node, tx, &below(&["shell"]), Need::Anyone)
    });
    assert!(lookup.unwrap_err().message.contains("cannot tell who is calling"));
}

#[test]
fn the_agent_behind_the_tools_is_never_beyond_their_terminal() {
    let mut node = node();
    let tools = Credentials {
        identity: Identity { agent: true, ..Identity::default() },
        ..below(&["mcp", "agent", "shell on a tty", "tmux"])
    };
    let caller = node.who(tools);
    assert!(caller.is_tool_of("agent"));
    assert!(!caller.is_tool_of("tmux") && !caller.is_tool_of("elsewhere"));
    assert!(!node.who(naming("chief", below(&["agent"]))).is_tool_of("agent"));
}

#[test]
fn a_task_sees_no_card_or_audit_entry_of_another_machines_work() {
    let mut node = node();
    let card = cards::raise(&mut node, "make secret");
    let (task, token) = node.start_task(ADMIN);
    assert!(node.call_as(in_task(&token), &ListCards { all: true }).unwrap().cards.is_empty());
    let shown = node.call_as(in_task(&token), &ShowCard(card.id));
    assert_eq!(shown.unwrap_err().code, Code::InvalidInput);
    let audit = node.call_as(in_task(&token), &GetAudit { last: 10 }).unwrap().entries;
    assert_eq!(Vec::from_iter(audit.iter().map(|entry| entry.task)), [task]);

    node.configure(|config| config.callers.open_reads = true);
    assert_eq!(node.call_as(in_task(&token), &ShowCard(card.id)).unwrap().id, card.id);
}
