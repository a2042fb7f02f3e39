//! What stands in for ssh: terminals, kept jobs, streamed input, copies and forwarded ports.

mod files;
mod input;
mod jobs;
#[cfg(target_os = "linux")]
mod links;
mod ports;
mod terminals;

use std::fs;

use crate::harness::*;

impl Machine {
    /// Runs a shell script in this machine's folder, which is its user's home.
    fn sh(&self, script: &str) -> String {
        self.folder_as_repo("").sh(script)
    }

    /// The newest task of this kind.
    fn task_of(&self, kind: &str) -> Value {
        let newest =
            |data: &Value| list(&data["tasks"]).iter().rfind(|task| task["kind"] == kind).cloned();
        newest(&self.until("tasks", |data| newest(data).is_some())).unwrap()
    }

    /// Approves the card of a task, once one is open.
    fn approve_next(&self) -> Value {
        let card = self.until("approvals", |data| data["cards"] != json!([]))["cards"][0].take();
        self.ok(&format!("approve {}", text(&card["id"])));
        card
    }

    /// Makes a grant for this machine, and waits until its holder knows of it.
    fn grant(&self, holder: &Machine, terms: &str) -> String {
        let id = self.id(&format!("grant new --to {} --on {} {terms}", holder.name, self.name));
        holder.until("grants", |data| !row(&data["grants"], "id", &id).is_null());
        id
    }
}

#[test]
fn a_grant_with_patterns_gives_no_terminal_no_copy_and_no_keep() {
    let [host, guest] = fleet(["host", "guest --role guest"]);
    host.grant(&guest, "--allow exec --command 'echo ...'");
    guest.ok("exec --machine host -- echo hi");
    for line in
        ["exec --machine host -t -- echo hi", "exec --machine host --keep -- echo hi", "shell host"]
    {
        let (status, task) = guest.data(line);
        assert_eq!((status, &task["state"]), (1, &json!("denied")), "{line}");
        assert!(text(&task["error"]).contains("no terminal, no cp and no --keep"), "{task}");
    }
    guest.sh("echo x > note");
    assert!(guest.refused("cp note host:", "FORBIDDEN").contains("no cp"));
    assert!(!fs::exists(host.path("note")).unwrap());
}
