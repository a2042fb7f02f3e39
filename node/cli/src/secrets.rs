//! `secret`.

use std::io::{self, IsTerminal};

use bedo_api::{
    Code, Error, Need, Result,
    config::{
        Config,
        secrets::{MAX_SECRET, SecretStore},
    },
    secrets::{AskForSecret, ListSecrets, RemoveSecret, Secret, Secrets, SetSecret},
    text::{self, Table},
};
use bedo_proto::Name;
use bedo_sys::terminal;

use crate::{
    input,
    session::{Session, Status},
    settings::has_no_node,
    waiting::Waiting,
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Store a value on this machine, from stdin or a hidden prompt
    Set {
        name: String,
        /// Taken only to be refused: the usual error would repeat it
        #[arg(hide = true)]
        value: Vec<String>,
    },
    /// List their names, and the settings that use them
    List,
    /// Delete one
    Remove { name: Name },
    /// As a Bedo: ask this machine's person for one, on a card
    Ask {
        name: Name,
        /// What it is for, and where to get it
        why: String,
        #[command(flatten)]
        waiting: Waiting,
    },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let store = SecretStore::of(&session.home);
        match self {
            Command::Set { name, value } if !value.is_empty() || name.contains('=') => {
                Err(Error::new(
                    Code::Usage,
                    "a secret's value is no argument, since other users and your shell's history see those",
                    "nothing was stored; run `bedo secret set NAME`, and give it at the prompt or on stdin",
                ))
            }
            Command::Set { name, .. } => {
                let name = input::name(&name)?;
                session.authorize(Need::Approver)?;
                let set = SetSecret { value: read_value(&name)?, name };
                let secret = match session.call(&set) {
                    Err(error) if has_no_node(&error) => {
                        store.set(&set.name, &set.value)?;
                        Secret::of(set.name, &Config::load(&session.home).unwrap_or_default())
                    }
                    result => result?,
                };
                session.show(secret, |it| {
                    format!(
                        "The secret {} is set on this machine, and is masked from now on.",
                        it.name
                    )
                })
            }
            Command::List => {
                let secrets = match session.call(&ListSecrets) {
                    Err(error) if has_no_node(&error) => {
                        Secrets::of(&store, &Config::load(&session.home)?)
                    }
                    result => result?,
                };
                session.show(secrets, list)
            }
            Command::Remove { name } => {
                let secret = match session.call(&RemoveSecret(name.clone())) {
                    Err(error) if has_no_node(&error) => {
                        session.authorize(Need::Approver)?;
                        store.remove(&name)?;
                        Secret::of(name, &Config::load(&session.home).unwrap_or_default())
                    }
                    result => result?,
                };
                session.show(secret, removed)
            }
            Command::Ask { name, why, waiting } => {
                let id = session.change(&AskForSecret { name, why })?;
                waiting.then(session, id)
            }
        }
    }
}

/// The value, without the line end or byte order mark that `echo` or an editor adds.
fn read_value(name: &Name) -> Result<String> {
    if io::stdin().is_terminal() {
        let failed = |error| Error::io("read", "the terminal".as_ref(), &error);
        let typed =
            rpassword::prompt_password(format!("Value of {name} (not shown): ")).map_err(failed)?;
        // The further lines of a paste would otherwise go to the shell.
        if terminal::discard_input().map_err(failed)? {
            let hint = format!(
                "nothing was stored; give it on stdin, as with `bedo secret set {name} < FILE`"
            );
            return Err(Error::invalid("the prompt takes only one line", hint));
        }
        return Ok(typed);
    }
    // UTF-16 takes twice the bytes.
    let bytes = input::read("-".as_ref(), 4 * MAX_SECRET)?;
    if bytes.len() > 4 * MAX_SECRET {
        return Err(SecretStore::too_large());
    }
    let text = bedo_sys::files::decode_text(&bytes).map_err(|_| input::not_utf8("stdin"))?;
    Ok(text.trim_end_matches(['\n', '\r']).to_owned())
}

fn list(Secrets { secrets }: &Secrets) -> String {
    let mut table = Table::new(["SECRET", "USED BY"]);
    for secret in secrets {
        table.row([&secret.name, &text::joined(&secret.used_by)]);
    }
    table.or("This machine has no secrets. Store one with `bedo secret set NAME`.")
}

fn removed(Secret { name, used_by }: &Secret) -> String {
    let still = (!used_by.is_empty())
        .then(|| format!(" It is still named by {}.", bedo_api::listing(used_by)));
    format!("The secret {name} is removed, and is no longer masked.{}", still.unwrap_or_default())
}
