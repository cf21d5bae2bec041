//! `ocdock build`: makes the images ready, and runs no job.

use anyhow::Result;
use futures::future::join_all;
use serde_json::json;

use super::console;
use super::narration::{narrate, showing_events};
use super::project::Project;
use super::session::{Results, Session, end_quietly, unless_interrupted};
use crate::event::Event;
use crate::exit;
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
    end_quietly(&workshop, failed, signals).await?;
    if project.flags.json {
        console::print_json(&json!({ "images": ready }));
    }
    Ok(if failed { exit::FAILED } else { exit::OK })
}
