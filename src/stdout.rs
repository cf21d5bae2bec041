//! The one way to stdout, where a command's data goes.

use std::io::{self, Write};

use anyhow::{Context, Result};

/// A reader that has gone away, as `head` does, is not an error. A full disk is.
pub fn write(bytes: &[u8]) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
        written => written.context("cannot write to stdout"),
    }
}
