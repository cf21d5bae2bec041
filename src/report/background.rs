//! The reporter on a thread of its own, so that no write holds up the run. Every event is masked on its way in.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use tokio::sync::{oneshot, watch};

use super::{Reporter, text};
use crate::event::{Backlog, Event, Record};
use crate::mask::Secrets;
use crate::stderr;

const TICK: Duration = Duration::from_millis(250);

enum Message {
    Record(Box<Record>),
    Paused(bool),
    Finish,
    Abandon,
}

pub struct ReporterThread {
    messages: mpsc::Sender<Message>,
    published: oneshot::Receiver<Result<()>>,
}

impl ReporterThread {
    /// While `paused` is true, nothing is drawn.
    pub fn spawn(
        reporter: Reporter,
        secrets: Secrets,
        backlog: Backlog,
        paused: Option<watch::Receiver<bool>>,
    ) -> Self {
        let ((messages, inbox), (done, published)) = (mpsc::channel(), oneshot::channel());
        thread::spawn(move || done.send(report(reporter, &inbox, &secrets, &backlog)));
        if let Some(mut paused) = paused {
            let messages = messages.clone();
            tokio::spawn(async move {
                while paused.changed().await.is_ok()
                    && messages.send(Message::Paused(*paused.borrow())).is_ok()
                {}
            });
        }
        Self { messages, published }
    }

    pub fn send(&self, record: Record) {
        // If the thread has died, `finish` says so.
        let _ = self.messages.send(Message::Record(Box::new(record)));
    }

    pub async fn finish(self) -> Result<()> {
        self.end(Message::Finish).await
    }

    /// Ends without a summary or reports, for a run that a newer one replaces.
    pub async fn abandon(self) -> Result<()> {
        self.end(Message::Abandon).await
    }

    async fn end(self, how: Message) -> Result<()> {
        let _ = self.messages.send(how);
        self.published.await.context("a bug in ocdock ended the reporter")?
    }
}

fn report(
    mut reporter: Reporter,
    inbox: &mpsc::Receiver<Message>,
    secrets: &Secrets,
    backlog: &Backlog,
) -> Result<()> {
    let started = Instant::now();
    let (mut next_tick, mut lines_left_out) = (started + TICK, 0);
    loop {
        match inbox.recv_timeout(next_tick.saturating_duration_since(Instant::now())) {
            Ok(Message::Record(record)) if record.event.is_transient() && stderr::is_backed_up() => {
                lines_left_out += u64::from(matches!(record.event, Event::JobOutput { .. }));
                backlog.dealt_with(&record.event);
            }
            Ok(Message::Record(mut record)) => {
                if lines_left_out > 0 && !matches!(record.event, Event::JobOutput { .. }) {
                    let lines = text::count(std::mem::take(&mut lines_left_out), "line");
                    let message = format!("the console fell behind and left out {lines}; the logs have them");
                    reporter.record(&Record { at: record.at, event: Event::Notice { message } });
                }
                record.event.free_text().into_iter().for_each(|text| *text = secrets.mask(text));
                reporter.record(&record);
                backlog.dealt_with(&record.event);
            }
            Ok(Message::Paused(paused)) => reporter.set_paused(paused),
            Ok(Message::Abandon) => {
                reporter.set_paused(true);
                return Ok(());
            }
            Ok(Message::Finish) | Err(RecvTimeoutError::Disconnected) => return reporter.finish(),
            Err(RecvTimeoutError::Timeout) => {}
        }
        if Instant::now() >= next_tick {
            reporter.tick(started.elapsed().as_secs_f64());
            next_tick = Instant::now() + TICK;
        }
    }
}
