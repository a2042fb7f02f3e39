//! Saving the files that the node holds for a caller: a task's artifacts, and attachments.

use std::{
    io::Write,
    path::{Path, PathBuf},
};

use bedo_proto::code::Artifact;
use bedo_sys::{files, scratch::Scratch};

use super::Client;
use crate::{
    Base64, Code, Error, Operation, Result,
    code::{Artifacts, ReadArtifact},
};

impl Client {
    /// Copies the artifacts into `out`, and returns their new paths. Nothing is written if any path
    /// goes through a symbolic link, or if, without `force`, a file with other contents would be replaced.
    pub fn save_artifacts(
        &mut self,
        found: &Artifacts,
        out: &Path,
        force: bool,
    ) -> Result<Vec<String>> {
        let piece =
            |file: &Artifact, offset| ReadArtifact { id: found.id, sha256: file.sha256, offset };
        self.save(found.stored.clone(), piece, out, force)
    }

    /// As [`Self::save_artifacts`]. In a sandbox, the files first come through the node, by `piece`.
    pub(super) fn save<O: Operation<Output = Base64>>(
        &mut self,
        mut stored: Vec<(Artifact, PathBuf)>,
        piece: impl Fn(&Artifact, u64) -> O,
        out: &Path,
        force: bool,
    ) -> Result<Vec<String>> {
        if !self.is_sandboxed {
            return copy_out(&stored, out, force);
        }
        let temporary = std::env::temp_dir();
        let failed = |error| Error::io("write to", &temporary, &error);
        let scratch = Scratch::new(&temporary).map_err(failed)?;
        for (artifact, path) in &mut stored {
            *path = scratch.join(&artifact.sha256.to_string());
            let (mut file, mut offset) = (files::private().open(&path).map_err(failed)?, 0);
            while let Base64(bytes) = self.call(&piece(artifact, offset))?
                && !bytes.is_empty()
            {
                file.write_all(&bytes).map_err(failed)?;
                offset += bytes.len() as u64;
            }
        }
        copy_out(&stored, out, force)
    }
}

fn copy_out(stored: &[(Artifact, PathBuf)], out: &Path, force: bool) -> Result<Vec<String>> {
    for (artifact, source) in stored {
        let target = out.join(artifact.path.as_str());
        if let Some(link) = files::link_on_the_way(out, artifact.path.as_str().as_ref()) {
            return Err(Error::new(
                Code::Conflict,
                format!("{} is a link, and no artifact is written through one", link.display()),
                "nothing was saved; name another folder with --out",
            ));
        }
        if !force && target.exists() && !files::are_same(source, &target) {
            return Err(Error::new(
                Code::Conflict,
                format!("{} exists, and differs", target.display()),
                "nothing was saved; replace it with --force, or name another folder with --out",
            ));
        }
    }
    let save = |(artifact, source): &(Artifact, PathBuf)| {
        let target = out.join(artifact.path.as_str());
        files::copy_durably(source, &target, artifact.executable)
            .map_err(|error| Error::io("write", &target, &error))?;
        Ok(target.to_string_lossy().into_owned())
    };
    stored.iter().map(save).collect()
}
