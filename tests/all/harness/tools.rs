//! `bedo mcp`, as an agent in a terminal would start it.

use super::*;

pub struct Tools(Running);

impl Tools {
    pub fn start(command: Command) -> Self {
        let mut tools = Self(Running::start(command));
        let client = json!({ "name": "test", "version": "0" });
        let hello =
            json!({ "protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client });
        tools.request("initialize", hello);
        tools.0.write(r#"{"jsonrpc": "2.0", "method": "notifications/initialized"}"#);
        tools
    }

    fn request(&mut self, method: &str, params: Value) -> Value {
        let request = json!({ "jsonrpc": "2.0", "id": 1, "method": method, "params": params });
        self.0.write(&request.to_string());
        self.0.json()["result"].take()
    }

    /// What the tool gives, or `{"error": …}`.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let call = json!({ "name": format!("bedos_{tool}"), "arguments": arguments });
        serde_json::from_str(&text(&self.request("tools/call", call)["content"][0]["text"]))
            .unwrap()
    }
}
