//! A job's services: started in order, watched while the job runs, and gone when this is dropped.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use futures::future::try_join_all;
use tokio::sync::{Notify, mpsc};
use tokio_util::task::AbortOnDropHandle;

use super::attempt::AttemptContext;
use super::launch::{Launch, Started};
use crate::engine::{Container, Stdio};
use crate::error::JobError;
use crate::event::Sender;
use crate::log::{self, Log};
use crate::plan::{Ready, ReadyCheck, Service};
use crate::worker::ready::wait_until_ready;
use crate::worker::verdict::describe_exit;

pub struct RunningService {
    _watcher: AbortOnDropHandle<()>,
}

/// Starts every service and waits until it is ready. Whenever one ends, `exits` hears why.
pub async fn start_services(
    attempt: &AttemptContext<'_>,
    exits: &mpsc::UnboundedSender<JobError>,
) -> Result<Vec<RunningService>> {
    let mut waiting: Vec<_> = attempt.job().services.iter().enumerate().collect();
    let mut running = Vec::new();
    while !waiting.is_empty() {
        let unstarted: Vec<_> = waiting.iter().map(|(_, service)| &service.name).collect();
        let (now, later): (Vec<_>, Vec<_>) = waiting
            .iter()
            .partition(|(_, service)| !service.needs.iter().any(|need| unstarted.contains(&need)));
        let starts =
            now.into_iter().map(|(position, service)| start(attempt, position + 1, service, exits.clone()));
        running.extend(try_join_all(starts).await?);
        waiting = later;
    }
    Ok(running)
}

async fn start(
    attempt: &AttemptContext<'_>,
    position: usize,
    service: &Service,
    exits: mpsc::UnboundedSender<JobError>,
) -> Result<RunningService> {
    let name = service.name.clone();
    let log_name = log::service_log(&attempt.job().id, &name);
    let (headers, awaited_line) = match &service.ready {
        Some(Ready { check: ReadyCheck::Http { headers, .. }, .. }) => (Some(headers), None),
        Some(Ready { check: ReadyCheck::Log(pattern), .. }) => (None, Some(pattern.clone())),
        _ => (None, None),
    };
    let logged = Arc::new(Notify::new());
    let mut log = attempt.open_log(Some(&name))?;
    if let Some(pattern) = awaited_line {
        let logged = logged.clone();
        log = log.on_first_match(pattern, move || logged.notify_one());
    }
    let log = Arc::new(Mutex::new(log));
    let blame = {
        let log = log.clone();
        move |error: anyhow::Error| JobError {
            reason: format!("service {name}: {}", JobError::of(error).reason),
            tail: log.lock().expect("no holder panics").tail(),
            log: Some(log_name.clone()),
        }
    };

    let launch = Launch { headers, ..attempt.launch(position, &service.name) };
    let Started { container, stdio, login_folder } = launch.start(attempt.worker).await.map_err(&blame)?;
    let watcher = tokio::spawn({
        let (container, blame, events) =
            (container.clone(), blame.clone(), attempt.worker.context.events.clone());
        let memory = service.container.memory;
        async move {
            let _mounted = login_folder;
            let end = follow(&container, stdio, &log, memory, &events).await;
            let _ = exits
                .send(blame(end.map_or_else(|error| error, |how| anyhow!("ended before its job: {how}"))));
        }
    });
    let running = RunningService { _watcher: AbortOnDropHandle::new(watcher) };
    if let Some(ready) = &service.ready
        && let Err(error) = wait_until_ready(&container, ready, &logged).await
    {
        // If the check broke because the service ended, its watcher is about to give a better reason.
        let _ = tokio::time::timeout(Duration::from_secs(1), container.wait()).await;
        tokio::time::sleep(Duration::from_millis(500)).await;
        return Err(blame(error).into());
    }
    Ok(running)
}

/// Logs the service's output until it ends, and says how it did.
async fn follow(
    container: &Container,
    mut stdio: Stdio,
    log: &Mutex<Log>,
    memory: Option<u64>,
    events: &Sender,
) -> Result<String> {
    while let Some(chunk) = stdio.output.try_next().await? {
        log.lock().expect("no holder panics").write(&chunk.bytes)?;
        events.let_reporter_catch_up().await;
    }
    log.lock().expect("no holder panics").finish()?;
    let code = container.wait().await?;
    Ok(describe_exit(code, container.ran_out_of_memory().await?, memory))
}
