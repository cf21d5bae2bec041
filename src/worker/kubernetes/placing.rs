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
pub struct RunningPods {
    pub pods: Vec<(Pod, String)>,
    pub reservation: Reservation,
}

/// Others wait for this to be dropped, without a limit.
pub struct Reservation(watch::Sender<usize>);

impl Drop for Reservation {
    fn drop(&mut self) {
        self.0.send_modify(|placed| *placed -= 1);
    }
}

/// Why an attempt last had to wait.
type WaitReason = Mutex<String>;

impl Placer {
    pub fn new(cluster: Cluster, events: Sender) -> Self {
        Self { cluster, events, turn: Default::default(), placed: Default::default() }
    }

    /// It waits for room while the run has other pods, and for `patience` once it has none.
    pub async fn place(&self, specs: &[PodSpec], patience: Duration) -> Result<RunningPods> {
        let reason = Mutex::new("no scheduler took its pod".to_owned());
        let pods = tokio::select! {
            pods = self.schedule(specs, &reason) => pods?,
            () = self.stands_still_for(patience) => {
                let reason = reason.lock().expect("no holder panics");
                bail!("not started after {}, as {reason}", format_duration(patience))
            }
        };
        self.placed.send_modify(|placed| *placed += 1);
        let reservation = Reservation(self.placed.clone());
        let addresses = try_join_all(pods.iter().map(|pod| started(pod, patience))).await?;
        Ok(RunningPods { pods: pods.into_iter().zip(addresses).collect(), reservation })
    }

    async fn schedule(&self, specs: &[PodSpec], reason: &WaitReason) -> Result<Vec<Pod>> {
        if let Some(pods) = self.try_to_schedule(specs, specs.len() == 1, reason).await? {
            return Ok(pods);
        }
        loop {
            let _turn = self.turn.lock().await;
            let tries = async {
                loop {
                    if let Some(pods) = self.try_to_schedule(specs, true, reason).await? {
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
        reason: &WaitReason,
    ) -> Result<Option<Vec<Pod>>> {
        let mut pods = Vec::new();
        for spec in specs {
            match self.cluster.create_pod(spec.clone()).await? {
                Creation::Created(pod) => pods.push(pod),
                Creation::QuotaIsFull(words) => {
                    self.note_wait(reason, "the namespace's quota is full", &words);
                    return Ok(None);
                }
            }
        }
        for pod in &pods {
            if let PodState::Unscheduled(Some(words)) =
                pod.until(|it| *it != PodState::Unscheduled(None)).await
            {
                self.note_wait(reason, "no node has room", &words);
                if !waits_for_nodes {
                    return Ok(None);
                }
                pod.until(|state| !matches!(state, PodState::Unscheduled(_))).await;
            }
        }
        Ok(Some(pods))
    }

    fn note_wait(&self, reason: &WaitReason, what: &str, words: &str) {
        self.events.notice(format!("jobs wait, as {what}"));
        *reason.lock().expect("no holder panics") = format!("{what}: {words}");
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
