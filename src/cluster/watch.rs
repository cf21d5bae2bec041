//! One watch for all of a run's pods, so that waiting for a pod costs no request.

use std::collections::{HashMap, HashSet};
use std::pin::pin;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

use anyhow::Result;
use futures::future::BoxFuture;
use futures::{AsyncBufReadExt, FutureExt, TryStreamExt};
use http::Method;
use serde_json::Value;
use tokio::sync::watch;

use super::request::{Doing, build};
use super::{Cluster, PODS, PodState, list, text};
use crate::engine::RUN_LABEL;

/// A connection can die in silence, so none is trusted for longer.
const WATCH_FOR: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(500);

/// What was last heard of a pod.
#[derive(Clone)]
pub(super) struct PodStatus {
    pub state: PodState,
    pub node: Option<String>,
}

/// By name.
#[derive(Default)]
pub(super) struct Pods(Mutex<HashMap<String, StatusFeed>>);

struct StatusFeed {
    status: watch::Sender<PodStatus>,
    /// If a listing that began after this lacks the pod, it is gone.
    is_created: bool,
}

impl Pods {
    /// To be called before the pod is created, or its first events could be missed.
    pub fn add(&self, name: &str) -> watch::Receiver<PodStatus> {
        let (status, receiver) = watch::channel(PodStatus { state: PodState::Unscheduled(None), node: None });
        self.all().insert(name.to_owned(), StatusFeed { status, is_created: false });
        receiver
    }

    pub fn mark_created(&self, name: &str) {
        self.all().get_mut(name).into_iter().for_each(|watched| watched.is_created = true);
    }

    pub fn remove(&self, name: &str) {
        self.all().remove(name);
    }

    fn created(&self) -> HashSet<String> {
        self.all().iter().filter(|(_, it)| it.is_created).map(|(name, _)| name.clone()).collect()
    }

    fn see(&self, pod: &Value) {
        let node = pod["spec"]["nodeName"].as_str().map(str::to_owned);
        self.update(text(&pod["metadata"]["name"]), PodState::of(pod), node);
    }

    /// The first reason for a loss is the one that explains it.
    fn update(&self, name: &str, state: PodState, node: Option<String>) {
        let pods = self.all();
        let Some(StatusFeed { status, .. }) = pods.get(name) else { return };
        status.send_modify(|last| {
            last.node = node.or(last.node.take());
            if !matches!(last.state, PodState::Lost(_)) {
                last.state = state;
            }
        });
    }

    fn all(&self) -> MutexGuard<'_, HashMap<String, StatusFeed>> {
        self.0.lock().expect("no holder panics")
    }
}

impl Cluster {
    /// Fails if the pods cannot be listed now. Later failures are outages, and it tries again.
    pub(super) async fn keep_watching(&self) -> Result<BoxFuture<'static, ()>> {
        let (cluster, mut version) = (self.clone(), self.list_pods().await?);
        let watching = async move {
            loop {
                let _ = tokio::time::timeout(WATCH_FOR, cluster.watch_pods(&version)).await;
                tokio::time::sleep(PAUSE).await;
                version = cluster.list_pods().await.unwrap_or(version);
            }
        };
        Ok(watching.boxed())
    }

    fn own_pods(&self) -> String {
        format!("{}?labelSelector={RUN_LABEL}%3D{}", self.path(PODS), self.0.run)
    }

    /// Returns the version from which to watch.
    async fn list_pods(&self) -> Result<String> {
        let (pods, mut missing) = (&self.0.pods, self.0.pods.created());
        let listing = self.request(Method::GET, &self.own_pods(), None).await.doing("list pods")?;
        for pod in list(&listing["items"]) {
            missing.remove(text(&pod["metadata"]["name"]));
            pods.see(pod);
        }
        missing.iter().for_each(|name| pods.update(name, PodState::deleted(), None));
        Ok(text(&listing["metadata"]["resourceVersion"]).to_owned())
    }

    async fn watch_pods(&self, version: &str) -> Result<()> {
        let path = format!("{}&watch=true&resourceVersion={version}", self.own_pods());
        let request = build(Method::GET, &path, None).doing("watch pods")?;
        let mut lines = pin!(self.0.client.request_stream(request).await?.lines());
        while let Some(line) = lines.try_next().await? {
            let event: Value = serde_json::from_str(&line)?;
            let pod = &event["object"];
            self.0.pods.see(pod);
            if event["type"] == "DELETED" {
                self.0.pods.update(text(&pod["metadata"]["name"]), PodState::deleted(), None);
            }
        }
        Ok(())
    }
}
