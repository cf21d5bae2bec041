//! `ocdock build`: makes the images ready, and runs no job.

use anyhow::Result;
use futures::future::join_all;
use serde_json::json;

use super::console;
use super::project::Project;
use super::session::{Results, Session, unless_interrupted};
use crate::engine::Unreachable;
use crate::event::{Event, ImageAction, Receiver};
use crate::exit;
use crate::report::text;
use crate::run::Signals;

pub async fn build(mut project: Project, selection: &[String]) -> Result<u8> {
    let plan = project.plan(project.selection(selection), Vec::new())?;
    let signals = &mut Signals::listen()?;
    let Session { workshop, mut events, .. } =
        unless_interrupted(signals, Session::open(&project, &plan, Results::Discarded)).await?;
    let mut ready = Vec::new();
    let all_built = async { Ok(join_all(plan.images.keys().map(|name| workshop.images.get(name))).await) };
    let built = showing_events(&mut events, unless_interrupted(signals, all_built), |event| {
        narrate(&event);
        if let Event::ImageReady(image) = event {
            ready.push(image);
        }
    });
    let failed = built.await?.iter().any(Result::is_err);
    if failed && !workshop.engine.answers().await {
        return Err(Unreachable("the engine was lost".to_owned()).into());
    }
    workshop.tidy_up().await;
    if project.flags.json {
        console::print_json(&json!({ "images": ready }));
    }
    Ok(if failed { exit::FAILED } else { exit::OK })
}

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
    std::iter::from_fn(|| events.try_next()).for_each(show);
    result
}

/// Plain lines for the commands that prepare images but make no report, so no log keeps the output.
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
