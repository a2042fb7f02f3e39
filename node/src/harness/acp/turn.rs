//! One prompt: the reply as it comes, the agent's requests for permission, and how it ends.

use std::{collections::VecDeque, time::Duration};

use agent_client_protocol::v1::{Responder, schema::*};
use bedo_proto::mask;
use tokio::time::{Instant, sleep_until, timeout_at};

use super::{
    Failure,
    agent::{Agent, Incoming},
    tools::Calls,
};
use crate::{
    api::threads::MAX_TEXT,
    harness::{Exit, Harness, Job, Progress, log},
};

/// How long the arguments of a request that has none are waited for. opencode sends them after it.
const LATE_ARGUMENTS: Duration = Duration::from_millis(250);

type Request = (RequestPermissionRequest, Responder<RequestPermissionResponse>);

pub struct Taking<'a> {
    job: &'a Job,
    silence: Duration,
    calls: Calls,
    answer: String,
    /// A tool ran since the last words, so the next ones start a paragraph.
    paused: bool,
    /// A request was refused, and nothing has been said since.
    refused: bool,
    broken: bool,
    cost: Option<f64>,
    masker: mask::Stream,
    log: log::Writer,
}

impl<'a> Taking<'a> {
    pub fn new(harness: &Harness, job: &'a Job, silence: Duration) -> Self {
        Self {
            job,
            silence,
            calls: Calls::default(),
            answer: String::new(),
            paused: false,
            refused: false,
            broken: false,
            cost: None,
            masker: mask::Stream::by_words(),
            log: log::Writer::new(
                harness.home.output().join(job.launch.task.to_string()),
                0,
                job.launch.output_limit,
            ),
        }
    }

    pub async fn converse(&mut self, agent: &mut Agent, text: String) -> Result<(), Failure> {
        let prompt = agent
            .connection
            .send_request(PromptRequest::new(agent.session.clone(), vec![text.into()]));
        let prompted = agent.prompted.insert(tokio::spawn(prompt.block_task()));
        let mut requests = VecDeque::new();
        let response = loop {
            if let Some((request, responder)) = requests.pop_front() {
                tokio::select! {
                    () = self.permit(request, responder, &agent.setup.equipment.kit.skills) => continue,
                    response = &mut *prompted => break response,
                }
            }
            // A tool may be silent for as long as a build takes. `--max-runtime` bounds that.
            let (hung, excused) =
                (sleep_until(Instant::now() + self.silence), self.calls.any_running());
            tokio::select! {
                biased;
                Some(incoming) = agent.inbox.recv() => self.take(incoming, &mut requests).await,
                response = &mut *prompted => break response,
                () = hung, if !excused => return Err(Failure::Hung(format!("it was silent for {} s, its `agents.silence`", self.silence.as_secs()))),
            }
            if requests.front().is_some_and(|(request, _)| {
                request.tool_call.fields.raw_input == Some(serde_json::json!({}))
            }) {
                let until = Instant::now() + LATE_ARGUMENTS;
                while Instant::now() < until
                    && let Ok(Some(incoming)) = timeout_at(until, agent.inbox.recv()).await
                {
                    self.take(incoming, &mut requests).await;
                }
            }
        };
        agent.prompted = None;
        let response = response
            .map_err(|_| Failure::Crashed(String::new()))?
            .map_err(|error| agent.failure(&error))?;
        match response.stop_reason {
            _ if self.broken => Err(Failure::Model(self.answer.trim().to_owned())),
            _ if self.refused => {
                Err(Failure::Refused("it stopped when its request was refused".to_owned()))
            }
            StopReason::Refusal => Err(Failure::Model("the model refused to go on".to_owned())),
            StopReason::MaxTokens | StopReason::MaxTurnRequests => Err(Failure::Model("it reached a limit of its own before it had finished; `bedo task logs` has what it said".to_owned())),
StopReason::Cancelled => {
                Err(Failure::Model("the agent cancelled its own turn".to_owned()))
            }
            _ => Ok(()),
        }
    }

    async fn take(&mut self, incoming: Incoming, requests: &mut VecDeque<Request>) {
        match incoming {
            Incoming::Update(update) => self.hear(*update).await,
            Incoming::Permission(request, responder) => requests.push_back((*request, *responder)),
        }
    }

    async fn hear(&mut self, notification: SessionNotification) {
        let raw = serde_json::to_value(&notification.update).unwrap_or_default();
        // Codex ends a turn in the usual way after a model error, and says so only here.
        self.broken |= raw["_meta"]["codex"]["threadStatus"]["type"] == "systemError";
        match notification.update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(chunk),
                ..
            }) if !chunk.text.is_empty() && raw["_meta"]["parentToolCallId"].is_null() => {
                let ends =
                    self.answer.bytes().rev().take(2).take_while(|byte| *byte == b'\n').count();
                let gap = if std::mem::take(&mut self.paused) && !self.answer.is_empty() {
                    &"\n\n"[ends..]
                } else {
                    ""
                };
                let text = format!("{gap}{}", chunk.text);
                self.refused = false;
                if self.answer.len() <= MAX_TEXT {
                    self.answer.push_str(&text);
                    let settled = self.masker.push(text.as_bytes());
                    self.pass_on(settled).await;
                }
            }
            SessionUpdate::ToolCall(_) | SessionUpdate::ToolCallUpdate(_) => {
                self.paused |= matches!(notification.update, SessionUpdate::ToolCall(_));
                self.calls.merge(raw);
                let settled = if self.paused { self.masker.finish() } else { Vec::new() };
                self.pass_on(settled).await;
            }
            SessionUpdate::UsageUpdate(UsageUpdate { cost: Some(cost), .. })
                if cost.amount.is_finite() && cost.amount >= 0.0 =>
            {
                self.cost = Some(cost.amount)
            }
            _ => {}
        }
    }

    async fn pass_on(&mut self, masked: Vec<u8>) {
        if !masked.is_empty() {
            self.log.append(&masked).ok();
            self.job.running.ended.send_modify(|_| {});
            self.job.tell(Progress::Said(String::from_utf8_lossy(&masked).into_owned())).await;
        }
    }

    /// Nothing else is read from the agent meanwhile, so its requests are put to people one by one.
    async fn permit(
        &mut self,
        request: RequestPermissionRequest,
        responder: Responder<RequestPermissionResponse>,
        skills: &[std::path::PathBuf],
    ) {
        let call = self.calls.merge(serde_json::to_value(&request.tool_call).unwrap_or_default());
        // The node checks rights itself when one of its own tools is called.
        let allowed = call.is_the_nodes_own()
            || call.reads_within(skills)
            || self.job.ask(call.act(), call.describe()).await;
        // Never "always": that would spare the agent the next card.
        let wanted: &[_] = if allowed {
            &[PermissionOptionKind::AllowOnce]
        } else {
            &[PermissionOptionKind::RejectOnce]
        };
        let chosen = request.options.into_iter().find(|option| wanted.contains(&option.kind));
        self.refused = !allowed || chosen.is_none();
        if self.refused {
            self.calls.close(&request.tool_call.tool_call_id.0);
        }
        let outcome = chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id))
        });
        responder.respond(RequestPermissionResponse::new(outcome)).ok();
    }

    pub async fn finish(mut self) -> Exit {
        let rest = self.masker.finish();
        self.pass_on(rest).await;
        Exit { status: Some(Ok(0)), answer: self.answer, cost: self.cost, ..Exit::default() }
    }
}
