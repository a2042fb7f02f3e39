//! The tool for workflows.

use std::collections::BTreeMap;

use bedo_api::{
    Result,
    client::Client,
    templates::{TEMPLATES, Template},
    workflows::{self, *},
};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json, to_value};

use crate::tool::{self, Tool, bad_argument, clipped, given, no_such_action, pick};

const RESULT_BYTES: usize = 8 << 10;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Workflow {
    /// templates (the default: their parameters), start, show, list, cancel, or apply (its changes
    /// to your files).
    action: String,
    /// loop, review, handoff, broadcast, attempts, fix-ci, address-review or exec.
    template: String,
    /// To start: each as NAME=VALUE.
    params: Vec<String>,
    /// The workflow to show, cancel or apply.
    id: String,
}

fn brief(mut workflow: workflows::Workflow) -> Value {
    for words in workflow.answer.iter_mut().chain(&mut workflow.error) {
        *words = clipped(words, RESULT_BYTES);
    }
    let steps =
        workflow.steps.iter().map(|step| pick(step, &["key", "task", "state", "bedo", "note"]));
    let mut brief = pick(&workflow, &["id", "template", "state", "answer", "error", "branch"]);
    brief["steps"] = steps.collect();
    brief
}

impl Tool for Workflow {
    const NAME: &str = "bedos_workflow";
    const ABOUT: &str = "Have the node carry several steps through, such as prompting until a \
        check passes. After `start`, end your turn: you get a report. Only a person can decide its \
        cards.";

    fn call(self, node: &mut Client) -> Result<Value> {
        let Self { action, template, params, id } = self;
        Ok(match action.as_str() {
            "" | "templates" => match given(template) {
                Some(name) => to_value(Template::named(&name)?)?,
                None => json!({ "templates": TEMPLATES }),
            },
            "start" => {
                let split = |param: &String| {
                    let pair = param
                        .split_once('=')
                        .map(|(name, value)| (name.to_owned(), value.to_owned()));
                    pair.ok_or_else(|| bad_argument(format!("`{param}` is not NAME=VALUE")))
                };
                let params = params.iter().map(split).collect::<Result<BTreeMap<_, _>>>()?;
                let snapshot = node
                    .workflow_code(&template, &params, false, tool::path)?
                    .map(|taken| taken.id);
                brief(node.call(&StartWorkflow { template, params, snapshot, machine: None })?)
            }
            "show" => brief(node.call(&ShowWorkflow(id))?),
            "cancel" => brief(node.call(&CancelWorkflow(id))?),
            "apply" => to_value(node.call(&ApplyWorkflow(id))?)?,
            "list" => {
                let all = node.call(&ListWorkflows { last: 20 })?.workflows;
                let lines: Vec<_> =
                    all.iter().map(|it| pick(it, &["id", "template", "state"])).collect();
                json!({ "workflows": lines })
            }
            other => return Err(no_such_action(other)),
        })
    }
}
