//! `bedo mcp`, as an agent in a terminal would start it.

use super::*;

pub struct Tools {
    server: Running,
    _agent: Option<Host>,
}

impl Tools {
    /// Starts them below an agent's process of their own.
    pub fn start(command: Command) -> Self {
        let agent = Host::in_terminal();
        let tools = Self::below(&agent, command);
        Self { _agent: Some(agent), ..tools }
    }

    pub fn below(agent: &Host, command: Command) -> Self {
        let mut tools = Self { server: Running::start(agent.below(&command)), _agent: None };
        let client = json!({ "name": "test", "version": "0" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        tools.request("initialize", hello);
        tools.server.write(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
        tools
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.server.write(&request.to_string());
        self.server.json()["result"].take()
    }

    /// What the tool gives, or `{"error": …}`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let call = json!({ "name": format!("bedos_{tool}"), "arguments": arguments });
        serde_json::from_str(&text(&self.request("tools/call", call)["content"][0]["text"]))
            .unwrap()
    }
}
