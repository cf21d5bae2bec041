//! How the steps of a run send their events. They never print.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::mpsc;

use super::Event;

const MOST_LINES_WAITING: usize = 2000;

#[derive(Clone)]
pub struct Sender {
    channel: mpsc::UnboundedSender<Event>,
    backlog: Backlog,
    noticed: Arc<Mutex<HashSet<String>>>,
}

pub struct Receiver {
    channel: mpsc::UnboundedReceiver<Event>,
    backlog: Backlog,
}

/// Counts the lines of output that have been sent and not yet dealt with.
#[derive(Clone, Default)]
pub struct Backlog(Arc<AtomicUsize>);

pub fn channel() -> (Sender, Receiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let backlog = Backlog::default();
    (
        Sender { channel: sender, backlog: backlog.clone(), noticed: Arc::default() },
        Receiver { channel: receiver, backlog },
    )
}

impl Sender {
    pub fn send(&self, event: Event) {
        if matches!(event, Event::JobOutput { .. }) {
            self.backlog.0.fetch_add(1, Ordering::Relaxed);
        }
        // The receiver goes only when the run is over.
        let _ = self.channel.send(event);
    }

    /// One that has given no notice yet.
    pub fn for_new_run(&self) -> Self {
        Self { noticed: Arc::default(), ..self.clone() }
    }

    /// Says it once in a run, however many jobs have it to say.
    pub fn notice(&self, message: impl Into<String>) {
        let message = message.into();
        if self.noticed.lock().expect("no holder panics").insert(message.clone()) {
            self.send(Event::Notice { message });
        }
    }

    /// Keeps memory bounded when a job prints faster than its lines are formatted. The reporter never
    /// waits for the reader of stderr, so neither does this.
    pub async fn let_reporter_catch_up(&self) {
        while self.backlog.0.load(Ordering::Relaxed) > MOST_LINES_WAITING && !self.channel.is_closed() {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

impl Receiver {
    pub async fn next(&mut self) -> Option<Event> {
        self.channel.recv().await
    }

    /// The events that have been sent so far.
    pub fn pending(&mut self) -> Vec<Event> {
        (0..self.channel.len()).map_while(|_| self.channel.try_recv().ok()).collect()
    }

    pub fn backlog(&self) -> Backlog {
        self.backlog.clone()
    }
}

impl Backlog {
    pub fn dealt_with(&self, event: &Event) {
        if matches!(event, Event::JobOutput { .. }) {
            self.0.fetch_sub(1, Ordering::Relaxed);
        }
    }
}
