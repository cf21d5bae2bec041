//! The one door to the Kubernetes API. Nothing outside this folder knows kube.
//!
//! Objects are plain JSON. Few of their fields matter here, and the generated types are slow to compile.

mod connect;
mod health;
mod lease;
mod pod;
mod policy;
mod port;
mod process;
mod request;
mod rights;
mod state;
mod watch;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::engine::RUN_LABEL;
pub use connect::{Facts, Target};
pub use pod::{Claim, Creation, MemoryFolder, Pod, PodSpec};
pub use policy::Group;
pub use process::{Frame, Process, Resizer};
use request::Doing;
pub use state::PodState;

#[derive(Clone)]
pub struct Cluster(Arc<Connection>);

struct Connection {
    client: kube::Client,
    facts: Facts,
    run: String,
    lease: lease::Lease,
    pods: watch::Pods,
    lost: CancellationToken,
    /// Ends the tasks that renew the lease and watch the pods.
    closed: CancellationToken,
    /// Creations and deletions, which must finish even if whoever asked is cancelled.
    requests: TaskTracker,
    names_given: AtomicUsize,
}

/// A kind of object, by the API that serves it and its name there.
#[derive(Clone, Copy)]
struct ResourceType(&'static str, &'static str);

const PODS: ResourceType = ResourceType("api/v1", "pods");
const JOBS: ResourceType = ResourceType("apis/batch/v1", "jobs");
const POLICIES: ResourceType = ResourceType("apis/networking.k8s.io/v1", "networkpolicies");

impl Cluster {
    pub fn facts(&self) -> &Facts {
        &self.0.facts
    }

    /// Makes what the run's pods need. [`Self::settle`] follows.
    pub async fn begin(&self) -> Result<()> {
        self.owner().await?;
        for task in [self.keep_renewing(), self.keep_watching().await?] {
            tokio::spawn(self.0.closed.clone().run_until_cancelled_owned(task));
        }
        Ok(())
    }

    /// Waits until every pod is dropped and deleted. Whatever could not be deleted goes with the lease.
    pub async fn settle(&self) {
        self.0.requests.close();
        self.0.requests.wait().await;
        self.0.closed.cancel();
        self.end_lease().await;
    }

    fn path(&self, ResourceType(api, plural): ResourceType) -> String {
        format!("/{api}/namespaces/{}/{plural}", self.facts().namespace)
    }

    fn unique_name(&self) -> String {
        format!("ocdock-{}-{}", self.0.run, self.0.names_given.fetch_add(1, Ordering::Relaxed))
    }

    /// For an object that goes when the run does.
    async fn metadata(&self, name: &str) -> Result<Value> {
        Ok(
            json!({ "name": name, "labels": { RUN_LABEL: self.0.run }, "ownerReferences": [self.owner().await?] }),
        )
    }

    /// At once: a node that is gone would never confirm it.
    async fn delete(&self, resource: ResourceType, name: &str) -> Result<()> {
        let options = json!({ "gracePeriodSeconds": 0, "propagationPolicy": "Background" });
        let path = format!("{}/{name}", self.path(resource));
        self.request(Method::DELETE, &path, Some(&options)).await.doing(&format!("delete {name}")).map(drop)
    }

    /// Runs to its end even if the caller is cancelled, so that what it makes is dropped and so deleted.
    async fn uninterrupted<T: Send + 'static>(
        &self,
        creation: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.requests.spawn(creation).await?
    }
}

/// A field's text, or none.
fn text(field: &Value) -> &str {
    field.as_str().unwrap_or_default()
}

/// A field's elements, or none.
fn list(field: &Value) -> &[Value] {
    field.as_array().map_or(&[], Vec::as_slice)
}
