//! What `doctor` says of the operating system's own obstacles, most of which are the privacy rules of macOS.

use std::{
    io,
    net::{IpAddr, SocketAddr},
    path::Path,
    process::Stdio,
    time::Duration,
};

use bedo_api::{
    config::{Config, Home},
    doctor::{Finding, Subject},
};
use bedo_proto::Name;
use bedo_sys::{host, spawn};
use tokio::{process::Command, time::timeout};

/// macOS holds a call for as long as its dialog is open, perhaps on a screen that nobody sees.
const PATIENCE: Duration = Duration::from_secs(2);
/// The exit status of `security` for `errSecInteractionNotAllowed`: it would have to ask for a password, and cannot.
const KEYCHAIN_LOCKED: i32 = 36;

pub const LOCAL_NETWORK_HINT: &str = "it is off, or macOS keeps this node off the local network: allow bedo, or the \
    terminal that started it, in System Settings > Privacy & Security > Local Network, then restart the node";

#[derive(Clone, Copy, PartialEq)]
pub enum System {
    Mac,
    Other,
}

impl System {
    pub const HERE: Self =
        if matches!(host::PLATFORM.as_bytes(), b"macos") { Self::Mac } else { Self::Other };

    /// Whether a connection may have failed for Local Network privacy, which says that there is no route.
    pub fn may_forbid(self, addresses: &[SocketAddr], error: &io::Error) -> bool {
        let is_local = |address: &SocketAddr| match address.ip() {
            IpAddr::V4(ip) => ip.is_private() || ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unique_local() || ip.is_unicast_link_local(),
        };
        self == Self::Mac
            && error.kind() == io::ErrorKind::HostUnreachable
            && addresses.iter().any(is_local)
    }

    /// `listed` is `None` if the system did not answer.
    fn closed_folder(
        self,
        project: &Name,
        folder: &Path,
        listed: Option<io::Result<()>>,
    ) -> Option<Finding> {
        let cause = match listed {
            None => "the system does not answer".to_owned(),
            Some(Err(error)) if error.kind() == io::ErrorKind::PermissionDenied => {
                error.to_string()
            }
            Some(_) => return None,
        };
        let hint = if self == Self::Mac {
            "macOS guards Desktop, Documents, Downloads, iCloud Drive and other volumes: move the project out of \
             those, or give bedo Full Disk Access in System Settings > Privacy & Security"
        } else {
            "let the node's user read it, or name another folder with `bedo project add`"
        };
        let message = format!(
            "the node cannot read {}, the folder of the project {project}: {cause}",
            folder.display()
        );
        Some(Finding::problem(Subject::Disk, message, hint))
    }
}

pub async fn examine(home: &Home, config: &Config) -> Vec<Finding> {
    let folders = config.projects.keys().map(|project| async move {
        let folder = config.project_dir(home, project)?;
        let listed = timeout(PATIENCE, tokio::fs::read_dir(&folder)).await.ok();
        System::HERE.closed_folder(project, &folder, listed.map(|result| result.map(drop)))
    });
    let mut findings =
        Vec::from_iter(futures::future::join_all(folders).await.into_iter().flatten());
    if System::HERE == System::Mac {
        findings.extend(
            locked_keychain(Command::new("/usr/bin/security").arg("show-keychain-info")).await,
        );
        findings.extend(spaced_home(home.path()));
    }
    findings
}

/// `ask` reads the settings of the user's keychain, which needs it open.
async fn locked_keychain(ask: &mut Command) -> Option<Finding> {
    ask.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).kill_on_drop(true);
    let state = match timeout(PATIENCE, spawn::start(ask).ok()?.wait()).await {
        Ok(Ok(status)) if status.code() == Some(KEYCHAIN_LOCKED) => "is locked",
        Ok(_) => return None,
        Err(_) => "does not answer, and may be locked",
    };
    Some(Finding::problem(
        Subject::Secret,
        format!(
            "the keychain {state}, so the node's tasks cannot sign code or use the logins in it"
        ),
        "log in at the Mac's screen and run `bedo service install` there; a node that was started over ssh needs \
         `security unlock-keychain` first",
    ))
}

fn spaced_home(home: &Path) -> Option<Finding> {
    home.to_string_lossy().contains(' ').then(|| {
        Finding::note(
            Subject::Disk,
            format!("checkouts are built in {}, and its space breaks React Native and node-gyp", home.display()),
            "close your workspaces, run `bedo uninstall`, and move that folder to ~/.local/share/bedo; then run \
             `bedo up`, and repeat your `service install`, `harness install`, `mcp install` and `reservations hook`",
        )
    })
}

#[cfg(test)]
mod tests {
    use io::ErrorKind::{HostUnreachable, NetworkUnreachable, NotFound, PermissionDenied};

    use super::*;

    #[test]
    fn local_network_privacy_is_suspected_only_on_a_mac_with_no_route_to_a_local_address() {
        let suspects = |system: System, address: &str, kind: io::ErrorKind| {
            system.may_forbid(&[address.parse().unwrap()], &kind.into())
        };
        assert!(suspects(System::Mac, "192.168.1.7:4717", HostUnreachable));
        assert!(suspects(System::Mac, "[fd00::7]:4717", HostUnreachable));
        assert!(!suspects(System::Mac, "203.0.113.7:4717", HostUnreachable));
        assert!(!suspects(System::Mac, "192.168.1.7:4717", NetworkUnreachable));
        assert!(!suspects(System::Other, "192.168.1.7:4717", HostUnreachable));
    }

    #[test]
    fn a_folder_that_is_refused_or_held_back_is_reported_with_the_system_s_own_cure() {
        let hint = |system: System, listed| {
            system
                .closed_folder(&"app".parse().unwrap(), "/Documents".as_ref(), listed)
                .map(|it| it.hint)
        };
        assert!(
            hint(System::Mac, Some(Err(PermissionDenied.into())))
                .unwrap()
                .contains("Full Disk Access")
        );
        assert!(hint(System::Mac, None).unwrap().contains("Full Disk Access"));
        assert!(
            !hint(System::Other, Some(Err(PermissionDenied.into()))).unwrap().contains("macOS")
        );
        assert_eq!(hint(System::Mac, Some(Ok(()))), None);
        assert_eq!(hint(System::Mac, Some(Err(NotFound.into()))), None);
    }

    #[tokio::test]
    async fn a_keychain_is_locked_if_it_wants_a_password() {
        let said = async |script| {
            locked_keychain(Command::new("sh").args(["-c", script])).await.map(|it| it.message)
        };
        assert_eq!(said("exit 0").await, None);
        assert!(said("exit 36").await.unwrap().starts_with("the keychain is locked"));
        assert!(said("exec sleep 60").await.unwrap().contains("may be locked"));
    }

    #[test]
    fn only_a_home_with_a_space_gets_a_note() {
        assert!(spaced_home("/Users/me/Library/Application Support/bedo".as_ref()).is_some());
        assert!(spaced_home("/Users/me/.local/share/bedo".as_ref()).is_none());
    }
}
