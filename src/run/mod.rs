//! Decides which job runs when. It knows a [`Worker`](crate::worker::Worker) and an [`EventSink`], and
//! neither an engine nor a reporter.

mod dispatcher;
mod preparation;
mod queue;
mod signals;
#[cfg(test)]
mod tests;

pub use dispatcher::{Dispatcher, EventSink, Outcome, Rules};
pub use signals::{Interrupted, Signals};
