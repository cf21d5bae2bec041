//! Finds out whether the cluster enforces NetworkPolicies. It accepts them either way.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};

use super::KubernetesWorker;
use super::container::PodContainer;
use super::launcher::{idle_pod, patience};
use super::loss::Losses;
use super::placing::RunningPods;
use crate::cluster::PodSpec;
use crate::error::JobError;
use crate::worker::Inspect;
use crate::worker::lend::{self, BUSYBOX};
use crate::worker::prepared::JobContainers;

const PORT: u16 = 8080;
/// The run's isolated jobs wait for the answer.
const MOST_PATIENCE: Duration = Duration::from_secs(60);

/// Says so unless a pod with no way out is seen to have none. `job` lends its image.
pub async fn check(worker: &KubernetesWorker, job: &JobContainers) {
    let finding = match gets_out(worker, job).await {
        Ok(false) => return,
        Ok(true) => "this cluster does not enforce NetworkPolicies, so".to_owned(),
        Err(error) => format!("cannot check the cluster's isolation ({}), so perhaps", JobError::of(error)),
    };
    worker
        .context()
        .events
        .notice(format!("{finding} jobs have a way out despite --mock or `network: none`"));
}

/// Whether a pod in a closed group reaches another pod of this run's, which is in no group.
async fn gets_out(worker: &KubernetesWorker, job: &JobContainers) -> Result<bool> {
    let open =
        PodSpec { purpose: "isolation check".to_owned(), ..idle_pod(worker, &job.resources[0], lend::SHELL) };
    let closed = PodSpec { group: Some(worker.cluster.create_group(true).await?), ..open.clone() };
    let RunningPods { pods, reservation: _reservation } =
        worker.placer.place(&[open, closed], patience(&job.job).min(MOST_PATIENCE)).await?;
    let [(server, address), (client, _)] = pods.try_into().map_err(|_| anyhow!("a pod is missing"))?;
    let [server, client] = [server, client].map(|pod| PodContainer::new(pod, lend::SHELL, Losses::default()));
    let connect = format!("{BUSYBOX} nc -w 3 {address} {PORT} </dev/null");
    // That the server reaches itself shows that a failure below is the network's doing.
    let (code, complaint) =
        server.run(format!("{BUSYBOX} httpd -p {PORT} -h {} && {connect}", lend::FOLDER)).await?;
    ensure!(code == 0, "{complaint}");
    Ok(client.run(connect).await?.0 == 0)
}
