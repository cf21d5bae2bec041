//! `--kube`: what it cannot go with, and the way to the cluster and the registry.

use std::collections::BTreeSet;

use anyhow::Result;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::{Results, RunOptions, Session, StartedRun};
use crate::auth::Refresh;
use crate::cluster::{Cluster, Target};
use crate::engine::Engine;
use crate::error::{Unreachable, UsageError, message_and_hint};
use crate::event::Sender;
use crate::plan::Plan;
use crate::state::State;
use crate::worker::Inspect;
use crate::worker::kubernetes::{KubernetesWorker, Registry};

pub fn check(options: &RunOptions) -> Result<(), UsageError> {
    if !options.kube {
        return match options.cluster_flags().into_iter().find(|(_, value)| value.is_some()) {
            Some((flag, _)) => Err(UsageError::new(format!("{flag} has no effect without --kube"))
                .hint("add --kube, or drop the flag")),
            None => Ok(()),
        };
    }
    if options.registry.is_none() {
        let hint = "add --registry HOST/PREFIX; whoever can pull from there can read the source";
        return Err(UsageError::new("--kube needs --registry, from which the nodes pull").hint(hint));
    }
    let conflicts = [
        (
            options.refresh == Some(Refresh::WriteBack),
            "--refresh write-back",
            "a lost pod would take the only valid token along",
        ),
        (!options.host_ports.is_empty(), "--host-port", "pods do not reach this machine"),
        (options.allow_privileged, "--allow-privileged", "a pod is never privileged"),
        (options.watch, "--watch", "each edit would be pushed to the registry"),
    ];
    match conflicts.into_iter().find(|(is_given, ..)| *is_given) {
        Some((_, flag, why)) => Err(UsageError::new(format!("{flag} cannot go with --kube, as {why}"))
            .hint("drop one of the two flags")),
        None => Ok(()),
    }
}

/// Without a claim, pods have no folder in common.
fn check_caches(plan: &Plan) -> Result<(), UsageError> {
    for job in &plan.jobs {
        let mut seen = BTreeSet::new();
        if let Some(name) = job.containers().flat_map(|it| it.cache.keys()).find(|name| !seen.insert(*name)) {
            let message = format!("the containers of {} share the cache `{name}`", job.id);
            return Err(UsageError::new(message).hint("name a claim for it with --kube-cache"));
        }
    }
    Ok(())
}

pub async fn connect(options: &RunOptions, run: &str) -> Result<Cluster> {
    let (context, namespace) = (options.kube_context.as_deref(), options.kube_namespace.as_deref());
    Cluster::connect(Target { context, namespace }, run).await
}

pub fn registry(options: &RunOptions, engine: &Engine, state: &State, events: Sender) -> Registry {
    let prefix = options.registry.as_deref().unwrap_or_default();
    Registry::new(engine.clone(), state.clone(), events, prefix, options.kube_pull_secret.clone())
}

impl Session {
    /// Starts the engine's worker, and under `--kube` the one for which that only builds.
    pub(super) async fn start_workers(
        &self,
        results: Results,
        sender: Sender,
    ) -> Result<(StartedRun, Option<KubernetesWorker>)> {
        let beginning = self.begin()?;
        if !self.options.kube {
            return Ok((self.start_on(results, beginning, sender).await?, None));
        }
        if self.options.kube_cache.is_none() {
            check_caches(&self.plan)?;
        }
        raise_limit_on_open_files();
        let cluster = connect(&self.options, &beginning.live.id).await?;
        let started = async {
            cluster.begin().await.map_err(|error| {
                Unreachable::new(message_and_hint(&error).0)
                    .hint("`ocdock doctor --kube` checks all that a run needs")
            })?;
            self.start_on(results, beginning, sender).await
        };
        let started = match started.await {
            Ok(started) => started,
            Err(error) => {
                cluster.settle().await;
                return Err(error);
            }
        };
        let (builder, context) = (&started.worker, started.worker.context());
        let registry = registry(&self.options, builder.engine(), &context.state, context.events.clone());
        let worker =
            KubernetesWorker::new(builder.clone(), cluster, registry, self.options.kube_cache.clone());
        Ok((started, Some(worker)))
    }
}

/// Each running pod takes two connections and a log, and the usual limit is 1,024.
fn raise_limit_on_open_files() {
    let limit = getrlimit(Resource::Nofile);
    // macOS states no maximum, and may refuse more than this.
    let wanted = limit.maximum.unwrap_or(10_240);
    if limit.current.is_some_and(|current| current < wanted) {
        // If this fails, a job beyond the limit ends with that reason.
        let _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), ..limit });
    }
}
