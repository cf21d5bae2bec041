//! The worker of one round. Its jobs are tasks of the watch, so that those which a change does not
//! outdate go on into the next round.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use futures::FutureExt;
use futures::future::{BoxFuture, Shared, join_all};
use tokio::sync::oneshot;
use tokio_util::sync::CancellationToken;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

use crate::event::JobResult;
use crate::plan::Job;
use crate::reuse::{Key, ReusingWorker, SavedFile};
use crate::worker::{Capacity, Inspect, PreparedJob, Stop, Worker};

const NEEDS_A_KEY_PRESS: &str = "it has a real login; press Enter to run it again";

/// The work that outlives a round, by job id.
#[derive(Default)]
pub struct Ongoing {
    attempts: Mutex<HashMap<String, Attempt>>,
    /// A build or a setup goes on, as the next round most likely waits for the same one.
    preparations: Mutex<HashMap<String, AbortOnDropHandle<()>>>,
}

#[derive(Clone)]
struct Attempt {
    key: Option<Key>,
    received: Option<Vec<SavedFile>>,
    cancel: CancellationToken,
    result: Shared<BoxFuture<'static, JobResult>>,
    folder: PathBuf,
}

impl Ongoing {
    pub fn ids(&self) -> Vec<String> {
        self.attempts().keys().cloned().collect()
    }

    /// Ends the attempts at these jobs, and removes what they wrote.
    pub async fn cancel(&self, ids: &[String]) {
        let attempts: Vec<_> = ids.iter().filter_map(|id| self.attempts().remove(id)).collect();
        attempts.iter().for_each(|attempt| attempt.cancel.cancel());
        let results = join_all(attempts.iter().map(|attempt| attempt.result.clone())).await;
        for (attempt, result) in attempts.iter().zip(results) {
            for path in result.artifacts.iter().chain(&result.log).chain(&result.service_logs) {
                let _ = fs::remove_file(attempt.folder.join(path));
            }
        }
    }

    pub async fn cancel_all(&self) {
        self.preparations().clear();
        self.cancel(&self.ids()).await
    }

    fn attempts(&self) -> MutexGuard<'_, HashMap<String, Attempt>> {
        self.attempts.lock().expect("no holder panics")
    }

    fn preparations(&self) -> MutexGuard<'_, HashMap<String, AbortOnDropHandle<()>>> {
        self.preparations.lock().expect("no holder panics")
    }
}

pub struct RoundWorker<W> {
    pub inner: Arc<ReusingWorker<W>>,
    pub ongoing: Arc<Ongoing>,
    /// All that uses `inner`, which is tidied up after them.
    pub tasks: TaskTracker,
    pub may_use_logins: bool,
}

pub struct Resources<R> {
    prepared: Arc<PreparedJob<R>>,
    /// It may only go on with an attempt of an earlier round.
    needs_a_key_press: bool,
}

impl<W: Inspect> RoundWorker<W> {
    /// Of the attempts that are under way, those whose job is gone or depends on something that has changed.
    pub async fn outdated(&self, jobs: &[Job]) -> Vec<String> {
        let mut outdated = Vec::new();
        for id in self.ongoing.ids() {
            let key = match jobs.iter().find(|job| job.id == id) {
                Some(job) => self.inner.conditions.key_as_things_are(job).await.ok().flatten(),
                None => None,
            };
            if key.is_none() || self.ongoing.attempts().get(&id).is_some_and(|attempt| attempt.key != key) {
                outdated.push(id);
            }
        }
        outdated
    }
}

impl<W: Inspect> Worker for RoundWorker<W> {
    type Resources = Resources<<ReusingWorker<W> as Worker>::Resources>;

    fn capacity(&self) -> Capacity {
        self.inner.capacity()
    }

    async fn prepare(&self, job: Arc<Job>) -> Result<PreparedJob<Self::Resources>, Stop> {
        let needs_a_key_press = !self.may_use_logins && self.inner.conditions.has_real_login(&job).await?;
        if needs_a_key_press && !self.ongoing.attempts().contains_key(&job.id) {
            return Err(Stop::Skip(NEEDS_A_KEY_PRESS.to_owned()));
        }
        let (inner, own_job, (done, prepared)) = (self.inner.clone(), job.clone(), oneshot::channel());
        let task = self.tasks.spawn(async move { _ = done.send(inner.prepare(own_job).await) });
        // Only a job's oldest preparation outlives its round, so that quick saves do not pile up builds.
        let mut task = Some(AbortOnDropHandle::new(task));
        {
            let mut preparations = self.ongoing.preparations();
            preparations.retain(|_, task| !task.is_finished());
            preparations.entry(job.id.clone()).or_insert_with(|| task.take().expect("it was just made"));
        }
        let prepared = prepared.await.unwrap_or_else(|_| Err(bug()));
        self.ongoing.preparations().remove(&job.id);
        let prepared = Arc::new(prepared?);
        let login_limits = prepared.login_limits.clone();
        Ok(PreparedJob { job, login_limits, resources: Resources { prepared, needs_a_key_press } })
    }

    async fn attempt(
        &self,
        PreparedJob { job, resources, .. }: &PreparedJob<Self::Resources>,
        number: u32,
        needs: &[JobResult],
        cancel: CancellationToken,
    ) -> JobResult {
        let received = self.inner.hash_artifacts(needs).await.ok();
        let earlier = self.ongoing.attempts().get(&job.id).cloned();
        let attempt = match earlier {
            Some(earlier) if received.is_some() && earlier.received == received => earlier,
            _ => {
                self.ongoing.cancel(std::slice::from_ref(&job.id)).await;
                if resources.needs_a_key_press && number == 1 {
                    return Stop::Skip(NEEDS_A_KEY_PRESS.to_owned()).into();
                }
                let key = self.inner.conditions.key(job).await.ok().flatten();
                let (inner, prepared, needs) =
                    (self.inner.clone(), resources.prepared.clone(), needs.to_vec());
                let cancel = CancellationToken::new();
                let task = self.tasks.spawn({
                    let cancel = cancel.clone();
                    async move { inner.attempt(&prepared, number, &needs, cancel).await }
                });
                let attempt = Attempt {
                    // A later attempt has failures behind it that the next round would not know of.
                    key: key.filter(|_| number == 1 && !self.inner.conditions.worker.has_drifted()),
                    received,
                    cancel,
                    result: task.map(|ended| ended.unwrap_or_else(|_| bug().into())).boxed().shared(),
                    folder: self.inner.conditions.worker.context().folder.clone(),
                };
                self.ongoing.attempts().insert(job.id.clone(), attempt.clone());
                attempt
            }
        };
        if cancel.run_until_cancelled(attempt.result.clone()).await.is_none() {
            attempt.cancel.cancel();
        }
        let result = attempt.result.await;
        self.ongoing.attempts().remove(&job.id);
        result
    }

    async fn lost(&self) {
        self.inner.lost().await
    }

    /// The watch does it, once the round's tasks have ended.
    async fn tidy_up(&self) {}
}

fn bug() -> Stop {
    anyhow::anyhow!("a bug in ocdock ended this job's task").into()
}
