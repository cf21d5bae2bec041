//! What removes a run's objects when ocdock cannot: a Job without pods that owns them all.
//!
//! ocdock keeps putting its deadline off. Once that stops the Job fails, is deleted, and takes along all
//! that it owns. It runs nowhere, so no lost node can end it, and it needs no controller of ocdock's.

use std::time::{Duration, Instant, SystemTime};

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::Mutex;

use super::request::Doing;
use super::{Cluster, JOBS, list, text};
use crate::engine::RUN_LABEL;

const TERM: Duration = Duration::from_secs(40);
const RENEW_EVERY: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Lease(Mutex<Option<Held>>);

#[derive(Clone)]
struct Held {
    name: String,
    uid: String,
    /// The first stands still while the machine sleeps, and the second can be set back.
    began: (Instant, SystemTime),
    /// Counted from its beginning.
    deadline: Duration,
}

impl Held {
    fn age(&self) -> Duration {
        self.began.0.elapsed().max(self.began.1.elapsed().unwrap_or_default())
    }

    fn is_valid(&self) -> bool {
        self.age() < self.deadline
    }
}

impl Cluster {
    /// The reference for a new object. A lease that ran out, in an outage say, is replaced.
    pub(super) async fn owner(&self) -> Result<Value> {
        let mut lease = self.0.lease.0.lock().await;
        let held = match lease.take().filter(Held::is_valid) {
            Some(held) => held,
            None => self.take_lease().await?,
        };
        let Held { name, uid, .. } = lease.insert(held);
        Ok(json!({ "apiVersion": "batch/v1", "kind": "Job", "name": name, "uid": uid }))
    }

    pub(super) fn keep_renewing(&self) -> BoxFuture<'static, ()> {
        let cluster = self.clone();
        let renewals = async move {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                cluster.renew().await;
            }
        };
        renewals.boxed()
    }

    pub(super) async fn end_lease(&self) {
        if let Some(Held { name, .. }) = self.0.lease.0.lock().await.take() {
            // If this fails, it runs out.
            let _ = self.delete(JOBS, &name).await;
        }
    }

    async fn take_lease(&self) -> Result<Held> {
        let began = (Instant::now(), SystemTime::now());
        let never_run = json!({
            "restartPolicy": "Never",
            "automountServiceAccountToken": false,
            "containers": [{ "name": "none", "image": "none" }],
        });
        let job = json!({
            "metadata": {
                "generateName": format!("ocdock-{}-", self.0.run),
                "labels": { RUN_LABEL: self.0.run },
            },
            "spec": {
                "parallelism": 0,
                "activeDeadlineSeconds": TERM.as_secs(),
                "ttlSecondsAfterFinished": 0,
                "template": { "spec": never_run },
            },
        });
        let made = self.request(Method::POST, &self.path(JOBS), Some(&job)).await;
        let made = made.doing("create the Job that owns the run's pods")?;
        let [name, uid] = ["name", "uid"].map(|field| text(&made["metadata"][field]).to_owned());
        Ok(Held { name, uid, began, deadline: TERM })
    }

    async fn renew(&self) {
        let Some(held) = self.0.lease.0.lock().await.clone() else { return };
        let deadline = held.age() + TERM;
        let patch = json!({ "spec": { "activeDeadlineSeconds": deadline.as_secs() + 1 } });
        let path = format!("{}/{}", self.path(JOBS), held.name);
        let renewed = match self.request(Method::PATCH, &path, Some(&patch)).await {
            Ok(job) => list(&job["status"]["conditions"]).is_empty().then_some(deadline),
            Err(failure) if failure.status == Some(404) => None,
            Err(_) => return,
        };
        if let Some(current) = self.0.lease.0.lock().await.as_mut().filter(|it| it.uid == held.uid) {
            current.deadline = renewed.unwrap_or_default();
        }
    }
}
