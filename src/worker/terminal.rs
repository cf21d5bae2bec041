//! The user's terminal, connected to a process in a container.

use std::io::{self, IsTerminal, Read, Write};
use std::sync::LazyLock;

use anyhow::{Context, Result};
use futures::TryStreamExt;
use tokio::io::AsyncWriteExt;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Mutex, mpsc, watch};

use super::container::Container;
use super::inside::Inside;
use crate::engine::Stdio;
use crate::mask::Masker;

/// Jobs take it in turns, and the reporter draws only while none has it.
#[derive(Default)]
pub struct SharedTerminal {
    turn: Mutex<()>,
    in_use: watch::Sender<bool>,
}

impl SharedTerminal {
    pub fn in_use(&self) -> watch::Receiver<bool> {
        self.in_use.subscribe()
    }

    /// Waits for its turn, then runs `script` on the terminal and returns its status.
    pub(super) async fn run(
        &self,
        inside: &Inside<impl Container>,
        script: &str,
        args: &[String],
        masker: &Masker,
    ) -> Result<i64> {
        let _turn = self.turn.lock().await;
        self.in_use.send_replace(true);
        let _handed_back = OnDrop(|| _ = self.in_use.send_replace(false));
        tokio::task::spawn_blocking(crate::stderr::flush).await?;
        converse(inside, script, args, masker).await
    }
}

/// Connects this process's input and output to `script`, through a TTY if both are a terminal.
async fn converse(
    inside: &Inside<impl Container>,
    script: &str,
    args: &[String],
    masker: &Masker,
) -> Result<i64> {
    let size = || crossterm::terminal::size().unwrap_or((80, 24));
    let on_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    let mut resized = signal(SignalKind::window_change())?;
    let _restored = OnDrop(|| _ = crossterm::terminal::disable_raw_mode());
    if on_terminal {
        crossterm::terminal::enable_raw_mode().context("cannot take over the terminal")?;
    }
    let (exec, Stdio { mut input, mut output }) = inside.exec(script, args, on_terminal.then(size)).await?;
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
