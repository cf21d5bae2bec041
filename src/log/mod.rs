//! The log of a job, a service or a build: masked on its way to a file, and read line by line.

mod file;
mod lines;
mod names;
mod unmasked;

use std::collections::VecDeque;
use std::path::Path;

use anyhow::Result;
use regex::bytes::Regex;

use crate::mask::{MaskStream, Masker};
use file::LogFile;
pub use lines::Lines;
pub use names::{artifact_folder, image_log, is_log_of, job_log, of_attempt, service_log, stem};
pub use unmasked::UnmaskedLine;
use unmasked::UnmaskedLines;

/// A log keeps this much of its head, and the last MiB of whatever follows.
pub const DEFAULT_LIMIT: u64 = 2 << 30;
const TAIL_BYTES: usize = 8 * 1024;
const TAIL_LINES: usize = 30;
const SHOWN_LINE_CHARS: usize = 500;

type LineReader = Box<dyn FnMut(&[u8]) + Send>;

pub struct Log {
    file: LogFile,
    masker: Masker,
    masking: MaskStream,
    masked: Vec<u8>,
    tail: VecDeque<u8>,
    reader: Option<(Lines, LineReader)>,
    patterns: Option<UnmaskedLines>,
}

impl Log {
    pub fn create(path: &Path, limit: u64, masker: Masker) -> Result<Self> {
        let (file, masking) = (LogFile::create(path, limit)?, masker.stream());
        Ok(Self {
            file,
            masker,
            masking,
            masked: Vec::new(),
            tail: VecDeque::new(),
            reader: None,
            patterns: None,
        })
    }

    /// Hands `reader` each masked line, without its terminal escapes and line end.
    pub fn on_line(mut self, reader: impl FnMut(&[u8]) + Send + 'static) -> Self {
        self.reader = Some((Lines::default(), Box::new(reader)));
        self
    }

    /// Lets `reader` try patterns on each line before it is masked.
    pub fn on_unmasked_line(mut self, reader: impl FnMut(&UnmaskedLine) + Send + 'static) -> Self {
        self.patterns = Some(UnmaskedLines::new(self.masker.clone(), false, reader));
        self
    }

    /// Calls `matched` as soon as a line matches, even one that has not ended yet.
    pub fn on_first_match(mut self, pattern: Regex, matched: impl FnOnce() + Send + 'static) -> Self {
        let mut matched = Some(matched);
        let reader = move |line: &UnmaskedLine| {
            if let Some(matched) = matched.take_if(|_| line.matches(&pattern)) {
                matched();
            }
        };
        self.patterns = Some(UnmaskedLines::new(self.masker.clone(), true, reader));
        self
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if let Some(patterns) = &mut self.patterns {
            patterns.push(bytes);
        }
        self.masking.push(bytes, &mut self.masked);
        self.pass_on()
    }

    /// Lets out what the masker and the limit held back. Later calls do nothing.
    pub fn finish(&mut self) -> Result<()> {
        if let Some(patterns) = self.patterns.take() {
            patterns.finish();
        }
        self.masking.finish(&mut self.masked);
        self.pass_on()?;
        if let Some((mut lines, mut reader)) = self.reader.take() {
            lines.finish(&mut reader);
        }
        self.file.finish()
    }

    /// The last lines, fit to be shown.
    pub fn tail(&mut self) -> Vec<String> {
        let mut tail = Vec::new();
        let mut keep = |line: &[u8]| tail.push(shown(&self.masker, line));
        let mut lines = Lines::default();
        lines.push(self.tail.make_contiguous(), &mut keep);
        lines.finish(&mut keep);
        while tail.last().is_some_and(|line| line.trim().is_empty()) {
            tail.pop();
        }
        tail.split_off(tail.len().saturating_sub(TAIL_LINES))
    }

    fn pass_on(&mut self) -> Result<()> {
        keep_last(&mut self.tail, &self.masked, TAIL_BYTES);
        if let Some((lines, reader)) = &mut self.reader {
            lines.push(&self.masked, reader);
        }
        let written = self.file.write(&self.masked);
        self.masked.clear();
        written
    }
}

impl Drop for Log {
    fn drop(&mut self) {
        // A log dropped unfinished belongs to something cancelled, which has no use for an error.
        let _ = self.finish();
    }
}

/// A line as text. It is masked anew, as taking its escapes out may have joined the halves of a secret.
pub fn as_text(masker: &Masker, line: &[u8]) -> String {
    masker.mask_str(&String::from_utf8_lossy(line))
}

/// The same, cut to a length that suits a report.
pub fn shown(masker: &Masker, line: &[u8]) -> String {
    shorten(as_text(masker, line))
}

/// Keeps both ends of a long text. It must be masked already, as half of a secret is not recognised.
pub fn shorten(text: String) -> String {
    let characters: Vec<char> = text.chars().collect();
    if characters.len() <= SHOWN_LINE_CHARS {
        return text;
    }
    let (head, tail) =
        (&characters[..SHOWN_LINE_CHARS / 2], &characters[characters.len() - SHOWN_LINE_CHARS / 2..]);
    head.iter().chain(&['…']).chain(tail).collect()
}

fn keep_last(kept: &mut VecDeque<u8>, bytes: &[u8], most: usize) {
    let bytes = &bytes[bytes.len().saturating_sub(most)..];
    kept.drain(..(kept.len() + bytes.len()).saturating_sub(most));
    kept.extend(bytes);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_split_by_an_escape_is_masked_in_the_tail() {
        let folder = tempfile::tempdir().unwrap();
        let masker = Masker::new(["made-up-secret-value".to_owned().into()]);
        let mut log = Log::create(&folder.path().join("log"), DEFAULT_LIMIT, masker).unwrap();
        log.write(b"first\r\nkey made-up-\x1b[1msecret-value\n\n").unwrap();
        log.finish().unwrap();
        let tail = log.tail();
        assert_eq!((tail.len(), tail[0].as_str()), (2, "first"));
        assert!(tail[1].starts_with("key ") && !tail[1].contains("secret-value"), "{tail:?}");
    }
}
