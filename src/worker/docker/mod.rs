//! Runs jobs as containers on one Docker engine.

mod ahead;
mod attempt;
mod container;
mod inspect;
mod launch;
mod nested;
mod network;
mod ports;
mod prepare;
mod relay;
mod setup;
mod sweep;
mod write_back;

use std::sync::{Arc, OnceLock};

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::attempt::AttemptContext;
use super::prepared::{JobContainers, PreparedContainer};
use super::services::ServiceGroup;
use super::shell::{self, ShellRequest, not_opened};
use super::{Capacity, RunContext, SharedTerminal, Stop, Worker};
use crate::engine::Engine;
use crate::event::JobResult;
use crate::image::{Images, LazySnapshot};
use crate::once::OncePerKey;
use crate::plan::Job;
use crate::stage::Stager;
pub use ahead::ServicesAhead;
use attempt::DockerLauncher;
pub use sweep::{FirstSweep, sweep};

/// What a job with no `memory` is assumed to need when the default `-j` is chosen.
const MEMORY_PER_JOB: u64 = 3 << 29;

pub struct DockerWorker {
    context: RunContext,
    engine: Engine,
    images: Images,
    snapshot: LazySnapshot,
    stager: OnceCell<Stager>,
    cache_volumes: OncePerKey<String, ()>,
    checked_cache_paths: OncePerKey<String, ()>,
    /// Set under `--watch`.
    pub services_ahead: OnceLock<ServicesAhead>,
    first_sweep: FirstSweep,
}

impl DockerWorker {
    pub fn new(
        context: RunContext,
        engine: Engine,
        images: Images,
        snapshot: LazySnapshot,
        first_sweep: FirstSweep,
    ) -> Self {
        Self {
            context,
            engine,
            images,
            snapshot,
            stager: OnceCell::new(),
            services_ahead: OnceLock::new(),
            cache_volumes: OncePerKey::default(),
            checked_cache_paths: OncePerKey::default(),
            first_sweep,
        }
    }

    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Sets the job up as for a run, then opens the shell. Returns its status.
    pub async fn shell(&self, job: Job, request: ShellRequest, terminal: &SharedTerminal) -> Result<i64> {
        let prepared = self.prepare(Arc::new(job)).await.map_err(not_opened)?;
        let (launcher, logins) = DockerLauncher::new(self, &prepared, None).await.map_err(not_opened)?;
        let attempt =
            AttemptContext::new(self, &prepared, &launcher, logins, ServiceGroup::new(&prepared.job));
        shell::open(&attempt, request, terminal).await
    }

    fn write_backs(&self) -> write_back::WriteBacks<'_> {
        let RunContext { state, events, .. } = &self.context;
        write_back::WriteBacks { engine: &self.engine, state, notice: Box::new(|text| events.notice(text)) }
    }

    pub(super) async fn stager(&self) -> Result<&Stager> {
        let (snapshot, RunContext { state, events, .. }) = (self.snapshot.clone().await?, &self.context);
        let stager = async || Stager::new(self.engine.clone(), snapshot, state.clone(), events.clone());
        Ok(self.stager.get_or_init(stager).await)
    }
}

impl Worker for DockerWorker {
    type Resources = Vec<PreparedContainer>;

    /// Jobs wait a lot, so two share a CPU, as far as the memory goes. A tenth of that is the system's.
    fn capacity(&self) -> Capacity {
        let facts = self.engine.facts();
        let jobs = (facts.cpus * 2).min((facts.memory / MEMORY_PER_JOB) as usize).max(1);
        Capacity { jobs, memory: facts.memory / 10 * 9, cpus: facts.cpus as f64 }
    }

    async fn prepare(&self, job: Arc<Job>) -> Result<JobContainers, Stop> {
        let prepared = async {
            nested::check_consent(self, &job)?;
            let mut prepared = prepare::prepare(self, job).await?;
            prepared.resources[0].stale |= nested::prepare(self, &prepared.job).await?;
            Ok(prepared)
        };
        let prepared = prepared.await;
        if let Err(Stop::Error(_)) = prepared {
            self.engine.check().await;
        }
        prepared
    }

    async fn attempt(
        &self,
        job: &JobContainers,
        number: u32,
        needs: &[JobResult],
        cancel: CancellationToken,
    ) -> JobResult {
        let result = attempt::attempt(self, job, number, needs, &cancel).await;
        if result.verdict.is_failure() {
            self.engine.check().await;
        }
        result
    }

    async fn lost(&self) {
        self.engine.lost().await
    }

    async fn tidy_up(&self) {
        let events = &self.context.events;
        // An interrupted shell has not written its tokens back.
        if let Err(error) = self.write_backs().recover_abandoned().await {
            events.notice(format!("{error:#}"));
        }
        let remove_containers = async {
            for failure in self.engine.settle().await {
                events.notice(format!("{failure}; the next run or `ocdock clean` tries again"));
            }
            if self.first_sweep.met_killed_run {
                sweep::sweep_or_tell(&self.engine, &self.context.state, events).await;
            }
        };
        let evict_stages = async {
            // First, so that the stages on an old setup go with it.
            if let Err(error) = self.images.evict_setups().await {
                events.notice(format!("older setups stay for now: {error:#}"));
            }
            OptionFuture::from(self.stager.get().map(Stager::evict)).await
        };
        // This run's stages are held, so only a dead run's containers or a setup's can be in an eviction's way.
        if self.first_sweep.met_killed_run || !self.images.begun_setups().is_ok_and(|keys| keys.is_empty()) {
            remove_containers.await;
            evict_stages.await;
        } else {
            tokio::join!(remove_containers, evict_stages);
        }
        self.stager.get().into_iter().for_each(Stager::release_caches);
        if let Err(error) = self.images.evict().await {
            events.notice(format!("older images stay for now: {error:#}"));
        }
    }
}
