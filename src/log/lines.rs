//! Cuts a stream of bytes into the lines that a person would see, in bounded memory.

/// A longer line comes in pieces.
const LONGEST_PIECE: usize = 64 * 1024;
const ESCAPE: u8 = 0x1b;

/// What ends a piece of text.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum End {
    /// A line feed, a carriage return, or the end of the stream.
    Line,
    /// The cursor moved elsewhere.
    Cursor,
    /// Nothing: the line goes on in the next piece.
    Cut,
}

#[derive(Default, Clone, Copy)]
enum State {
    #[default]
    Text,
    Escape,
    /// In `ESC [`, with the number so far.
    Control(u16),
    /// In a title, a link's address or the like.
    Hidden,
}

/// Leaves out terminal escapes and control characters other than tabs. Text that a progress bar
/// writes over is a line of its own.
#[derive(Default)]
pub struct Lines {
    state: State,
    unfinished: Vec<u8>,
    /// How many characters the next text replaces.
    backspaces: usize,
    /// Something was handed on since the last line feed, so the next one adds no blank line.
    row_is_used: bool,
    is_cut: bool,
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8], reader: &mut impl FnMut(&[u8])) {
        self.split(bytes, &mut |line, _| reader(line));
    }

    pub fn finish(&mut self, reader: &mut impl FnMut(&[u8])) {
        self.end(End::Line, &mut |line, _| reader(line));
    }

    /// Like [`Self::push`], and says what ended each piece.
    pub(super) fn split(&mut self, mut bytes: &[u8], reader: &mut impl FnMut(&[u8], End)) {
        while let [byte, rest @ ..] = bytes {
            if matches!(self.state, State::Text) && is_visible(*byte) {
                let length = bytes.iter().position(|&byte| !is_visible(byte)).unwrap_or(bytes.len());
                self.add(&bytes[..length], reader);
                bytes = &bytes[length..];
            } else {
                self.state = self.obey(*byte, reader);
                bytes = rest;
            }
        }
    }

    pub(super) fn unfinished(&self) -> &[u8] {
        &self.unfinished
    }

    fn obey(&mut self, byte: u8, reader: &mut impl FnMut(&[u8], End)) -> State {
        match (self.state, byte) {
            // These also end an escape, so that a stray one cannot hide more than its line.
            (_, b'\r') => self.end(End::Line, reader),
            (_, b'\n') => {
                self.end(End::Line, reader);
                if !std::mem::take(&mut self.row_is_used) {
                    reader(b"", End::Line);
                }
            }
            (_, ESCAPE) => return State::Escape,
            (State::Text, 0x08) => self.backspaces += 1,
            (State::Escape, b'[') => return State::Control(0),
            (State::Escape, b']' | b'P' | b'X' | b'^' | b'_') => return State::Hidden,
            (State::Escape, b' '..=b'/') => return State::Escape,
            (State::Control(number), b'0'..=b'9') => {
                return State::Control(number.saturating_mul(10).saturating_add(u16::from(byte - b'0')));
            }
            (State::Control(_), b' '..=b'?') => return self.state,
            (State::Control(_), b'C') | (State::Control(2..), b'G') => self.add(b" ", reader),
            (State::Control(_), b'A'..=b'H' | b'd' | b'f') => self.end(End::Cursor, reader),
            (State::Hidden, _) if byte != 0x07 => return State::Hidden,
            _ => {}
        }
        State::Text
    }

    fn add(&mut self, text: &[u8], reader: &mut impl FnMut(&[u8], End)) {
        for _ in 0..std::mem::take(&mut self.backspaces) {
            self.unfinished.truncate(start_of_last_character(&self.unfinished));
        }
        for part in text.chunks(LONGEST_PIECE) {
            self.unfinished.extend_from_slice(part);
            if self.unfinished.len() > LONGEST_PIECE {
                let length = start_of_last_character(&self.unfinished);
                reader(&self.unfinished[..length], End::Cut);
                self.unfinished.drain(..length);
                self.is_cut = true;
            }
        }
    }

    pub(super) fn end(&mut self, end: End, reader: &mut impl FnMut(&[u8], End)) {
        self.backspaces = 0;
        if std::mem::take(&mut self.is_cut) || !self.unfinished.is_empty() {
            reader(&self.unfinished, end);
            self.unfinished.clear();
            self.row_is_used = true;
        }
    }
}

fn is_visible(byte: u8) -> bool {
    matches!(byte, b'\t' | b' '..=b'~' | 0x80..)
}

fn start_of_last_character(text: &[u8]) -> usize {
    let continuations = text.iter().rev().take(3).take_while(|&byte| byte & 0xc0 == 0x80).count();
    text.len().saturating_sub(continuations + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(parts: &[&[u8]]) -> Vec<String> {
        let mut seen = Vec::new();
        let mut reader = |line: &[u8]| seen.push(String::from_utf8(line.to_vec()).unwrap());
        let mut lines = Lines::default();
        parts.iter().for_each(|part| lines.push(part, &mut reader));
        lines.finish(&mut reader);
        seen
    }

    #[test]
    fn lines_are_the_same_wherever_the_stream_is_cut() {
        let cases: [(&str, &[&str]); 8] = [
            ("one\r\n\x1b[32mtwo\x1b[0m é\n\nlast", &["one", "two é", "", "last"]),
            ("\x1b[1;31mFAIL\x1b(B\x1b[m\tpkg\r\r\n\r\n", &["FAIL\tpkg", ""]),
            ("10%\r90%\r\x1b[KFAIL\n", &["10%", "90%", "FAIL"]),
            ("wait\x1b[2K\x1b[1GFAIL\x1b[3;1Hnext", &["wait", "FAIL", "next"]),
            ("db\x1b[60G[FAILED]\x1b[1Cnow", &["db [FAILED] now"]),
            ("◐\x08◓\x08F\x08FA\x07I\0L\x08\n", &["FAIL"]),
            ("\x1b]8;;file:///a\x1b\\FAIL\x1b]8;;\x07 a\n", &["FAIL a"]),
            ("\x1b]never closed\nFAIL\n", &["", "FAIL"]),
        ];
        for (stream, expected) in cases {
            for cut in 0..stream.len() {
                let (first, second) = stream.as_bytes().split_at(cut);
                assert_eq!(lines_of(&[first, second]), expected, "{stream:?} cut at {cut}");
            }
        }
    }

    #[test]
    fn a_long_line_comes_whole_in_pieces_of_whole_characters() {
        let line = "€".repeat(LONGEST_PIECE);
        let pieces = lines_of(&[line.as_bytes()]);
        assert!(pieces.iter().all(|piece| piece.len() <= 2 * LONGEST_PIECE) && pieces.concat() == line);
    }
}
