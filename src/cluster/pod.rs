//! A pod that holds one container. Dropping the handle deletes it.

use std::sync::Arc;

use anyhow::Result;
use http::Method;
use serde_json::{Value, json};
use tokio::sync::watch;
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::policy::GROUP_LABEL;
use super::request::Doing;
use super::watch::PodStatus;
use super::{Cluster, Group, PODS, PodState};
use crate::engine::Owner;

pub(super) const MAIN: &str = "main";
const CLAIM_VOLUME: &str = "claim";
const PURPOSE_ANNOTATION: &str = "ocdock.purpose";
const AS_ROOT_MEMORY: u64 = 32 << 20;
const AS_ROOT_CPUS: f64 = 0.25;
/// How long a pod stays on a node that the cluster has given up on. The default is five minutes.
const SECONDS_ON_LOST_NODE: u64 = 5;

/// Anyone who may read pods sees all of it, so it has no place for a variable.
#[derive(Clone, Default)]
pub struct PodSpec {
    /// Tells a person what it is for.
    pub purpose: String,
    pub image: String,
    /// Such as `linux/amd64`.
    pub platform: String,
    pub pull_secret: Option<String>,
    pub user: Owner,
    pub command: Vec<String>,
    /// Runs as root, in a container of its own that starts first.
    pub as_root: Option<Vec<String>>,
    pub in_memory: Vec<MemoryFolder>,
    pub claim: Option<Claim>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// What the scheduler sets aside for it.
    pub requested_cpus: f64,
    pub group: Option<Arc<Group>>,
    /// It goes to one of these only if there is no other.
    pub nodes_to_avoid: Vec<String>,
}

#[derive(Clone)]
pub struct MemoryFolder {
    pub target: String,
    pub size: Option<u64>,
}

/// A PersistentVolumeClaim.
#[derive(Clone)]
pub struct Claim {
    pub name: String,
    /// A folder in it, and where that is mounted. The node makes one that is missing, as root.
    pub folders: Vec<(String, String)>,
}

pub enum Creation {
    Created(Pod),
    /// With the cluster's words.
    QuotaIsFull(String),
}

pub struct Pod {
    pub(super) cluster: Cluster,
    pub(super) name: String,
    status: watch::Receiver<PodStatus>,
    /// A policy may go only after its pods.
    group: Option<Arc<Group>>,
    /// Present if the pod may exist.
    deletion: Option<TaskTrackerToken>,
}

impl Cluster {
    pub async fn create_pod(&self, spec: PodSpec) -> Result<Creation> {
        let cluster = self.clone();
        self.uninterrupted(async move {
            let name = cluster.unique_name();
            let body = manifest(&spec, cluster.metadata(&name).await?);
            let (status, deletion) = (cluster.0.pods.add(&name), Some(cluster.0.requests.token()));
            let mut pod = Pod { cluster: cluster.clone(), name, status, group: spec.group, deletion };
            match cluster.request(Method::POST, &cluster.path(PODS), Some(&body)).await {
                // The answer to an earlier try was lost.
                Err(failure) if failure.already_exists() => {}
                Err(failure) if failure.status == Some(403) && failure.message.contains("exceeded quota") => {
                    pod.deletion = None;
                    let (_, words) = failure.message.split_once("is forbidden: ").unwrap_or_default();
                    return Ok(Creation::QuotaIsFull(words.to_owned()));
                }
                answer => _ = answer.doing("create a pod")?,
            }
            cluster.0.pods.mark_created(&pod.name);
            Ok(Creation::Created(pod))
        })
        .await
    }
}

impl Pod {
    pub fn cluster(&self) -> &Cluster {
        &self.cluster
    }

    /// The node that it was given to.
    pub fn node(&self) -> Option<String> {
        self.status.borrow().node.clone()
    }

    /// Waits for a state that `wanted` accepts.
    pub async fn until(&self, wanted: impl Fn(&PodState) -> bool + Send) -> PodState {
        let mut status = self.status.clone();
        let seen = status.wait_for(move |seen| wanted(&seen.state)).await;
        seen.expect("it is watched while its handle lives").state.clone()
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.cluster.0.pods.remove(&self.name);
        if self.deletion.is_some() {
            let (cluster, name, group) = (self.cluster.clone(), self.name.clone(), self.group.take());
            self.cluster.0.requests.spawn(async move {
                // If this fails, it goes with the lease.
                let _ = cluster.delete(PODS, &name).await;
                drop(group);
            });
        }
    }
}

/// It meets the `baseline` level of Pod Security. The API server takes `null` for a field that is left out.
fn manifest(spec: &PodSpec, mut metadata: Value) -> Value {
    metadata["annotations"] = json!({ PURPOSE_ANNOTATION: spec.purpose });
    if let Some(group) = &spec.group {
        metadata["labels"][GROUP_LABEL] = json!(group.name);
    }
    let (os, architecture) = spec.platform.split_once('/').unwrap_or_default();
    let tolerations = ["not-ready", "unreachable"].map(|taint| {
        let key = format!("node.kubernetes.io/{taint}");
        json!({ "key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": SECONDS_ON_LOST_NODE })
    });
    let avoided = spec.nodes_to_avoid.iter().map(|node| {
        let other = json!({ "key": "metadata.name", "operator": "NotIn", "values": [node] });
        json!({ "weight": 100, "preference": { "matchFields": [other] } })
    });
    let in_memory = spec.in_memory.iter().enumerate().map(|(number, folder)| {
        json!({ "name": memory_volume(number), "emptyDir": { "medium": "Memory", "sizeLimit": folder.size } })
    });
    let claimed = (spec.claim.iter())
        .map(|claim| json!({ "name": CLAIM_VOLUME, "persistentVolumeClaim": { "claimName": claim.name } }));
    let mut pod = json!({
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 0,
        "automountServiceAccountToken": false,
        "enableServiceLinks": false,
        "imagePullSecrets": spec.pull_secret.as_ref().map(|name| [json!({ "name": name })]),
        "nodeSelector": { "kubernetes.io/os": os, "kubernetes.io/arch": architecture },
        "affinity": { "nodeAffinity": { "preferredDuringSchedulingIgnoredDuringExecution": Vec::from_iter(avoided) } },
        "tolerations": tolerations,
        // As on an engine, any user may listen on port 80. The setting is the pod's own, not the node's.
        "securityContext": { "sysctls": [{ "name": "net.ipv4.ip_unprivileged_port_start", "value": "0" }] },
        "volumes": Vec::from_iter(in_memory.chain(claimed)),
        "containers": containers(spec),
    });
    if spec.group.as_ref().is_some_and(|group| group.is_closed) {
        // A look-up fails at once here, where one that a policy drops would wait for its time limit.
        pod["dnsPolicy"] = json!("None");
        pod["dnsConfig"] = json!({ "nameservers": ["127.0.0.1"] });
    }
    json!({ "metadata": metadata, "spec": pod })
}

fn containers(spec: &PodSpec) -> Vec<Value> {
    let millicores = |cpus: f64| format!("{}m", (cpus * 1000.0).ceil());
    let resources = |memory: Option<u64>, cpus: Option<f64>, requested_cpus: f64| {
        let memory = memory.map(|bytes| ("memory", json!(bytes)));
        let limits = memory.into_iter().chain(cpus.map(|cpus| ("cpu", json!(millicores(cpus)))));
        json!({ "limits": Value::from_iter(limits), "requests": { "cpu": millicores(requested_cpus) } })
    };
    let in_memory = (spec.in_memory.iter().enumerate())
        .map(|(number, folder)| json!({ "name": memory_volume(number), "mountPath": folder.target }));
    let claimed = (spec.claim.iter().flat_map(|claim| &claim.folders))
        .map(|(folder, target)| json!({ "name": CLAIM_VOLUME, "subPath": folder, "mountPath": target }));
    let main = json!({
        "name": MAIN,
        "image": spec.image,
        "command": escaped(&spec.command),
        // The input ends when ocdock does, however that happens: the container's cue to stop.
        "stdin": true,
        "stdinOnce": true,
        "securityContext": { "runAsUser": spec.user.uid, "runAsGroup": spec.user.gid },
        "resources": resources(spec.memory, spec.cpus, spec.requested_cpus),
        "volumeMounts": Vec::from_iter(in_memory.chain(claimed.clone())),
    });
    let as_root = spec.as_root.as_ref().map(|command| {
        json!({
            "name": "as-root",
            "image": spec.image,
            "command": escaped(command),
            "securityContext": { "runAsUser": 0 },
            // A quota refuses a pod unless each of its containers states what the quota counts.
            "resources": resources(spec.memory.and(Some(AS_ROOT_MEMORY)), spec.cpus.and(Some(AS_ROOT_CPUS)), 0.0),
            "volumeMounts": Vec::from_iter(claimed),
        })
    });
    as_root.into_iter().chain([main]).collect()
}

fn memory_volume(number: usize) -> String {
    format!("memory-{number}")
}

/// The kubelet expands `$(NAME)` in a command, and turns `$$` into `$`.
fn escaped(command: &[String]) -> Vec<String> {
    command.iter().map(|word| word.replace('$', "$$")).collect()
}
