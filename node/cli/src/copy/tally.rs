//! Counting what a copy moves, for its progress bar and its result.

use bedo_api::text;
use bedo_proto::copy::{FromSender, Kind, Omissions};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressFinish, ProgressStyle};
use serde::Serialize;

#[derive(Default, Serialize)]
pub struct Copied {
    /// The files that were written.
    pub files: u64,
    /// The bytes of files that were sent.
    pub bytes: u64,
    /// The files that were there already.
    pub skipped: u64,
    pub links: u64,
    /// The bytes that an earlier command had left, and that were not sent again.
    pub resumed: u64,
}

pub struct Tally {
    pub copied: Copied,
    pub omissions: Omissions,
    /// The files that the present attempt has dealt with. Those that an earlier attempt wrote are there by now.
    handled: u64,
    bar: ProgressBar,
}

impl Tally {
    pub fn new() -> Self {
        let style = ProgressStyle::with_template(
            "{wide_bar} {bytes}/{total_bytes} {bytes_per_sec} {eta} {msg}",
        )
        .expect("a valid template");
        let bar = ProgressBar::with_draw_target(None, ProgressDrawTarget::stderr())
            .with_style(style)
            .with_finish(ProgressFinish::AndClear);
        Self { copied: Copied::default(), omissions: Omissions::default(), handled: 0, bar }
    }

    pub fn note(&mut self, said: &FromSender) {
        let Self { copied, bar, handled, .. } = self;
        match said {
            FromSender::Begin { bytes, .. } => {
                *handled = 0;
                copied.links = 0;
                bar.reset();
                bar.set_length(*bytes);
                bar.set_message("");
            }
            FromSender::Batch(entries) => {
                copied.links +=
                    entries.iter().filter(|it| matches!(it.kind, Kind::Link { .. })).count() as u64;
            }
            FromSender::Same(size) => {
                *handled += 1;
                bar.inc(*size);
            }
            FromSender::Start(offset) => {
                if copied.bytes == 0 {
                    copied.resumed += offset;
                }
                bar.inc(*offset);
            }
            FromSender::Data(bytes) => {
                copied.bytes += bytes.len() as u64;
                bar.inc(bytes.len() as u64);
            }
            FromSender::Finish(_) => {
                *handled += 1;
                copied.files += 1;
            }
            FromSender::Unreadable => {}
            FromSender::Done(omissions) => {
                // A file whose end was lost with a link has been counted twice.
                copied.files = copied.files.min(*handled);
                copied.skipped = *handled - copied.files;
                self.omissions = omissions.clone();
            }
        }
    }

    pub fn note_break(&self) {
        self.bar.set_message("waiting for the link");
    }

    pub fn finish(self) -> (Copied, Omissions) {
        self.bar.finish_and_clear();
        (self.copied, self.omissions)
    }
}

impl Copied {
    pub fn describe(&self) -> String {
        let mut said =
            format!("Copied {} ({})", text::count(self.files, "file"), text::size(self.bytes));
        if self.links > 0 {
            said += &format!(" and {}", text::count(self.links, "link"));
        }
        said += ".";
        if self.resumed > 0 {
            said += &format!(
                " It went on from the {} that had arrived before.",
                text::size(self.resumed)
            );
        }
        if self.skipped > 0 {
            said += &format!(" Already there: {}.", text::count(self.skipped, "file"));
        }
        said
    }
}
