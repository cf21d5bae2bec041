//! Runs further scripts in a started container, with its variables and in its folder.
//!
//! An engine publishes each exec's command in its events, and a cluster in its audit log. So the command
//! is always the same, and the script and its arguments arrive on the input.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use tokio::io::AsyncWriteExt;

use super::boot;
use super::container::{Container, Process};
use crate::digest::random_hex;

/// A shell reads a pipe byte by byte, so what follows the line is left for the script.
const READ_AND_RUN: &str = "IFS= read -r ocdock_line && ocdock_newline='\n' && eval \"$ocdock_line\"";
/// A script that runs its arguments as a container's first process would: with no input, and one output.
pub const WITHOUT_INPUT: &str = "exec </dev/null 2>&1; ocdock_exec \"$@\"";
const ENTER: &str = ". /dev/shm/.ocdock-enter";

pub struct Inside<C> {
    pub container: Arc<C>,
    /// The image's `sh`, or one that was lent to it.
    pub shell: &'static str,
}

impl<C> Clone for Inside<C> {
    fn clone(&self) -> Self {
        Self { container: self.container.clone(), shell: self.shell }
    }
}

impl<C: Container> Inside<C> {
    /// `script` gets `args` as `"$@"`, and starts a program with `ocdock_exec`. `terminal` gives it a TTY of
    /// that many columns and rows.
    pub async fn exec(&self, script: &str, args: &[String], terminal: Option<(u16, u16)>) -> Result<Process> {
        let text = format!("{ENTER}\nset -- {}\n{script}", shell_words::join(args));
        if terminal.is_none() {
            return send(&*self.container, self.shell, text).await;
        }
        // A terminal would echo the line and cut it short, so there it goes through a file.
        let file = format!("/dev/shm/.ocdock-{}", random_hex(8));
        let save = format!("umask 077; printf '%s\\n' {} >{file}", shell_words::quote(&text));
        let mut complaint = String::new();
        let code = finish(send(&*self.container, self.shell, save).await?, &mut complaint).await?;
        ensure!(code == 0, "cannot hand a command to the container: {complaint}");
        self.container.exec(shell_running(self.shell, &format!(". {file}")), terminal).await
    }

    /// Returns the script's status, and keeps its last line of output in `last_line` meanwhile.
    pub async fn run(&self, script: &str, args: &[String], last_line: &mut String) -> Result<i64> {
        finish(self.exec(&format!("exec </dev/null\n{script}"), args, None).await?, last_line).await
    }
}

/// Has `shell` run `text`, without the container's variables.
pub async fn send(container: &impl Container, shell: &str, text: String) -> Result<Process> {
    let (exec, mut stdio) = container.exec(shell_running(shell, READ_AND_RUN), None).await?;
    let line = format!("{}; eval \"$1\"\n", boot::set_arguments(&[text]));
    // If this fails the process has ended, and its output says why.
    let _ = stdio.input.write_all(line.as_bytes()).await.and(stdio.input.flush().await);
    Ok((exec, stdio))
}

fn shell_running(shell: &str, script: &str) -> Vec<String> {
    [shell, "-c", script, "ocdock"].map(str::to_owned).to_vec()
}

/// Reads a process's output to the end, and returns its status.
pub async fn finish((exec, mut stdio): Process, last_line: &mut String) -> Result<i64> {
    while let Some(chunk) = stdio.output.try_next().await? {
        if let Some(line) =
            String::from_utf8_lossy(&chunk.bytes).lines().rfind(|line| !line.trim().is_empty())
        {
            *last_line = line.to_owned();
        }
    }
    exec.wait().await
}
