//! Runs one attempt at a job. This folder holds what all workers share, and `docker/` and `kubernetes/`
//! what is their own.

mod artifacts;
mod attempt;
mod boot;
mod container;
mod context;
pub mod copy_back;
pub mod docker;
mod download;
pub mod forward;
mod globs;
mod handover;
mod inside;
mod junit;
pub mod kubernetes;
mod launch;
mod launcher;
mod lend;
pub mod localhost;
mod logins;
mod prepared;
mod ready;
mod remask;
mod services;
mod shell;
mod terminal;
mod upload;
mod verdict;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::error::JobError;
use crate::event::{JobResult, Verdict};
use crate::image::{Images, LazySnapshot};
use crate::plan::Job;
pub use context::RunContext;
pub use copy_back::FOLDER as COPY_BACK_FOLDER;
pub use logins::JobLogins;
pub use shell::ShellRequest;
pub use terminal::SharedTerminal;
pub use verdict::ended;

/// A system that runs jobs. The seam is the job, not the API call.
pub trait Worker: Send + Sync + 'static {
    /// What a job's containers are made from.
    type Resources: Send + Sync + 'static;

    fn capacity(&self) -> Capacity;

    /// Does all that a job needs before it takes a slot, such as building its images.
    fn prepare(
        &self,
        job: Arc<Job>,
    ) -> impl Future<Output = Result<PreparedJob<Self::Resources>, Stop>> + Send;

    /// Runs the job once; `number` counts from 1, and `needs` are the results of the jobs that it needs.
    /// If it fails because the worker is gone,
    /// [`Self::lost`] is ready before this returns.
    fn attempt(
        &self,
        job: &PreparedJob<Self::Resources>,
        number: u32,
        needs: &[JobResult],
        cancel: CancellationToken,
    ) -> impl Future<Output = JobResult> + Send;

    /// Returns once the system can no longer be reached.
    fn lost(&self) -> impl Future<Output = ()> + Send;

    /// Waits until all that the run made is gone, then trims the caches.
    fn tidy_up(&self) -> impl Future<Output = ()> + Send;
}

/// A worker that can show what its jobs are made from.
pub trait Inspect: Worker {
    fn context(&self) -> &RunContext;
    fn images(&self) -> &Images;
    fn snapshot(&self) -> LazySnapshot;
    /// A file changed between the scan and its upload, so some job did not get the snapshot's files.
    fn has_drifted(&self) -> bool;
}

#[derive(Debug, Clone, Copy)]
pub struct Capacity {
    /// How many jobs run at once without `-j`.
    pub jobs: usize,
    /// The bytes that the jobs which state `memory` may have together.
    pub memory: u64,
    pub cpus: f64,
}

pub struct PreparedJob<R> {
    pub job: Arc<Job>,
    /// A login, and the most jobs that may use it at once.
    pub login_limits: Vec<(String, usize)>,
    pub resources: R,
}

/// Why a job does not get as far as running.
#[derive(Debug)]
pub enum Stop {
    Skip(String),
    Error(JobError),
    Cancelled,
}

impl From<anyhow::Error> for Stop {
    fn from(error: anyhow::Error) -> Self {
        Self::Error(JobError::of(error))
    }
}

impl From<Stop> for JobResult {
    fn from(stop: Stop) -> Self {
        match stop {
            Stop::Skip(reason) => ended(Verdict::Skipped, reason),
            Stop::Error(JobError { reason, tail, log }) => {
                JobResult { tail, log, ..ended(Verdict::Error, reason) }
            }
            Stop::Cancelled => ended(Verdict::Cancelled, ""),
        }
    }
}
