//! Ports between the host's loopback and a job: `--host-port` one way, and `shell -p` the other.

use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::Arc;

use anyhow::Result;
use tokio::net::TcpStream;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::DockerWorker;
use super::relay::{Arrival, Relay};
use crate::engine::{Attachment, Container, Network};
use crate::event::Sender;
use crate::plan::Job;
use crate::worker::forward::Forward;
use crate::worker::localhost::HOST_NAME;

/// `--host-port` for one attempt: a relay on its network that goes by the host's name. Dropping it ends that.
pub struct HostPorts {
    /// For `/etc/hosts`, where some engines would give the name to their gateway.
    pub hosts_entry: Option<String>,
    _task: AbortOnDropHandle<()>,
}

impl HostPorts {
    /// A port of the host is a way out, so `network: none` gets none.
    pub fn are_for(worker: &DockerWorker, job: &Job) -> bool {
        let is_asked = !worker.context.host_ports.is_empty();
        if is_asked && job.offline {
            worker
                .context
                .events
                .notice(format!("--host-port is not for {}, which has `network: none`", job.recipe));
        }
        is_asked && !job.offline
    }

    pub async fn open(worker: &DockerWorker, job: &Job, network: Arc<Network>) -> Result<Self> {
        let (ports, events) = (worker.context.host_ports.clone(), worker.context.events.clone());
        let network = Attachment::Private { network, alias: HOST_NAME.to_owned() };
        let (relay, mut arrivals) = Relay::start(worker, format!("{} host", job.id), network, &ports).await?;
        let hosts_entry = relay.address.as_ref().map(|address| format!("{HOST_NAME}:{address}"));
        let task = tokio::spawn(async move {
            let (relay, mut connections) = (Arc::new(relay), JoinSet::new());
            while let Some(arrival) = arrivals.next().await {
                while connections.try_join_next().is_some() {}
                // The flag decides what is reached, whatever a container says.
                if ports.contains(&arrival.port) {
                    connections.spawn(to_host(relay.clone(), arrival, events.clone()));
                }
            }
            events.notice("--host-port: its relay ended before the job");
        });
        Ok(Self { hosts_entry, _task: AbortOnDropHandle::new(task) })
    }
}

async fn to_host(relay: Arc<Relay>, arrival: Arrival, events: Sender) {
    let port = arrival.port;
    // A host may have no IPv6, so the first error is the one that counts.
    let connected = match TcpStream::connect(SocketAddr::from((Ipv4Addr::LOCALHOST, port))).await {
        Ok(stream) => Ok(stream),
        Err(error) => TcpStream::connect(SocketAddr::from((Ipv6Addr::LOCALHOST, port))).await.or(Err(error)),
    };
    match connected {
        Ok(stream) => {
            if let Err(error) = relay.answer(stream, arrival).await {
                events.notice(format!("--host-port {port}: {error:#}"));
            }
        }
        Err(error) => {
            events.notice(format!(
                "--host-port {port}: cannot reach that port of the host's loopback: {error}"
            ));
            relay.refuse(arrival).await;
        }
    }
}

/// `shell -p` for one container: a relay that shares its network, and so reaches its loopback too.
pub async fn forward(
    worker: &DockerWorker,
    job: &Job,
    container: Arc<Container>,
    forwards: Vec<Forward>,
) -> Result<JoinSet<()>> {
    let (purpose, network) = (format!("{} ports", job.id), Attachment::Joined(container));
    let (relay, arrivals) = Relay::start(worker, purpose, network, &[]).await?;
    let (relay, mut tasks) = (Arc::new(relay), JoinSet::new());
    for forward in forwards {
        let relay = relay.clone();
        tasks.spawn(forward.serve(worker.context.events.clone(), move |stream, port| {
            let relay = relay.clone();
            async move { relay.dial(stream, port).await }
        }));
    }
    // Nothing arrives, but the engine may close the input of a container whose output is dropped.
    tasks.spawn(async move {
        let mut arrivals = arrivals;
        while arrivals.next().await.is_some() {}
    });
    Ok(tasks)
}
