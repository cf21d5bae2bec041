//! Finds the cluster as `kubectl` does, and connects to it.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use kube::{Client, Config};

use super::request::{cause_of, request_once};
use super::{Cluster, Connection, text};
use crate::error::{Unreachable, UsageError};

/// What the user chose. The kubeconfig decides the rest.
pub struct Target<'a> {
    pub context: Option<&'a str>,
    pub namespace: Option<&'a str>,
}

pub struct Facts {
    /// Such as `Kubernetes v1.34.3`.
    pub product: String,
    pub server: String,
    pub namespace: String,
}

impl Cluster {
    /// Makes nothing in the cluster. `run` goes into the names and labels of all that is made later.
    pub async fn connect(target: Target<'_>, run: &str) -> Result<Self> {
        let mut config = configuration(target.context).await?;
        // `Cluster::request` retries, and knows when to give up.
        config.default_retry = false;
        config.connect_timeout = Some(Duration::from_secs(10));
        let server = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let namespace = target.namespace.unwrap_or(&config.default_namespace).to_owned();
        let unreachable = |cause: String| {
            Unreachable::new(format!("cannot reach Kubernetes at {server}: {cause}"))
                .hint("see whether `kubectl get pods` works, or choose a cluster with --kube-context")
        };
        // This waits for an exec plugin, which may wait for a person.
        let client = tokio::task::spawn_blocking(|| Client::try_from(config).map_err(|it| cause_of(&it)));
        let client = client.await?.map_err(unreachable)?;
        let version = request_once(&client, Method::GET, "/version", None).await;
        let version = version.map_err(|failure| unreachable(failure.message))?;
        let product = format!("Kubernetes {}", text(&version["gitVersion"]));
        Ok(Self(Arc::new(Connection {
            client,
            facts: Facts { product, server, namespace },
            run: run.to_owned(),
            lease: Default::default(),
            pods: Default::default(),
            lost: Default::default(),
            closed: Default::default(),
            requests: Default::default(),
            names_given: Default::default(),
        })))
    }
}

async fn configuration(context: Option<&str>) -> Result<Config> {
    let Some(kubeconfig) = read_kubeconfig()? else {
        return Config::incluster().map_err(|_| {
            let message = "--kube finds no cluster: there is no kubeconfig, and this is not a pod";
            anyhow!(Unreachable::new(message).hint("set KUBECONFIG, or write ~/.kube/config"))
        });
    };
    let names: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.as_str()).collect();
    if let Some(context) = context.filter(|context| !names.contains(context)) {
        let known = format!("name one of: {}", names.join(", "));
        let error = UsageError::new(format!("the kubeconfig has no context `{context}`"));
        return Err(error.suggest(context, names, known).into());
    }
    let options = KubeConfigOptions { context: context.map(str::to_owned), ..Default::default() };
    Config::from_custom_kubeconfig(kubeconfig, &options).await.map_err(|error| {
        let fix = "mend it, or choose another context with --kube-context";
        Unreachable::new(format!("cannot use the kubeconfig: {error}")).hint(fix).into()
    })
}

/// The files that `KUBECONFIG` lists, merged, or else `~/.kube/config`. One that is missing is left out.
fn read_kubeconfig() -> Result<Option<Kubeconfig>> {
    let paths: Vec<PathBuf> = match std::env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) {
        Some(list) => std::env::split_paths(&list).collect(),
        None => dirs::home_dir().map(|home| home.join(".kube/config")).into_iter().collect(),
    };
    let mut merged = None::<Kubeconfig>;
    for path in paths.iter().filter(|path| path.exists()) {
        let next = Kubeconfig::read_from(path).and_then(|next| merged.take().unwrap_or_default().merge(next));
        merged = Some(next.map_err(|error| {
            // The parser would quote lines, and those may hold a token.
            let cause = match error {
                KubeconfigError::Parse(_) => "it is not a kubeconfig in YAML".to_owned(),
                other => other.to_string(),
            };
            Unreachable::new(format!("cannot read {}: {cause}", path.display()))
                .hint("`kubectl config view` shows the place")
        })?);
    }
    Ok(merged)
}
