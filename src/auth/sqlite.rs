//! Reads the credentials in a tool's SQLite database, and makes a new database that holds little else.
//!
//! The copy is built row by row rather than cleaned. So no page or journal of it has ever held what is
//! withheld, and a table that the pack does not know stays empty.

use std::collections::BTreeMap;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::{NON_ALPHANUMERIC, percent_encode};
use rusqlite::config::DbConfig;
use rusqlite::types::Value;
use rusqlite::{Connection, ErrorCode, MAIN_DB, OpenFlags, params_from_iter};

use crate::pack::login::SqliteCell;

/// What SQLite adds to a database's name for the files beside it.
pub const SIDE_FILES: [&str; 3] = ["-wal", "-shm", "-journal"];
/// The numbers by which a tool knows its database and the version of its schema.
const HEADER_FIELDS: [&str; 2] = ["application_id", "user_version"];
const TRIES: u32 = 20;
const PAUSE: Duration = Duration::from_millis(50);

/// The parts of a database that a job may have, all from one moment.
pub struct Extract {
    header: Vec<i64>,
    schema: Vec<Definition>,
    credentials: Rows,
    /// The place of the JSON in the one row of `credentials`.
    column: usize,
    kept: Vec<Rows>,
}

struct Definition {
    name: String,
    sql: String,
    is_table: bool,
}

struct Rows {
    table: String,
    columns: Vec<String>,
    values: Vec<Vec<Value>>,
}

/// `None` if the database has no such table or row.
pub fn read(path: &Path, cell: &SqliteCell) -> Result<Option<Extract>> {
    let path = path.canonicalize()?;
    let mut outcome = None;
    for _ in 0..TRIES {
        let before = Files::of(&path);
        let extract = before.open(&path).and_then(|database| Extract::of(&database, cell));
        if before.has_locks() || before == Files::of(&path) {
            match extract {
                Err(error) if may_pass(&error) => outcome = Some(error),
                extract => return extract,
            }
        }
        thread::sleep(PAUSE);
    }
    Err(outcome.unwrap_or_else(|| anyhow::anyhow!("it keeps changing")))
}

pub fn is_not_a_database(error: &anyhow::Error) -> bool {
    code(error) == Some(ErrorCode::NotADatabase)
}

/// These come up while the tool opens, writes or closes the database.
fn may_pass(error: &anyhow::Error) -> bool {
    use ErrorCode::{CannotOpen, DatabaseBusy, ReadOnly};
    matches!(code(error), Some(CannotOpen | DatabaseBusy | ReadOnly))
}

fn code(error: &anyhow::Error) -> Option<ErrorCode> {
    error.downcast_ref::<rusqlite::Error>()?.sqlite_error_code()
}

pub fn side_file(database: &Path, suffix: &str) -> PathBuf {
    let mut name = database.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// The size and time of a database and of each of its [`SIDE_FILES`] that exists.
#[derive(PartialEq)]
struct Files([Option<(u64, SystemTime)>; 4]);

impl Files {
    fn of(path: &Path) -> Self {
        let [wal, shm, journal] = SIDE_FILES;
        Self(["", wal, shm, journal].map(|suffix| {
            let metadata = side_file(path, suffix).metadata().ok()?;
            Some((metadata.len(), metadata.modified().ok()?))
        }))
    }

    /// Whether SQLite's locks keep a read consistent. Otherwise no file may change during it.
    fn has_locks(&self) -> bool {
        matches!(self.0, [_, Some(_), Some(_), _] | [_, None, _, Some(_)])
    }

    /// Even a read-only connection would write to the `-shm` file, and create a missing `-wal` or `-shm`.
    fn open(&self, path: &Path) -> Result<Connection> {
        let has_log = self.0[1].is_some();
        let (options, locking) = match (self.has_locks(), has_log) {
            (true, _) => ("readonly_shm=1", "normal"),
            // In this mode the log's index is kept in memory.
            (false, true) => ("vfs=unix-none", "exclusive"),
            (false, false) => ("immutable=1", "normal"),
        };
        let uri = format!("file:{}?{options}", percent_encode(path.as_os_str().as_bytes(), NON_ALPHANUMERIC));
        let database =
            Connection::open_with_flags(uri, OpenFlags::SQLITE_OPEN_READ_ONLY | OpenFlags::SQLITE_OPEN_URI)?;
        database.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true)?;
        database.busy_timeout(PAUSE * 5)?;
        database.pragma_update(None, "locking_mode", locking)?;
        Ok(database)
    }
}

impl Extract {
    fn of(database: &Connection, cell: &SqliteCell) -> Result<Option<Self>> {
        let database = database.unchecked_transaction()?;
        let schema = definitions(&database)?;
        let exists = |table: &str| schema.iter().any(|known| known.name.eq_ignore_ascii_case(table));
        if !exists(&cell.table) {
            return Ok(None);
        }
        let credentials = Rows::select(&database, &cell.table, &cell.row)?;
        let column = (credentials.columns.iter().position(|name| name.eq_ignore_ascii_case(&cell.column)))
            .with_context(|| format!("its table `{}` has no column `{}`", cell.table, cell.column))?;
        match credentials.values.len() {
            0 => return Ok(None),
            1 => {}
            rows => bail!("{rows} rows of `{}` match; choose one with `row` in the login", cell.table),
        }
        let kept: Vec<_> = (cell.keep.iter().filter(|(table, _)| exists(table)))
            .map(|(table, filter)| Rows::select(&database, table, filter))
            .collect::<Result<_>>()?;
        ensure!(
            !kept.iter().any(|rows| rows.values.contains(&credentials.values[0])),
            "`keep` in the login matches the row of the credentials; narrow it"
        );
        let header = (HEADER_FIELDS.iter())
            .map(|field| database.pragma_query_value(None, field, |row| row.get(0)))
            .collect::<Result<_, _>>()?;
        Ok(Some(Self { header, schema, credentials, column, kept }))
    }

    pub fn json(&self) -> &[u8] {
        match &self.credentials.values[0][self.column] {
            Value::Text(text) => text.as_bytes(),
            Value::Blob(bytes) => bytes,
            _ => &[],
        }
    }

    /// The bytes of a new database, with `json` in place of the host's.
    pub fn into_database(mut self, json: &[u8]) -> Result<Vec<u8>> {
        let cell = &mut self.credentials.values[0][self.column];
        *cell = match cell {
            Value::Blob(_) => Value::Blob(json.to_vec()),
            _ => Value::Text(String::from_utf8_lossy(json).into_owned()),
        };
        let mut copy = Connection::open_in_memory()?;
        copy.pragma_update(None, "foreign_keys", false)?;
        for (field, value) in HEADER_FIELDS.iter().zip(&self.header) {
            copy.pragma_update(None, field, value)?;
        }
        // What needs an extension of the tool's cannot be made here, and the tool has to make it again.
        // A virtual table makes its own inner tables, which are named after it.
        let mut missing: Vec<String> = Vec::new();
        for table in self.schema.iter().filter(|definition| definition.is_table) {
            let is_inner = missing.iter().any(|prefix| table.name.starts_with(prefix));
            if !is_inner && copy.execute(&table.sql, []).is_err() && table.is_virtual() {
                missing.push(format!("{}_", table.name));
            }
        }
        for rows in self.kept.iter().chain([&self.credentials]) {
            rows.insert(&copy)?;
        }
        // After the rows, so that no trigger fires.
        for other in self.schema.iter().filter(|definition| !definition.is_table) {
            let _ = copy.execute(&other.sql, []);
        }
        Ok(copy.serialize(MAIN_DB)?.to_vec())
    }
}

impl Definition {
    fn is_virtual(&self) -> bool {
        self.sql.starts_with("CREATE VIRTUAL")
    }
}

/// Virtual tables come first.
fn definitions(database: &Connection) -> Result<Vec<Definition>> {
    let query = "SELECT name, sql, type = 'table' FROM sqlite_schema WHERE name NOT GLOB 'sqlite_*'";
    let mut definitions: Vec<Definition> = (database.prepare(query)?)
        .query_map([], |row| Ok(Definition { name: row.get(0)?, sql: row.get(1)?, is_table: row.get(2)? }))?
        .collect::<Result<_, _>>()?;
    definitions.sort_by_key(|definition| !definition.is_virtual());
    Ok(definitions)
}

impl Rows {
    fn select(database: &Connection, table: &str, filter: &BTreeMap<String, String>) -> Result<Self> {
        // Unlike `*`, this leaves out generated columns, which cannot be inserted.
        let columns: Vec<String> = (database.prepare("SELECT name FROM pragma_table_info(?)")?)
            .query_map([table], |row| row.get(0))?
            .collect::<Result<_, _>>()?;
        let conditions: Vec<_> = filter.keys().map(|column| format!(" AND {} = ?", quoted(column))).collect();
        let query =
            format!("SELECT {} FROM {} WHERE 1{}", list(&columns), quoted(table), conditions.concat());
        let values = (database.prepare(&query)?)
            .query_map(params_from_iter(filter.values()), |row| {
                (0..columns.len()).map(|index| row.get(index)).collect()
            })?
            .collect::<Result<_, _>>()?;
        Ok(Self { table: table.to_owned(), columns, values })
    }

    fn insert(&self, database: &Connection) -> Result<()> {
        let marks = vec!["?"; self.columns.len()].join(", ");
        let sql = format!("INSERT INTO {} ({}) VALUES ({marks})", quoted(&self.table), list(&self.columns));
        let mut insert = database.prepare(&sql)?;
        for row in &self.values {
            insert.execute(params_from_iter(row))?;
        }
        Ok(())
    }
}

/// SQLite takes an unknown name in double quotes for text, but reports one in backticks.
fn quoted(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn list(names: &[String]) -> String {
    names.iter().map(|name| quoted(name)).collect::<Vec<_>>().join(", ")
}

#[cfg(test)]
mod tests;
