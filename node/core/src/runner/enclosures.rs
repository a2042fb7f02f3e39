//! The attachments of the messages that a turn answers.

use std::{fs::File, path::PathBuf, time::SystemTime};

use bedo_sys::files;

use super::Job;

#[derive(Clone, Debug)]
pub struct Enclosure {
    pub stored: PathBuf,
    /// Where the turn finds it. It gets a copy, so that it cannot change what the thread holds.
    pub copy: PathBuf,
    pub media_type: String,
}

pub async fn copy(job: &Job) -> Result<(), String> {
    if let Some(folder) = &job.launch.bounds.attachments {
        // A sandbox shows the folder only if it exists, and its date keeps it from being tidied away.
        let touch = || {
            files::create_private_dir(folder)
                .and_then(|()| File::open(folder)?.set_modified(SystemTime::now()))
        };
        touch().map_err(|error| format!("cannot create {}: {error}", folder.display()))?;
    }
    for Enclosure { stored, copy, .. } in &job.launch.enclosures {
        let failed = |error| format!("cannot write the attachment {}: {error}", copy.display());
        files::create_private_dir(files::folder_of(copy)).map_err(failed)?;
        tokio::fs::copy(stored, copy).await.map_err(failed)?;
    }
    Ok(())
}
