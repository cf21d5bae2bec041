//! Cuts a stream of bytes into lines, in bounded memory.

/// Of a longer line, only this much is read.
const LONGEST_LINE: usize = 64 * 1024;

#[derive(Default)]
pub struct Lines {
    unfinished: Vec<u8>,
}

impl Lines {
    pub fn push(&mut self, bytes: &[u8], reader: &mut impl FnMut(&[u8])) {
        for part in bytes.split_inclusive(|&byte| byte == b'\n') {
            let room = LONGEST_LINE - self.unfinished.len();
            self.unfinished.extend_from_slice(&part[..part.len().min(room)]);
            if part.ends_with(b"\n") {
                self.finish(reader);
            }
        }
    }

    pub fn finish(&mut self, reader: &mut impl FnMut(&[u8])) {
        if self.unfinished.is_empty() {
            return;
        }
        let end = self.unfinished.iter().rposition(|byte| !b"\r\n".contains(byte)).map_or(0, |last| last + 1);
        let line = &self.unfinished[..end];
        if line.contains(&0x1b) {
            reader(&strip_ansi_escapes::strip(line))
        } else {
            reader(line)
        }
        self.unfinished.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_the_stream_is_cut() {
        let stream = "one\r\n\x1b[32mtwo\x1b[0m é\n\nlast".as_bytes();
        for cut in 0..stream.len() {
            let mut seen = Vec::new();
            let mut reader = |line: &[u8]| seen.push(String::from_utf8(line.to_vec()).unwrap());
            let mut lines = Lines::default();
            lines.push(&stream[..cut], &mut reader);
            lines.push(&stream[cut..], &mut reader);
            lines.finish(&mut reader);
            assert_eq!(seen, ["one", "two é", "", "last"]);
        }
    }
}
