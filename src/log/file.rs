//! A log file that keeps its head and its tail once it passes a limit.

use std::collections::VecDeque;
use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

const KEPT_TAIL_BYTES: usize = 1 << 20;

pub struct LogFile {
    // Unbuffered, so that `ocdock logs --follow` and a killed run show everything.
    file: File,
    path: PathBuf,
    room: u64,
    overflow: u64,
    tail: VecDeque<u8>,
}

impl LogFile {
    pub fn create(path: &Path, limit: u64) -> Result<Self> {
        let file = (path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| File::create(path)))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(Self { file, path: path.to_owned(), room: limit, overflow: 0, tail: VecDeque::new() })
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        let (head, rest) = bytes.split_at(self.room.min(bytes.len() as u64) as usize);
        self.room -= head.len() as u64;
        self.overflow += rest.len() as u64;
        super::keep_last(&mut self.tail, rest, KEPT_TAIL_BYTES);
        self.append(head)
    }

    pub fn finish(&mut self) -> Result<()> {
        let tail = Vec::from(std::mem::take(&mut self.tail));
        let left_out = std::mem::take(&mut self.overflow) - tail.len() as u64;
        if left_out > 0 {
            self.append(format!("\n[ocdock: {left_out} bytes left out here; see --log-limit]\n").as_bytes())?;
        }
        self.append(&tail)
    }

    fn append(&mut self, bytes: &[u8]) -> Result<()> {
        self.file.write_all(bytes).with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kept(limit: u64, parts: &[&[u8]]) -> String {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("log");
        let mut file = LogFile::create(&path, limit).unwrap();
        parts.iter().for_each(|part| file.write(part).unwrap());
        file.finish().unwrap();
        fs::read_to_string(path).unwrap()
    }

    #[test]
    fn a_little_past_the_limit_loses_nothing() {
        assert_eq!(kept(4, &[b"abc", b"defgh"]), "abcdefgh");
    }

    #[test]
    fn far_past_the_limit_keeps_head_and_tail() {
        let text = kept(4, &[b"HEAD", &vec![b'.'; KEPT_TAIL_BYTES + 7], b"END"]);
        assert!(text.starts_with("HEAD\n[ocdock: 10 bytes left out") && text.ends_with("..END"));
    }
}
