//! The rights that a run needs, all in one namespace.

use anyhow::Result;
use http::Method;
use serde_json::json;

use super::Cluster;
use super::request::Doing;

const REVIEWS: &str = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";

/// The API group, the resource and the verbs. A WebSocket is opened by `get`, and counts as `create` too.
const NEEDED: [(&str, &str, &[&str]); 6] = [
    ("", "pods", &["create", "delete", "list", "watch"]),
    ("", "pods/attach", &["create", "get"]),
    ("", "pods/exec", &["create", "get"]),
    ("", "pods/portforward", &["create", "get"]),
    ("batch", "jobs", &["create", "delete", "patch"]),
    ("networking.k8s.io", "networkpolicies", &["create", "delete"]),
];

impl Cluster {
    /// Each such as `create pods/exec`.
    pub async fn missing_rights(&self) -> Result<Vec<String>> {
        let mut missing = Vec::new();
        for (group, name, verbs) in NEEDED {
            let (resource, subresource) = name.split_once('/').unwrap_or((name, ""));
            for verb in verbs {
                let review = json!({ "spec": { "resourceAttributes": {
                    "namespace": self.facts().namespace,
                    "group": group,
                    "resource": resource,
                    "subresource": subresource,
                    "verb": verb,
                } } });
                let answer = self.request(Method::POST, REVIEWS, Some(&review)).await;
                if answer.doing("ask for the rights")?["status"]["allowed"] != true {
                    missing.push(format!("{verb} {name}"));
                }
            }
        }
        Ok(missing)
    }
}
