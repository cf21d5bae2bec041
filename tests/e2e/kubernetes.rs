//! The harness's part for the cluster of `scripts/cluster`. Under that, every test's jobs run as pods.

use std::env;
use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Project, Run, stdout_of, words};

const ADVICE: &str = "this test needs a cluster: run `make test-cluster`";

fn is_there() -> bool {
    env::var_os("OCDOCK_TEST_CLUSTER").is_some()
}

/// It holds the logs of the nodes and the API server, and the registry's files.
pub fn folder() -> PathBuf {
    env::var_os("OCDOCK_TEST_CLUSTER").expect(ADVICE).into()
}

fn registry() -> String {
    env::var("OCDOCK_TEST_REGISTRY").expect(ADVICE)
}

pub fn flags() -> Vec<String> {
    if is_there() { [flags_for("ocdock"), words("--kube-cache cache")].concat() } else { Vec::new() }
}

fn flags_for(name: &str) -> Vec<String> {
    words(&format!(
        "--kube --kube-pull-secret registry --kube-namespace {name} --registry {}/{name}",
        registry()
    ))
}

pub fn variables() -> Vec<(&'static str, String)> {
    if !is_there() {
        return Vec::new();
    }
    let login = json!({ "auths": { registry(): { "username": "tester", "password": "made-up" } } });
    vec![("KUBECONFIG", env::var("KUBECONFIG").unwrap()), ("DOCKER_AUTH_CONFIG", login.to_string())]
}

/// What `scripts/cluster` prints for `args`; it must succeed.
#[track_caller]
pub fn cluster(args: &str) -> String {
    assert!(is_there(), "{ADVICE}");
    stdout_of(Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/cluster")).args(words(args)))
}

/// The names of the objects of those kinds that have `label`. Without a cluster there are none.
#[track_caller]
pub fn labelled(kinds: &str, label: &str) -> Vec<String> {
    let list = || cluster(&format!("kubectl get {kinds} --all-namespaces -l {label} -o name"));
    is_there().then(list).unwrap_or_default().lines().map(String::from).collect()
}

/// A namespace and a prefix in the registry that no other test has.
pub struct Namespace(pub String);

impl Namespace {
    pub fn new() -> Self {
        let unique = tempfile::tempdir().unwrap().path().file_name().unwrap().display().to_string();
        let name = format!("test-{}", unique.trim_start_matches('.').to_lowercase());
        cluster(&format!("namespace {name}"));
        Self(name)
    }

    pub fn project(&self) -> Project {
        let mut project = Project::new();
        project.run_flags = flags_for(&self.0);
        project
    }

    #[track_caller]
    pub fn kubectl(&self, args: &str) -> String {
        cluster(&format!("kubectl --namespace {} {args}", self.0))
    }

    pub fn pods(&self) -> Vec<Value> {
        let list: Value = serde_json::from_str(&self.kubectl("get pods -o json")).unwrap();
        list["items"].as_array().unwrap().clone()
    }

    /// The pod of the job `id`, once that has printed `waiting`.
    #[track_caller]
    pub fn waiting_pod(&self, run: &Run, id: &str) -> Value {
        let log = run.folder().join(format!("logs/{id}.log"));
        run.wait_until("the job waits", |_| {
            std::fs::read_to_string(&log).is_ok_and(|it| it.contains("waiting"))
        });
        self.pods().into_iter().find(|pod| pod["metadata"]["annotations"]["ocdock.purpose"] == id).unwrap()
    }

    /// The requests that ocdock has sent for this namespace, as the audit log has them.
    pub fn requests(&self) -> Vec<Value> {
        let log = std::fs::read_to_string(folder().join("audit.jsonl")).unwrap();
        let own = log.lines().filter(|line| line.contains(&self.0) && line.contains(r#""RequestReceived""#));
        own.map(|line| serde_json::from_str(line).unwrap()).collect()
    }
}

/// A script that passes in every pod of a run but its first, in which it waits.
pub const WAITS_AT_FIRST: &str = r#"case $(hostname) in *-0) echo waiting; sleep 600;; esac"#;

pub fn name_of(pod: &Value) -> &str {
    pod["metadata"]["name"].as_str().unwrap()
}
