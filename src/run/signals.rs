//! The signals that cancel a run.

use anyhow::Result;
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::event::CancelCause;

pub struct Signals {
    /// Absent under `nohup`.
    hangup: Option<Signal>,
    interrupt: Signal,
    terminate: Signal,
}

impl Signals {
    /// From here on these signals no longer end the process, so someone must wait for them.
    pub fn listen() -> Result<Self> {
        Ok(Self {
            hangup: (!is_hangup_ignored()).then(|| signal(SignalKind::hangup())).transpose()?,
            interrupt: signal(SignalKind::interrupt())?,
            terminate: signal(SignalKind::terminate())?,
        })
    }

    pub async fn next(&mut self) -> CancelCause {
        tokio::select! {
            Some(()) = async { self.hangup.as_mut()?.recv().await } => CancelCause::Hangup,
            _ = self.interrupt.recv() => CancelCause::Interrupt,
            _ = self.terminate.recv() => CancelCause::Terminate,
        }
    }
}

fn is_hangup_ignored() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills in the old one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
