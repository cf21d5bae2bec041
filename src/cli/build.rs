//! `ocdock build`: makes the images ready, and runs no job.

use anyhow::Result;
use futures::{StreamExt, stream};
use serde_json::json;

use super::console;
use super::narration::{narrate, showing_events};
use crate::event::Event;
use crate::exit;
use crate::run::Signals;
use crate::session::{self, Project, Results, RunOptions, Session, Started};
use crate::worker::Worker;

pub async fn build((project, options): (Project, RunOptions)) -> Result<u8> {
    let session = Session::new(project, options)?;
    let signals = &mut Signals::listen()?;
    let Started { worker, mut events, .. } = signals.interrupt(session.start(Results::Discarded)).await?;
    let at_once = session.options.jobs.map_or(worker.capacity().jobs, |jobs| jobs.get());
    let builds = stream::iter(session.plan.images.keys()).map(|name| worker.images().get(name));
    let mut ready = Vec::new();
    let all_built = async { Ok(builds.buffer_unordered(at_once).collect::<Vec<_>>().await) };
    let built = showing_events(&mut events, signals.interrupt(all_built), |event| {
        narrate(&event);
        if let Event::ImageReady(image) = event {
            ready.push(image);
        }
    });
    let failed = built.await?.iter().any(Result::is_err);
    signals.interrupt(session::tidy_up(&worker, failed)).await?;
    if session.options.json {
        console::print_json(&json!({ "images": ready }));
    }
    Ok(if failed { exit::FAILED } else { exit::OK })
}
