//! The MCP servers that an agent is told of: the node's own, and those of its kits.
//!
//! An agent starts its servers itself, so it would see their variables, and some put those on a command
//! line. A server that gets secrets is therefore started by the node, in a sandbox of its own. The agent
//! starts only a relay to it.

use std::{io, process::ExitCode, sync::Arc, thread};

use agent_client_protocol::v1::schema::{EnvVariable, McpServer, McpServerStdio};
use bedo_api::{SESSION_VARIABLE, SOCKET_VARIABLE, bedos::MCP_SERVER};
use bedo_sys::sockets::{AsyncLocalStream, LocalStream};
use tokio::sync::Semaphore;

use super::{Setup, launch::secret_variables};
use crate::runner::{Bounds, Conversation, Launch, Runner, environment::Environment};

/// The hidden subcommand that runs [`relay`]. Its argument is a socket.
pub const RELAY: &str = "__relay";

/// How many processes of one server an agent can have at once.
const MAX_COPIES: usize = 4;

/// Gives the servers as the agent in `environment` is to start them.
pub fn prepare(
    runner: &Runner,
    launch: &Launch,
    setup: &Setup,
    environment: &mut Environment,
) -> io::Result<Vec<McpServer>> {
    let bedo = if environment.is_sandboxed() {
        environment.program.clone()
    } else {
        bedo_sys::program::while_running()?
    };
    // Not every agent passes its own environment on.
    let mut env = vec![
        EnvVariable::new("BEDO_HOME", runner.home.path().to_string_lossy()),
        EnvVariable::new(SESSION_VARIABLE, &launch.session),
    ];
    env.extend(
        environment
            .sockets
            .iter()
            .map(|sockets| EnvVariable::new(SOCKET_VARIABLE, sockets.socket().to_string_lossy())),
    );
    let mut servers =
        vec![McpServerStdio::new(MCP_SERVER, &bedo).args(vec!["mcp".to_owned()]).env(env)];
    let kit = &setup.equipment.kit;
    for (name, command) in kit.mcp.iter().filter(|(name, _)| !name.as_str().starts_with(MCP_SERVER))
    {
        let Some(bindings) = kit.secrets.get(name).filter(|bindings| !bindings.is_empty()) else {
            servers.push(
                McpServerStdio::new(name.as_str(), &command.0[0]).args(command.0[1..].to_vec()),
            );
            continue;
        };
        let server = Server {
            runner: runner.clone(),
            session: launch.session.clone(),
            bounds: launch.bounds.clone(),
            argv: command.0.clone(),
            env: secret_variables(runner, bindings)?,
            room: Arc::new(Semaphore::new(MAX_COPIES)),
        };
        let sockets = match &mut environment.sockets {
            Some(sockets) => sockets,
            none => none.insert(runner.open_sockets(&launch.session)?),
        };
        let socket = sockets
            .listen(&format!("{}.sock", servers.len()), move |agent| server.clone().serve(agent))?;
        let args = vec![RELAY.to_owned(), socket.to_string_lossy().into_owned()];
        servers.push(McpServerStdio::new(name.as_str(), &bedo).args(args));
    }
    Ok(servers.into_iter().map(McpServer::Stdio).collect())
}

#[derive(Clone)]
struct Server {
    runner: Runner,
    session: String,
    bounds: Bounds,
    argv: Vec<String>,
    env: Vec<(String, String)>,
    room: Arc<Semaphore>,
}

impl Server {
    /// Runs the server with `agent` as its stdin and stdout. It ends when this future does.
    async fn serve(self, agent: AsyncLocalStream) {
        let name = self.argv[0].clone();
        if let Err(error) = self.run(agent).await {
            tracing::warn!(%error, name, "a kit's MCP server has failed");
        }
    }

    async fn run(mut self, agent: AsyncLocalStream) -> io::Result<()> {
        let _place = self.room.clone().try_acquire_owned().map_err(io::Error::other)?;
        self.env.push(self.bounds.sandbox.variable());
        // In the workspace, `npx` or `python -m` would run what the agent has put there, with the secrets.
        let cwd = std::env::home_dir().filter(|it| it.is_dir()).unwrap_or("/".into());
        let Self { runner, session, bounds, argv, env, .. } = self;
        let conversation = Conversation {
            session,
            bounds,
            program: Some(argv[0].clone()),
            args: argv[1..].to_vec(),
            env,
            cwd,
        };
        match runner.converse(conversation, agent).await? {
            (0, _) => Ok(()),
            (_, stderr) => Err(io::Error::other(stderr)),
        }
    }
}

/// Joins this process's stdin and stdout to the socket in its argument, until the other end closes.
pub fn relay() -> ExitCode {
    let join = || {
        let mut socket = LocalStream::connect(std::env::args_os().nth(2).unwrap_or_default())?;
        let mut input = socket.try_clone()?;
        thread::spawn(move || {
            io::copy(&mut io::stdin(), &mut input).ok();
            input.shutdown(std::net::Shutdown::Write)
        });
        io::copy(&mut socket, &mut io::stdout())
    };
    join().map_or(ExitCode::FAILURE, |_| ExitCode::SUCCESS)
}
