//! What an agent is started with: its arguments, its variables and its MCP servers.

use std::io;

use agent_client_protocol::v1::schema::{EnvVariable, McpServer, McpServerStdio};
use bedo_api::{SESSION_VARIABLE, bedos::MCP_SERVER, config::harnesses::Known};
use serde_json::{Map, Value, json};

use super::Setup;
use crate::runner::{Launch, Runner, supervisor::Program};

const OPENCODE_CONFIG: &str = "OPENCODE_CONFIG_CONTENT";
/// OpenCode has no asking mode, and allows everything by default. Each rule has its action's name
/// in version 1, its name in version 2, and its effect. The last rule that matches wins.
const OPENCODE_RULES: [(&str, &str, &str); 8] = [
    ("bash", "shell", "ask"),
    ("edit", "edit", "ask"),
    ("execute", "execute", "ask"),
    ("webfetch", "webfetch", "ask"),
    ("websearch", "websearch", "ask"),
    // Version 1 passes on none of a subagent's requests.
    ("task", "subagent", "deny"),
    // An MCP tool is called SERVER_TOOL.
    ("*_*", "*_*", "ask"),
    ("bedo_bedos_*", "bedo_bedos_*", "allow"),
];

pub fn program(launch: &Launch, setup: &Setup) -> io::Result<Program> {
    let (mut argv, mut env) = (setup.equipment.argv.clone(), launch.env.clone());
    let mut set = |name: &str, value: &str| env.push((name.to_owned(), value.to_owned()));
    match setup.equipment.known {
        Some(Known::Gemini) => {
            if let Some(model) = &setup.equipment.model {
                argv.extend(["-m".to_owned(), model.clone()]);
            }
            // In an untrusted folder, Gemini silently drops every MCP server.
            set("GEMINI_CLI_TRUST_WORKSPACE", "true");
        }
        Some(Known::Codex) => {
            set("INITIAL_AGENT_MODE", "read-only");
            // Codex would otherwise prefer the server of the same name that `mcp install` wrote
            // into its settings, which may be for another home or another Bedo.
            set("DISABLE_MCP_CONFIG_FILTERING", "true");
        }
        Some(Known::OpenCode) => {
            let config = opencode_config(&std::env::var(OPENCODE_CONFIG).unwrap_or_default())?;
            // In version 1 this variable has the last word. Version 2 does not read it.
            set("OPENCODE_PERMISSION", &config["permission"].to_string());
            set(OPENCODE_CONFIG, &config.to_string());
        }
        Some(Known::Claude | Known::Qwen) | None => {}
    }
    Ok(Program { argv, env, stdin: None })
}

/// The settings in `inherited`, with the node's rules after any of their own. Both versions read
/// the key `permission`. Version 1 refuses `permissions`, and version 2 prefers it where it is set.
fn opencode_config(inherited: &str) -> io::Result<Value> {
    let parsed: Option<Map<String, Value>> =
        jsonc_parser::parse_to_serde_value(inherited, &Default::default()).map_err(|error| {
            io::Error::other(format!("the node's {OPENCODE_CONFIG} is no JSON object: {error}"))
        })?;
    let mut config = parsed.unwrap_or_default();
    let mut rules = match config.remove("permission") {
        Some(Value::Object(rules)) => rules,
        Some(effect) => Map::from_iter([("*".to_owned(), effect)]),
        None => Map::new(),
    };
    for (old_name, action, effect) in OPENCODE_RULES {
        rules.shift_remove(old_name);
        rules.insert(old_name.to_owned(), effect.into());
        if let Some(Value::Array(rules)) = config.get_mut("permissions") {
            rules.push(json!({ "action": action, "resource": "*", "effect": effect }));
        }
    }
    config.insert("permission".to_owned(), rules.into());
    Ok(config.into())
}

/// The node's own tools, and the kit's. Not every agent passes its environment on to them.
pub fn servers(runner: &Runner, launch: &Launch, setup: &Setup) -> io::Result<Vec<McpServer>> {
    let env = vec![
        EnvVariable::new("BEDO_HOME", runner.home.path().to_string_lossy()),
        EnvVariable::new(SESSION_VARIABLE, &launch.session),
    ];
    let own = McpServerStdio::new(MCP_SERVER, bedo_sys::program::while_running()?)
        .args(vec!["mcp".to_owned()])
        .env(env);
    let others =
        setup.equipment.kit.mcp.iter().filter(|(name, _)| !name.as_str().starts_with(MCP_SERVER));
    let others = others.map(|(name, command)| {
        McpServerStdio::new(name.as_str(), &command.0[0]).args(command.0[1..].to_vec())
    });
    Ok([own].into_iter().chain(others).map(McpServer::Stdio).collect())
}
