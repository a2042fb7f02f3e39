//! The words of a turn: put together for its answer, and passed on as they come.

use bedo_api::threads::MAX_TEXT;
use bedo_proto::mask;

use crate::runner::{Exit, Job, Progress, Runner, log};

/// Streamed after text that was already sent out, but that the final answer will not contain.
const RESTARTED: &str = "\n[The model starts its answer again.]\n";

pub struct Reply<'a> {
    job: &'a Job,
    text: String,
    /// How much of `text` came before the last tool call. A restart leaves that alone.
    settled: usize,
    /// A tool ran since the last words, so the next ones start a paragraph.
    paused: bool,
    aside: String,
    masker: mask::Stream,
    log: log::Writer,
}

impl<'a> Reply<'a> {
    pub fn new(runner: &Runner, job: &'a Job) -> Self {
        let folder = runner.home.output().join(job.launch.task.to_string());
        Self {
            job,
            text: String::new(),
            settled: 0,
            paused: false,
            aside: String::new(),
            masker: mask::Stream::by_words(),
            log: log::Writer::new(folder, 0, job.launch.output_limit),
        }
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    pub async fn say(&mut self, words: &str) {
        let line_ends = self.text.bytes().rev().take(2).take_while(|byte| *byte == b'\n').count();
        let starts_paragraph = std::mem::take(&mut self.paused) && !self.text.is_empty();
        let gap = if starts_paragraph { &"\n\n"[line_ends..] } else { "" };
        if self.text.len() <= MAX_TEXT {
            let words = format!("{gap}{words}");
            self.text.push_str(&words);
            let masked = self.masker.push(words.as_bytes());
            self.pass_on(&masked).await;
        }
    }

    /// Marks a tool call: the text so far is final, and the next words start a paragraph.
    pub async fn pause(&mut self) {
        self.paused = true;
        self.settled = self.text.len();
        self.flush().await;
    }

    /// Takes back what was said since the last tool call.
    pub async fn restart(&mut self) {
        if self.text.len() > self.settled {
            self.text.truncate(self.settled);
            self.paused = true;
            self.masker = mask::Stream::by_words();
            self.pass_on(RESTARTED.as_bytes()).await;
        }
    }

    /// Makes what was said so far a message of its own, which answers no prompt.
    pub async fn set_aside(&mut self) {
        self.flush().await;
        self.settled = 0;
        let text = std::mem::take(&mut self.text);
        if !text.trim().is_empty() && self.aside.len() <= MAX_TEXT {
            self.aside += text.trim_end();
            self.aside += "\n\n";
            self.pass_on(b"\n\n").await;
        }
    }

    pub async fn finish(mut self) -> Exit {
        self.flush().await;
        Exit { status: Some(Ok(0)), answer: self.text, aside: self.aside, ..Exit::default() }
    }

    async fn flush(&mut self) {
        let rest = self.masker.finish();
        self.pass_on(&rest).await;
    }

    async fn pass_on(&mut self, masked: &[u8]) {
        if !masked.is_empty() {
            self.log.append(masked).ok();
            self.job.running.ended.send_modify(|_| {});
            self.job.tell(Progress::Said(String::from_utf8_lossy(masked).into_owned())).await;
        }
    }
}
