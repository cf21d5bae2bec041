//! The signals that cancel a run.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::event::CancelCause;

pub struct Signals {
    hangup: Signal,
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    /// From here on these signals no longer end the process, so someone must wait for them.
    pub fn listen() -> Result<Self> {
        Ok(Self {
            hangup: signal(SignalKind::hangup())?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    pub async fn next(&mut self) -> CancelCause {
        tokio::select! {
            _ = self.hangup.recv() => CancelCause::Hangup,
            _ = self.interrupt.recv() => CancelCause::Interrupt,
            _ = self.terminate.recv() => CancelCause::Terminate,
        }
    }
}
