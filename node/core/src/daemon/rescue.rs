//! `backup`, `restore` and `doctor`: work on the store's file, beside a node or without one.

use std::{
    fs,
    net::SocketAddr,
    path::{Path, PathBuf},
    time::SystemTime,
};

use bedo_api::{
    Code, Error, Result,
    bundle::read_file,
    config::{Config, Home, secrets::SecretStore},
    doctor::{Finding, Subject},
    node::{Checkup, Repair},
};
use bedo_proto::{Record, cbor, code::InnerPath, market::File};
use bedo_sys::{
    files,
    scratch::{self, Scratch},
};
use serde::{Deserialize, Serialize};

use super::{SOCKETS, enrol};
use crate::{
    fleet::Fleet,
    market::bundle,
    store::{Cbor, Db},
};

/// The `meta` key of the store file's creation time. A copy in a new file has another time.
pub const BORN: &str = "born";
/// Less free space than this is low, since one snapshot or build can use it up.
const LOW_DISK: u64 = 512 << 20;
/// The tables that a repair copies row by row. Threads are rebuilt from their signed changes.
const KEPT: [&str; 24] = [
    "idem",
    "outbox",
    "cards",
    "tasks",
    "runs",
    "works",
    "bedos",
    "status_lines",
    "spending",
    "routines",
    "registered",
    "inbox",
    "reservations",
    "workflows",
    "workspaces",
    "sent_workspaces",
    "held_attachments",
    "handed_workflows",
    "targets",
    "notifications",
    "profiles",
    "apps",
    "crews",
    "tickets",
];

pub fn birth(home: &Home) -> Option<SystemTime> {
    home.store().metadata().and_then(|file| file.created()).ok()
}

pub fn is_copy(home: &Home, db: &Db) -> Result<bool> {
    Ok(db.meta::<Option<SystemTime>>(BORN)?.is_some_and(|born| born != birth(home)))
}

fn mark_as_copy(db: &Db) -> Result<()> {
    db.set_meta(BORN, &Some(SystemTime::UNIX_EPOCH))
}

fn require_store(home: &Home) -> Result<PathBuf> {
    home.require_fleet()?;
    Some(home.store())
        .filter(|store| store.exists())
        .ok_or_else(|| Error::damaged("its file is missing"))
}

pub fn open(home: &Home) -> Result<Db> {
    Db::open(&require_store(home)?)
}

#[derive(Default, Serialize, Deserialize)]
struct Lifeline {
    ledger: Vec<Record>,
    profiles: Vec<Record>,
    sockets: Vec<SocketAddr>,
}

pub fn keep_lifeline(home: &Home, db: &Db) -> Result<()> {
    // Grants are left out to keep the file small, since it is rewritten whenever the ledger grows.
    let mut ledger: Vec<Record> = db.all("SELECT record FROM ledger ORDER BY number", &[])?;
    ledger.retain(|record| record.kind() != bedo_proto::Kind::GRANT);
    let lifeline = Lifeline {
        ledger,
        profiles: db.all("SELECT record FROM profiles", &[])?,
        sockets: db.meta(SOCKETS)?.unwrap_or_default(),
    };
    files::write_durably(&home.lifeline(), &cbor::encode(&lifeline))
        .map_err(|error| Error::io("write", &home.lifeline(), &error))
}

fn scratch_in(folder: &Path) -> Result<Scratch> {
    Scratch::new(folder).map_err(|error| Error::io("write to", folder, &error))
}

/// Copies the store into an unlinked file, so that the key that is added to it cannot outlast this
/// process. SQLite needs a path while it copies: that is in the home, or beside `target` if the
/// home's disk lacks the room.
fn nameless_copy(home: &Home, target: &Path) -> Result<(Db, fs::File)> {
    let store = Db::read_only(&require_store(home)?)?;
    let size = store.size()?.unsigned_abs();
    let has_room = files::free_space(home.path()).is_ok_and(|free| free > size + LOW_DISK);
    let scratch = scratch_in(if has_room { home.path() } else { files::folder_of(target) })?;
    let path = scratch.join("store.db");
    let copy = store.copy_to(&path)?;
    copy.batch("PRAGMA journal_mode = MEMORY")?;
    let file = fs::File::open(&path).map_err(|error| Error::io("read", &path, &error))?;
    Ok((copy, file))
}

/// Writes one file: the store, with an extra table for the key, the settings, the skills, the apps and, if they are
/// asked for, the secrets.
pub fn backup(home: &Home, path: &Path, with_secrets: bool) -> Result<()> {
    if path.exists() {
        let message = format!("{} exists", path.display());
        return Err(Error::new(Code::Conflict, message, "name a new file"));
    }
    let (copy, mut file) = nameless_copy(home, path)?;
    home.read_key()?;
    copy.batch("BEGIN; CREATE TABLE backup (path TEXT PRIMARY KEY, bytes BLOB NOT NULL) STRICT")?;
    let mut paths = vec![home.key(), home.config()];
    if with_secrets {
        paths.extend(files::children(&home.secrets()));
    } else {
        drop_requests_with_secrets(home, &copy)?;
    }
    for shelf in [home.skills(), home.apps()] {
        files::walk(&shelf, &mut |path, meta| {
            paths.extend(meta.is_file().then(|| path.to_owned()));
            !path.ends_with(".git") && path != home.generated_skills()
        });
    }
    for path in paths.iter().filter(|path| path.exists()) {
        let name = path.strip_prefix(home.path()).unwrap_or(path).to_string_lossy().into_owned();
        copy.run("INSERT INTO backup VALUES (?, ?)", &[&name, &Cbor(read_file(path)?)])?;
    }
    mark_as_copy(&copy)?;
    copy.batch("COMMIT")?;
    copy.check()?;
    drop(copy);
    scratch::create_whole(path, &mut file).map_err(|error| Error::io("create", path, &error))
}

/// A request is stored exactly as it was made, so one can hold a secret's value.
fn drop_requests_with_secrets(home: &Home, copy: &Db) -> Result<()> {
    let secrets = SecretStore::of(home);
    copy.batch("PRAGMA secure_delete = ON")?;
    for name in secrets.names() {
        let value = secrets.read(&name)?;
        for (table, column) in [("works", "work"), ("outbox", "record")] {
            copy.run(
                &format!("DELETE FROM {table} WHERE instr({column}, CAST(? AS BLOB))"),
                &[&value],
            )?;
        }
    }
    Ok(())
}

/// Moves the store, and `others`, into a new folder of the home.
fn set_aside(home: &Home, why: &str, others: &[PathBuf]) -> Result<PathBuf> {
    let folder = home.path().join(format!("{why}-{}", bedo_sys::now().0));
    let store = ["db", "db-wal", "db-shm"].map(|ending| home.store().with_extension(ending));
    let mut present = store.iter().chain(others).filter(|path| path.exists());
    let moved = files::create_private_dir(&folder).and_then(|()| {
        present.try_for_each(|path| {
            fs::rename(path, folder.join(path.file_name().unwrap_or_default()))
        })
    });
    moved.map(|()| folder.clone()).map_err(|error| Error::io("move the store to", &folder, &error))
}

fn put_in_place(home: &Home, draft: &Path) -> Result<()> {
    fs::rename(draft, home.store())
        .and_then(|()| files::sync_entry(&home.store()))
        .map_err(|error| Error::io("write", &home.store(), &error))
}

/// Gives the folder that holds what was in the home before, if anything was.
pub fn restore(home: &Home, path: &Path) -> Result<Option<PathBuf>> {
    let unfit = |error: Error| match error.code {
        Code::StoreTooNew | Code::DiskFull => error,
        _ => Error::invalid(
            format!("{} is not a whole backup: {error}", path.display()),
            "nothing was changed; name a file that `bedo backup` made",
        ),
    };
    fs::File::open(path).map_err(|error| Error::io("read", path, &error))?;
    let source =
        Db::read_only(path).and_then(|source| source.check().map(|()| source)).map_err(unfit)?;
    let saved: Vec<(String, Cbor<File>)> =
        source.all("SELECT path, bytes FROM backup", &[]).map_err(unfit)?;
    home.create()?;
    let _lock = home.lock()?;
    let scratch = scratch_in(home.path())?;
    let draft = scratch.join("store.db");
    source.copy_to(&draft)?.batch("DROP TABLE backup")?;

    let before = (home.has_fleet()
        || home.key().exists()
        || home.config().exists()
        || home.skills().exists())
    .then(|| {
        let mut replaced =
            vec![home.key(), home.config(), home.skills(), home.apps(), home.lifeline()];
        // A backup without secrets leaves this machine's as they are.
        replaced.extend(
            saved.iter().any(|(name, _)| name.starts_with("secrets/")).then(|| home.secrets()),
        );
        set_aside(home, "replaced", &replaced)
    })
    .transpose()?;
    for (name, Cbor(file)) in saved {
        let inner: InnerPath = name.parse().map_err(Error::internal)?;
        let path = home.path().join(inner.as_str());
        bundle::write_file(&path, &file).map_err(|error| Error::io("write", &path, &error))?;
    }
    put_in_place(home, &draft).map(|()| before)
}

/// Moves all that belongs to the fleet into a folder that is a home of its own, and gives that. The settings, secrets,
/// skills and apps stay for the next fleet.
pub fn dissolve(home: &Home) -> Result<PathBuf> {
    let _lock = home.lock()?;
    let index = ["db", "db-wal", "db-shm"].map(|ending| home.search_index().with_extension(ending));
    let identity = [home.key(), home.lifeline(), home.rollback_guard(), home.page_passes()];
    let work = [home.attachments(), home.output(), home.sessions(), home.code()];
    let folder = set_aside(home, "left", &[&index[..], &identity, &work].concat())?;
    // A node that is started there must listen where it did before.
    if home.config().exists() {
        let copy = Home::locate(Some(folder.clone()))?.config();
        fs::copy(home.config(), &copy).map_err(|error| Error::io("write", &copy, &error))?;
    }
    Ok(folder)
}

pub fn check(home: &Home) -> Result<Checkup> {
    if home.is_hidden() {
        return Ok(Checkup { damage: None, repair: None, findings: Vec::new() });
    }
    let checked = require_store(home).and_then(|store| Db::read_only(&store)).and_then(|db| {
        db.batch("BEGIN")?;
        db.check()?;
        Fleet::load(&db, &home.read_key()?, Default::default()).map(drop)
    });
    let free = files::free_space(home.path()).ok().filter(|free| *free < LOW_DISK);
    let findings = Vec::from_iter(free.map(|free| {
        let message = format!("the disk that holds the home has only {} MB free", free >> 20);
        Finding::problem(
            Subject::Disk,
            message,
            "free some space; `code.keep_mb` and `tasks.all_output_mb` limit what bedo keeps",
        )
    }));
    match checked {
        Ok(()) => Ok(Checkup { damage: None, repair: None, findings }),
        Err(error) if error.code == Code::StoreDamaged => {
            Ok(Checkup { damage: Some(error.to_string()), repair: None, findings })
        }
        Err(error) => Err(error),
    }
}

/// Makes a new store from all that is sound in the old one. The other machines supply the rest.
pub fn repair(home: &Home) -> Result<Repair> {
    let (_lock, key, config) = (home.lock()?, home.read_key()?, Config::load(home)?);
    let lifeline: Lifeline = fs::read(home.lifeline())
        .ok()
        .and_then(|bytes| cbor::decode(&bytes).ok())
        .unwrap_or_default();
    let scratch = scratch_in(home.path())?;
    let (old, draft) = (Db::wreck(&home.store(), scratch.path())?, scratch.join("repaired.db"));
    let changes = Db::create(&draft, |db| {
        let salvage = |table: &str, columns: &str, into: &str| {
            old.as_ref().map_or(Ok(0), |old| old.salvage(table, columns, &db, into))
        };
        db.batch("BEGIN")?;
        salvage("ledger", "id, record", "strays")?;
        let mut ledger = lifeline.ledger;
        ledger.extend(db.all::<Record>("SELECT record FROM strays ORDER BY rowid", &[])?);
        let founding = ledger
            .iter()
            .find(|record| record.kind() == bedo_proto::Kind::FOUNDING)
            .ok_or_else(|| {
                Error::failed(
                    Code::StoreDamaged,
                    "nothing is left that names this machine's fleet",
                    "use `bedo restore`, or join again with a new --home",
                )
            })?;
        db.batch("DELETE FROM strays")?;
        Fleet::found(&db, founding, bedo_sys::now())?;
        let changes = salvage("changes", "id, record", "strays")?;
        KEPT.iter().try_for_each(|table| salvage(table, "*", table).map(drop))?;
        db.set_meta(SOCKETS, &lifeline.sockets)?;
        mark_as_copy(&db)?;
        db.batch("COMMIT")?;
        enrol::write(db, home, &key, config, move |node, tx| {
            node.fleet.take_welcome(tx, &ledger, &lifeline.profiles)?;
            node.threads.adopt_strays(tx, &node.fleet)
        })?;
        Ok(changes)
    })?;
    drop(old);
    let kept_in = set_aside(home, "damaged", &[])?;
    put_in_place(home, &draft).map(|()| Repair { changes, kept_in })
}
