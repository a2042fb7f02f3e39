//! Taking in what a program prints: for its live reader, its terminal's viewers, its log and its task's record.

use std::{
    io::{self, Read},
    sync::{Mutex, PoisonError},
    time::Duration,
};

use bedo_api::{config::Home, threads::MAX_TEXT};

use bedo_proto::mask;
use bedo_sys::descriptor::Descriptor;
use tokio::{runtime::Handle, time::timeout};

use super::{Job, Progress, console::Screen, lock, log, order, tail::Tail};

/// How long a terminal holds back what could be the start of a secret. It may be only the echo of a key.
const SECRET_PATIENCE: Duration = Duration::from_millis(10);

pub struct Intake<'a> {
    home: &'a Home,
    job: &'a Job,
    tail: Mutex<Tail>,
    order: Mutex<order::Recorder>,
}

/// One stream on its way to the log.
struct Recorder {
    stream: usize,
    log: log::Writer,
    masker: mask::Stream,
    has_warned: bool,
}

impl<'a> Intake<'a> {
    pub fn new(home: &'a Home, job: &'a Job) -> Self {
        let order = order::Recorder::new(home.output().join(job.launch.task.to_string()));
        Self { home, job, tail: Mutex::default(), order: Mutex::new(order) }
    }

    /// The end of the output, masked.
    pub fn into_tail(self) -> String {
        self.tail.into_inner().unwrap_or_else(PoisonError::into_inner).into_text()
    }

    fn recorder(&self, stream: usize) -> Recorder {
        let launch = &self.job.launch;
        let log = log::Writer::new(
            self.home.output().join(launch.task.to_string()),
            stream,
            launch.output_limit / 2,
        );
        Recorder { stream, log, masker: mask::Stream::default(), has_warned: false }
    }

    /// Stores what can be masked so far, and gives that. Empty `bytes` end the stream.
    fn record(&self, recorder: &mut Recorder, bytes: &[u8]) -> Vec<u8> {
        let masked =
            if bytes.is_empty() { recorder.masker.finish() } else { recorder.masker.push(bytes) };
        lock(&self.order).note(recorder.stream, masked.len());
        if let Err(error) = recorder.log.append(&masked)
            && !std::mem::replace(&mut recorder.has_warned, true)
        {
            tracing::warn!(%error, "cannot store a task's output");
        }
        self.job.running.ended.send_modify(|_| {});
        masked
    }

    /// Copies one pipe to the live window, the log and the tail. If the stream is the task's answer,
    /// returns its first bytes, unmasked.
    pub fn pump(&self, mut pipe: impl Read, stream: usize) -> Vec<u8> {
        let Job { launch, running, progress } = self.job;
        let keep = if launch.answers && stream == 0 { MAX_TEXT + 1 } else { 0 };
        let (mut buffer, mut kept) = (vec![0; 64 << 10], Vec::new());
        let (mut recorder, mut secrets) = (self.recorder(stream), mask::SecretStream::default());
        loop {
            let bytes = match pipe.read(&mut buffer) {
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                result => &buffer[..result.unwrap_or(0)],
            };
            kept.extend(&bytes[..bytes.len().min(keep - kept.len())]);
            if let Some(live) = &running.live {
                live.push(stream, &secrets.push(bytes));
            }
            let masked = self.record(&mut recorder, bytes);
            if kept.len() < keep && !masked.is_empty() {
                progress
                    .blocking_send(Progress::Said(String::from_utf8_lossy(&masked).into_owned()))
                    .ok();
            }
            lock(&self.tail).push(stream, &masked);
            if bytes.is_empty() {
                return kept;
            }
        }
    }

    /// Copies what is written to a terminal to its screen and to the log. The tail gets the last screen, as text.
    pub fn pump_terminal(&self, runtime: &Handle, master: &Descriptor, screen: &Screen) {
        let (mut buffer, mut recorder) = (vec![0; 64 << 10], self.recorder(0));
        let (mut secrets, mut held) = (mask::SecretStream::default(), 0);
        runtime.block_on(async {
            loop {
                let patience = if held > 0 { SECRET_PATIENCE } else { Duration::MAX };
                let read = timeout(patience, master.read(&mut buffer))
                    .await
                    .ok()
                    .map(|read| read.unwrap_or(0));
                let bytes = &buffer[..read.unwrap_or(0)];
                let shown = secrets.push(bytes);
                held = held + bytes.len() - shown.len();
                screen.push(&shown).await;
                if read.is_some() {
                    self.record(&mut recorder, bytes);
                }
                if read == Some(0) {
                    break;
                }
            }
        });
        let mut tail = lock(&self.tail);
        let stderr = std::mem::take(&mut *tail).into_text();
        tail.push(0, mask::text(&screen.text()).0.as_bytes());
        tail.push(1, stderr.as_bytes());
    }
}

/// Reads a pipe until it closes, and gives the end of what came, masked.
pub fn masked_end(mut pipe: impl Read) -> String {
    let (mut buffer, mut tail, mut masker) = ([0; 4096], Tail::default(), mask::Stream::default());
    while let Ok(count @ 1..) = pipe.read(&mut buffer) {
        tail.push(0, &masker.push(&buffer[..count]));
    }
    tail.push(0, &masker.finish());
    tail.into_text()
}
