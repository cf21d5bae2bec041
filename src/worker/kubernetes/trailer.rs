//! Knows the end of a command by a mark that follows its output, and holds its exit code.
//!
//! The API server's word will not do. It reports success when its connection to the node breaks, and
//! reports nothing while a process that was left behind keeps the output open.

use anyhow::{Result, bail};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::sync::watch;

use crate::cluster::Frame;
use crate::digest::random_hex;
use crate::engine::Chunk;

/// Rare in output, so that next to nothing is held back, and a terminal passes it unchanged.
const FIRST_BYTE: u8 = 0o36;
const CODE_DIGITS: usize = 3;

pub struct Trailer(String);

impl Trailer {
    pub fn random() -> Self {
        Self(random_hex(8))
    }

    /// `command`, and then the mark on each stream. The trap outlasts Ctrl-C and `kill 0`, and is not inherited.
    pub fn after(&self, shell: &str, command: Vec<String>) -> Vec<String> {
        let print = format!("printf '\\{FIRST_BYTE:03o}%s%0{CODE_DIGITS}d' {} \"$1\"", self.0);
        let script = format!("trap : HUP INT QUIT TERM; \"$@\"; set -- $?; {print}; [ -t 1 ] || {print} >&2");
        [shell, "-c", &script, "ocdock"].map(str::to_owned).into_iter().chain(command).collect()
    }

    /// The output up to the marks. `code` is set before it ends.
    pub fn strip(
        &self,
        frames: BoxStream<'static, Result<Frame>>,
        has_terminal: bool,
        code: watch::Sender<Option<i64>>,
    ) -> BoxStream<'static, Result<Chunk>> {
        let streams = [Scanner::new(&self.0), Scanner::new(&self.0)];
        let next =
            stream::try_unfold((frames, streams, code), move |(mut frames, mut streams, code)| async move {
                loop {
                    if let Some(found) = streams[0].code.filter(|_| has_terminal || streams[1].code.is_some())
                    {
                        code.send_replace(Some(found));
                        return Ok(None);
                    }
                    match frames.try_next().await? {
                        Some(Frame::Output(Chunk { bytes, is_stderr })) => {
                            let bytes = streams[usize::from(is_stderr)].push(bytes);
                            if !bytes.is_empty() {
                                return Ok(Some((Chunk { bytes, is_stderr }, (frames, streams, code))));
                            }
                        }
                        // The shell that was to print the mark was killed.
                        Some(Frame::Exit(killed @ 1..)) => {
                            code.send_replace(Some(killed));
                            return Ok(None);
                        }
                        _ => bail!("the connection to its pod broke"),
                    }
                }
            });
        next.boxed()
    }
}

/// Finds the mark in one stream, however that is cut into chunks.
struct Scanner {
    mark: Vec<u8>,
    /// It may be the start of the mark.
    held_back: Bytes,
    code: Option<i64>,
}

impl Scanner {
    fn new(text: &str) -> Self {
        Self { mark: [&[FIRST_BYTE], text.as_bytes()].concat(), held_back: Bytes::new(), code: None }
    }

    /// Returns what is known to come before the mark.
    fn push(&mut self, bytes: Bytes) -> Bytes {
        if self.code.is_some() {
            return Bytes::new();
        }
        let held_back = std::mem::take(&mut self.held_back);
        let mut bytes = if held_back.is_empty() { bytes } else { [held_back, bytes].concat().into() };
        // `contains` is far quicker than the search below.
        if !bytes.contains(&FIRST_BYTE) {
            return bytes;
        }
        let begins_mark = |at: &usize| bytes[*at..].iter().zip(&self.mark).all(|(byte, mark)| byte == mark);
        let Some(start) = (0..bytes.len()).find(begins_mark) else { return bytes };
        self.held_back = bytes.split_off(start);
        let digits = self.held_back.get(self.mark.len()..self.mark.len() + CODE_DIGITS);
        self.code = digits.and_then(|digits| str::from_utf8(digits).ok()?.parse().ok());
        bytes
    }
}

#[cfg(test)]
mod tests {
    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;

    /// The stdout and the exit code that are made of these frames.
    fn read(trailer: &Trailer, frames: Vec<Frame>) -> Result<(Vec<u8>, Option<i64>)> {
        let (sender, code) = watch::channel(None);
        let output = trailer.strip(stream::iter(frames).map(Ok).boxed(), false, sender);
        let chunks: Vec<_> = block_on(output.try_collect())?;
        let stdout = chunks.into_iter().filter(|it| !it.is_stderr).flat_map(|it| it.bytes).collect();
        Ok((stdout, *code.borrow()))
    }

    fn output(bytes: &[u8], is_stderr: bool) -> Frame {
        Frame::Output(Chunk { bytes: bytes.to_vec().into(), is_stderr })
    }

    #[test]
    fn success_without_the_mark_is_a_broken_connection() {
        let trailer = Trailer::random();
        assert!(read(&trailer, vec![output(b"half", false), Frame::Exit(0)]).is_err());
        assert!(read(&trailer, vec![output(b"half", false)]).is_err());
        assert_eq!(read(&trailer, vec![Frame::Exit(137)]).unwrap(), (Vec::new(), Some(137)));
    }

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn output_and_code_arrive_however_they_are_cut(text in "[\x1eab0\n]{0,24}", code in 0..=255_u8, size in 1..30_usize) {
            let trailer = Trailer("abababab".to_owned());
            prop_assume!(!text.contains(&trailer.0));
            let script = format!("printf %s \"$0\"; exit {code}");
            let command = trailer.after("sh", ["sh", "-c", &script, &text].map(str::to_owned).to_vec());
            let ran = std::process::Command::new(&command[0]).args(&command[1..]).output().unwrap();
            let streams = [(&ran.stdout, false), (&ran.stderr, true)];
            let frames = streams.iter().flat_map(|(bytes, is_stderr)| bytes.chunks(size).map(|it| output(it, *is_stderr)));
            prop_assert_eq!(read(&trailer, frames.collect()).unwrap(), (text.into_bytes(), Some(code.into())));
        }
    }
}
