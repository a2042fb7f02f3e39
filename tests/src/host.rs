//! Further roles of this program, by which a test runs commands below a process of its choosing.
//!
//! | Arguments | Role |
//! | --- | --- |
//! | `--host SOCKET LIFELINE` | Starts the commands that come to SOCKET, until the pipe LIFELINE closes |
//! | `--below SOCKET PROGRAM...` | Has that host run a program with this process's streams, variables and folder |
//! | `--call SOCKET` | Sends each line of stdin to a node's socket, and prints the answer |
//! | `--call-and-leave SOCKET` | The same, but the process that connected ends and its child goes on |

use std::{
    env,
    fs::{self, File},
    io::{self, BufRead, BufReader, Read, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::{UnixListener, UnixStream},
    },
    path::PathBuf,
    process::{self, Command},
    thread,
};

use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Order {
    /// The process whose standard streams the program gets.
    pid: u32,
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
    let line = BufReader::new(&client).lines().next().unwrap().unwrap();
    let Order { pid, argv, env, folder } = serde_json::from_str(&line).unwrap();
    let stream = |number: u8| {
        let mut options = File::options();
        options.read(number == 0).write(number != 0);
        options.open(format!("/proc/{pid}/fd/{number}")).unwrap()
    };
    let mut command = Command::new(&argv[0]);
    command.args(&argv[1..]).env_clear().envs(env).current_dir(folder);
    let status = command.stdin(stream(0)).stdout(stream(1)).stderr(stream(2)).status().unwrap();
    write!(client, "{}", status.code().unwrap_or(255)).ok();
}

fn below(mut host: UnixStream, argv: &[String]) {
    let order = Order {
        pid: process::id(),
        argv: argv.to_vec(),
        env: env::vars().collect(),
        folder: env::current_dir().unwrap(),
    };
    writeln!(host, "{}", serde_json::to_string(&order).unwrap()).unwrap();
    let mut status = String::new();
    host.read_to_string(&mut status).unwrap();
    process::exit(status.parse().unwrap_or(255));
}

fn call(node: UnixStream) {
    let mut answers = BufReader::new(&node).lines();
    for line in io::stdin().lines() {
        (&node).write_all((line.unwrap() + "\n").as_bytes()).unwrap();
        println!("{}", answers.next().unwrap().unwrap());
    }
}
