//! Checking a store, copying it, and reading what is left of a damaged one.

use std::path::Path;

use bedo_api::{Error, Result};
use bedo_sys::files;
use rusqlite::{Connection, OpenFlags, params_from_iter, types::Value};

use super::{Db, explain, value::unseal};

/// The columns, in any table, whose values end in a checksum.
const SEALED: [&str; 20] = [
    "value",
    "body",
    "output",
    "record",
    "invite",
    "parents",
    "heads",
    "threads.thread",
    "rosters.roster",
    "message",
    "tasks.task",
    "run",
    "work",
    "source",
    "bedos.bedo",
    "line",
    "session",
    "origin",
    "routine",
    "bytes",
];
/// The tables that grow with the message history. None of them decides whether a task may run.
const HISTORY: [&str; 6] = ["changes", "messages", "events", "kept", "turns", "steps"];
/// A store of up to this many bytes is checked whole in a few hundredths of a second.
const LARGE: i64 = 32 << 20;
/// After this many consecutive unreadable rows, the rest of a table is given up.
const MAX_MISSES: i64 = 100_000;

/// The first bytes of every store: SQLite's magic string, pages of 4 KiB, write-ahead logging, and
/// the fixed payload fractions.
const HEADER: &[u8] = b"SQLite format 3\0\x10\0\x02\x02\0\x40\x20\x20";

fn is_sealed(table: &str, column: &str) -> bool {
    SEALED.iter().any(|name| {
        name.strip_prefix(table).and_then(|rest| rest.strip_prefix('.')).unwrap_or(name) == column
    })
}

impl Db {
    pub fn read_only(path: &Path) -> Result<Self> {
        Ok(Self::new(
            Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY).map_err(explain)?,
        ))
    }

    /// Opens a copy of a damaged store, made in `scratch`, as leniently as SQLite can.
    pub fn wreck(path: &Path, scratch: &Path) -> Result<Option<Self>> {
        let copy = scratch.join("wreck.db");
        for ending in
            ["db", "db-wal"].into_iter().filter(|ending| path.with_extension(ending).exists())
        {
            std::fs::copy(path.with_extension(ending), copy.with_extension(ending))
                .map_err(|error| Error::io("copy", path, &error))?;
        }
        files::private()
            .open(&copy)
            .and_then(|file| files::write_at(&file, HEADER, 0))
            .map_err(|error| Error::io("write", &copy, &error))?;
        let db = Connection::open(&copy).map(Self::new).ok();
        Ok(db.filter(|db| db.batch("PRAGMA writable_schema = ON").is_ok()))
    }

    /// `check` is a pragma with its argument.
    fn check_structure(&self, check: &str) -> Result<()> {
        if self.format()? == 0 {
            return Err(Error::damaged("it is empty"));
        }
        match self.one::<String>(&format!("PRAGMA {check}"), &[])? {
            Some(verdict) if verdict == "ok" => Ok(()),
            verdict => Err(Error::damaged(
                verdict.unwrap_or_default().lines().take(2).collect::<Vec<_>>().join(" "),
            )),
        }
    }

    /// The store's size in bytes.
    pub fn size(&self) -> Result<i64> {
        Ok(self.number("PRAGMA page_count", &[])? * self.number("PRAGMA page_size", &[])?)
    }

    fn is_large(&self) -> Result<bool> {
        Ok(self.size()? > LARGE)
    }

    /// Checks the store's structure. In a large store, the [`HISTORY`] tables are left to
    /// [`Db::check_history`].
    pub(super) fn check_for_start(&self) -> Result<()> {
        if !self.is_large()? {
            return self.check_structure("quick_check(1)");
        }
        let mut tables =
            self.all::<String>("SELECT name FROM sqlite_schema WHERE type = 'table'", &[])?;
        tables.retain(|table| !HISTORY.contains(&table.as_str()));
        tables.iter().try_for_each(|table| self.check_structure(&format!("quick_check('{table}')")))
    }

    pub fn check_history(&self) -> Result<()> {
        if self.is_large()? { self.check_structure("quick_check(1)") } else { Ok(()) }
    }

    /// Reads every page and every value.
    pub fn check(&self) -> Result<()> {
        self.check_structure("integrity_check(1)")?;
        for table in
            self.all::<String>("SELECT name FROM sqlite_schema WHERE type = 'table'", &[])?
        {
            let mut statement =
                self.0.prepare(&format!("SELECT * FROM {table}")).map_err(explain)?;
            let sealed: Vec<usize> = (0..)
                .zip(statement.column_names())
                .filter(|(_, column)| is_sealed(&table, column))
                .map(|(at, _)| at)
                .collect();
            let mut rows = statement.query([]).map_err(explain)?;
            while let Some(row) = rows.next().map_err(explain)? {
                if !is_sound(row, &sealed) {
                    return Err(Error::damaged(format!(
                        "a value in `{table}` does not match its checksum"
                    )));
                }
            }
        }
        Ok(())
    }

    /// Copies a consistent snapshot into the empty file `path`, even while a node writes.
    pub fn copy_to(&self, path: &Path) -> Result<Db> {
        let name = path
            .to_str()
            .ok_or_else(|| Error::invalid("the path is not UTF-8 text", "choose another"))?;
        self.format()?;
        files::private().open(path).map_err(|error| Error::io("create", path, &error))?;
        self.0.execute("VACUUM INTO ?", [name]).map_err(explain)?;
        Self::new(Connection::open(path).map_err(explain)?).migrated()
    }

    /// Copies `columns` of `table` to the table `insert` of `into`, for each row that is readable
    /// and matches its checksums. Gives the number of rows copied.
    pub fn salvage(&self, table: &str, columns: &str, into: &Db, insert: &str) -> Result<usize> {
        let Ok(mut select) = self.0.prepare(&format!(
            "SELECT {columns}, rowid FROM {table} WHERE rowid > ? ORDER BY rowid"
        )) else {
            return Ok(0);
        };
        let count = select.column_count() - 1;
        let sealed: Vec<usize> = (0..count)
            .filter(|at| select.column_name(*at).is_ok_and(|column| is_sealed(table, column)))
            .collect();
        let mut insert = into
            .0
            .prepare(&format!(
                "INSERT OR IGNORE INTO {insert} VALUES ({})",
                vec!["?"; count].join(",")
            ))
            .map_err(explain)?;
        let (mut last, mut misses, mut saved) = (0, 0, 0);
        while misses < MAX_MISSES {
            let mut rows = select.query([last + misses]).map_err(explain)?;
            let is_whole =
                loop {
                    let row = match rows.next() {
                        Ok(Some(row)) => row,
                        end => break end.is_ok(),
                    };
                    // A damaged page can repeat rows, or give them out of order.
                    let Some(number) = row.get::<_, i64>(count).ok().filter(|number| {
                        (last + misses + 1..last + 2 * MAX_MISSES).contains(number)
                    }) else {
                        continue;
                    };
                    last = number;
                    misses = 0;
                    let values: rusqlite::Result<Vec<Value>> =
                        (0..count).map(|at| row.get(at)).collect();
                    match values
                        .ok()
                        .filter(|_| is_sound(row, &sealed))
                        .map(|values| insert.execute(params_from_iter(values)))
                    {
                        Some(Ok(added)) => saved += added,
                        Some(Err(error))
                            if error.sqlite_error_code()
                                != Some(rusqlite::ErrorCode::ConstraintViolation) =>
                        {
                            return Err(explain(error));
                        }
                        _ => {}
                    }
                };
            if is_whole {
                break;
            }
            misses += 1;
        }
        Ok(saved)
    }
}

fn is_sound(row: &rusqlite::Row, sealed: &[usize]) -> bool {
    sealed.iter().all(|at| {
        row.get_ref(*at)
            .is_ok_and(|value| value == rusqlite::types::ValueRef::Null || unseal(value).is_ok())
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use bedo_api::Code;

    #[test]
    fn a_large_store_has_its_history_checked_after_the_start_and_all_else_before() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("store.db");
        let fill = "INSERT INTO strays VALUES (x'00', zeroblob(?))";
        Db::create(&path, |db| db.run(fill, &[&LARGE])).unwrap();
        let db = Db::open(&path).unwrap();
        assert_eq!(db.check_history(), Ok(()));
        let sql =
            "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size WHERE name = ?";
        let [messages, runs] =
            ["messages", "runs"].map(|table| db.number(sql, &[&table]).unwrap() as u64);
        drop(db);

        let file = std::fs::OpenOptions::new().write(true).open(&path).unwrap();
        files::write_at(&file, &[0x5a; 100], messages).unwrap();
        assert_eq!(Db::open(&path).unwrap().check_history().unwrap_err().code, Code::StoreDamaged);
        files::write_at(&file, &[0x5a; 100], runs).unwrap();
        assert_eq!(Db::open(&path).err().unwrap().code, Code::StoreDamaged);
    }
}
