//! `ocdock build`: makes the images and setups ready, and runs no job.

use anyhow::Result;
use futures::future::join_all;
use futures::{StreamExt, TryStreamExt, stream};
use serde_json::json;

use super::console;
use super::narration::{narrate, showing_events};
use crate::event::Event;
use crate::exit;
use crate::run::Signals;
use crate::session::{self, Project, RunOptions, Session};
use crate::worker::Inspect;
use crate::worker::Worker;

pub async fn build((project, options): (Project, RunOptions)) -> Result<u8> {
    let signals = &mut Signals::listen()?;
    let session = Session::open(project, options, signals).await?;
    let (worker, mut events) = signals.interrupt(session.start()).await?;
    let at_once = session.options.jobs.map_or(worker.capacity().jobs, |jobs| jobs.get());
    let builds = stream::iter(session.plan.images.keys()).map(|name| worker.images().get(name));
    let mut ready = Vec::new();
    let all_built = async {
        let mut results: Vec<_> = builds.buffer_unordered(at_once).map_ok(drop).collect().await;
        results.extend(join_all(session.plan.jobs.iter().map(|job| worker.make_setups(job))).await);
        Ok(results)
    };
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
