//! What `doctor` says of sandboxes, caps and secrets.

use bedo_api::{
    config::{Config, Home, secrets::SecretStore},
    doctor::{Finding, Subject},
};
use bedo_proto::sandbox::{Isolation, SandboxLevel};
use bedo_sys::{caps::Caps, host};

use crate::sandbox::{self, Abilities};

/// It blocks.
pub fn examine(home: &Home, config: &Config, abilities: &Abilities) -> Vec<Finding> {
    [sandboxes(home, config, abilities), kits(config), missing_secrets(home, config)]
        .into_iter()
        .flatten()
        .collect()
}

fn sandboxes(home: &Home, config: &Config, abilities: &Abilities) -> Vec<Finding> {
    let mut findings = Vec::new();
    if let Some(lack) = &abilities.lack {
        let (finding, effect): (fn(_, _, _) -> _, _) = match abilities.best {
            Isolation::Confined => (Finding::note, "work that demands no network is declined"),
            Isolation::Guarded => (Finding::note, "work that must be confined is declined"),
            _ if config.sandbox.default == SandboxLevel::None => {
                (Finding::note, "work that demands a sandbox is declined")
            }
            _ => (
                Finding::problem,
                "Bedos and granted commands run unguarded, and can read this machine's key",
            ),
        };
        findings.push(finding(Subject::Sandbox, format!("{}, so {effect}", lack.cause), lack.cure));
    }
    if config.sandbox.default == SandboxLevel::None {
        let message =
            "`sandbox.default` is none, so Bedos and granted commands can read this machine's key";
        findings.push(Finding::note(
            Subject::Sandbox,
            message.to_owned(),
            "`bedo config unset sandbox.default` guards them",
        ));
    }
    if !config.limits.is_empty() && !Caps::are_strict() {
        let message =
            "this user has no systemd, so the node itself checks each task against `limits`";
        let hint = "that is enough for a runaway build; on Linux, `bedo service install` lets the kernel enforce them";
        findings.push(Finding::note(Subject::Sandbox, message.to_owned(), hint));
    }
    for flaw in sandbox::unusable_settings(home, config) {
        findings.push(Finding::note(
            Subject::Sandbox,
            flaw,
            "confined work does not get it; correct that setting",
        ));
    }
    findings
}

fn kits(config: &Config) -> Vec<Finding> {
    let mut findings = Vec::new();
    for (name, kit) in &config.kits {
        for server in kit.secrets.keys().filter(|server| !kit.mcp.contains_key(*server)) {
            let message = format!(
                "`kits.{name}.secrets.{server}` is for a server that the kit does not have"
            );
            findings.push(Finding::problem(
                Subject::Secret,
                message,
                &format!("name its command in `kits.{name}.mcp.{server}`"),
            ));
        }
        for (server, command) in
            kit.mcp.iter().filter(|(_, command)| !host::has_program(&command.0[0]))
        {
            let message = format!(
                "`kits.{name}.mcp.{server}` runs {}, which is not on the node's PATH",
                command.0[0]
            );
            findings.push(Finding::note(
                Subject::Harness,
                message,
                "install it, or give its whole path",
            ));
        }
    }
    findings
}

fn missing_secrets(home: &Home, config: &Config) -> Vec<Finding> {
    let (store, mut findings) = (SecretStore::of(home), Vec::new());
    for (setting, bindings) in config.bindings() {
        for secret in bindings.iter().map(|it| &it.secret).filter(|it| !store.has(it)) {
            let message = format!(
                "`{setting}` names the secret `{secret}`, which is not set, so its agents cannot start"
            );
            findings.push(Finding::problem(
                Subject::Secret,
                message,
                &format!("run `bedo secret set {secret}`"),
            ));
        }
    }
    findings
}
