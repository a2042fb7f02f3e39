//! The settings for agents: what they run on, what they may do without a card, and their budget.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    time::Duration,
};

use bedo_proto::{
    Name, Tag,
    grant::{BadPattern, Pattern},
    rights::{Right, Role},
    shell::SimpleCommand,
};
use bedo_sys::host;
use serde::{Deserialize, Serialize};

use super::{Config, harnesses::Known, secrets::Binding};
use crate::{Code, Error, Period, listing};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Agents {
    /// The loadout of Bedos that name neither a loadout nor a harness.
    pub loadout: Option<Name>,
    pub idle: Period,
    pub silence: Period,
    pub report_card_after: Period,
    pub max_workers: u32,
}

impl Default for Agents {
    fn default() -> Self {
        // Reporting a card costs the Bedo a turn, so a person gets time to answer it first.
        let report_card_after = Period(Duration::from_secs(10));
        Self {
            loadout: None,
            idle: Period::minutes(15),
            silence: Period::minutes(10),
            report_card_after,
            max_workers: 4,
        }
    }
}

/// The most that each Bedo may use in any 24 hours.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Budget {
    pub turns: u32,
    /// In the currency that the agent reports.
    pub cost: f64,
    pub tokens: Option<u64>,
}

impl Default for Budget {
    fn default() -> Self {
        // Above the 1,440 turns of a routine that runs every minute.
        Self { turns: 2000, cost: 50.0, tokens: None }
    }
}

/// A kind of thing for which an agent asks permission.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Act {
    Read,
    Edit,
    Exec,
    Fetch,
    Other,
}

impl Act {
    pub fn needs(self) -> Right {
        match self {
            Act::Read | Act::Edit => Right::Code,
            Act::Exec | Act::Fetch | Act::Other => Right::Exec,
        }
    }
}

/// One entry of `unattended.ROLE`: a kind of act, or a pattern for commands.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(untagged, try_from = "String")]
pub enum Permit {
    Act(Act),
    /// As it was written.
    Commands(String),
}

impl Permit {
    /// Marks a pattern of one word, which could otherwise be a misspelt kind.
    const PATTERN: &str = "exec:";

    fn pattern(text: &str) -> Result<Pattern, BadPattern> {
        text.strip_prefix(Self::PATTERN).unwrap_or(text).parse()
    }
}

impl TryFrom<String> for Permit {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.starts_with(Self::PATTERN) || text.trim().contains(' ') {
            return Self::pattern(&text).map(|_| Self::Commands(text)).map_err(|it| it.to_string());
        }
        let act = serde_json::from_value(text.into()).map(Self::Act);
        act.map_err(|error| format!("{error}, or a pattern such as `cargo test ...`"))
    }
}

/// What an agent may do without a card, by the role of whoever started its turn.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Unattended {
    pub owner: BTreeSet<Permit>,
    pub admin: BTreeSet<Permit>,
    pub member: BTreeSet<Permit>,
    /// The known harnesses that may take turns although they cannot be made to ask.
    pub harnesses: BTreeSet<Name>,
}

impl Unattended {
    /// `command` is what would run, if that is a single command.
    pub fn allows(&self, role: Role, act: Act, command: Option<&SimpleCommand>) -> bool {
        let permits = match role {
            Role::Owner => &self.owner,
            Role::Admin => &self.admin,
            Role::Member => &self.member,
            Role::Guest => return false,
        };
        permits.iter().any(|permit| match permit {
            Permit::Act(permitted) => *permitted == act,
            Permit::Commands(text) => command
                .zip(Permit::pattern(text).ok())
                .is_some_and(|(command, pattern)| command.fits(&pattern)),
        })
    }
}

/// A program and its arguments: a list, or one string that is split as a shell would.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Spelling")]
pub struct CommandLine(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "a command, as one string or a list of strings")]
enum Spelling {
    Line(String),
    Words(Vec<String>),
}

impl TryFrom<Spelling> for CommandLine {
    type Error = &'static str;

    fn try_from(spelling: Spelling) -> Result<Self, Self::Error> {
        let words = match spelling {
            Spelling::Line(line) => {
                shlex::split(&line).ok_or("the command has a quote that is not closed")?
            }
            Spelling::Words(words) => words,
        };
        if words.first().is_none_or(String::is_empty) {
            Err("the command is empty")
        } else {
            Ok(Self(words))
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Loadout {
    pub harness: Option<Name>,
    pub model: Option<String>,
    pub kits: Vec<Name>,
    /// The loadout that takes over while this one is at its usage limit.
    pub fallback: Option<Name>,
    /// Whether a turn that a usage limit ended goes on, once, when the limit lifts.
    pub continue_after_limit: bool,
    /// The variables that the agent's process gets from secrets.
    pub secrets: Vec<Binding>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kit {
    /// What the agent is told at the start of each session.
    pub instructions: Vec<String>,
    /// Folders that each hold a `SKILL.md`.
    pub skills: Vec<PathBuf>,
    pub mcp: BTreeMap<Name, CommandLine>,
    /// By MCP server: the variables that its process gets from secrets.
    pub secrets: BTreeMap<Name, Vec<Binding>>,
}

/// The kits of a crew's Bedos.
const BUILT_IN_KITS: [(&str, &str); 2] = [
    ("implementer", include_str!("../../kits/implementer.md")),
    ("reviewer", include_str!("../../kits/reviewer.md")),
];

/// Everything that is needed to start an agent.
#[derive(Debug, PartialEq)]
pub struct Equipment {
    pub harness: Name,
    pub known: Option<Known>,
    /// The agent is refused turns unless its harness can be made to ask before it acts.
    pub must_ask: bool,
    pub argv: Vec<String>,
    pub model: Option<String>,
    pub kit: Kit,
    pub secrets: Vec<Binding>,
}

impl Config {
    /// Every harness with its command, installed or not. Those in the settings come first, and
    /// replace a built-in harness of the same name.
    pub fn all_harnesses(&self) -> Vec<(Name, Vec<String>)> {
        let known = Known::ALL.into_iter().filter_map(|known| {
            let argv = known.command().iter().map(ToString::to_string).collect();
            Some((known.name().parse().ok()?, argv))
        });
        let own = self.harnesses.iter().map(|(name, command)| (name.clone(), command.0.clone()));
        own.chain(known.filter(|(name, _)| !self.harnesses.contains_key(name))).collect()
    }

    pub fn found_harnesses(&self) -> BTreeSet<Tag> {
        let found =
            self.all_harnesses().into_iter().filter(|(_, argv)| host::has_program(&argv[0]));
        found.filter_map(|(name, _)| name.as_str().parse().ok()).collect()
    }

    /// Each setting that names secrets, with its variables.
    pub fn bindings(&self) -> BTreeMap<String, &[Binding]> {
        let mut all = BTreeMap::new();
        for (name, loadout) in &self.loadouts {
            all.insert(format!("loadouts.{name}.secrets"), &loadout.secrets[..]);
        }
        for (name, kit) in &self.kits {
            all.extend(
                kit.secrets
                    .iter()
                    .map(|(server, it)| (format!("kits.{name}.secrets.{server}"), &it[..])),
            );
        }
        all.retain(|_, bindings| !bindings.is_empty());
        all
    }

    /// Every setting that decides which program gets which secret. Compare two of these values.
    pub fn secret_holders(&self) -> impl PartialEq + '_ {
        let loadouts =
            self.loadouts.iter().filter(|(_, it)| !it.secrets.is_empty()).map(|(name, it)| {
                let harness = it.harness.as_ref().or(self.harnesses.keys().next());
                (
                    name,
                    &it.secrets,
                    &it.kits,
                    harness,
                    harness.and_then(|name| self.harnesses.get(name)),
                )
            });
        // A harness hands its own variables on to the servers that it starts.
        let inherits = |kit: &Name| {
            self.loadouts.values().any(|it| !it.secrets.is_empty() && it.kits.contains(kit))
        };
        let kits = self
            .kits
            .iter()
            .filter(|(name, it)| !it.secrets.is_empty() || inherits(name))
            .map(|(name, it)| (name, &it.secrets, &it.mcp));
        (Vec::from_iter(loadouts), Vec::from_iter(kits))
    }

    /// A kit in the settings replaces a built-in one of the same name.
    pub fn kit(&self, name: &Name) -> Option<Kit> {
        let built_in = || {
            let (_, text) = BUILT_IN_KITS.iter().find(|(known, _)| *known == name.as_str())?;
            Some(Kit { instructions: vec![text.trim().to_owned()], ..Kit::default() })
        };
        self.kits.get(name).cloned().or_else(built_in)
    }

    /// The loadout called `name`. A harness's name also works as a loadout, with that harness's
    /// default model.
    pub fn loadout(&self, name: &Name) -> Option<Loadout> {
        let harness = self.all_harnesses().into_iter().find(|(harness, _)| harness == name);
        self.loadouts
            .get(name)
            .cloned()
            .or(harness.map(|(name, _)| Loadout { harness: Some(name), ..Loadout::default() }))
    }

    /// What a Bedo with these choices runs on. The error is a phrase to put after a machine's name,
    /// such as "has no kit `x`".
    pub fn equip(
        &self,
        loadout: Option<&Name>,
        harness: Option<&Name>,
        own_command: &[String],
    ) -> Result<Equipment, String> {
        self.equip_with(loadout, harness, own_command, &[])
    }

    /// As [`Config::equip`], for a Bedo that has `own_kits` besides those of its loadout.
    pub fn equip_with(
        &self,
        loadout: Option<&Name>,
        harness: Option<&Name>,
        own_command: &[String],
        own_kits: &[Name],
    ) -> Result<Equipment, String> {
        let named = loadout.or(self.agents.loadout.as_ref().filter(|_| harness.is_none()));
        let loadout = named
            .map(|name| {
                self.loadout(name)
                    .ok_or(format!("has no loadout `{name}`; `bedo loadouts` there lists them"))
            })
            .transpose()?
            .unwrap_or_default();
        let harness_choice = harness;
        let wanted = harness.or(loadout.harness.as_ref());
        let (harness, argv) = match wanted.filter(|_| !own_command.is_empty()) {
            Some(name) => (name.clone(), own_command.to_vec()),
            None => {
                let mut fitting = self
                    .all_harnesses()
                    .into_iter()
                    .filter(|(name, _)| wanted.is_none_or(|wanted| wanted == name));
                fitting
                    .find(|(_, argv)| host::has_program(&argv[0]))
                    .ok_or_else(|| how_to_install(wanted))?
            }
        };
        // A loadout's secrets are for its own harness, and not for a program that a Bedo brings.
        let is_own_harness = own_command.is_empty()
            && harness_choice.is_none_or(|it| loadout.harness.as_ref() == Some(it));
        let secrets = if is_own_harness { loadout.secrets } else { Vec::new() };
        let mut kit = Kit::default();
        let added = Vec::from_iter(own_kits.iter().filter(|name| !loadout.kits.contains(name)));
        // A harness hands its variables on to its servers, and only this machine's person chooses who gets a secret.
        let has_servers =
            |name: &&&Name| self.kits.get(**name).is_some_and(|kit| !kit.mcp.is_empty());
        if let Some(name) = added.iter().find(has_servers).filter(|_| !secrets.is_empty()) {
            return Err(format!(
                "gives this loadout secrets, so it takes the kit `{name}` only as one of its own `kits`"
            ));
        }
        for name in loadout.kits.iter().chain(added) {
            let Kit { instructions, skills, mcp, mut secrets } =
                self.kit(name).ok_or(format!("has no kit `{name}`"))?;
            kit.instructions.extend(instructions);
            kit.skills.extend(skills);
            // A server gets only the secrets of its own kit, also where it replaces one of the same name.
            secrets.retain(|server, _| mcp.contains_key(server));
            kit.secrets.retain(|server, _| !mcp.contains_key(server));
            kit.secrets.extend(secrets);
            kit.mcp.extend(mcp);
        }
        let known = Known::of(&harness, &argv);
        let must_ask = known.is_some() && !self.unattended.harnesses.contains(&harness);
        Ok(Equipment { harness, known, must_ask, argv, model: loadout.model, kit, secrets })
    }
}

/// The command that opens a harness in a terminal, with a first prompt.
pub fn terminal_command(
    harness: &Name,
    model: Option<&str>,
    profile: Option<&str>,
    prompt: String,
) -> Result<Vec<String>, Error> {
    let last_flag = match harness.as_str() {
        "claude" => None,
        // Under Codex's shared daemon, commands would get the environment of another session.
        "codex" => Some("--no-daemon"),
        "gemini" | "qwen" => Some("--prompt-interactive"),
        "opencode" => Some("--prompt"),
        _ => {
            let known = listing(Known::ALL.map(Known::name));
            return Err(Error::new(
                Code::NotFound,
                format!("there is no known way to open `{harness}` in a terminal"),
                format!("give its command after two dashes, or use one of: {known}"),
            ));
        }
    };
    if profile.is_some() && harness.as_str() != "codex" {
        return Err(Error::new(
            Code::Usage,
            format!("only Codex has profiles, and {harness} does not"),
            "leave out --profile",
        ));
    }
    if model.into_iter().chain(profile).any(|name| name.starts_with('-')) {
        return Err(Error::invalid(
            "the name of a model or a profile cannot start with a dash",
            "check its spelling",
        ));
    }
    let model = model.into_iter().flat_map(|model| ["--model", model]);
    let profile = profile.into_iter().flat_map(|profile| ["--profile", profile]);
    let words = [harness.as_str()].into_iter().chain(model).chain(profile).chain(last_flag);
    Ok(words.map(String::from).chain([prompt]).collect())
}

fn how_to_install(wanted: Option<&Name>) -> String {
    let Some(name) = wanted else {
        return "has no agent harness; install one there with `bedo harness install claude`, or `codex`".to_owned();
    };
    match Known::ALL.into_iter().find(|known| known.name() == name.as_str()) {
        Some(known) => format!(
            "does not have the harness `{name}`; install it there with `{}`",
            known.installer()
        ),
        None => format!(
            "has no harness `{name}`; name its command with `bedo config set harnesses.{name} COMMAND`"
        ),
    }
}
