//! `events.jsonl`. Its writer holds a lock on it, which tells others that the run is alive.

use std::fs::{self, File, TryLockError};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use crate::error::UsageError;
use crate::event::{Event, Record, RunInfo};

pub const FILE: &str = "events.jsonl";

pub struct Journal {
    file: File,
    path: PathBuf,
}

impl Journal {
    /// Starts the folder's journal afresh, unless a live run is writing it.
    pub fn create(folder: &Path) -> Result<Self> {
        let path = folder.join(FILE);
        let cannot = || format!("cannot write {}", path.display());
        let file = File::options().create(true).append(true).open(&path).with_context(cannot)?;
        // Any other error is a file system without locks, which can still hold results.
        if let Err(TryLockError::WouldBlock) = file.try_lock() {
            let refusal = UsageError::new(format!("another run is writing to {}", folder.display()));
            return Err(refusal.hint("wait for it, or give --out another folder").into());
        }
        // Truncating makes ext4 flush the file when it is closed, so an empty one is left alone.
        if file.metadata().with_context(cannot)?.len() > 0 {
            file.set_len(0).with_context(cannot)?;
        }
        Ok(Self { file, path })
    }

    /// One write a line, so that a kill can cut the last line only.
    pub fn append(&mut self, record: &Record) -> Result<()> {
        let mut line = serde_json::to_vec(record)?;
        line.push(b'\n');
        self.file.write_all(&line).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

pub fn is_live(folder: &Path) -> bool {
    File::open(folder.join(FILE))
        .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The folder's events, starting with `RunStarted`. A line that is cut short, or that only
/// another version of ocdock knows, is passed over.
pub fn read(folder: &Path) -> Result<Vec<Record>, UsageError> {
    let path = folder.join(FILE);
    let hint = "name a run's folder: the one given to --out, or the one that holds its report.html";
    let bytes = fs::read(&path)
        .map_err(|error| UsageError::new(format!("cannot read {}: {error}", path.display())).hint(hint))?;
    let records: Vec<_> = (bytes.split(|&byte| byte == b'\n').filter_map(parse::<Record>))
        .skip_while(|record| !matches!(record.event, Event::RunStarted(_)))
        .collect();
    if records.is_empty() {
        return Err(
            UsageError::new(format!("{} does not hold the start of a run", path.display())).hint(hint)
        );
    }
    Ok(records)
}

/// What the run set out to do, without reading on.
pub fn read_start(folder: &Path) -> Option<RunInfo> {
    let lines = BufReader::new(File::open(folder.join(FILE)).ok()?).split(b'\n');
    lines.map_while(Result::ok).filter_map(|line| parse::<RunInfo>(&line)).find(|info| !info.run.is_empty())
}

fn parse<T: serde::de::DeserializeOwned>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)).ok()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn strange_lines_and_fields_change_nothing() {
        let folder = tempfile::tempdir().unwrap();
        let records = samples::mixed();
        let mut text = String::from("\u{feff}");
        for record in &records {
            text += &serde_json::to_string(record).unwrap().replacen('{', r#"{"later":[1],"#, 1);
            text += "\r\n\r\n{\"at\":1,\"event\":\"from-the-future\"}\n";
        }
        fs::write(folder.path().join(FILE), text + r#"{"at":9,"event":"job-fini"#).unwrap();
        assert_eq!(read(folder.path()).unwrap(), records);
        assert_eq!(read_start(folder.path()).unwrap().jobs.len(), 8);
    }

    #[test]
    fn a_live_journal_is_not_taken_over() {
        let folder = tempfile::tempdir().unwrap();
        let mut journal = Journal::create(folder.path()).unwrap();
        journal.append(&samples::mixed()[0]).unwrap();
        assert!(is_live(folder.path()));
        assert!(Journal::create(folder.path()).err().unwrap().is::<UsageError>());
        assert_eq!(read(folder.path()).unwrap().len(), 1);
    }
}
