//! Tells a pod that was taken away from a job that failed.

use std::fmt;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::watch;

use crate::cluster::{Pod, PodState};
use crate::error::{Fixable, message_and_hint};

/// A kubelet reports a container's end within a second or two.
const REPORTED_WITHIN: Duration = Duration::from_secs(5);

/// The end of a pod, or of the connection to it, that is not the job's doing.
#[derive(Debug, Clone)]
pub struct Loss {
    pub reason: String,
    pub node: Option<String>,
}

impl fmt::Display for Loss {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.node.iter().try_for_each(|node| write!(f, "on {node}, "))?;
        f.write_str(&self.reason)
    }
}

impl std::error::Error for Loss {}

/// Those of one attempt's pods.
#[derive(Clone, Default)]
pub struct Losses(watch::Sender<Option<Loss>>);

impl Losses {
    pub async fn first(&self) -> Loss {
        let mut losses = self.0.subscribe();
        let first = losses.wait_for(Option::is_some).await.expect("the sender lives");
        first.clone().expect("it was waited for")
    }

    pub fn so_far(&self) -> Option<Loss> {
        self.0.borrow().clone()
    }
}

pub struct WatchedPod {
    pub pod: Pod,
    losses: Losses,
    was_killed_for_memory: AtomicBool,
}

impl WatchedPod {
    pub fn new(pod: Pod, losses: Losses) -> Self {
        Self { pod, losses, was_killed_for_memory: AtomicBool::new(false) }
    }

    /// Records the loss once the cluster tells of one. The streams to a lost node may only fall silent.
    pub async fn watch(&self) {
        if let PodState::Lost(reason) = self.pod.until(|state| matches!(state, PodState::Lost(_))).await {
            self.record(reason);
        }
    }

    /// Looks into a stream to the pod that failed. That is a loss, unless the job or a missing right is to blame.
    pub async fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        if error.is::<Fixable>() || !self.pod.cluster().check().await {
            return error;
        }
        let has_stopped = self.pod.until(|state| !matches!(state, PodState::Running { .. }));
        match tokio::time::timeout(REPORTED_WITHIN, has_stopped).await {
            Ok(PodState::Ended { out_of_memory: true, .. }) => {
                self.was_killed_for_memory.store(true, Ordering::Relaxed)
            }
            Ok(PodState::Lost(reason)) => self.record(reason),
            _ => self.record(message_and_hint(&error).0),
        }
        error
    }

    /// With cgroup v2 a kubelet has the kernel kill all of a container, and not only the largest process.
    pub fn was_killed_for_memory(&self) -> bool {
        self.was_killed_for_memory.load(Ordering::Relaxed)
    }

    fn record(&self, reason: String) {
        self.losses.0.send_modify(|first| _ = first.get_or_insert(Loss { reason, node: self.pod.node() }));
    }
}
