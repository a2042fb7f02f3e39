//! The workflow templates, and their parameters.

use serde::Serialize;

use crate::{Code, Error, Result, listing};

#[derive(Serialize)]
pub struct Template {
    pub name: &'static str,
    pub about: &'static str,
    #[serde(serialize_with = "flat")]
    params: &'static [&'static [Param]],
}

#[derive(Clone, Copy, Serialize)]
pub struct Param {
    pub name: &'static str,
    pub about: &'static str,
    pub required: bool,
    pub default: Option<&'static str>,
}

fn flat<S: serde::Serializer>(groups: &[&[Param]], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(groups.concat())
}

const fn optional(name: &'static str, about: &'static str) -> Param {
    Param { name, about, required: false, default: None }
}

const fn required(name: &'static str, about: &'static str) -> Param {
    Param { required: true, ..optional(name, about) }
}

const fn usually(name: &'static str, default: &'static str, about: &'static str) -> Param {
    Param { default: Some(default), ..optional(name, about) }
}

const PROMPT: Param = required("prompt", "What to do");
const BEDO: Param = usually("bedo", "chief", "The Bedo that does it");
const CHECK: Param = required("check", "A shell command that exits with 0 when the work is right");
const CHECK_TAG: Param =
    optional("check_tag", "Check on a machine with these tags, not the Bedo's");
const ROUNDS: Param = usually("rounds", "5", "The most prompts to send");
const BEDOS: Param =
    optional("bedos", "Handles, with commas; else `bedo` on each machine with `tag`");
const PROJECT: Param =
    optional("project", "Work in this project of each machine, and send no code");
const REPO: Param = optional("repo", "A checkout to send");
const OWN_REPO: Param = usually("repo", ".", "The checkout to send, if that is one");
const PUSHED_REPO: Param = usually("repo", ".", "The checkout to send, and to commit in");
const COMMON: &[Param] = &[
    optional("tag", "Only on a machine with these tags"),
    optional("machine", "Only on this machine"),
    optional("gate", "A question that a person must say yes to before it begins"),
    optional("start_within", "How long each step may wait for a machine"),
    optional("max_runtime", "How long each step may run"),
];

pub static TEMPLATES: [Template; 8] = [
    Template {
        name: "loop",
        about: "Prompts, runs a check, and feeds back what fails, until it passes",
        params: &[&[PROMPT, CHECK, BEDO, ROUNDS, CHECK_TAG, OWN_REPO, PROJECT], COMMON],
    },
    Template {
        name: "review",
        about: "Has a Bedo review a change against criteria, and can send its findings back",
        params: &[
            &[
                required("reviewer", "The Bedo that reviews, which `tag` and `machine` choose"),
                usually(
                    "criteria",
                    "It is correct, tested and clear.",
                    "What the change must meet",
                ),
                optional("author", "The Bedo that gets the findings, until they are approved"),
                optional("prompt", "What the author does first; else the change is yours"),
                optional(
                    "base",
                    "Review all since this branch or commit, not only what is uncommitted",
                ),
                usually("rounds", "3", "The most reviews to ask for"),
                OWN_REPO,
                PROJECT,
            ],
            COMMON,
        ],
    },
    Template {
        name: "handoff",
        about: "Passes work on to another Bedo, with a summary and the code",
        params: &[
            &[
                required("to", "The Bedo that takes over, which `tag` and `machine` choose"),
                required("prompt", "What is left to do"),
                optional("summary", "Where the work stands"),
                optional("from", "A Bedo that is asked for that summary first"),
                OWN_REPO,
                PROJECT,
            ],
            COMMON,
        ],
    },
    Template {
        name: "broadcast",
        about: "Gives one prompt to many Bedos, a few at a time",
        params: &[
            &[PROMPT, BEDOS, BEDO, usually("limit", "4", "How many run at once"), REPO, PROJECT],
            COMMON,
        ],
    },
    Template {
        name: "attempts",
        about: "Has several try the same thing apart, checks each, and lets a person or a \
                judge pick",
        params: &[
            &[
                PROMPT,
                CHECK,
                BEDOS,
                BEDO,
                optional("count", "How many attempts; by default, one by each Bedo"),
                optional("judge", "The Bedo that picks; else a person does, by card"),
                CHECK_TAG,
                OWN_REPO,
                PROJECT,
            ],
            COMMON,
        ],
    },
    Template {
        name: "fix-ci",
        about: "Takes a failing check's output, fixes, checks again, and pushes by card",
        params: &[
            &[
                CHECK,
                optional("output", "What failed; else the check is run first"),
                usually("message", "Fix the failing check", "The commit's message"),
                BEDO,
                ROUNDS,
                CHECK_TAG,
                PUSHED_REPO,
            ],
            COMMON,
        ],
    },
    Template {
        name: "address-review",
        about: "Works through review comments, checks, and pushes by card",
        params: &[
            &[
                required("comments", "The review's comments"),
                CHECK,
                usually("message", "Address review comments", "The commit's message"),
                BEDO,
                ROUNDS,
                CHECK_TAG,
                PUSHED_REPO,
            ],
            COMMON,
        ],
    },
    Template {
        name: "exec",
        about: "Runs one command, at most once",
        params: &[&[required("command", "A shell command"), REPO, PROJECT], COMMON],
    },
];

impl Template {
    pub fn named(name: &str) -> Result<&'static Self> {
        TEMPLATES.iter().find(|it| it.name.eq_ignore_ascii_case(name.trim())).ok_or_else(|| {
            let hint =
                format!("the templates are: {}", listing(TEMPLATES.iter().map(|it| it.name)));
            Error::new(Code::NotFound, format!("there is no template `{name}`"), hint)
        })
    }

    pub fn params(&self) -> impl Iterator<Item = &'static Param> {
        self.params.iter().copied().flatten()
    }

    pub fn param(&self, name: &str) -> Option<&'static Param> {
        self.params().find(|param| param.name == name)
    }
}
