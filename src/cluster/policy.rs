//! A NetworkPolicy that sets a group of pods apart. It is deleted after the last of them.

use std::sync::Arc;

use anyhow::Result;
use http::Method;
use serde_json::json;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::request::Doing;
use super::{Cluster, POLICIES};

pub(super) const GROUP_LABEL: &str = "ocdock.group";

/// Its pods reach each other, and no other pod reaches them, if the cluster enforces policies.
pub struct Group {
    cluster: Cluster,
    pub(super) name: String,
    /// Its pods reach nothing else.
    pub(super) is_closed: bool,
    _deletion: TaskTrackerToken,
}

impl Cluster {
    pub async fn create_group(&self, is_closed: bool) -> Result<Arc<Group>> {
        let cluster = self.clone();
        self.uninterrupted(async move {
            let name = cluster.unique_name();
            let members = json!({ "matchLabels": { GROUP_LABEL: name } });
            let mut spec = json!({
                "podSelector": members,
                "policyTypes": ["Ingress"],
                "ingress": [{ "from": [{ "podSelector": members }] }],
            });
            if is_closed {
                spec["policyTypes"] = json!(["Ingress", "Egress"]);
                spec["egress"] = json!([{ "to": [{ "podSelector": members }] }]);
            }
            let policy = json!({ "metadata": cluster.metadata(&name).await?, "spec": spec });
            match cluster.request(Method::POST, &cluster.path(POLICIES), Some(&policy)).await {
                // The answer to an earlier try was lost.
                Err(failure) if failure.already_exists() => {}
                answer => _ = answer.doing("create a NetworkPolicy")?,
            }
            let _deletion = cluster.0.requests.token();
            Ok(Arc::new(Group { cluster, name, is_closed, _deletion }))
        })
        .await
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        let (cluster, name) = (self.cluster.clone(), std::mem::take(&mut self.name));
        self.cluster.0.requests.spawn(async move { cluster.delete(POLICIES, &name).await });
    }
}
