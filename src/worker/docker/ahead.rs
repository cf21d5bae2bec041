//! Services that are started before their job's attempt, so that a round of `--watch` need not wait for them.

use std::collections::HashMap;
use std::fs::File;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use super::DockerWorker;
use super::attempt::DockerLauncher;
use super::network::JobNetwork;
use crate::digest::Digest;
use crate::engine;
use crate::log;
use crate::plan::{Action, Container, Job, Service};
use crate::worker::attempt::AttemptContext;
use crate::worker::services::ServiceGroup;
use crate::worker::{RunContext, Worker};

/// By job id. They end when they are dropped.
#[derive(Clone, Default)]
pub struct ServicesAhead(Arc<Mutex<HashMap<String, Starting>>>);

struct Starting {
    recipe: String,
    started: AbortOnDropHandle<Option<Waiting>>,
}

struct Waiting {
    /// Their logs are written in another run's folder, so that they replace no log of the round before.
    group: ServiceGroup<engine::Container>,
    network: JobNetwork,
    images: Vec<String>,
}

impl ServicesAhead {
    /// Of the first `most` jobs that can have services waiting, those that have none. It ends all other jobs'.
    pub fn missing(&self, context: &RunContext, jobs: &[Job], most: usize) -> Vec<Job> {
        let wanted: Vec<_> = jobs.iter().filter_map(only_services).take(most).collect();
        let mut waiting = self.waiting();
        waiting.retain(|id, it| wanted.iter().any(|job| job.id == *id && recipe(context, job) == it.recipe));
        wanted.into_iter().filter(|job| !waiting.contains_key(&job.id)).collect()
    }

    /// `worker` serves only these services. The future ends when they have, and must be polled until then.
    pub fn start(&self, worker: Arc<DockerWorker>, jobs: Vec<Job>) -> impl Future<Output = ()> + use<> {
        let tasks = TaskTracker::new();
        for job in jobs {
            let (id, recipe) = (job.id.clone(), recipe(&worker.context, &job));
            let started = AbortOnDropHandle::new(tasks.spawn(start(worker.clone(), job)));
            self.waiting().insert(id, Starting { recipe, started });
        }
        tasks.close();
        async move {
            tasks.wait().await;
            worker.tidy_up().await
        }
    }

    pub fn end(&self) {
        self.waiting().clear();
    }

    /// Nothing if they have failed or are outdated: the attempt then starts its own, and tells what goes wrong.
    pub(super) async fn take(
        &self,
        worker: &DockerWorker,
        job: &Job,
    ) -> Option<(JobNetwork, ServiceGroup<engine::Container>)> {
        let (job, context) = (only_services(job)?, &worker.context);
        let starting = self.waiting().remove(&job.id).filter(|it| it.recipe == recipe(context, &job))?;
        let Waiting { group, network, images: theirs } = starting.started.await.ok()??;
        let is_sound = theirs == images(worker, &job).await? && group.failure().now_or_never().is_none();
        is_sound.then_some((network, group))
    }

    fn waiting(&self) -> MutexGuard<'_, HashMap<String, Starting>> {
        self.0.lock().expect("no holder panics")
    }
}

async fn start(worker: Arc<DockerWorker>, job: Job) -> Option<Waiting> {
    let prepared = worker.prepare(Arc::new(job)).await.ok()?;
    let (launcher, logins) = DockerLauncher::new(&worker, &prepared, None).await.ok()?;
    let attempt =
        AttemptContext::new(&*worker, &prepared, &launcher, logins, ServiceGroup::new(&prepared.job));
    attempt.services.start(&attempt).await.ok()?;
    let names = prepared.job.services.iter().map(|it| log::service_log(&prepared.job.id, &it.name));
    let logs =
        names.filter_map(|name| Some((name.clone(), File::open(worker.context.folder.join(name)).ok()?)));
    let mut group = attempt.services;
    group.earlier_logs = logs.collect();
    let images = images(&worker, &prepared.job).await?;
    Some(Waiting { group, network: launcher.network, images })
}

/// The job, less its own work and the services that depend on files, logins or what other jobs do meanwhile.
fn only_services(job: &Job) -> Option<Job> {
    let mut services: Vec<Service> = Vec::new();
    // A log is masked with the secrets known at its start, and a login can change while a service waits.
    let may_wait = job.locks.is_empty() && job.containers().all(|container| container.auth.is_empty());
    for service in job.services.iter().filter(|_| may_wait) {
        let Container { checkout, setup, cache, .. } = &service.container;
        let has_its_needs = service.needs.iter().all(|need| services.iter().any(|it| it.name == *need));
        if has_its_needs && !checkout && setup.is_none() && cache.is_empty() {
            services.push(service.clone());
        }
    }
    let image = services.first()?.container.image.clone();
    let main = Container { image, action: Action::Command(vec!["true".to_owned()]), ..Default::default() };
    let Job { id, offline, random, timeout, .. } = job.clone();
    Some(Job { id, main, services, offline, random, timeout, ..Default::default() })
}

fn recipe(context: &RunContext, job: &Job) -> String {
    let mut digest = Digest::new("services");
    digest.add(format!("{job:?}")).add(&context.trust_domain);
    let paths = job.containers().flat_map(|container| &container.files);
    paths.flat_map(|path| context.pack.under(path)).flatten().for_each(|file| file.add_to(&mut digest));
    digest.finish()
}

/// The ids of the images that its services run in or take tools from.
async fn images(worker: &DockerWorker, job: &Job) -> Option<Vec<String>> {
    let mut ids = Vec::new();
    for name in job.images() {
        ids.push(worker.images.get(name).await.ok()?.details.id.clone());
    }
    Some(ids)
}
