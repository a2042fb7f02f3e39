//! Putting an agent's words, thoughts, plans and tool calls in one order, as steps.

use agent_client_protocol::v1::schema::{Plan, PlanEntryStatus};
use bedo_proto::{
    mask, shorten,
    step::{MAX_OUTPUT, Step, StepKind, StepState},
};

use super::tools::Call;
use crate::runner::{Job, Progress};

/// More is kept than a step shows, so that masking sees the whole of a credential at the cut.
const MAX_PENDING: usize = 4 * MAX_OUTPUT;

pub struct Narrative<'a> {
    job: &'a Job,
    /// The words or the thought that the agent is in the middle of.
    pending: Option<(StepKind, String)>,
    passages: u32,
}

impl<'a> Narrative<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, pending: None, passages: 0 }
    }

    /// Adds to the agent's words, or to its thought.
    pub async fn say(&mut self, kind: StepKind, chunk: &str) {
        if self.pending.as_ref().is_some_and(|(pending, _)| *pending != kind) {
            self.flush().await;
        }
        let (_, text) = self.pending.get_or_insert((kind, String::new()));
        if text.len() < MAX_PENDING {
            text.push_str(chunk);
        }
    }

    /// Drops the words of an attempt that the model starts again.
    pub fn restart(&mut self) {
        self.pending = None;
    }

    pub async fn plan(&mut self, plan: &Plan) {
        self.flush().await;
        let lines = plan.entries.iter().map(|entry| {
            let mark = match entry.status {
                PlanEntryStatus::Completed => 'x',
                PlanEntryStatus::InProgress => '>',
                _ => ' ',
            };
            format!("[{mark}] {}\n", entry.content)
        });
        self.pending = Some((StepKind::Plan, lines.collect()));
        self.flush().await;
    }

    pub async fn call(&mut self, call: &Call) {
        if let Some(step) = call.step() {
            self.job.tell(Progress::Step(call.key(), step.into())).await;
        }
    }

    /// Ends the passage of words or thought, which becomes a step.
    pub async fn flush(&mut self) {
        let Some((kind, text)) = self.pending.take().filter(|(_, text)| !text.trim().is_empty())
        else {
            return;
        };
        let text = shorten(mask::text(&text).0.trim(), MAX_OUTPUT);
        let title = Vec::from_iter(text.split_whitespace()).join(" ").into();
        let step =
            Step { title, output: Some(text.into()), ..Step::new(kind, StepState::Completed) };
        self.passages += 1;
        self.job.tell(Progress::Step(format!("passage {}", self.passages), step.into())).await;
    }
}
