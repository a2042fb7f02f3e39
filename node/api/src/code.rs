//! Code that travels with work, commits by card, and skills.

use std::path::PathBuf;

use bedo_proto::{
    Digest, Name, TaskId,
    code::{Artifact, Oid},
    skill::Published,
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{operations, threads::Message};

operations! {
    TakeSnapshot: "snapshot", Holds(Code) => Taken;
    CheckBase: "snapshot.base", Holds(Code) => ();
    ApplyTask: "task.apply", Holds(Code) => Applied;
    FindArtifacts: "task.artifacts", Holds(Code) => Artifacts;
    Propose: "propose", Anyone => TaskId;
    Tidy: "tidy", Operator => ();
    ListSkills: "skills", Anyone => Skills;
    ShareSkill: "skill.share", Anyone => Message;
}

/// Deletes now what the settings `code.keep` and `code.keep_mb` would soon.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Tidy;

/// Of the checkout that holds this path. In a task, a relative one starts at the task's folder.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct TakeSnapshot(pub PathBuf);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Taken {
    /// What `exec` and `handoff` name it by.
    pub id: Digest,
    /// What will be missing on the other machine, and what it can read that git would hide.
    pub gaps: Vec<String>,
}

/// Fails unless `base` is a branch or a commit that shares history with the snapshot.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct CheckBase {
    pub snapshot: Digest,
    pub base: String,
}

/// What a task changed in the checkout that it was sent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Changes {
    /// The snapshot, and the last commit on top of it, as the branch has them.
    pub base: Oid,
    pub tip: Oid,
    pub files: u64,
    pub added: u64,
    pub removed: u64,
    /// To review it, and to take it in.
    pub commands: Vec<String>,
}

impl Changes {
    pub fn describe(&self, branch: &str) -> String {
        let Self { files, added, removed, commands, .. } = self;
        format!(
            "{files} file{} changed (+{added} -{removed}) on the branch {branch}:\n  {}",
            if *files == 1 { "" } else { "s" },
            commands.join("\n  ")
        )
    }
}

/// How far the code has got on its way out, or the results on their way back.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Transfer {
    pub back: bool,
    pub done: u64,
    pub total: u64,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ApplyTask(pub String);

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Applied<Id = TaskId> {
    pub id: Id,
    pub checkout: PathBuf,
    pub files: Vec<String>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct FindArtifacts(pub String);

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct Artifacts {
    pub id: TaskId,
    /// The folder of the task that calls.
    pub callers_folder: Option<PathBuf>,
    /// Each with the file in the home folder that holds it.
    pub stored: Vec<(Artifact, PathBuf)>,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Propose {
    pub repo: PathBuf,
    /// With none, it proposes only a push.
    pub message: Option<String>,
    pub files: Vec<String>,
    pub push: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skill {
    pub name: Name,
    pub description: String,
    pub folder: PathBuf,
    pub source: Option<String>,
    pub forked: bool,
    pub published: Option<Published>,
}

/// A skill that a machine of the fleet publishes.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Offered {
    #[serde(flatten)]
    pub skill: Published,
    pub machine: String,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ListSkills;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct Skills {
    pub skills: Vec<Skill>,
    pub fleet: Vec<Offered>,
}

#[derive(Serialize, Deserialize, JsonSchema)]
pub struct ShareSkill {
    pub thread: String,
    /// `NAME`, or `NAME@MACHINE`.
    pub skill: String,
}
