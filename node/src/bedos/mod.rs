//! The Bedos that this machine keeps. Each is a program: its prompt on stdin, its answer on stdout.

pub mod mentions;
pub mod turn;

use bedo_proto::{Name, Time, mask, presence::BedoProfile, task::Recruit};
use serde::{Deserialize, Serialize};

use crate::{
    api::{Code, Error, Result, listing},
    engine::{Topic, Tx},
    store::{Cbor, Db},
    tasks::{Run, shorten},
};

/// These keep a machine's profile within one record.
const MAX_BEDOS: usize = 128;
const MAX_NAME: usize = 128;
const MAX_JOB: usize = 512;
const MAX_STATUS: usize = 256;

#[derive(Serialize, Deserialize)]
pub struct Bedo {
    pub id: Name,
    name: String,
    job: String,
    charter: String,
    project: Option<Name>,
    program: Vec<String>,
    status: Option<(String, Time)>,
}

impl Bedo {
    pub fn load(db: &Db, id: &Name) -> Result<Option<Self>> {
        db.value("SELECT bedo FROM bedos WHERE id = ?", &[id])
    }

    fn all(db: &Db) -> Result<Vec<Self>> {
        db.values("SELECT bedo FROM bedos ORDER BY id", &[])
    }

    pub fn require(db: &Db, id: &Name) -> Result<Self> {
        Self::load(db, id)?.ok_or_else(|| {
            let own = listing(Self::all(db).unwrap_or_default().into_iter().map(|bedo| bedo.id));
            Error::new(
                Code::UnknownRecipient,
                format!("this machine has no Bedo `{id}`"),
                format!("its Bedos are: {own}"),
            )
        })
    }

    fn save(&self, tx: &mut Tx) -> Result<()> {
        tx.touch(Topic::Profile);
        tx.db.run("REPLACE INTO bedos VALUES (?, ?)", &[&self.id, &Cbor(self)]).map(drop)
    }

    pub fn profile(&self, running: &[Run]) -> BedoProfile {
        BedoProfile {
            id: self.id.clone(),
            name: self.name.clone(),
            job: self.job.clone(),
            status: self.status.as_ref().map(|(line, _)| line.clone()),
            status_at: self.status.as_ref().map(|(_, at)| *at),
            working: running.iter().any(|run| run.bedo.as_ref() == Some(&self.id)),
        }
    }
}

pub fn profiles(db: &Db, running: &[Run]) -> Result<Vec<BedoProfile>> {
    Ok(Bedo::all(db)?.iter().map(|bedo| bedo.profile(running)).collect())
}

/// Text for the board, which every member sees: one line, with credentials masked.
fn board_line(text: &str) -> String {
    mask::text(text).0.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// Makes a Bedo, or changes the given fields of the one with that id.
pub fn recruit(tx: &mut Tx, recruit: Recruit) -> Result<Bedo> {
    let Recruit { id, name, job, charter, project, program } = recruit;
    if id.as_str().contains('.') {
        return Err(Error::invalid(
            "a Bedo's id cannot hold a dot, since its handle is @id.machine",
            "use - or _ instead",
        ));
    }
    if let Some(project) = project.as_ref().filter(|name| !tx.config.projects.contains_key(name)) {
        let hint = format!("add it there first: `bedo project add {project} DIR`");
        return Err(Error::new(
            Code::NotFound,
            format!("the machine has no project `{project}`"),
            hint,
        ));
    }
    let known = Bedo::load(tx.db, &id)?;
    if known.is_none() && Bedo::all(tx.db)?.len() >= MAX_BEDOS {
        return Err(Error::new(
            Code::LimitReached,
            format!("a machine keeps at most {MAX_BEDOS} Bedos"),
            "retire one first",
        ));
    }
    let limited =
        |what: &str, text: Option<String>, max: usize| match text.as_deref().map(board_line) {
            Some(line) if line.len() > max => Err(Error::new(
                Code::TooLarge,
                format!("the {what} is over {max} bytes"),
                "put the details in --charter",
            )),
            line => Ok(line),
        };
    let blank = || Bedo {
        id: id.clone(),
        name: id.to_string(),
        job: String::new(),
        charter: String::new(),
        project: None,
        program: Vec::new(),
        status: None,
    };
    let old = known.unwrap_or_else(blank);
    let bedo = Bedo {
        name: limited("name", name, MAX_NAME)?.unwrap_or(old.name),
        job: limited("job", job, MAX_JOB)?.unwrap_or(old.job),
        charter: charter.unwrap_or(old.charter),
        project: project.or(old.project),
        program: program.unwrap_or(old.program),
        ..old
    };
    if bedo.program.is_empty() {
        let hint = format!("name it after two dashes: `bedo recruit {id} -- PROGRAM ARG...`");
        return Err(Error::invalid("a new Bedo needs a program to run", hint));
    }
    bedo.save(tx)?;
    Ok(bedo)
}

/// Its threads stay. A turn that is running finishes, and those that wait are declined.
pub fn retire(tx: &mut Tx, id: &Name) -> Result<Bedo> {
    let bedo = Bedo::require(tx.db, id)?;
    tx.db.run("DELETE FROM bedos WHERE id = ?", &[id])?;
    tx.touch(Topic::Profile);
    Ok(bedo)
}

pub fn set_status(tx: &mut Tx, id: &Name, line: &str) -> Result<Bedo> {
    let line = Some(shorten(&board_line(line), MAX_STATUS)).filter(|line| !line.is_empty());
    let bedo = Bedo { status: line.map(|line| (line, tx.now)), ..Bedo::require(tx.db, id)? };
    bedo.save(tx)?;
    Ok(bedo)
}
