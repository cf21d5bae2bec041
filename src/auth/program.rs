//! Runs a program of the host for its output, which is secret and so never logged.

use std::io::{self, Read};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

pub fn output(command: &mut Command, limit: Duration) -> io::Result<(ExitStatus, Vec<u8>)> {
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
    let mut stdout = child.stdout.take().expect("stdout is piped");
    let (sender, chunks) = mpsc::channel();
    thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(read @ 1..) = stdout.read(&mut buffer)
            && sender.send(buffer[..read].to_vec()).is_ok()
        {}
    });

    let (deadline, mut output) = (Instant::now() + limit, Vec::new());
    while Instant::now() < deadline {
        // What the program left running may keep the pipe open, so silence after its exit is an end too.
        let status = child.try_wait()?;
        match (chunks.recv_timeout(Duration::from_secs(1)), status) {
            (Ok(chunk), _) => output.extend(chunk),
            (Err(_), Some(status)) => return Ok((status, output)),
            (Err(RecvTimeoutError::Disconnected), None) => thread::sleep(Duration::from_millis(2)),
            (Err(RecvTimeoutError::Timeout), None) => {}
        }
    }
    child.kill()?;
    child.wait()?;
    let waited = format!("it did not finish within {}", humantime::format_duration(limit));
    Err(io::Error::new(io::ErrorKind::TimedOut, waited))
}
