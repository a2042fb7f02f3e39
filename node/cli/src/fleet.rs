//! The board, tags, invitations and membership.

use std::path::PathBuf;

use bedo_api::{
    Code, Error, Result, Stamp, describe,
    fleet::*,
    listing,
    text::{self, Table},
};
use bedo_proto::{
    Tag,
    rights::Role,
    task::{Manage, TagChange, View},
};

use crate::{
    daemon::Daemon,
    input,
    remote::Remote,
    session::{Session, Status},
    uninstall,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Make a key with which another machine joins
    Invite {
        #[command(flatten)]
        terms: NewInvite,
        #[command(subcommand)]
        action: Option<InviteAction>,
    },
    /// Call a machine that waits to join, or a member at a new address
    Connect(Connect),
    /// Show the board: every machine and its Bedos
    Fleet {
        #[command(flatten)]
        place: Where,
        #[command(subcommand)]
        action: Option<FleetAction>,
    },
    /// Show or change the tags by which work finds this machine
    Tags {
        #[command(flatten)]
        remote: Remote,
        #[command(subcommand)]
        action: Option<TagAction>,
    },
    /// Remove a machine, or change its role
    #[command(subcommand)]
    Machine(MachineAction),
    /// Take this machine out of the fleet for good, and end its tasks and shells
    Leave,
    /// Make this machine the owner with the recovery key, and remove the old owner's
    Recover {
        /// The file that holds the recovery key; `-` is stdin
        #[arg(long, value_name = "FILE")]
        key_file: PathBuf,
        /// Void what the old owner signed that reached this machine since then
        #[arg(long, value_name = "TIME", value_parser = input::moment)]
        distrust_since: Option<Stamp>,
        /// Only say what would happen
        #[arg(long)]
        dry_run: bool,
    },
}

#[derive(clap::Subcommand)]
pub enum InviteAction {
    /// List the keys that this machine made
    List,
    /// Stop a key from working
    Revoke(RevokeInvite),
}

#[derive(clap::Subcommand)]
pub enum FleetAction {
    /// Wait until enough matching machines are online
    Wait(WaitForFleet),
}

#[derive(clap::Subcommand)]
pub enum TagAction {
    /// Replace this machine's tags
    Set {
        #[arg(value_name = "TAG", value_delimiter = ',')]
        tags: Vec<Tag>,
    },
    /// Add to this machine's tags
    Add(SomeTags),
    /// Take tags off this machine
    Remove(SomeTags),
    /// Let only the named machines match a tag
    Pin(PinTag),
}

#[derive(clap::Args)]
pub struct SomeTags {
    #[arg(value_name = "TAG", value_delimiter = ',', required = true)]
    tags: Vec<Tag>,
}

#[derive(clap::Subcommand)]
pub enum MachineAction {
    /// Take a machine out of the fleet for good
    Remove {
        name: String,
        /// Void what it signed that reached this machine since then: a time, or how long ago, like 2d
        #[arg(long, value_name = "TIME", value_parser = input::moment)]
        distrust_since: Option<Stamp>,
        /// What the machine is told
        #[arg(long, value_name = "TEXT")]
        reason: Option<String>,
        /// Only say what would happen
        #[arg(long)]
        dry_run: bool,
    },
    /// Change a machine's role
    Role(SetRole),
}

impl Command {
    pub fn run(self, session: &mut Session, daemon: Daemon) -> Result<Status> {
        match self {
            Command::Invite { terms, action: None } => {
                let invitation = session.change(&terms)?;
                session.remark(&gives(&invitation, terms.mine));
                session.show(invitation, |invitation| invitation.key.clone())
            }
            Command::Invite { action: Some(InviteAction::List), .. } => {
                session.ask(&ListInvites, invites)
            }
            Command::Invite { action: Some(InviteAction::Revoke(revoke)), .. } => {
                session.order(&revoke, |invite| {
                    format!(
                        "Invite {} no longer works. Machines that joined with it stay.",
                        invite.id
                    )
                })
            }
            Command::Fleet { place, action: None } => {
                session.ask(&GetBoard(place), describe::board)
            }
            Command::Fleet { place, action: Some(FleetAction::Wait(wait)) } => {
                let place = if wait.place == Where::default() { place } else { wait.place };
                session.ask(&WaitForFleet { place, ..wait }, describe::board)
            }
            Command::Tags { remote, action } => {
                let change = match action {
                    None => return remote.view(session, View::Tags, &GetTags, tags),
                    Some(TagAction::Pin(_)) if remote.machine.is_some() => {
                        return Err(Error::new(
                            Code::Usage,
                            "a pin holds for the whole fleet",
                            "name its machines after the tag, without --machine",
                        ));
                    }
                    Some(TagAction::Pin(pin)) => return session.order(&pin, tags),
                    Some(TagAction::Set { tags }) => TagChange::Set(tags),
                    Some(TagAction::Add(new)) => TagChange::Add(new.tags),
                    Some(TagAction::Remove(old)) => TagChange::Remove(old.tags),
                };
                remote.run(
                    session,
                    Manage::ChangeTags(change.clone()),
                    |session| session.change(&ChangeTags::from(change)),
                    |session, changed| session.show(changed, tags),
                )
            }
            Command::Machine(MachineAction::Remove { name, distrust_since, reason, dry_run }) => {
                session.order(&RemoveMachine { name, reason, distrust_since, dry_run }, removal)
            }
            Command::Machine(MachineAction::Role(role)) => {
                session.order(&role, |Changed { machine }| {
                    format!("The role of {} is now {}.", machine.name, machine.role)
                })
            }
            Command::Connect(connect) => session.order(&connect, |Changed { machine }| {
                if machine.linked {
                    format!("{} is in the fleet, and linked.", machine.name)
                } else {
                    format!(
                        "{} is in the fleet. It will be linked once its node runs.",
                        machine.name
                    )
                }
            }),
            Command::Leave => leave(session, daemon),
            Command::Recover { key_file, distrust_since, dry_run } => {
                let recover = Recover { key: input::key_file(&key_file)?, distrust_since, dry_run };
                session.order(&recover, |replaced| {
                    format!(
                        "{}{}",
                        if dry_run { "" } else { "This machine is now the owner.\n" },
                        removal(replaced)
                    )
                })
            }
        }
    }
}

fn leave(session: &mut Session, daemon: Daemon) -> Result<Status> {
    // The owner cannot leave the others behind, so only with no others does it take another way.
    if let [only] = &session.call(&GetBoard(Where::default()))?.machines[..]
        && only.local
        && only.role == Role::Owner
    {
        return uninstall::dissolve(session, daemon, only.name.to_string());
    }
    session.order(&Leave, |left| {
        removal(left) + "Its threads can still be read here. Stop the node with `bedo down`."
    })
}

fn gives(Invitation { invite, known_person, .. }: &Invitation, is_mine: bool) -> String {
    let count = if invite.uses == 1 {
        "one machine".to_owned()
    } else {
        format!("{} machines", invite.uses)
    };
    let whose = match &invite.person {
        Some(person) if *known_person => {
            format!("of {person}, whom the fleet knows already: it gets all their threads")
        }
        Some(person) => format!("of {person}, who is new to the fleet"),
        None => "that is nobody's".to_owned(),
    };
    let can = match invite.role {
        Role::Owner | Role::Admin => "can run any command on every machine",
        Role::Member => "can give work to Bedos, and needs a grant or a card for more",
        Role::Guest => "can do only what a grant allows",
    };
    let term =
        invite.member_for.map(|period| format!(" It stays for {period}.")).unwrap_or_default();
    let (flags, meaning) = if is_mine {
        ("", "")
    } else {
        (
            " --allow talk --confirm",
            "\nThat lets this fleet give work to its Bedos, and run nothing else there without a card. \
Without --allow, the owner and the admins can run any command on it.",
        )
    };
    format!(
        "This key admits {count} {whose}. Its role is {}: it {can}.{term}\n\
         The key expires {}. On the other machine, run `bedo join KEY{flags}`.{meaning}",
        invite.role,
        text::relative(invite.expires)
    )
}

fn invites(Invites { invites }: &Invites) -> String {
    let mut table = Table::new(["INVITE", "STATE", "ROLE", "PERSON", "USED", "EXPIRES"]);
    for invite in invites {
        let (person, used) = (
            invite.person.clone().unwrap_or_default(),
            format!("{} of {}", invite.used, invite.uses),
        );
        table.row([
            &invite.id,
            &invite.state,
            &invite.role,
            &person,
            &used,
            &text::relative(invite.expires),
        ]);
    }
    table.or("This machine has made no invites.")
}

fn tags(Tags { tags, pins }: &Tags) -> String {
    let pins =
        pins.iter().map(|(tag, machines)| format!("{tag} is pinned to {}\n", listing(machines)));
    format!("tags: {}\n{}", listing(tags), pins.collect::<String>())
}

fn removal(removal: &Removal) -> String {
    let list = |heading: &str, items: &[String]| match items {
        [] => String::new(),
        _ => format!("{heading}:\n{}", text::indented(&items.join("\n"))),
    };
    let [removed, kept, voided] = if removal.dry_run {
        ["Nothing was changed. This would remove", "Would still stand", "Would be void"]
    } else {
        ["Removed from the fleet", "Still standing", "Now void"]
    };
    format!(
        "{removed}: {}\n{}{}",
        listing(&removal.removed),
        list(kept, &removal.kept),
        list(voided, &removal.voided)
    )
}
