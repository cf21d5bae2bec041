//! The network of one attempt's containers.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;

use super::DockerWorker;
use super::ports::HostPorts;
use crate::clock;
use crate::engine::{Attachment, Network};
use crate::error::Fixable;
use crate::plan::Job;

pub struct JobNetwork {
    /// `None` for a job with no services and no `--host-port`.
    private: Option<Arc<Network>>,
    host_ports: Option<HostPorts>,
    is_closed: bool,
}

impl JobNetwork {
    pub async fn new(worker: &DockerWorker, job: &Job) -> Result<Self> {
        let reaches_host = HostPorts::are_for(worker, job);
        let private = match job.services.is_empty() && !reaches_host {
            true => None,
            false => Some(private_network(worker, job).await?),
        };
        let host_ports = match private.clone().filter(|_| reaches_host) {
            Some(network) => Some(HostPorts::open(worker, job, network).await?),
            None => None,
        };
        Ok(Self { private, host_ports, is_closed: worker.context.isolates(job) })
    }

    /// For the container that the others reach as `name`.
    pub fn attachment(&self, name: &str) -> Attachment {
        match self.private.clone() {
            Some(network) => Attachment::Private { network, alias: name.to_owned() },
            None if self.is_closed => Attachment::None,
            None => Attachment::EngineDefault,
        }
    }

    pub fn extra_hosts(&self) -> Vec<String> {
        self.host_ports.iter().flat_map(|host| host.hosts_entry.clone()).collect()
    }
}

/// Waits while the engine is out of address ranges, as other jobs will give theirs back.
async fn private_network(worker: &DockerWorker, job: &Job) -> Result<Arc<Network>> {
    let (engine, internal) = (&worker.engine, worker.context.isolates(job));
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
