//! Runs jobs as pods, one for each container. Their images are made on a Docker engine, and pushed.
//!
//! A pod's first process prints nothing, as a node would log it. Variables, files and output all pass
//! through streams of the API server, which are in no log and no object.

mod attempt;
mod container;
mod isolation;
mod launcher;
mod layer;
mod loss;
mod placing;
mod prepare;
mod registry;
mod trailer;
pub mod trial;

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::attempt::AttemptContext;
use super::docker::DockerWorker;
use super::prepared::{JobContainers, PreparedContainer};
use super::services::ServiceGroup;
use super::shell::{self, ShellRequest, not_opened};
use super::{Capacity, Inspect, JobLogins, RunContext, SharedTerminal, Stop, Worker};
use crate::cluster::Cluster;
use crate::event::JobResult;
use crate::image::{Images, LazySnapshot};
use crate::once::OncePerKey;
use crate::plan::Job;
use launcher::PodLauncher;
use placing::Placer;
pub use registry::{PUSHED, Registry};

/// Rights in one namespace do not show how large the cluster is.
const DEFAULT_JOBS: usize = 32;

pub struct KubernetesWorker {
    /// It builds, sets up and stages, and runs no job.
    builder: Arc<DockerWorker>,
    cluster: Cluster,
    registry: Registry,
    /// The PersistentVolumeClaim of `--kube-cache`.
    cache_claim: Option<String>,
    placer: Placer,
    /// The references of the images that are in the registry, by their keys.
    published: OncePerKey<String, String>,
    checked_isolation: OnceCell<()>,
}

impl KubernetesWorker {
    /// `cluster` has begun.
    pub fn new(
        builder: Arc<DockerWorker>,
        cluster: Cluster,
        registry: Registry,
        cache_claim: Option<String>,
    ) -> Self {
        let placer = Placer::new(cluster.clone(), builder.context().events.clone());
        Self {
            builder,
            cluster,
            registry,
            cache_claim,
            placer,
            published: Default::default(),
            checked_isolation: OnceCell::new(),
        }
    }

    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// Sets the job up as for a run, then opens the shell. Returns its status.
    pub async fn shell(&self, job: Job, request: ShellRequest, terminal: &SharedTerminal) -> Result<i64> {
        let prepared = self.prepare(Arc::new(job)).await.map_err(not_opened)?;
        let launcher = PodLauncher::new(self, &prepared, &[]).await?;
        let logins = JobLogins::grant(self.context(), &prepared.job).await.map_err(not_opened)?;
        let attempt =
            AttemptContext::new(self, &prepared, &launcher, logins, ServiceGroup::new(&prepared.job));
        tokio::select! {
            biased;
            loss = launcher.losses.first() => Err(loss.into()),
            status = shell::open(&attempt, request, terminal) => status,
        }
    }
}

impl Worker for KubernetesWorker {
    type Resources = Vec<PreparedContainer>;

    /// Memory and processors are for the cluster's scheduler to share out.
    fn capacity(&self) -> Capacity {
        Capacity { jobs: DEFAULT_JOBS, memory: u64::MAX, cpus: f64::INFINITY }
    }

    async fn prepare(&self, job: Arc<Job>) -> Result<JobContainers, Stop> {
        let prepared = prepare::prepare(self, job).await?;
        if self.context().isolates(&prepared.job) {
            self.checked_isolation.get_or_init(|| isolation::check(self, &prepared)).await;
        }
        Ok(prepared)
    }

    async fn attempt(
        &self,
        job: &JobContainers,
        number: u32,
        needs: &[JobResult],
        cancel: CancellationToken,
    ) -> JobResult {
        attempt::attempt(self, job, number, needs, &cancel).await
    }

    /// Jobs that have their images do not need the engine, so only the cluster's loss ends the run.
    async fn lost(&self) {
        self.cluster.lost().await;
        self.context()
            .events
            .notice(format!("Kubernetes at {} no longer answers", self.cluster.facts().server));
    }

    async fn tidy_up(&self) {
        // In this order, as the builder ends the claims on the caches.
        self.cluster.settle().await;
        self.builder.tidy_up().await;
    }
}

impl Inspect for KubernetesWorker {
    fn context(&self) -> &RunContext {
        self.builder.context()
    }

    fn images(&self) -> &Images {
        self.builder.images()
    }

    fn snapshot(&self) -> LazySnapshot {
        self.builder.snapshot()
    }

    fn has_drifted(&self) -> bool {
        self.builder.has_drifted()
    }
}
