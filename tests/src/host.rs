//! Further roles of this program, by which a test runs commands below a process of its choosing.
//!
//! | Arguments | Role |
//! | --- | --- |
//! | `--host SOCKET LIFELINE` | Starts the commands that come to SOCKET, until the pipe LIFELINE closes |
//! | `--below SOCKET PROGRAM...` | Has that host run a program with this process's streams, variables and folder |
//! | `--call SOCKET` | Sends each line of stdin to a node's socket, and prints the answer |
//! | `--call-and-leave SOCKET` | The same, but the process that connected ends and its child goes on |

use std::{
    env, fs,
    io::{self, BufRead, BufReader, Read, Write},
    mem::MaybeUninit,
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::PathBuf,
    process::{self, Command},
    thread,
};

use rustix::{net, stdio};
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    argv: Vec<String>,
    env: Vec<(String, String)>,
    folder: PathBuf,
}

/// Plays the role that the arguments name and exits, or returns if they name none.
pub fn play_role() {
    let args = Vec::from_iter(env::args().skip(1));
    let connect = || UnixStream::connect(&args[1]).unwrap();
    match args[0].as_str() {
        "--host" => host(&args[1], &args[2]),
        "--below" => below(connect(), &args[2..]),
        "--call" => call(connect()),
        "--call-and-leave" => {
            let mut heir = Command::new(env::current_exe().unwrap());
            heir.arg("--call-on-stderr").stderr(OwnedFd::from(connect()));
            #[expect(clippy::zombie_processes, reason = "the child is meant to outlive it")]
            heir.spawn().unwrap();
        }
        "--call-on-stderr" => call(io::stderr().as_fd().try_clone_to_owned().unwrap().into()),
        _ => return,
    }
    process::exit(0);
}

fn host(socket: &str, lifeline: &str) {
    let listener = UnixListener::bind(socket).unwrap();
    thread::spawn(move || {
        for client in listener.incoming() {
            thread::spawn(|| start(client.unwrap()));
        }
    });
    fs::read(lifeline).unwrap();
}

fn start(mut client: UnixStream) {
    let [stdin, stdout, stderr] = receive_streams(&client);
    let line = BufReader::new(&client).lines().next().unwrap().unwrap();
    let Order { argv, env, folder } = serde_json::from_str(&line).unwrap();

    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env_clear().envs(env).current_dir(folder);
    let status = command.stdin(stdin).stdout(stdout).stderr(stderr).status().unwrap();
    write!(client, "{}", status.code().unwrap_or(255)).ok();
}

fn below(mut host: UnixStream, argv: &[String]) {
    send_streams(&host);
    let order = Order {
        argv: argv.to_vec(),
        env: env::vars().collect(),
        folder: env::current_dir().unwrap(),
    };
    writeln!(host, "{}", serde_json::to_string(&order).unwrap()).unwrap();
    let mut status = String::new();
    host.read_to_string(&mut status).unwrap();
    process::exit(status.parse().unwrap_or(255));
}

/// Hands over the descriptors themselves, since a host in a sandbox cannot see this process.
fn send_streams(host: &UnixStream) {
    let streams = [stdio::stdin(), stdio::stdout(), stdio::stderr()];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = net::SendAncillaryBuffer::new(&mut space);
    assert!(control.push(net::SendAncillaryMessage::ScmRights(&streams)));
    net::sendmsg(host, &[io::IoSlice::new(b".")], &mut control, net::SendFlags::empty()).unwrap();
}

fn receive_streams(client: &UnixStream) -> [OwnedFd; 3] {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = net::RecvAncillaryBuffer::new(&mut space);
    #[cfg(target_os = "linux")]
    let flags = net::RecvFlags::CMSG_CLOEXEC;
    #[cfg(not(target_os = "linux"))]
    let flags = net::RecvFlags::empty();
    net::recvmsg(client, &mut [io::IoSliceMut::new(&mut [0])], &mut control, flags).unwrap();
    let Some(net::RecvAncillaryMessage::ScmRights(streams)) = control.drain().next() else {
        panic!("no streams came")
    };
    Vec::from_iter(streams).try_into().unwrap()
}

fn call(node: UnixStream) {
    let mut answers = BufReader::new(&node).lines();
    for line in io::stdin().lines() {
        (&node).write_all((line.unwrap() + "\n").as_bytes()).unwrap();
        println!("{}", answers.next().unwrap().unwrap());
    }
}
