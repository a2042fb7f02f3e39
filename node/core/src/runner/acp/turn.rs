//! One turn: what the agent sends, its requests for permission, and how it ends.

use std::{collections::VecDeque, path::PathBuf, time::Duration};

use agent_client_protocol::{
    self as acp,
    v1::{Responder, schema::*},
};
use bedo_api::config::harnesses::Known;
use bedo_proto::{Time, step::StepKind};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout_at};

use super::{
    Failure, Setup,
    agent::{Agent, Incoming},
    limit,
    meter::Meter,
    narrative::Narrative,
    permission::Verdict,
    reply::Reply,
    tools::{Call, Calls},
};
use crate::runner::{Exit, Job, Runner};

/// How long to wait for the arguments of a permission request that has none. OpenCode sends them
/// after the request.
const LATE_ARGUMENTS: Duration = Duration::from_millis(250);
/// ACP has no message for the end of work that no prompt asked for. Claude reports its cost then,
/// and any other agent is taken to have finished after this much silence.
const QUIET: Duration = Duration::from_secs(10);

type Request = (RequestPermissionRequest, Responder<RequestPermissionResponse>);

/// Why the node stopped reading from an agent.
enum End {
    Answered(acp::Result<Box<PromptResponse>>),
    /// The agent has finished the work that it began unprompted.
    Rested,
    Silent,
    Gone,
}

/// Which work the agent's latest cost report marked as finished.
#[derive(Clone, Copy, PartialEq)]
enum Closed {
    Nothing,
    /// Work that the agent began unprompted, before it handled the prompt.
    Unprompted,
    Prompt,
}

pub struct Taking<'a> {
    job: &'a Job,
    silence: Duration,
    /// If false, the agent's requests are refused without a card.
    pub may_act: bool,
    reply: Reply<'a>,
    calls: Calls,
    requests: VecDeque<Request>,
    closed: Closed,
    /// A request was refused, and nothing has been said since.
    refused: bool,
    /// The prompt that tells the agent why its request was denied, until it is sent.
    redirection: Option<String>,
    broken: bool,
    /// The model's latest attempt has given neither words nor a tool call.
    is_blank: bool,
    meter: Meter,
    narrative: Narrative<'a>,
    /// When the usage limit lifts that the agent has reported.
    limit_lifts: Option<Time>,
}

impl<'a> Taking<'a> {
    pub fn new(runner: &Runner, job: &'a Job, setup: &Setup, silence: Duration) -> Self {
        Self {
            job,
            silence,
            may_act: true,
            reply: Reply::new(runner, job),
            calls: Calls::new(setup.cwd.clone()),
            requests: VecDeque::new(),
            closed: Closed::Nothing,
            refused: false,
            redirection: None,
            broken: false,
            is_blank: true,
            meter: Meter::default(),
            narrative: Narrative::new(job),
            limit_lifts: None,
        }
    }

    /// Follows what the agent has begun by itself, if anything, to its end.
    pub async fn follow(&mut self, agent: &mut Agent) -> Result<(), Failure> {
        let Some(first) = agent.unread.take() else { return Ok(()) };
        self.take(first).await;
        match (self.attend(agent).await, self.redirection.take()) {
            (End::Gone, _) => Err(Failure::Crashed(String::new())),
            (_, Some(text)) => Box::pin(self.prompt(agent, vec![text.into()])).await,
            (_, None) => Ok(()),
        }
    }

    pub async fn converse(
        &mut self,
        agent: &mut Agent,
        blocks: Vec<ContentBlock>,
    ) -> Result<(), Failure> {
        // Work begun before this prompt must not get the rights of the prompt's sender.
        self.may_act = false;
        self.follow(agent).await?;
        self.may_act = true;
        self.reply.set_aside().await;
        self.prompt(agent, blocks).await
    }

    /// ACP has no way to say why a request is refused. So a denial with a reason cancels the prompt,
    /// and the reason follows as another prompt of the same turn.
    async fn prompt(
        &mut self,
        agent: &mut Agent,
        mut blocks: Vec<ContentBlock>,
    ) -> Result<(), Failure> {
        let end = loop {
            self.narrative.flush().await;
            self.calls.clear();
            self.closed = Closed::Nothing;
            self.refused = false;
            self.is_blank = true;
            let prompt = PromptRequest::new(agent.session.clone(), blocks);
            agent.prompted = Some(tokio::spawn(agent.connection.send_request(prompt).block_task()));
            agent.last_prompt = self.job.launch.task;
            let end = self.attend(agent).await;
            agent.prompted = None;
            match (end, self.redirection.take()) {
                (End::Answered(answer), Some(text)) => {
                    if let Ok(response) = answer {
                        self.meter.note_response(&response);
                    }
                    self.reply.pause().await;
                    blocks = vec![text.into()];
                }
                (end, _) => break end,
            }
        };
        match end {
            End::Answered(Ok(response)) => {
                self.meter.note_response(&response);
                self.judge(response.stop_reason, agent.setup.equipment.known)
            }
            End::Answered(Err(error)) => Err(match agent.failure(&error) {
                Failure::UsageLimit { cause, lifts } => {
                    Failure::UsageLimit { cause, lifts: self.limit_lifts.or(lifts) }
                }
                failure => failure,
            }),
            End::Silent => Err(Failure::Hung(format!(
                "it was silent for {} s, its `agents.silence`",
                self.silence.as_secs()
            ))),
            End::Rested | End::Gone => Err(Failure::Crashed(String::new())),
        }
    }

    fn judge(&self, reason: StopReason, harness: Option<Known>) -> Result<(), Failure> {
        let cause = match reason {
            _ if self.broken => {
                let cause = self.reply.text().trim();
                return Err(limit::in_text(cause).unwrap_or(Failure::Model(cause.to_owned())));
            }
            _ if self.refused => {
                return Err(Failure::Refused("it stopped when its request was refused".to_owned()));
            }
            StopReason::Refusal => "the model refused to go on",
            StopReason::MaxTokens | StopReason::MaxTurnRequests => {
                "it reached a limit of its own before it had finished; `bedo task logs` has what \
                 it said"
            }
            StopReason::Cancelled => "the agent cancelled its own turn",
            // Gemini reports a normal end of turn when the model's reply was blocked or malformed.
            _ if self.is_blank && harness == Some(Known::Gemini) => {
                "its reply was empty or blocked, and Gemini does not say which; ask again, perhaps \
                 in other words"
            }
            _ => return Ok(()),
        };
        Err(Failure::Model(cause.to_owned()))
    }

    /// Reads from the agent until it answers its prompt or, with no prompt, until its work ends.
    async fn attend(&mut self, agent: &mut Agent) -> End {
        let Agent { inbox, prompted, connection, setup, session, .. } = agent;
        let has_prompt = prompted.is_some();
        let patience = if has_prompt { self.silence } else { QUIET };
        let mut end = std::pin::pin!(async {
            match prompted {
                Some(response) => {
                    response.await.map_or(End::Gone, |it| End::Answered(it.map(Box::new)))
                }
                None => {
                    connection.incoming_closed().await;
                    End::Gone
                }
            }
        });
        loop {
            if let Some(request) = self.requests.pop_front() {
                if request.0.tool_call.fields.raw_input == Some(json!({})) {
                    let until = Instant::now() + LATE_ARGUMENTS;
                    while Instant::now() < until
                        && let Ok(Some(incoming)) = timeout_at(until, inbox.recv()).await
                    {
                        self.take(incoming).await;
                    }
                }
                tokio::select! {
                                    () = self.permit(request, &setup.equipment.kit.skills) => {}
                end = &mut end => return end,
                }
                if self.redirection.is_some() {
                    connection.send_notification(CancelNotification::new(session.clone())).ok();
                }
                continue;
            }
            if !has_prompt && self.closed != Closed::Nothing {
                return End::Rested;
            }
            // A tool may be silent for as long as a build takes. `--max-runtime` bounds that.
            let is_excused = self.calls.any_running();
            tokio::select! {
                biased;
                Some(incoming) = inbox.recv() => self.take(incoming).await,
                end = &mut end => return end,
                () = sleep(patience), if !is_excused => return End::Silent,
            }
        }
    }

    async fn take(&mut self, incoming: Incoming) {
        // More work follows the unprompted work, so the text so far does not answer the prompt.
        if self.closed == Closed::Unprompted && incoming.is_work() {
            self.reply.set_aside().await;
            self.closed = Closed::Nothing;
        }
        match incoming {
            Incoming::Update(notification) => self.hear(notification.update).await,
            Incoming::Permission(request, responder) => {
                self.requests.push_back((*request, *responder));
            }
        }
    }

    async fn hear(&mut self, update: SessionUpdate) {
        let raw = serde_json::to_value(&update).unwrap_or_default();
        let meta = &raw["_meta"];
        // Codex ends a turn in the usual way after a model error, and says so only here.
        self.broken |= meta["codex"]["threadStatus"]["type"] == "systemError";
        // When Gemini retries a broken stream, it flags a thought and the first words of the retry.
        if meta["retry"] == true || meta["reset"] == true {
            self.reply.restart().await;
            self.narrative.restart();
            self.is_blank = true;
        }
        match update {
            SessionUpdate::AgentMessageChunk(ContentChunk {
                content: ContentBlock::Text(chunk),
                ..
            }) if !chunk.text.is_empty() && meta["parentToolCallId"].is_null() => {
                self.refused = false;
                self.is_blank &= chunk.text.trim().is_empty();
                self.reply.say(&chunk.text).await;
                self.narrative.say(StepKind::Text, &chunk.text).await;
            }
            SessionUpdate::AgentThoughtChunk(ContentChunk {
                content: ContentBlock::Text(chunk),
                ..
            }) => self.narrative.say(StepKind::Thought, &chunk.text).await,
            SessionUpdate::Plan(plan) => self.narrative.plan(&plan).await,
            SessionUpdate::ToolCall(_) => {
                self.turn_to_tool().await;
                let call = self.calls.announced(&raw);
                self.record(call).await;
            }
            SessionUpdate::ToolCallUpdate(_) => {
                if let Some(call) = self.calls.updated(&raw) {
                    self.record(call).await;
                }
            }
            SessionUpdate::UsageUpdate(usage) => {
                self.meter.note_update(&usage);
                self.limit_lifts = limit::reported_reset(meta).or(self.limit_lifts);
                if usage.cost.is_some() {
                    self.note_end_of_work(meta);
                }
            }
            _ => {}
        }
    }

    async fn turn_to_tool(&mut self) {
        self.is_blank = false;
        self.reply.pause().await;
        self.narrative.flush().await;
    }

    async fn record(&mut self, call: Call) {
        self.narrative.call(&call).await;
        self.calls.put_back(call);
    }

    /// An agent reports its cost when a piece of work has ended.
    fn note_end_of_work(&mut self, meta: &Value) {
        // Claude holds a prompt open for its subagents, and what follows those is part of the
        // answer.
        let is_unprompted =
            meta["_claude/origin"]["kind"] == "task-notification" && self.closed != Closed::Prompt;
        self.closed = if is_unprompted { Closed::Unprompted } else { Closed::Prompt };
    }

    /// Decides a permission request, by a card if necessary. Nothing else is read from the agent
    /// meanwhile, so people get its requests one at a time.
    async fn permit(&mut self, (request, responder): Request, skills: &[PathBuf]) {
        // Gemini announces a call that needs permission with the request alone.
        self.turn_to_tool().await;
        let mut call =
            self.calls.announced(&serde_json::to_value(&request.tool_call).unwrap_or_default());
        self.narrative.call(&call).await;
        // The node checks rights itself when one of its own tools is called.
        let enclosed = Vec::from_iter(self.job.launch.enclosures.iter().map(|it| it.copy.clone()));
        let verdict = if call.is_the_nodes_own() || call.reads_within(&[skills, &enclosed].concat())
        {
            Verdict::Allowed
        } else if self.may_act && self.redirection.is_none() {
            self.job.ask(call.permission()).await
        } else {
            Verdict::Refused
        };
        let allowed = verdict == Verdict::Allowed;
        if let Verdict::Redirected(text) = verdict {
            self.redirection = Some(text);
        }
        // Never choose "always", which would let the agent skip later cards.
        let wanted = if allowed {
            PermissionOptionKind::AllowOnce
        } else {
            PermissionOptionKind::RejectOnce
        };
        let chosen = request.options.into_iter().find(|option| option.kind == wanted);
        self.refused = !allowed || chosen.is_none();
        call.is_denied = self.refused;
        self.record(call).await;
        let outcome = chosen.map_or(RequestPermissionOutcome::Cancelled, |option| {
            RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(option.option_id))
        });
        responder.respond(RequestPermissionResponse::new(outcome)).ok();
    }

    pub async fn finish(mut self) -> Exit {
        self.narrative.flush().await;
        Exit { usage: self.meter.usage(), ..self.reply.finish().await }
    }
}
