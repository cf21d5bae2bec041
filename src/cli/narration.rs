//! Progress for the commands that prepare images but make no report.

use super::console;
use crate::event::{Event, ImageAction, Receiver};
use crate::report::text;

pub async fn showing_events<T>(
    events: &mut Receiver,
    work: impl Future<Output = T>,
    mut show: impl FnMut(Event),
) -> T {
    let mut work = std::pin::pin!(work);
    let result = loop {
        tokio::select! {
            biased;
            Some(event) = events.next() => show(event),
            result = &mut work => break result,
        }
    };
    events.pending().into_iter().for_each(show);
    result
}

/// A build's output is shown, as no log keeps it.
pub fn narrate(event: &Event) {
    let (label, message) = match event {
        Event::Notice { message } => ("Note", message.clone()),
        Event::ImageStarted { name, action: ImageAction::Build } => ("Building", name.clone()),
        Event::ImageStarted { name, action: ImageAction::Pull } => ("Pulling", name.clone()),
        Event::ImageStarted { name, action: ImageAction::Wait } => {
            ("Waiting", format!("for another build of {name}"))
        }
        // A pull reports each percent.
        Event::ImageProgress { name, line } if !line.ends_with('%') => ("", format!("{name} | {line}")),
        Event::ImageReady(image) => ("Image", format!("{} ({})", image.name, text::origin(image))),
        Event::ImageFailed { name, reason, .. } => ("ERROR", format!("image {name}: {reason}")),
        _ => return,
    };
    console::say(format!("{label:>12} {}", text::line(&message)));
}
