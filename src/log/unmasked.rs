//! Lets patterns see lines before they are masked, while only masked text can be taken from them.

use std::ops::Range;

use regex::bytes::Regex;

use super::lines::{End, Lines};
use super::{SHOWN_LINE_CHARS, shorten};
use crate::mask::Masker;

/// A longer line is tried in steps, each with its start and the end of the step before.
const LONGEST_WHOLE_LINE: usize = 1 << 20;
const OVERLAP: usize = 64 * 1024;
/// How much earlier text is kept, so that one line of a secret of many is still recognised.
const CONTEXT: usize = 32 * 1024;
/// Follows text that may go on. `$` cannot match before it, and to the masker it is a gap within a secret.
const GOES_ON: &str = "\x1b[m";

/// One line, or as much of it as there is so far.
pub struct UnmaskedLine<'a> {
    masker: &'a Masker,
    /// Earlier lines, this one, and what ends it.
    text: &'a str,
    tried: Range<usize>,
    /// Outside this a secret may have been cut, and so would not be recognised.
    quotable: Range<usize>,
    /// The same for all steps of one long line.
    pub number: u64,
}

impl UnmaskedLine<'_> {
    pub fn matches(&self, pattern: &Regex) -> bool {
        pattern.is_match(self.haystack())
    }

    /// If `pattern` matches: the line, or of a long one the part around the match.
    pub fn quote(&self, pattern: &Regex) -> Option<String> {
        let found = pattern.find(self.haystack())?;
        let margin =
            if self.tried.len() <= SHOWN_LINE_CHARS { SHOWN_LINE_CHARS } else { SHOWN_LINE_CHARS / 3 };
        let (start, end) = (found.start().saturating_sub(margin), found.end() + margin);
        let ellipsis = |is_cut| if is_cut { "…" } else { "" };
        Some(format!(
            "{}{}{}",
            ellipsis(start > 0),
            self.masked(start..end),
            ellipsis(end < self.tried.len())
        ))
    }

    /// What the group `name` matched, unless that is blank.
    pub fn group(&self, pattern: &Regex, name: &str) -> Option<String> {
        let group = self.masked(pattern.captures(self.haystack())?.name(name)?.range());
        Some(group.trim().to_owned()).filter(|group| !group.is_empty())
    }

    fn haystack(&self) -> &[u8] {
        self.text[self.tried.clone()].as_bytes()
    }

    fn masked(&self, part: Range<usize>) -> String {
        let place = |offset: usize| {
            self.text.floor_char_boundary(
                (self.tried.start + offset).clamp(self.quotable.start, self.quotable.end),
            )
        };
        shorten(self.masker.mask_part(self.text, place(part.start)..place(part.end)))
    }
}

pub struct UnmaskedLines {
    lines: Lines,
    window: Window,
    /// The reader also gets a line that has not ended yet, such as a prompt.
    is_eager: bool,
}

struct Window {
    masker: Masker,
    reader: Box<dyn FnMut(&UnmaskedLine) + Send>,
    text: String,
    line_start: usize,
    quotable_start: usize,
    number: u64,
}

impl UnmaskedLines {
    pub fn new(masker: Masker, is_eager: bool, reader: impl FnMut(&UnmaskedLine) + Send + 'static) -> Self {
        let reader = Box::new(reader);
        let window =
            Window { masker, reader, text: String::new(), line_start: 0, quotable_start: 0, number: 0 };
        Self { lines: Lines::default(), window, is_eager }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.lines.split(bytes, &mut |piece, end| self.window.add(piece, end));
        if self.is_eager && !self.lines.unfinished().is_empty() {
            let length = self.window.text.len();
            self.window.text += &String::from_utf8_lossy(self.lines.unfinished());
            self.window.hand_on(End::Cut);
            self.window.text.truncate(length);
        }
    }

    pub fn finish(mut self) {
        self.lines.end(End::Line, &mut |piece, end| self.window.add(piece, end));
    }
}

impl Window {
    fn add(&mut self, piece: &[u8], end: End) {
        self.text += &String::from_utf8_lossy(piece);
        let length = self.text.len();
        if end != End::Cut {
            self.hand_on(end);
            if self.text.len() > 2 * CONTEXT {
                self.text.drain(..self.text.floor_char_boundary(self.text.len() - CONTEXT));
            }
            (self.line_start, self.quotable_start) = (self.text.len(), self.text.len());
            self.number += 1;
        } else if length - self.line_start > LONGEST_WHOLE_LINE {
            self.hand_on(end);
            self.text.truncate(length);
            let [from, to] =
                [self.line_start + OVERLAP, length - OVERLAP].map(|at| self.text.floor_char_boundary(at));
            self.text.replace_range(from..to, "…");
            self.quotable_start = self.text.floor_char_boundary(from + CONTEXT);
        }
    }

    /// Ends the text, and gives the reader its last line.
    fn hand_on(&mut self, end: End) {
        let length = self.text.len();
        self.text += if end == End::Line { "\n" } else { GOES_ON };
        (self.reader)(&UnmaskedLine {
            masker: &self.masker,
            text: &self.text,
            tried: self.line_start..if end == End::Cut { self.text.len() } else { length },
            quotable: self.quotable_start..length,
            number: self.number,
        });
    }
}

#[cfg(test)]
mod tests {
    use std::sync::mpsc;

    use super::*;

    const KEY: &str = "-----BEGIN KEY-----\nmadeUpFirstLine\nmadeUpSecondLine\n-----END KEY-----";

    /// For each match, its `reason` group or else its line.
    fn found(pattern: &str, stream: impl AsRef<[u8]>) -> Vec<String> {
        let masker = Masker::new(["postgres", KEY].map(|secret| secret.to_owned().into()));
        let (pattern, (sender, receiver)) = (Regex::new(pattern).unwrap(), mpsc::channel());
        let mut lines = UnmaskedLines::new(masker, false, move |line| {
            sender.send(line.group(&pattern, "reason").or_else(|| line.quote(&pattern))).unwrap()
        });
        stream.as_ref().chunks(4093).for_each(|chunk| lines.push(chunk));
        lines.finish();
        receiver.into_iter().flatten().collect()
    }

    #[test]
    fn a_pattern_sees_what_a_person_does() {
        assert_eq!(found(r"^FAIL\s", "\x1b[31mFAIL\x1b[0m\tpkg\n"), ["FAIL\tpkg"]);
        assert_eq!(found("^FAIL one$", "running\r\x1b[KFAIL one\r\n"), ["FAIL one"]);
        assert_eq!(found("^test .* FAILED", b"test caf\xe9 FAILED"), ["test caf\u{fffd} FAILED"]);
    }

    #[test]
    fn a_secret_is_matched_but_no_part_of_it_is_quoted() {
        assert_eq!(found("^postgres: FATAL", "postgres: FATAL: no post\n"), ["***: FATAL: no post"]);
        assert_eq!(found("as po(?<reason>.*)", "as postgres now\n"), ["*** now"]);
        assert_eq!(found(".", format!("key {KEY}.\n")), ["key ***", "***", "***", "***."]);
        assert_eq!(found(".", "a postg\x1b[Hres b\n"), ["a ***", "*** b"]);
    }

    #[test]
    fn a_match_is_found_anywhere_in_a_long_line() {
        let length = LONGEST_WHOLE_LINE + 3 * OVERLAP;
        for before in [70_000, LONGEST_WHOLE_LINE - 2, LONGEST_WHOLE_LINE + OVERLAP, length] {
            let line = format!("start{}FATAL{}end", "x".repeat(before), "x".repeat(length - before));
            for pattern in ["FATAL", "^start.*FATAL"] {
                let quoted = &found(pattern, &line)[0];
                assert!(quoted.contains("xFATAL") && quoted.len() < 600, "/{pattern}/ at {before}: {quoted}");
            }
        }
    }

    #[test]
    fn the_steps_of_a_long_line_are_not_its_start_or_end() {
        let line = format!("start{}end", "x".repeat(3 * LONGEST_WHOLE_LINE));
        assert_eq!(found("^x|x$", &line), [""; 0]);
        assert_eq!(found("end$", &line).len(), 1);
    }
}
