//! The worker in which `ocdock shell` opens.

use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Results, Session, tidy_up};
use crate::error::Unreachable;
use crate::event::{self, Receiver};
use crate::plan::Job;
use crate::worker::docker::DockerWorker;
use crate::worker::kubernetes::KubernetesWorker;
use crate::worker::{SharedTerminal, ShellRequest, Worker};

pub enum ShellWorker {
    Docker(Arc<DockerWorker>),
    Kubernetes(Box<KubernetesWorker>),
}

impl Session {
    pub async fn start_for_shell(&self) -> Result<(ShellWorker, Receiver)> {
        let (sender, events) = event::channel();
        let worker = match self.start_workers(Results::Discarded, sender).await? {
            (_, Some(worker)) => ShellWorker::Kubernetes(Box::new(worker)),
            (started, None) => ShellWorker::Docker(started.worker),
        };
        Ok((worker, events))
    }
}

impl ShellWorker {
    pub async fn shell(&self, job: Job, request: ShellRequest, terminal: &SharedTerminal) -> Result<i64> {
        match self {
            Self::Docker(worker) => Box::pin(worker.shell(job, request, terminal)).await,
            Self::Kubernetes(worker) => Box::pin(worker.shell(job, request, terminal)).await,
        }
    }

    /// The shell's failure may have been the loss of the engine or the cluster.
    pub async fn tidy_up(&self, failed: bool) -> Result<()> {
        match self {
            Self::Docker(worker) => tidy_up(worker, failed).await,
            Self::Kubernetes(worker) => {
                ensure!(!failed || worker.cluster().check().await, Unreachable::new("the cluster was lost"));
                worker.tidy_up().await;
                Ok(())
            }
        }
    }
}
