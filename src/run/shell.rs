//! A person's shell, or their one command, inside a job's container.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::{Arc, LazyLock};

use anyhow::{Context, Result, anyhow};
use futures::TryStreamExt;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, mpsc, watch};

use super::attempt::Setting;
use super::launch::Launch;
use super::prepare::{Prepared, prepare};
use super::services::start_services;
use super::{Workshop, boot};
use crate::engine::{Container, Stdio};
use crate::error::JobError;
use crate::event::JobResult;
use crate::mask::Masker;
use crate::pack::PackFile;
use crate::plan::Job;

const GREETING: &str = "The job's script is /ocdock/job. Leave with `exit` or Ctrl-D.";
const BEST_SHELL: &str = "printf '%s\\n' \"$@\"; command -v bash >/dev/null && exec bash -i; exec sh -i";

/// The user's terminal, which failed jobs take in turns.
#[derive(Default)]
pub struct Terminal {
    turn: Mutex<()>,
    in_use: watch::Sender<bool>,
}

impl Terminal {
    /// True while a shell is open and nothing else may draw.
    pub fn in_use(&self) -> watch::Receiver<bool> {
        self.in_use.subscribe()
    }

    pub(super) async fn after_failure(
        &self,
        setting: &Setting<'_>,
        container: &Container,
        result: &JobResult,
        tail: &[String],
    ) -> Result<()> {
        let _turn = self.turn.lock().await;
        let headline =
            format!("{} failed: {}", setting.job().id, result.reason.as_deref().unwrap_or_default());
        let lines = tail.iter().map(|line| format!("  | {line}")).chain([headline, GREETING.to_owned()]);
        let lines = lines.map(|line| line.replace(char::is_control, " "));
        self.in_use.send_replace(true);
        let _handed_back = OnDrop(|| _ = self.in_use.send_replace(false));
        converse(container, boot::entering(BEST_SHELL, lines), &setting.masker).await.map(drop)
    }
}

/// Sets the job up as for a run, then runs `command` in it, or a shell if that is empty. Returns its status.
pub async fn open_shell(
    workshop: &Workshop,
    job: Job,
    command: Vec<String>,
    terminal: &Terminal,
) -> Result<i64> {
    let not_opened = |result: Box<JobResult>| {
        anyhow!(JobError { reason: result.reason.unwrap_or_default(), tail: result.tail, log: None })
    };
    let prepared = prepare(workshop, Arc::new(job)).await.map_err(not_opened)?;
    let setting = Setting::arrange(workshop, &prepared).await.map_err(not_opened)?;
    let (exits, mut first_exit) = mpsc::unbounded_channel();
    let services = tokio::select! {
        biased;
        Some(failure) = first_exit.recv() => Err(failure),
        services = start_services(&setting, &exits) => services.map_err(JobError::of),
    };
    let _services = services
        .map_err(|failure| JobError { reason: setting.masker.mask_str(&failure.reason), ..failure })?;
    let launch = Launch {
        idle: true,
        extra_file: Some(job_script(&prepared.containers[0])),
        ..setting.launch(0, "job")
    };
    let started = launch.start(workshop).await?;
    let command = match command.is_empty() {
        true => boot::entering(BEST_SHELL, [GREETING.to_owned()]),
        false => boot::entering("exec \"$@\"", command),
    };
    terminal.in_use.send_replace(true);
    let status = converse(&started.container, command, &setting.masker).await;
    terminal.in_use.send_replace(false);
    setting.logins.give_back(workshop).await;
    status
}

/// The job as a file that can be read and run.
pub(super) fn job_script(prepared: &Prepared) -> PackFile {
    let text = match prepared.command.as_slice() {
        [shell, flags, script, _, args @ ..] if shell == "sh" && flags == "-ec" => {
            format!("#!/bin/sh -e\n[ $# -gt 0 ] || set -- {}\n{script}\n", shell_words::join(args))
        }
        words => format!("#!/bin/sh\nexec {} \"$@\"\n", shell_words::join(words)),
    };
    PackFile { path: "job".to_owned(), executable: true, bytes: text.into_bytes() }
}

/// Connects this process's input and output to `command`, through a TTY if both are a terminal.
async fn converse(container: &Container, command: Vec<String>, masker: &Masker) -> Result<i64> {
    let size = || crossterm::terminal::size().unwrap_or((80, 24));
    let on_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut resized = signal(SignalKind::window_change())?;
    let _restored = OnDrop(|| _ = crossterm::terminal::disable_raw_mode());
    if on_terminal {
        crossterm::terminal::enable_raw_mode().context("cannot take over the terminal")?;
    }
    let (exec, Stdio { mut input, mut output }) = container.exec(command, on_terminal.then(size)).await?;
    let typing = async {
        let mut keys = STDIN.lock().await;
        while let Some(bytes) = keys.recv().await {
            input.write_all(&bytes).await?;
            input.flush().await?;
        }
        input.shutdown().await
    };
    let resizing = async {
        while resized.recv().await.is_some() {
            exec.resize(size()).await;
        }
    };
    let showing = async {
        let (mut stdout, mut stderr) = (masker.stream(), masker.stream());
        while let Some(chunk) = output.try_next().await? {
            let mut masked = Vec::new();
            let stream = if chunk.is_stderr { &mut stderr } else { &mut stdout };
            stream.push(&chunk.bytes, &mut masked);
            if on_terminal {
                stream.release_keystrokes(&mut masked);
            }
            show(&masked, chunk.is_stderr)?;
        }
        for (mut stream, is_stderr) in [(stdout, false), (stderr, true)] {
            let mut masked = Vec::new();
            stream.finish(&mut masked);
            show(&masked, is_stderr)?;
        }
        exec.wait().await
    };
    tokio::select! {
        status = showing => status,
        _ = futures::future::join3(typing, resizing, std::future::pending::<()>()) => unreachable!("it is pending"),
    }
}

fn show(bytes: &[u8], is_stderr: bool) -> io::Result<()> {
    if is_stderr {
        io::stderr().write_all(bytes)
    } else {
        io::stdout().write_all(bytes).and_then(|()| io::stdout().flush())
    }
}

/// A plain thread, as a read of tokio's stdin cannot be cancelled and would hold up the exit.
static STDIN: LazyLock<Mutex<mpsc::Receiver<Vec<u8>>>> = LazyLock::new(|| {
    let (sender, receiver) = mpsc::channel(4);
    std::thread::spawn(move || {
        let mut buffer = [0; 8192];
        while let Ok(length @ 1..) = io::stdin().read(&mut buffer) {
            if sender.blocking_send(buffer[..length].to_vec()).is_err() {
                break;
            }
        }
    });
    Mutex::new(receiver)
});

struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}
