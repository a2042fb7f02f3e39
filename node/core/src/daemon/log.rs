//! `node.log`: masked, and never much larger than twice its limit.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::PathBuf,
    sync::Mutex,
};

use bedo_api::config::{
    Config, Home,
    log::{self, Format},
};
use bedo_proto::mask;
use bedo_sys::files;
use tracing_subscriber::EnvFilter;

const MAX_BYTES: u64 = 4 << 20;

struct Log {
    path: PathBuf,
    earlier: PathBuf,
    file: Option<File>,
    also_stderr: bool,
}

pub fn start(home: &Home, also_stderr: bool) {
    let filter =
        EnvFilter::try_from_env("BEDO_LOG").unwrap_or_else(|_| EnvFilter::new("off,bedo=info"));
    let log =
        Mutex::new(Log { path: home.log(), earlier: log::earlier(home), file: None, also_stderr });
    let logger =
        tracing_subscriber::fmt().with_env_filter(filter).with_ansi(false).with_writer(log);
    match Config::load(home).map(|config| config.log.format) {
        Ok(Format::Json) => logger.json().try_init().ok(),
        _ => logger.try_init().ok(),
    };
    std::panic::set_hook(Box::new(|panic| tracing::error!(%panic, "a bug in bedo")));
}

impl Log {
    fn append(&mut self, line: &[u8]) -> io::Result<()> {
        if self
            .file
            .as_ref()
            .is_some_and(|file| file.metadata().is_ok_and(|meta| meta.len() > MAX_BYTES))
        {
            self.file = None;
            fs::rename(&self.path, &self.earlier)?;
        }
        match &mut self.file {
            Some(file) => file,
            none => none.insert(files::private().append(true).open(&self.path)?),
        }
        .write_all(line)
    }
}

/// Each call holds one whole event.
impl Write for Log {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = String::from_utf8_lossy(event);
        let (line, _) = mask::text(&text);
        if self.also_stderr {
            io::stderr().write_all(line.as_bytes()).ok();
        }
        // A log that cannot be written must not stop the node.
        self.append(line.as_bytes()).ok();
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
