//! Whether the `git` program is new enough.

use std::{
    path::Path,
    sync::atomic::{AtomicBool, Ordering},
};

use bedo_api::{Code, Error, Result};

use super::Git;
use crate::sandbox::Sandbox;

/// The oldest release that is supported. The settings that make its writes durable came in 2.36.
const OLDEST: (u32, u32) = (2, 38);

/// Fails if git is missing or too old, and says what to install. It runs git each time.
pub fn check() -> Result<()> {
    let said = Git::at(Path::new("/"), &Sandbox::NONE).run(&["version"])?;
    match release(&said) {
        Some((major, minor)) if (major, minor) < OLDEST => Err(Error::new(
            Code::GitFailed,
            format!("git {major}.{minor} is too old for bedo"),
            advice(),
        )),
        _ => Ok(()),
    }
}

/// Like [`check`], but it remembers a pass. After a failure, an upgrade of git needs no restart.
pub(super) fn require() -> Result<()> {
    static HAS_PASSED: AtomicBool = AtomicBool::new(false);
    if !HAS_PASSED.load(Ordering::Relaxed) {
        check()?;
        HAS_PASSED.store(true, Ordering::Relaxed);
    }
    Ok(())
}

pub(super) fn advice() -> String {
    format!("install git {}.{} or later on the node's PATH", OLDEST.0, OLDEST.1)
}

fn release(said: &str) -> Option<(u32, u32)> {
    let mut numbers = said.strip_prefix("git version ")?.split(['.', ' ']);
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_vendors_suffix_does_not_hide_the_release() {
        assert_eq!(super::release("git version 2.39.5 (Apple Git-154)"), Some((2, 39)));
        assert_eq!(super::release("git version 2.9.0.rc1"), Some((2, 9)));
    }
}
