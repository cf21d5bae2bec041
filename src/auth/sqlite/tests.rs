use std::fs;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;

const SCHEMA: &str = "
    PRAGMA user_version = 7;
    CREATE TABLE state (name TEXT PRIMARY KEY, json TEXT, size AS (length(json)));
    CREATE TABLE meta (version INTEGER);
    CREATE TABLE audit (json TEXT);
    CREATE VIRTUAL TABLE search USING fts5(text);
    CREATE TRIGGER remember AFTER INSERT ON state BEGIN INSERT INTO audit VALUES (new.json); END;
    INSERT INTO meta VALUES (0);
    INSERT INTO search VALUES ('private words');
    INSERT INTO state VALUES ('store', 'private, old'), ('device', 'private key');
    PRAGMA wal_checkpoint;
    UPDATE state SET json = 'private, new' WHERE name = 'store';";

fn cell() -> SqliteCell {
    crate::pack::testing::parse(
        "{ table: state, column: json, row: { name: store }, keep: { meta: {}, gone: {} } }",
    )
}

fn create(path: &Path, journal_mode: &str) -> Connection {
    let database = Connection::open(path).unwrap();
    database.pragma_update(None, "journal_mode", journal_mode).unwrap();
    database.pragma_update(None, "synchronous", "off").unwrap();
    database.execute_batch(SCHEMA).unwrap();
    database
}

fn contents(folder: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    paths.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
}

#[test]
fn every_state_of_a_database_is_read_and_none_is_written() {
    let live = tempfile::tempdir().unwrap();
    let _open = create(&live.path().join("db"), "wal");
    for state in ["open", "crashed", "log only", "wal", "delete", "persist"] {
        let folder = tempfile::Builder::new().prefix("a ?#%b").tempdir().unwrap();
        let path = folder.path().join("db");
        let copy = |suffixes: &[&str]| {
            for suffix in suffixes {
                fs::copy(side_file(&live.path().join("db"), suffix), side_file(&path, suffix)).unwrap();
            }
        };
        match state {
            "open" => std::os::unix::fs::symlink(live.path().join("db"), &path).unwrap(),
            "crashed" => copy(&["", "-wal", "-shm"]),
            "log only" => copy(&["", "-wal"]),
            closed => drop(create(&path, closed)),
        }
        let before = contents(folder.path());
        assert_eq!(read(&path, &cell()).unwrap().unwrap().json(), b"private, new", "{state}");
        assert!(contents(folder.path()) == before, "{state}");
    }
}

#[test]
fn the_copy_has_the_schema_and_no_trace_of_other_rows() {
    let folder = tempfile::tempdir().unwrap();
    let (path, copy) = (folder.path().join("db"), folder.path().join("copy"));
    let original = create(&path, "wal");
    let bytes = read(&path, &cell()).unwrap().unwrap().into_database(b"public").unwrap();
    assert!(!String::from_utf8_lossy(&bytes).contains("private"));
    fs::write(&copy, bytes).unwrap();

    let copy = Connection::open(copy).unwrap();
    let ask = |database: &Connection, query: &str| -> String {
        database.query_row(query, [], |row| row.get(0)).unwrap()
    };
    let schema = "SELECT group_concat(sql ORDER BY name) FROM sqlite_schema";
    assert_eq!(ask(&copy, schema), ask(&original, schema));
    assert_eq!(ask(&copy, "SELECT group_concat(name || json) FROM state"), "storepublic");
    assert_eq!(ask(&copy, "SELECT version || user_version FROM meta, pragma_user_version"), "07");
    assert_eq!(ask(&copy, "PRAGMA integrity_check"), "ok");
}

#[test]
fn the_rows_are_from_one_moment_while_the_tool_writes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    let writer = create(&path, "wal");
    let next = "BEGIN; UPDATE meta SET version = version + 1;
                UPDATE state SET json = (SELECT version FROM meta); COMMIT; PRAGMA wal_checkpoint";
    writer.execute_batch(next).unwrap();
    let done = &AtomicBool::new(false);
    let extracts: Vec<_> = thread::scope(|scope| {
        scope.spawn(move || {
            while !done.load(Ordering::Relaxed) {
                writer.execute_batch(next).unwrap();
            }
        });
        let extracts = (0..100).map(|_| read(&path, &cell())).collect();
        done.store(true, Ordering::Relaxed);
        extracts
    });
    for extract in extracts.into_iter().map(|extract| extract.unwrap().unwrap()) {
        let version = String::from_utf8_lossy(extract.json()).parse().unwrap();
        assert_eq!(extract.kept[0].values, [[Value::Integer(version)]]);
    }
}

#[test]
fn a_missing_row_is_no_login_and_a_wrong_description_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("db");
    create(&path, "wal");
    let outcome = |cell: &str| {
        read(&path, &crate::pack::testing::parse(cell))
            .map(|found| found.is_some())
            .map_err(|e| e.to_string())
    };
    assert_eq!(outcome("{ table: other, column: json }"), Ok(false));
    assert_eq!(outcome("{ table: state, column: json, row: { name: other } }"), Ok(false));
    for (cell, cause) in [
        ("{ table: state, column: json }", "2 rows of `state` match"),
        ("{ table: state, column: jsno }", "no column `jsno`"),
        ("{ table: state, column: json, row: { nmae: store } }", "nmae"),
        ("{ table: state, column: json, row: { name: store }, keep: { state: {} } }", "`keep`"),
    ] {
        assert!(outcome(cell).unwrap_err().contains(cause), "{cell}");
    }
}
