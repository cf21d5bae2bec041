//! A job's services: started in order, watched while the job runs, and gone when this is dropped.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Result, anyhow};
use futures::TryStreamExt;
use futures::future::try_join_all;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;

use super::DockerWorker;
use super::attempt::AttemptContext;
use super::launch::{Launch, Started};
use super::ports::HostPorts;
use crate::clock;
use crate::digest::random_hex;
use crate::engine::Network;
use crate::error::{Fixable, JobError};
use crate::event::Sender;
use crate::log::{self, Log};
use crate::plan::{Action, Job, Ready, ReadyCheck, Service};
use crate::worker::inside::Inside;
use crate::worker::ready::{wait_until_healthy, wait_until_ready};
use crate::worker::verdict::describe_exit;

/// What a job's container joins. It borrows nothing, so it can be started ahead and handed to an attempt.
pub struct ServiceGroup {
    /// `None` for a job with no services and no `--host-port`.
    pub network: Option<Arc<Network>>,
    pub host_ports: Option<HostPorts>,
    pub random: BTreeMap<String, String>,
    ready: Mutex<BTreeMap<String, ReadyService>>,
    first_failure: watch::Sender<Option<JobError>>,
}

struct ReadyService {
    /// `None` if it has ended, as it was meant to.
    running: Option<(Inside, Watcher)>,
    note: Option<String>,
}

/// Logs a container's output, and holds its input. The container ends when this is dropped.
pub type Watcher = AbortOnDropHandle<()>;

impl ServiceGroup {
    pub async fn new(worker: &DockerWorker, job: &Job) -> Result<Self> {
        let reaches_host = HostPorts::are_for(worker, job);
        let network = match job.services.is_empty() && !reaches_host {
            true => None,
            false => Some(private_network(worker, job).await?),
        };
        let host_ports = match network.clone().filter(|_| reaches_host) {
            Some(network) => Some(HostPorts::open(worker, job, network).await?),
            None => None,
        };
        let random = job.random.iter().map(|name| (name.clone(), random_hex(24))).collect();
        Ok(Self { network, host_ports, random, ready: Default::default(), first_failure: Default::default() })
    }

    /// Starts each service that is not ready yet, and waits until it is.
    pub async fn start(&self, attempt: &AttemptContext<'_>) -> Result<(), JobError> {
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
    pub fn get(&self, name: &str) -> Option<Inside> {
        Some(self.services().get(name)?.running.as_ref()?.0.clone())
    }

    pub fn stop(&self) {
        self.services().clear();
    }

    fn can_start<'a>(&self, job: &'a Job) -> Vec<(usize, &'a Service)> {
        let ready = self.services();
        let is_next = |service: &Service| {
            !ready.contains_key(&service.name) && service.needs.iter().all(|need| ready.contains_key(need))
        };
        job.services.iter().enumerate().filter(|(_, service)| is_next(service)).collect()
    }

    fn services(&self) -> std::sync::MutexGuard<'_, BTreeMap<String, ReadyService>> {
        self.ready.lock().expect("no holder panics")
    }
}

async fn start(
    attempt: &AttemptContext<'_>,
    position: usize,
    service: &Service,
) -> Result<ReadyService, JobError> {
    let (images, check) = (&attempt.worker.images, service.ready.as_ref().map(|ready| &ready.check));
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
        anyhow::Ok((launch.start(attempt.worker).await?, image.details.health_check()))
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
    pub async fn blame_unless_ended(&self, service: &Inside, error: anyhow::Error) -> JobError {
        if let Ok(Ok(_)) = tokio::time::timeout(Duration::from_secs(1), service.container.wait()).await {
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
        self.blame(error)
    }

    /// An end that is not expected becomes the [`ServiceGroup::failure`] of the attempt's services.
    pub fn watch(&self, attempt: &AttemptContext<'_>, mut started: Started, expected: Expected) -> Watcher {
        let (output, events) = (self.clone(), attempt.worker.context.events.clone());
        let first_failure = attempt.services.first_failure.clone();
        AbortOnDropHandle::new(tokio::spawn(async move {
            if let Err(error) = output.follow(&mut started, expected, &events).await {
                first_failure.send_modify(|first| _ = first.get_or_insert_with(|| output.blame(error)));
            }
        }))
    }

    async fn follow(&self, started: &mut Started, expected: Expected, events: &Sender) -> Result<()> {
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

/// Waits while the engine is out of address ranges, as other jobs will give theirs back.
async fn private_network(worker: &DockerWorker, job: &Job) -> Result<Arc<Network>> {
    let (engine, internal) = (&worker.engine, job.offline || worker.context.mock);
    let created = clock::timeout(job.timeout.max(Duration::from_secs(600)), async {
        loop {
            if let Some(network) = engine.create_network(&job.id, internal).await? {
                return Ok(network);
            }
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    });
    let fix = "lower -j, or run `docker network prune`";
    created.await.unwrap_or_else(|| {
        Err(Fixable::new("the engine has no address range left for a network", fix).into())
    })
}
