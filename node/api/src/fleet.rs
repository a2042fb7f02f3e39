//! Machines, their tags, and who may join.

use std::collections::{BTreeMap, BTreeSet};

use bedo_proto::{
    InviteId, MachineId, Name, Tag, rights::Role, sandbox::SandboxLevel, task::TagChange,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Address, Period, Stamp, bedos::Bedo, operations};

operations! {
    GetBoard: "fleet", Anyone => Board;
    WaitForFleet: "fleet.wait", Anyone => Board;
    GetTags: "tags", Anyone => Tags;
    ChangeTags: "tags.change", Operator => Tags;
    PinTag: "tags.pin", Operator => Tags;
    NewInvite: "invite", Operator => Invitation;
    ListInvites: "invite.list", Operator => Invites;
    RevokeInvite: "invite.revoke", Operator => Invite;
    RemoveMachine: "machine.remove", Operator => Removal;
    SetRole: "machine.role", Operator => Changed;
    Leave: "leave", Operator => Removal;
    Recover: "recover", Operator => Removal;
    Connect: "connect", Operator => Changed;
}

/// Conditions on a machine, all of which must hold.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema, clap::Args)]
#[serde(default)]
#[command(next_help_heading = "Where")]
pub struct Where {
    /// The machine with this name
    #[arg(long, value_name = "NAME")]
    pub machine: Option<String>,
    /// A machine with this tag
    #[arg(long = "tag", value_name = "TAG", value_delimiter = ',')]
    pub tags: Vec<Tag>,
    /// A machine of this platform: linux or macos
    #[arg(long)]
    pub platform: Option<Tag>,
    /// A machine on which this tool was found
    #[arg(long = "tool", value_name = "TOOL")]
    pub tools: Vec<Tag>,
    /// A machine on which this agent harness was found
    #[arg(long = "harness", value_name = "HARNESS")]
    pub harnesses: Vec<Tag>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Machine {
    pub name: Name,
    pub id: MachineId,
    pub person: String,
    /// How a message mentions that person, such as `@front-desk`.
    #[serde(default)]
    pub mention: String,
    pub role: Role,
    pub online: bool,
    pub last_seen: Option<Stamp>,
    pub tags: BTreeSet<Tag>,
    pub platform: String,
    /// Whether the machine runs Windows, with the node in WSL. Its `platform` is then `linux`.
    #[serde(default)]
    pub wsl: bool,
    pub arch: String,
    pub tools: BTreeSet<Tag>,
    pub harnesses: BTreeSet<Tag>,
    /// The levels at which it can run work. `none` is always among them.
    #[serde(default)]
    pub sandboxes: Vec<SandboxLevel>,
    pub version: String,
    pub running: u32,
    pub bedos: Vec<Bedo>,
    pub projects: BTreeSet<Name>,
    /// Whether this is the machine of the node that you called.
    pub local: bool,
    /// Whether the node that you called can reach the machine now. A machine can be `online`,
    /// because another member sees it, without being `linked`.
    pub linked: bool,
    #[serde(default)]
    pub link: Option<Link>,
    #[serde(default)]
    pub relay: bool,
    #[serde(default)]
    pub keeper: bool,
    /// Whether the machine was removed from the fleet. This is true only in the event that
    /// announces the removal, and in the removed machine's own `status`.
    pub removed: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Link {
    pub kind: LinkKind,
    /// `quic` or `tcp`. For a relayed link, this is the transport to the relay.
    pub transport: String,
    /// The relay, if the link is relayed.
    pub via: Option<Name>,
    pub rtt_ms: Option<f64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LinkKind {
    Direct,
    Relayed,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct Connect {
    /// Where `bedo join` waits, or a member listens
    #[arg(value_name = "HOST:PORT")]
    pub address: Address,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Board {
    pub machines: Vec<Machine>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetBoard(pub Where);

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct WaitForFleet {
    /// How many matching machines must be online
    #[arg(long, default_value_t = 1)]
    pub count: usize,
    /// Give up after this long, with exit status 124
    #[arg(long, value_name = "DURATION")]
    pub timeout: Option<Period>,
    #[command(flatten)]
    pub place: Where,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct GetTags;

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ChangeTags {
    Set(Vec<Tag>),
    Add(Vec<Tag>),
    Remove(Vec<Tag>),
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct PinTag {
    pub tag: Tag,
    /// With none, the tag is free again
    #[arg(value_name = "MACHINE")]
    pub machines: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Tags {
    pub tags: BTreeSet<Tag>,
    pub pins: BTreeMap<Tag, Vec<String>>,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct NewInvite {
    /// For another machine of yours, with the highest role that you may give
    #[arg(long, conflicts_with = "person")]
    pub mine: bool,
    /// For a machine of this person, who may be new
    #[arg(long)]
    pub person: Option<String>,
    /// admin, member or guest [default: member]
    #[arg(long)]
    pub role: Option<Role>,
    /// How many machines may join with the key
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    pub uses: u32,
    /// How long the key works
    #[arg(long, default_value = "1h", value_name = "DURATION")]
    pub expires: Period,
    /// How long each machine stays a member [default: until it is removed]
    #[arg(long, value_name = "DURATION")]
    pub member_for: Option<Period>,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invite {
    pub id: InviteId,
    pub role: Role,
    pub person: Option<String>,
    pub uses: u32,
    pub used: u32,
    pub expires: Stamp,
    pub member_for: Option<Period>,
    /// `open`, `used`, `expired` or `revoked`.
    pub state: String,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invitation {
    pub key: String,
    /// The invited person is or was in the fleet, so the new machine gets their existing threads.
    pub known_person: bool,
    #[serde(flatten)]
    pub invite: Invite,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListInvites;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Invites {
    pub invites: Vec<Invite>,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct RevokeInvite {
    pub id: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct RemoveMachine {
    pub name: String,
    pub reason: Option<String>,
    /// Void what the machine signed that reached this one at or after this time.
    pub distrust_since: Option<Stamp>,
    pub dry_run: bool,
}

#[derive(Serialize, Deserialize, JsonSchema, clap::Args)]
pub struct SetRole {
    pub name: String,
    /// admin, member or guest
    pub role: Role,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Leave;

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Recover {
    pub key: String,
    pub distrust_since: Option<Stamp>,
    pub dry_run: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Changed {
    pub machine: Machine,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Removal {
    /// The machines that are removed: the one named, and any whose admission becomes void.
    pub removed: Vec<String>,
    /// The removed machine's admissions, removals, pins and grants that still count, in words.
    pub kept: Vec<String>,
    /// Its admissions, removals, pins and grants that no longer count, in words.
    pub voided: Vec<String>,
    pub dry_run: bool,
}

impl From<TagChange> for ChangeTags {
    fn from(change: TagChange) -> Self {
        match change {
            TagChange::Set(tags) => Self::Set(tags),
            TagChange::Add(tags) => Self::Add(tags),
            TagChange::Remove(tags) => Self::Remove(tags),
        }
    }
}
