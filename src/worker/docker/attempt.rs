//! One attempt at a job on the engine: its network, its containers, and the tokens that they hold.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture};
use secrecy::SecretString;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::launch::{self, Placement};
use super::network::JobNetwork;
use super::write_back::HeldTokens;
use super::{DockerWorker, nested, ports};
use crate::engine::Container;
use crate::event::JobResult;
use crate::state::Lock;
use crate::worker::Stop;
use crate::worker::attempt::{AttemptContext, set_aside, take_locks};
use crate::worker::forward::Forward;
use crate::worker::inside::Inside;
use crate::worker::launch::{Filled, Launch, Started};
use crate::worker::launcher::Launcher;
use crate::worker::logins::JobLogins;
use crate::worker::prepared::JobContainers;
use crate::worker::services::{JobEngine, ServiceGroup};

pub struct DockerLauncher<'a> {
    worker: &'a DockerWorker,
    prepared: &'a JobContainers,
    pub network: JobNetwork,
    tokens: HeldTokens,
    _locks: Vec<Lock>,
}

pub async fn attempt(
    worker: &DockerWorker,
    prepared: &JobContainers,
    number: u32,
    needs: &[JobResult],
    cancel: &CancellationToken,
) -> JobResult {
    let job = &prepared.job;
    set_aside(&worker.context, job, number);
    let arrange = async {
        let ahead = worker.services_ahead.get().map(|ahead| ahead.take(worker, job));
        let (network, services) = OptionFuture::from(ahead).await.flatten().unzip();
        Ok((DockerLauncher::new(worker, prepared, network).await?, services))
    };
    match cancel.run_until_cancelled(arrange).await.unwrap_or(Err(Stop::Cancelled)) {
        Ok(((launcher, logins), services)) => {
            let services = services.unwrap_or_else(|| ServiceGroup::new(job));
            AttemptContext::new(worker, prepared, &launcher, logins, services)
                .run(number, needs, cancel)
                .await
        }
        Err(stop) => stop.into(),
    }
}

impl<'a> DockerLauncher<'a> {
    /// `ahead` is the network of services that were started ahead.
    pub async fn new(
        worker: &'a DockerWorker,
        prepared: &'a JobContainers,
        ahead: Option<JobNetwork>,
    ) -> Result<(Self, JobLogins), Stop> {
        let (job, locks) = (&prepared.job, take_locks(&worker.context, prepared).await?);
        let (tokens, logins) = HeldTokens::acquire(worker, job).await?;
        let network = match ahead {
            Some(network) => network,
            None => JobNetwork::new(worker, job).await?,
        };
        Ok((Self { worker, prepared, network, tokens, _locks: locks }, logins))
    }

    fn placement(&self, launch: &Launch<'_>) -> Placement {
        let (job, is_service) = (&self.prepared.job, launch.position > 0);
        Placement {
            purpose: if is_service { format!("{} {}", job.id, launch.name) } else { job.id.clone() },
            network: self.network.attachment(launch.name),
            extra_hosts: self.network.extra_hosts(),
            has_engine: !is_service && job.docker.is_some(),
        }
    }
}

impl Launcher<Container> for DockerLauncher<'_> {
    fn fill<'a>(&'a self, launch: &'a Launch<'_>) -> BoxFuture<'a, Result<Filled<Container>>> {
        Box::pin(async move { launch::fill(self.worker, launch, &self.placement(launch)).await })
    }

    fn start<'a>(
        &'a self,
        launch: &'a Launch<'_>,
        filled: Filled<Container>,
    ) -> BoxFuture<'a, Result<Started<Container>>> {
        Box::pin(async move { launch::start(self.worker, launch, &self.placement(launch), filled).await })
    }

    fn forward(
        &self,
        container: Arc<Container>,
        forwards: Vec<Forward>,
    ) -> BoxFuture<'_, Result<JoinSet<()>>> {
        ports::forward(self.worker, &self.prepared.job, container, forwards).boxed()
    }

    fn start_engine<'a>(
        &'a self,
        attempt: &'a AttemptContext<'_, Container>,
        job: &'a Inside<Container>,
    ) -> BoxFuture<'a, Result<Option<JobEngine<Container>>>> {
        nested::start(self.worker, attempt, job).boxed()
    }

    fn holds_tokens(&self) -> bool {
        !self.tokens.is_empty()
    }

    fn write_back(&self) -> BoxFuture<'_, Vec<SecretString>> {
        self.tokens.write_back(self.worker).boxed()
    }
}
