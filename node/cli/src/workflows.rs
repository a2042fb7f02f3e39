//! Starting workflows, and following them.

use std::{
    collections::BTreeMap,
    io::{self, IsTerminal},
    time::Duration,
};

use bedo_api::{
    Code, Error, Period, Result, describe,
    tasks::WaitForStart,
    templates::{TEMPLATES, Template},
    text::{self, Table},
    workflows::*,
};
use bedo_proto::{TaskId, WorkflowId, task::State};
use serde_json::json;

use crate::{
    input::{self, Text},
    node,
    session::{self, Session, Status},
    transfer,
};

const HANDOVER_PATIENCE: Period = Period(Duration::from_secs(10));

#[derive(clap::Subcommand)]
pub enum Command {
    /// Start or follow a workflow: several tasks that the node carries through
    #[command(subcommand)]
    Workflow(Action),
    /// List the workflows that this machine started or carries
    Workflows(ListWorkflows),
}

#[derive(clap::Subcommand)]
pub enum Action {
    /// Start one from a template, and return at once
    Start {
        template: String,
        /// A parameter of the template
        #[arg(long, short, value_name = "K=V", value_parser = input::assignment)]
        param: Vec<(String, String)>,
        /// A parameter whose value is in a file; `-` is stdin
        #[arg(long, value_name = "K=FILE", value_parser = input::assignment)]
        param_file: Vec<(String, String)>,
        /// Have this machine of the fleet carry it, so that yours may sleep
        #[arg(long, value_name = "NAME")]
        machine: Option<String>,
        /// Wait until it ends
        #[arg(long)]
        wait: bool,
        /// Stop waiting after this long, with exit status 124; the work goes on
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Period>,
    },
    /// Show its steps and its result
    Show { id: String },
    /// Wait until it ends
    Wait {
        id: String,
        /// Stop waiting after this long, with exit status 124; the work goes on
        #[arg(long, value_name = "DURATION")]
        timeout: Option<Period>,
    },
    /// End it, and the steps that are open
    Cancel { id: String },
    /// Merge the changes of all its rounds into the checkout's files
    Apply { id: String },
    /// List the templates and their parameters; no node is needed
    Templates { template: Option<String> },
}

impl Command {
    pub fn run(self, session: &mut Session) -> Result<Status> {
        let action = match self {
            Command::Workflows(workflows) => return session.ask(&workflows, list),
            Command::Workflow(action) => action,
        };
        match action {
            Action::Start { template, param, param_file, machine, wait: waits, timeout } => {
                let params = gather(param, param_file)?;
                if machine.is_some() {
                    node::require_restarted(session, "--machine")?;
                }
                let locate = |_: &_, folder: &str| input::whole_path(folder.as_ref());
                let taken = session.client()?.workflow_code(
                    &template,
                    &params,
                    machine.is_some(),
                    locate,
                )?;
                let start = StartWorkflow {
                    template,
                    params,
                    snapshot: taken.map(transfer::warn_of_gaps),
                    machine,
                };
                let started = session.change(&start)?;
                let id = started.id;
                if started.machine.is_some() {
                    if start.snapshot.is_some()
                        && Template::named(&start.template)?.param("message").is_some()
                    {
                        session::warn(
                            "warning: another machine pushes nothing; the result comes back here as a branch",
                        );
                    }
                    handed_over(session, id)?;
                } else if !started.state.has_ended() {
                    session.remark(
                        "This machine carries the workflow, and must stay awake. \
                         With --machine another one would.",
                    );
                }
                if waits || timeout.is_some() {
                    return wait(session, id.to_string(), timeout);
                }
                let workflow = session.call(&ShowWorkflow(id.to_string()))?;
                if workflow.state.has_ended() {
                    return wait(session, id.to_string(), None);
                }
                session.show(workflow, |workflow| {
                    format!(
                        "{}\nFollow it with `bedo workflow wait {}`.",
                        headline(workflow),
                        id.short()
                    )
                })
            }
            Action::Show { id } => session.ask(&ShowWorkflow(id), details),
            Action::Wait { id, timeout } => wait(session, id, timeout),
            Action::Cancel { id } => session.order(&CancelWorkflow(id), headline),
            Action::Apply { id } => session.ask(&ApplyWorkflow(id), describe::applied),
            Action::Templates { template } => {
                let one = template.as_deref().map(Template::named).transpose()?;
                let all: Vec<_> = one.map_or_else(|| TEMPLATES.iter().collect(), |one| vec![one]);
                let described = || all.iter().copied().map(describe).collect::<Vec<_>>().join("\n");
                session.show(json!({ "templates": all }), |_| described())
            }
        }
    }
}

fn gather(
    values: Vec<(String, String)>,
    files: Vec<(String, String)>,
) -> Result<BTreeMap<String, String>> {
    let read = |(name, file): (String, String)| {
        Ok((name, Text { text: None, message_file: Some(file.into()) }.required()?))
    };
    let mut params = BTreeMap::new();
    for pair in values.into_iter().map(Ok::<_, Error>).chain(files.into_iter().map(read)) {
        let (name, value) = pair?;
        if params.insert(name.to_lowercase().replace('-', "_"), value).is_some() {
            let message = format!("the parameter `{name}` is given twice");
            return Err(Error::new(Code::Usage, message, "give it once; a list has commas"));
        }
    }
    Ok(params)
}

/// Away from a terminal, a card ends the wait.
fn wait(session: &mut Session, id: String, timeout: Option<Period>) -> Result<Status> {
    let json = session.printer.json;
    let wait = WaitForWorkflow { id, timeout, until_card: json || !io::stderr().is_terminal() };
    let workflow = session.client()?.stream(&wait, None, |step| {
        if !json && (step.state >= State::Running || step.note.is_some()) {
            let note = step.note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
            session::warn(&text::line(&format!(
                "{} {} {}{note}",
                step.key,
                doer(&step),
                step.state
            )));
        }
        Ok(())
    })?;
    let status = match workflow.state {
        State::Completed => Status::DONE,
        State::Waiting => Status::NEEDS_PERSON,
        State::Running => Status::TIMED_OUT,
        _ => Status::FAILED,
    };
    session.remark(&headline(&workflow));
    session.show(workflow, outcome).map(|_| status)
}

/// Waits a little for the carrier to have the workflow and its code, after which this machine may sleep.
fn handed_over(session: &mut Session, id: WorkflowId) -> Result<()> {
    session.call(&WaitForStart { id: TaskId(id.0), timeout: HANDOVER_PATIENCE })
}

fn headline(Workflow { id, template, state, machine, note, .. }: &Workflow) -> String {
    let verb = if *state == State::Failed { "has" } else { "is" };
    let place = machine.as_ref().map(|name| format!(" on {name}")).unwrap_or_default();
    let note = note.as_ref().map(|note| format!(": {note}")).unwrap_or_default();
    text::line(&format!("Workflow {} ({template}){place} {verb} {state}{note}.", id.short()))
}

fn doer(step: &WorkflowStep) -> String {
    step.bedo.clone().or(step.machine.clone()).unwrap_or_default()
}

fn outcome(Workflow { id, state, answer, error, branch, .. }: &Workflow) -> String {
    let changes = branch.as_ref().filter(|_| state.has_ended()).map(|branch| {
        format!("Its changes are on the branch {branch}:\n  bedo workflow apply {}", id.short())
    });
    answer.iter().chain(error).chain(&changes).map(|part| format!("{part}\n")).collect()
}

fn details(workflow: &Workflow) -> String {
    let params = workflow.params.iter().map(|(name, value)| {
        text::indented(&text::line(&format!("{name}={}", text::clipped(value, 100))))
    });
    let mut table = Table::new(["STEP", "TASK", "STATE", "ON", "THREAD", "BRANCH"]);
    for step in &workflow.steps {
        let (thread, branch) =
            (text::joined(step.thread.map(|id| id.short())), text::joined(&step.branch));
        table.row([&step.key, &step.task.short(), &step.state, &doer(step), &thread, &branch]);
        if let Some(note) = &step.note {
            table.under(note);
        }
    }
    format!(
        "{}\n{}\n{}\n{}",
        headline(workflow),
        params.collect::<String>(),
        table.or(""),
        outcome(workflow)
    )
}

fn list(Workflows { workflows }: &Workflows) -> String {
    let mut table = Table::new(["WORKFLOW", "TEMPLATE", "STATE", "AGE", "LAST STEP"]);
    for Workflow { id, template, state, started, steps, .. } in workflows {
        let last = text::joined(steps.last().map(|step| &step.key));
        table.row([&id.short(), template, state, &text::age(*started), &last]);
    }
    table.or("No workflows.")
}

fn describe(template: &Template) -> String {
    let mut table = Table::new(["PARAMETER", "DEFAULT", "MEANING"]);
    for param in template.params() {
        let default = if param.required { "(required)" } else { param.default.unwrap_or_default() };
        table.row([&param.name, &default, &param.about]);
    }
    format!("{}: {}\n{}", template.name, template.about, text::indented(&table.or("")))
}
