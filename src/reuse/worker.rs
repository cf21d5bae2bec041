//! A worker that remembers every pass, and on request gives one back instead of running the job.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use futures::future::OptionFuture;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::{Conditions, Key, Pass, Passes, SavedFile, file_sets};
use crate::event::{JobResult, Verdict, without_repeat};
use crate::plan::Job;
use crate::worker::{Capacity, Inspect, PreparedJob, Stop, Worker};

pub struct ReusingWorker<W> {
    pub conditions: Conditions<W>,
    passes: Passes,
    may_reuse: bool,
    /// The keys that have failed in this run. A pass beside a failure is luck.
    failed: Mutex<HashSet<String>>,
    has_saved: AtomicBool,
    has_saved_files: AtomicBool,
}

pub struct Resources<R> {
    /// `None` for a job that is never reused.
    key: Option<Key>,
    pass: Option<Pass>,
    /// While there is a pass, nothing is staged or set up.
    prepared: OnceCell<PreparedJob<R>>,
}

impl<W: Inspect> ReusingWorker<W> {
    pub fn new(conditions: Conditions<W>, may_reuse: bool) -> Result<Self> {
        let context = conditions.worker.context();
        let passes = Passes::open(&context.state, &context.trust_domain)?;
        let (failed, has_saved, has_saved_files) = Default::default();
        Ok(Self { conditions, passes, may_reuse, failed, has_saved, has_saved_files })
    }

    fn inner(&self) -> &W {
        &self.conditions.worker
    }

    /// The artifacts of `results`, hashed.
    pub async fn hash_artifacts(&self, results: &[JobResult]) -> Result<Vec<SavedFile>> {
        let (results, folder) = (results.to_vec(), self.inner().context().folder.clone());
        spawn_blocking(move || SavedFile::artifacts_of(&results, &folder)).await?
    }

    async fn reuse(&self, job: &Job, pass: &Pass) -> Result<JobResult> {
        let (passes, id, folder) =
            (self.passes.clone(), job.id.clone(), self.inner().context().folder.clone());
        let restored = pass.clone();
        spawn_blocking(move || passes.restore(&id, &restored, &folder)).await??;
        Ok(JobResult { reused: Some(pass.run.clone()), seconds: 0.0, ..pass.result.clone() })
    }

    async fn remember(
        &self,
        job: &Job,
        key: &Key,
        received: Vec<SavedFile>,
        result: &JobResult,
    ) -> Result<()> {
        let (passes, id, context) = (self.passes.clone(), job.id.clone(), self.inner().context());
        let is_flaky = !result.flaky_tests.is_empty();
        if matches!(result.verdict, Verdict::Failed | Verdict::TimedOut) || is_flaky {
            self.failed.lock().expect("no holder panics").insert(key.digest());
        }
        let has_failed = || self.failed.lock().expect("no holder panics").contains(&key.digest());
        // A repeat's files have its own name. A login may have appeared since the job was prepared.
        let is_plain =
            without_repeat(&id) == id && !result.stale_image && (result.logins.is_empty() || context.mock);
        if result.verdict == Verdict::Passed && is_plain && !has_failed() && !self.inner().has_drifted() {
            let staged = match file_sets(job).is_empty() {
                true => None,
                false => Some(self.inner().snapshot().await?.digest().to_owned()),
            };
            self.has_saved.store(true, Ordering::Relaxed);
            self.has_saved_files.fetch_or(staged.is_some(), Ordering::Relaxed);
            let artifacts = self.hash_artifacts(std::slice::from_ref(result)).await?;
            let (run, key, result) = (context.live.id.clone(), key.clone(), result.clone());
            let pass = Pass { run, key, staged, received, artifacts, result };
            let (passes, id, folder) = (passes.clone(), id.clone(), context.folder.clone());
            spawn_blocking(move || passes.add(&id, &pass, &folder)).await??;
        }
        if has_failed() {
            let key = key.clone();
            spawn_blocking(move || passes.remove(&id, &key)).await??;
        }
        Ok(())
    }
}

impl<W: Inspect> Worker for ReusingWorker<W> {
    type Resources = Resources<W::Resources>;

    fn capacity(&self) -> Capacity {
        self.inner().capacity()
    }

    async fn prepare(&self, job: Arc<Job>) -> Result<PreparedJob<Self::Resources>, Stop> {
        let key = async || match self.conditions.has_real_login(&job).await {
            // Whatever goes wrong here goes wrong in the worker's own preparation too, which reports it.
            Ok(false) => self.conditions.key(&job).await.ok().flatten(),
            Ok(true) | Err(_) => None,
        };
        let early_key = OptionFuture::from(self.may_reuse.then(key)).await;
        if let Some(Some(key)) = &early_key
            && let Some(pass) = self.passes.find(&job.id, key)
        {
            let resources = Resources { key: Some(key.clone()), pass: Some(pass), prepared: OnceCell::new() };
            return Ok(PreparedJob { job, login_limits: Vec::new(), resources });
        }
        let prepared = self.inner().prepare(job.clone()).await?;
        let login_limits = prepared.login_limits.clone();
        let key = match early_key {
            Some(key) => key,
            None => key().await,
        };
        let resources = Resources { key, pass: None, prepared: prepared.into() };
        Ok(PreparedJob { job, login_limits, resources })
    }

    async fn attempt(
        &self,
        PreparedJob { job, resources, .. }: &PreparedJob<Self::Resources>,
        number: u32,
        needs: &[JobResult],
        cancel: CancellationToken,
    ) -> JobResult {
        let received = if resources.key.is_some() { self.hash_artifacts(needs).await.ok() } else { None };
        if let Some(pass) =
            resources.pass.as_ref().filter(|it| number == 1 && Some(&it.received) == received.as_ref())
        {
            match self.reuse(job, pass).await {
                Ok(result) => return result,
                Err(error) => {
                    self.inner().context().events.notice(format!("{} is not reused: {error:#}", job.id))
                }
            }
        }
        let prepare = resources.prepared.get_or_try_init(|| self.inner().prepare(job.clone()));
        let prepared = match cancel.run_until_cancelled(prepare).await.unwrap_or(Err(Stop::Cancelled)) {
            Ok(prepared) => prepared,
            Err(stop) => return stop.into(),
        };
        let result = self.inner().attempt(prepared, number, needs, cancel).await;
        // A pass after an `error` is flaky too.
        if let (Some(key), Some(received)) = (&resources.key, received)
            && (number == 1 || !result.verdict.is_pass())
            && let Err(error) = self.remember(job, key, received, &result).await
        {
            self.inner().context().events.notice(format!("cannot keep a result for --reuse: {error:#}"));
        }
        result
    }

    async fn lost(&self) {
        self.inner().lost().await
    }

    async fn tidy_up(&self) {
        let passes = self.passes.clone();
        let own = async {
            // Only those who ask for reuse pay for the list.
            let lists_files = self.may_reuse && self.has_saved_files.load(Ordering::Relaxed);
            let snapshot = if lists_files { self.inner().snapshot().await.ok() } else { None };
            if self.has_saved.load(Ordering::Relaxed) {
                let _ = spawn_blocking(move || {
                    passes.evict();
                    // Without the list, `plan` only says less.
                    snapshot.map(|snapshot| passes.add_file_list(&snapshot))
                })
                .await;
            }
        };
        tokio::join!(own, self.inner().tidy_up());
    }
}
