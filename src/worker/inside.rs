//! Runs further scripts in a started container, with its variables and in its folder.
//!
//! The engine publishes each exec's command in its events. So the command is always the same, and the
//! script and its arguments arrive on the input.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use tokio::io::AsyncWriteExt;

use super::boot;
use crate::digest::random_hex;
use crate::engine::{Container, Exec, Stdio};

/// A shell reads a pipe byte by byte, so what follows the line is left for the script.
const READ_AND_RUN: &str = "IFS= read -r ocdock_line && ocdock_newline='\n' && eval \"$ocdock_line\"";
const ENTER: &str = ". /dev/shm/.ocdock-enter";

#[derive(Clone)]
pub struct Inside {
    pub container: Arc<Container>,
    /// The image's `sh`, or one that was lent to it.
    pub shell: String,
}

impl Inside {
    /// `script` gets `args` as `"$@"`, and starts a program with `ocdock_exec`. `terminal` gives it a TTY of
    /// that many columns and rows.
    pub async fn exec(
        &self,
        script: &str,
        args: &[String],
        terminal: Option<(u16, u16)>,
    ) -> Result<(Exec, Stdio)> {
        let text = format!("{ENTER}\nset -- {}\n{script}", shell_words::join(args));
        if terminal.is_none() {
            return self.send(text).await;
        }
        // A terminal would echo the line and cut it short, so there it goes through a file.
        let file = format!("/dev/shm/.ocdock-{}", random_hex(8));
        let save = format!("umask 077; printf '%s\\n' {} >{file}", shell_words::quote(&text));
        let mut complaint = String::new();
        let code = finish(self.send(save).await?, &mut complaint).await?;
        ensure!(code == 0, "cannot hand a command to the container: {complaint}");
        self.container.exec(self.shell_running(&format!(". {file}")), terminal).await
    }

    /// Returns the script's status, and keeps its last line of output in `last_line` meanwhile.
    pub async fn run(&self, script: &str, args: &[String], last_line: &mut String) -> Result<i64> {
        finish(self.exec(&format!("exec </dev/null\n{script}"), args, None).await?, last_line).await
    }

    async fn send(&self, text: String) -> Result<(Exec, Stdio)> {
        let (exec, mut stdio) = self.container.exec(self.shell_running(READ_AND_RUN), None).await?;
        let line = format!("{}; eval \"$1\"\n", boot::set_arguments(&[text]));
        // If this fails the process has ended, and its output says why.
        let _ = stdio.input.write_all(line.as_bytes()).await.and(stdio.input.flush().await);
        Ok((exec, stdio))
    }

    fn shell_running(&self, script: &str) -> Vec<String> {
        [&self.shell, "-c", script, "ocdock"].map(str::to_owned).to_vec()
    }
}

/// Reads a process's output to the end, and returns its status.
pub async fn finish((exec, mut stdio): (Exec, Stdio), last_line: &mut String) -> Result<i64> {
    while let Some(chunk) = stdio.output.try_next().await? {
        if let Some(line) =
            String::from_utf8_lossy(&chunk.bytes).lines().rfind(|line| !line.trim().is_empty())
        {
            *last_line = line.to_owned();
        }
    }
    exec.wait().await
}
