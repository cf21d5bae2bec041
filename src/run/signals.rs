//! The signals that cancel a run.

use std::fmt;

use anyhow::Result;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use tokio::signal::unix::{SignalKind, signal};

use crate::event::CancelCause;

pub struct Signals(BoxStream<'static, CancelCause>);

/// A signal came while there were no results to write.
#[derive(Debug)]
pub struct Interrupted(pub CancelCause);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.describe())
    }
}

impl std::error::Error for Interrupted {}

impl Signals {
    /// From here on these signals no longer end the process, so someone must wait for them.
    pub fn listen() -> Result<Self> {
        let mut kinds = vec![
            (SignalKind::interrupt(), CancelCause::Interrupt),
            (SignalKind::terminate(), CancelCause::Terminate),
        ];
        // Under `nohup` it stays ignored.
        kinds.extend((!is_hangup_ignored()).then_some((SignalKind::hangup(), CancelCause::Hangup)));
        let mut streams = Vec::new();
        for (kind, cause) in kinds {
            let mut signal = signal(kind)?;
            streams.push(stream::poll_fn(move |context| signal.poll_recv(context)).map(move |()| cause));
        }
        Ok(Self::from_stream(stream::select_all(streams).boxed()))
    }

    pub fn from_stream(causes: BoxStream<'static, CancelCause>) -> Self {
        Self(causes.chain(stream::pending()).boxed())
    }

    pub async fn next(&mut self) -> CancelCause {
        self.0.next().await.expect("the stream has no end")
    }

    /// The result of `work`, or [`Interrupted`] if a signal comes first.
    pub async fn interrupt<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            cause = self.next() => Err(Interrupted(cause).into()),
            result = work => result,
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
