//! A job's services: started in order, watched while the job runs, and gone when this is dropped.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use futures::future::try_join_all;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::attempt::AttemptContext;
use super::container::Container;
use super::inside::Inside;
use super::launch::{Launch, Started};
use super::ready::{CheckEnded, wait_until_healthy, wait_until_ready};
use super::verdict::describe_exit;
use crate::clock;
use crate::digest::random_hex;
use crate::error::JobError;
use crate::event::Sender;
use crate::log::{self, Log};
use crate::plan::{Action, Job, Ready, ReadyCheck, Service};

/// The name of a job's own engine in logs and reasons. No service's name holds a dot.
pub const ENGINE_NAME: &str = "docker.engine";

/// What a job's container joins. It borrows nothing, so it can be started ahead and handed to an attempt.
pub struct ServiceGroup<C> {
    pub random: BTreeMap<String, String>,
    /// The logs of services that were started ahead, which lie in another run's folder, by their paths in it.
    pub earlier_logs: Vec<(String, File)>,
    ready: Mutex<BTreeMap<String, ReadyService<C>>>,
    first_failure: watch::Sender<Option<JobError>>,
}

struct ReadyService<C> {
    /// `None` if it has ended, as it was meant to.
    running: Option<(Inside<C>, Watcher)>,
    note: Option<String>,
}

/// Logs a container's output, and holds its input. The container ends when this is dropped.
pub type Watcher = AbortOnDropHandle<()>;

/// The engine of a job with `docker`, which is watched like a service.
pub struct JobEngine<C> {
    pub engine: Inside<C>,
    pub watcher: Watcher,
}

impl<C: Container> JobEngine<C> {
    /// Its containers could otherwise write to the job's files while those are read.
    pub async fn stop(&self) -> Result<()> {
        // First, or its end would count as a failure.
        self.watcher.abort();
        self.engine.container.kill().await
    }
}

impl<C: Container> ServiceGroup<C> {
    pub fn new(job: &Job) -> Self {
        let random = job.random.iter().map(|name| (name.clone(), random_hex(24))).collect();
        Self {
            random,
            earlier_logs: Vec::new(),
            ready: Default::default(),
            first_failure: Default::default(),
        }
    }

    /// Starts each service that is not ready yet, and waits until it is.
    pub async fn start(&self, attempt: &AttemptContext<'_, C>) -> Result<(), JobError> {
        let in_order = async {
            loop {
                let next = self.can_start(attempt.job());
                if next.is_empty() {
                    return Ok(());
                }
                let starts = next.into_iter().map(|(position, service)| async move {
                    let ready = start(attempt, position + 1, service).await?;
                    self.services().insert(service.name.clone(), ready);
                    Ok::<_, JobError>(())
                });
                try_join_all(starts).await?;
            }
        };
        tokio::select! {
            biased;
            failure = self.failure() => Err(failure),
            started = in_order => started,
        }
    }

    /// Returns once a service has ended that should not have.
    pub async fn failure(&self) -> JobError {
        let mut failures = self.first_failure.subscribe();
        let first = failures.wait_for(Option::is_some).await.expect("the sender lives");
        first.clone().expect("it was waited for")
    }

    /// For the job's result, not yet masked.
    pub fn notes(&self) -> Vec<String> {
        self.services().values().filter_map(|service| service.note.clone()).collect()
    }

    /// A service that is running.
    pub fn get(&self, name: &str) -> Option<Inside<C>> {
        Some(self.services().get(name)?.running.as_ref()?.0.clone())
    }

    /// Ends the services, and brings the earlier logs into the run's `folder`.
    pub fn stop(&self, folder: &Path) -> io::Result<()> {
        self.services().clear();
        for (name, file) in &self.earlier_logs {
            fs::create_dir_all(folder.join(name).parent().unwrap_or(folder))?;
            io::copy(&mut &*file, &mut File::create(folder.join(name))?)?;
        }
        Ok(())
    }

    fn can_start<'a>(&self, job: &'a Job) -> Vec<(usize, &'a Service)> {
        let ready = self.services();
        let is_next = |service: &Service| {
            !ready.contains_key(&service.name) && service.needs.iter().all(|need| ready.contains_key(need))
        };
        job.services.iter().enumerate().filter(|(_, service)| is_next(service)).collect()
    }

    fn services(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, ReadyService<C>>> {
        self.ready.lock().expect("no holder panics")
    }
}

async fn start<C: Container>(
    attempt: &AttemptContext<'_, C>,
    position: usize,
    service: &Service,
) -> Result<ReadyService<C>, JobError> {
    let (images, check) = (attempt.images, service.ready.as_ref().map(|ready| &ready.check));
    let seen = Arc::new(Notify::new());
    let mut log = attempt.open_log(Some(&service.name)).map_err(JobError::of)?;
    if let Some(ReadyCheck::Log(pattern)) = check {
        let seen = seen.clone();
        log = log.on_first_match(pattern.clone(), move || seen.notify_one());
    }
    let output = ServiceOutput::new(attempt.job(), &service.name, log);
    let is_script = matches!(service.container.action, Action::Script(_));
    let expected = Expected {
        exit: if let Some(ReadyCheck::Exit(code)) = check { Some((*code, seen.clone())) } else { None },
        memory: service.container.memory,
        quote_last_line: !is_script,
    };
    let started = async {
        let image = images.get(&service.container.image).await?;
        let launch = Launch {
            headers: if let Some(ReadyCheck::Http { headers, .. }) = check { Some(headers) } else { None },
            is_first_process: !is_script,
            lend_shell: !is_script && !images.has_shell(&image.details).await?,
            ..attempt.launch(position, &service.name)
        };
        let health_check = if check.is_none() { images.health_check(&image.details).await? } else { None };
        anyhow::Ok((attempt.start(&launch).await?, health_check))
    };
    let (started, health_check) = started.await.map_err(|error| output.blame(error))?;
    let inside = started.inside.clone();
    let watcher = output.watch(attempt, started, expected);
    let note = match (&service.ready, health_check) {
        (Some(ready), _) => wait_until_ready(&inside, ready, &seen, images).await.map(|()| None),
        (None, Some(check)) => wait_until_healthy(&inside, &check).await,
        (None, None) => Ok(None),
    };
    let note = match note {
        Ok(note) => {
            note.map(|note| format!("service {}: {note}; the job started all the same", service.name))
        }
        Err(error) => return Err(output.blame_unless_ended(&inside, error).await),
    };
    let has_ended = matches!(service.ready, Some(Ready { check: ReadyCheck::Exit(_), .. }));
    Ok(ReadyService { running: (!has_ended).then_some((inside, watcher)), note })
}

/// How a watched container's end is judged and told.
#[derive(Default)]
pub struct Expected {
    /// The code that it is meant to end with, and who hears when it has.
    pub exit: Option<(u8, Arc<Notify>)>,
    pub memory: Option<u64>,
    pub quote_last_line: bool,
}

/// A service's log, which is the evidence for all that goes wrong with it.
#[derive(Clone)]
pub struct ServiceOutput {
    name: String,
    path: String,
    log: Arc<Mutex<Log>>,
}

impl ServiceOutput {
    pub fn new(job: &Job, name: &str, log: Log) -> Self {
        Self { name: name.to_owned(), path: log::service_log(&job.id, name), log: Arc::new(Mutex::new(log)) }
    }

    pub fn blame(&self, error: anyhow::Error) -> JobError {
        let JobError { reason, mut tail, .. } = JobError::of(error);
        tail.extend(self.log().tail());
        JobError { reason: format!("service {}: {reason}", self.name), tail, log: Some(self.path.clone()) }
    }

    /// If a check broke because the service ended, its watcher is about to give a better reason.
    pub async fn blame_unless_ended(
        &self,
        service: &Inside<impl Container>,
        error: anyhow::Error,
    ) -> JobError {
        // A check is killed when the service ends, which a busy engine tells seconds later.
        let patience = if error.downcast_ref().is_some_and(CheckEnded::was_killed) { 30 } else { 1 };
        if let Some(Ok(_)) = clock::timeout(Duration::from_secs(patience), service.container.wait()).await {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        self.blame(error)
    }

    /// An end that is not expected becomes the [`ServiceGroup::failure`] of the attempt's services.
    pub fn watch<C: Container>(
        &self,
        attempt: &AttemptContext<'_, C>,
        mut started: Started<C>,
        expected: Expected,
    ) -> Watcher {
        let (output, events) = (self.clone(), attempt.context.events.clone());
        let first_failure = attempt.services.first_failure.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            if let Err(error) = output.follow(&mut started, expected, &events).await {
                first_failure.send_modify(|first| _ = first.get_or_insert_with(|| output.blame(error)));
            }
        }))
    }

    async fn follow(
        &self,
        started: &mut Started<impl Container>,
        expected: Expected,
        events: &Sender,
    ) -> Result<()> {
        while let Some(chunk) = started.stdio.output.try_next().await? {
            self.log().write(&chunk.bytes)?;
            events.let_reporter_catch_up().await;
        }
        self.log().finish()?;
        let code = started.inside.container.wait().await?;
        let out_of_memory = started.inside.container.ran_out_of_memory().await?;
        let how = describe_exit(code, out_of_memory, expected.memory);
        let reason = match &expected.exit {
            Some((wanted, seen)) if code == i64::from(*wanted) && !out_of_memory => {
                seen.notify_one();
                return Ok(());
            }
            Some((wanted, _)) => format!("was to end with exit {wanted}, and ended with {how}"),
            None => format!("ended before its job: {how}"),
        };
        match self.log().tail().pop().filter(|_| expected.quote_last_line || expected.exit.is_some()) {
            Some(line) => Err(anyhow!("{reason}: {}", line.trim())),
            None => Err(anyhow!(reason)),
        }
    }

    fn log(&self) -> std::sync::MutexGuard<'_, Log> {
        self.log.lock().expect("no holder panics")
    }
}
