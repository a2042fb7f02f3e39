//! `forward`, and the shared port of a workspace.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use super::*;

/// Answers each connection only at the end of its input, with that in capitals. So it works only with half-close.
fn serve(listener: TcpListener) -> u16 {
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            thread::spawn(move || {
                let mut asked = Vec::new();
                socket
                    .read_to_end(&mut asked)
                    .and_then(|_| socket.write_all(&asked.to_ascii_uppercase()))
            });
        }
    });
    port
}

fn server() -> u16 {
    serve(TcpListener::bind("127.0.0.1:0").unwrap())
}

fn connect(port: u16) -> io::Result<TcpStream> {
    let socket = TcpStream::connect(("127.0.0.1", port))?;
    socket.set_read_timeout(Some(PATIENCE)).map(|()| socket)
}

fn ask(mut socket: TcpStream, words: &str) -> io::Result<String> {
    socket.write_all(words.as_bytes())?;
    socket.shutdown(Shutdown::Write)?;
    io::read_to_string(socket)
}

fn port_in(value: &Value) -> u16 {
    value.as_u64().unwrap().try_into().unwrap()
}

/// The command, and the port on which it listens.
fn forward(from: &Machine, to: &str, port: u16) -> (Running, u16) {
    let mut forwarding = from.spawn(&format!("--json forward {to} 0:{port}"));
    assert_eq!(forwarding.json(), json!({ "event": "ready" }));
    let local = port_in(&forwarding.json()["local"]);
    (forwarding, local)
}

#[test]
fn many_connections_pass_at_once_with_half_close() {
    let [a, _b] = fleet(["a", "b"]);
    let (forwarding, local) = forward(&a, "b", server());
    let sockets = Vec::from_iter((0..150).map(|_| connect(local).unwrap()));
    for (number, socket) in sockets.into_iter().enumerate().rev() {
        let words = format!("n{number} ").repeat(if number == 7 { 3_000_000 } else { 1 });
        assert!(ask(socket, &words).unwrap() == words.to_uppercase(), "connection {number}");
    }
    drop(forwarding);
    a.until_state(&text(&a.task_of("forward")["id"]), "completed");
}

#[test]
fn stdio_is_one_connection() {
    let [a, _b] = fleet(["a", "b"]);
    let ran = a.feed(&format!("forward b --stdio {}", server()), b"plum\0");
    assert_eq!((ran.status, ran.text().as_str(), ran.stderr.as_str()), (0, "PLUM\0", ""));
}

#[test]
fn a_forward_keeps_its_port_through_a_restart_of_either_node() {
    let [mut a, mut b] = fleet(["a", "b"]);
    let (mut forwarding, local) = forward(&a, "b", server());
    for end in [Machine::stop, Machine::kill] {
        end(&mut b);
        b.start();
        meet(&[&a, &b]);
        assert_eq!(ask(connect(local).unwrap(), "again").unwrap(), "AGAIN");
    }
    a.kill();
    a.start();
    assert_eq!(forwarding.json()["event"], "ready");
    assert_eq!(ask(connect(local).unwrap(), "again").unwrap(), "AGAIN");
}

#[test]
fn a_closed_port_a_port_in_use_and_the_nodes_own_ports_are_named_with_their_machine() {
    let [a, b] = fleet(["laptop", "gpu"]);
    let (mut forwarding, local) = forward(&a, "gpu", 1);
    assert!(connect(local).and_then(|socket| ask(socket, "anybody?")).is_err());
    assert_eq!(forwarding.json()["error"]["message"], "nothing listens on port 1 of gpu");
    assert!(a.refused("forward gpu --stdio 1", "PORT_CLOSED").contains("start the server on gpu"));
    assert!(a.refused(&format!("forward gpu {local}:1"), "PORT_IN_USE").contains("laptop"));
    a.refused("forward gpu example.org:80", "USAGE");

    let page = text(&b.ok("web --no-open")["url"]);
    let mesh = b.ok("status")["addresses"].to_string();
    for address in [page, mesh] {
        let port = String::from_iter(
            address.split("127.0.0.1:").nth(1).unwrap().chars().take_while(char::is_ascii_digit),
        );
        assert!(
            a.refused(&format!("forward gpu --stdio {port}"), "FORBIDDEN")
                .contains("the node's own")
        );
    }
}

#[test]
fn a_grant_reaches_its_port_and_no_other_until_it_is_revoked() {
    let [host, guest] = fleet(["host", "guest --role guest"]);
    let (allowed, other) = (server(), server());
    host.grant(&guest, "--allow exec");
    guest.refused(&format!("forward host 0:{allowed}"), "FORBIDDEN");
    let grant = host.grant(&guest, &format!("--allow forward --port {allowed}"));
    guest.refused(&format!("forward host 0:{allowed} 0:{other}"), "FORBIDDEN");

    let (forwarding, local) = forward(&guest, "host", allowed);
    let mut open = connect(local).unwrap();
    assert_eq!(ask(connect(local).unwrap(), "in").unwrap(), "IN");
    let sideways = json!({ "task": guest.task_of("forward")["id"], "channel": { "port": other } });
    assert_eq!(guest.call("task.connect", sideways)["error"]["code"], "FORBIDDEN");

    host.ok(&format!("grant revoke {grant}"));
    assert_eq!(open.read(&mut [0]).unwrap_err().kind(), io::ErrorKind::ConnectionReset);
    assert!(forwarding.finish(b"").refusal("FORBIDDEN").contains("revoked"));
}

#[test]
fn a_members_forward_waits_for_a_card() {
    let [host, member] = fleet(["host", "member"]);
    let port = server();
    let asking = member.spawn(&format!("forward host --stdio {port}"));
    assert_eq!(host.approve_next()["needs"], "forward");
    assert_eq!(asking.finish(b"hi").text(), "HI");
}

#[test]
fn a_bedo_shares_its_workspaces_port_with_the_people_of_its_thread_only() {
    let [host, member, stranger] = fleet(["host", "member", "stranger"]);
    let host = host.with_agent("dev");
    host.repo("app").commit("touch notes");
    host.ok("project add app app");
    let thread = host.id("thread new Site --with @dev --with member");
    host.ok(&format!(
        "handoff --thread {thread} --to @dev --project app --worktree --wait 'say hi'"
    ));
    let port = port_in(&host.ok("workspaces")["workspaces"][0]["port"]);
    serve(TcpListener::bind(("127.0.0.1", port)).unwrap());
    host.reach(&member);
    let open = format!("workspace open {thread} --no-open");
    member.refused(&open, "NOT_FOUND");

    host.until_state(
        &host.tell(
            &thread,
            r#"@dev
tool bedos_share_port {"title": "The new page"}"#,
        ),
        "completed",
    );
    member.until(&format!("read {thread} --all"), |data| {
        data.to_string().contains("The new page. Open it with")
    });
    let local = port_in(&member.ok(&open)["port"]);
    assert_eq!(ask(connect(local).unwrap(), "page").unwrap(), "PAGE");
    assert_eq!(member.ok(&open)["port"], local);
    assert_eq!(stranger.run(&open).status, 1);

    host.ok(&format!("workspace unshare {thread}"));
    member.until_state(&text(&member.task_of("forward")["id"]), "cancelled");
    member.refused(&open, "NOT_FOUND");
}
