//! Gets all the pods of an attempt running, or says why the cluster will not.

use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures::future::try_join_all;
use humantime::format_duration;
use tokio::sync::watch;

use super::loss::Loss;
use crate::clock;
use crate::cluster::{Cluster, Creation, Pod, PodSpec, PodState};
use crate::event::Sender;

const ASK_QUOTA_EVERY: Duration = Duration::from_secs(1);
/// An attempt that will never fit must not hold up the others. An autoscaler sees a waiting pod within this.
const LONGEST_TURN: Duration = Duration::from_secs(30);
/// A kubelet tries a pull again, and some failures pass, such as its own limit on pulls in a second.
const LONGEST_FAILING_START: Duration = Duration::from_secs(60);
/// For a large image on a slow network.
const LONGEST_START: Duration = Duration::from_secs(20 * 60);

pub struct Placer {
    cluster: Cluster,
    events: Sender,
    /// Attempts that each held some of their pods could wait for each other for ever. So one waits at a time.
    turn: tokio::sync::Mutex<()>,
    /// How many attempts have their nodes, and so will make room.
    placed: watch::Sender<usize>,
}

/// Running pods and their addresses, in the order of their specs.
pub struct Placed {
    pub pods: Vec<(Pod, String)>,
    pub room: Room,
}

/// Others wait for this to be dropped, without a limit.
pub struct Room(watch::Sender<usize>);

impl Drop for Room {
    fn drop(&mut self) {
        self.0.send_modify(|placed| *placed -= 1);
    }
}

/// Why an attempt last had to wait.
type Obstacle = Mutex<String>;

impl Placer {
    pub fn new(cluster: Cluster, events: Sender) -> Self {
        Self { cluster, events, turn: Default::default(), placed: Default::default() }
    }

    /// It waits for room while the run has other pods, and for `patience` once it has none.
    pub async fn place(&self, specs: &[PodSpec], patience: Duration) -> Result<Placed> {
        let obstacle = Mutex::new("no scheduler took its pod".to_owned());
        let pods = tokio::select! {
            pods = self.schedule(specs, &obstacle) => pods?,
            () = self.stands_still_for(patience) => {
                let obstacle = obstacle.lock().expect("no holder panics");
                bail!("not started after {}, as {obstacle}", format_duration(patience))
            }
        };
        self.placed.send_modify(|placed| *placed += 1);
        let room = Room(self.placed.clone());
        let addresses = try_join_all(pods.iter().map(|pod| started(pod, patience))).await?;
        Ok(Placed { pods: pods.into_iter().zip(addresses).collect(), room })
    }

    async fn schedule(&self, specs: &[PodSpec], obstacle: &Obstacle) -> Result<Vec<Pod>> {
        if let Some(pods) = self.try_to_schedule(specs, specs.len() == 1, obstacle).await? {
            return Ok(pods);
        }
        loop {
            let _turn = self.turn.lock().await;
            let tries = async {
                loop {
                    if let Some(pods) = self.try_to_schedule(specs, true, obstacle).await? {
                        return Ok(pods);
                    }
                    tokio::time::sleep(ASK_QUOTA_EVERY).await;
                }
            };
            if let Some(pods) = clock::timeout(LONGEST_TURN, tries).await {
                return pods;
            }
        }
    }

    /// All the pods with their nodes, or none of them.
    async fn try_to_schedule(
        &self,
        specs: &[PodSpec],
        waits_for_nodes: bool,
        obstacle: &Obstacle,
    ) -> Result<Option<Vec<Pod>>> {
        let mut pods = Vec::new();
        for spec in specs {
            match self.cluster.create_pod(spec.clone()).await? {
                Creation::Created(pod) => pods.push(pod),
                Creation::QuotaIsFull(words) => {
                    self.meet(obstacle, "the namespace's quota is full", &words);
                    return Ok(None);
                }
            }
        }
        for pod in &pods {
            if let PodState::Unscheduled(Some(words)) =
                pod.until(|it| *it != PodState::Unscheduled(None)).await
            {
                self.meet(obstacle, "no node has room", &words);
                if !waits_for_nodes {
                    return Ok(None);
                }
                pod.until(|state| !matches!(state, PodState::Unscheduled(_))).await;
            }
        }
        Ok(Some(pods))
    }

    fn meet(&self, obstacle: &Obstacle, what: &str, words: &str) {
        self.events.notice(format!("jobs wait, as {what}"));
        *obstacle.lock().expect("no holder panics") = format!("{what}: {words}");
    }

    async fn stands_still_for(&self, limit: Duration) {
        let mut placed = self.placed.subscribe();
        loop {
            let _ = placed.wait_for(|placed| *placed == 0).await;
            if clock::timeout(limit, placed.changed()).await.is_none() {
                return;
            }
        }
    }
}

/// Returns its address.
async fn started(pod: &Pod, patience: Duration) -> Result<String> {
    let state = clock::timeout(LONGEST_START, async {
        let state = pod.until(|state| *state != PodState::Starting(None)).await;
        let moves_on = pod.until(|state| !matches!(state, PodState::Starting(_)));
        match clock::timeout(patience.min(LONGEST_FAILING_START), moves_on).await {
            Some(next) => next,
            None => state,
        }
    });
    match state.await {
        Some(PodState::Running { address }) => Ok(address),
        Some(PodState::Lost(reason)) => Err(Loss { reason, node: pod.node() }.into()),
        Some(PodState::Starting(Some(reason)) | PodState::Ended { reason, .. }) => {
            Err(anyhow!("its pod cannot start: {reason}"))
        }
        _ => bail!("its pod has not started after {}", format_duration(LONGEST_START)),
    }
}
