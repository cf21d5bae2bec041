//! The logins of one attempt, and their way into its containers.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use secrecy::ExposeSecret;
use tempfile::TempDir;

use super::{RunContext, Stop, localhost};
use crate::auth::{Denial, Grant};
use crate::error::JobError;
use crate::plan::{Action, Job};

/// Where a container finds the snapshot.
pub const HOST_AUTH: &str = "/host-auth";

pub struct JobLogins {
    /// In the order of [`Job::containers`].
    pub grants: Vec<Grant>,
}

impl JobLogins {
    /// Reads the logins as they are now, and adds their secrets to the run's.
    pub async fn grant(context: &RunContext, job: &Job) -> Result<Self, Stop> {
        let mut grants = Vec::new();
        for container in job.containers() {
            if container.auth.is_empty() {
                grants.push(Grant::default());
                continue;
            }
            let (vault, request, runs_for) = (context.vault.clone(), container.auth.clone(), job.timeout);
            let granted = tokio::task::spawn_blocking(move || vault.grant(&request, runs_for)).await;
            grants.push(granted.map_err(anyhow::Error::from)?.map_err(|denial| match denial {
                Denial::Skip(reason) => Stop::Skip(reason),
                Denial::Error(reason) => Stop::Error(JobError { reason, ..Default::default() }),
            })?);
        }
        context.secrets.add(grants.iter().flat_map(Grant::secrets));
        for note in grants.iter().flat_map(|grant| &grant.notes) {
            context.events.notice(note.clone());
        }
        for (name, value) in grants.iter().flat_map(|grant| &grant.env).filter(|_| !context.mock) {
            if let Some(advice) = localhost::advice(name, value.expose_secret(), &context.host_ports) {
                context.events.notice(advice);
            }
        }
        Ok(Self { grants })
    }

    /// A secret counts too if it comes as a variable or an argument.
    pub fn are_real(&self, context: &RunContext, job: &Job) -> bool {
        let is_granted =
            !context.mock && self.grants.iter().any(|it| !it.files.is_empty() || !it.env.is_empty());
        is_granted || given_values(job).any(|text| context.secrets.are_in(text))
    }

    pub fn names(&self) -> Vec<String> {
        let names: BTreeSet<_> = self.grants.iter().flat_map(|grant| &grant.logins).collect();
        names.into_iter().cloned().collect()
    }

    pub fn limits(&self) -> Vec<(String, usize)> {
        self.grants.iter().flat_map(|grant| grant.limits.clone()).collect()
    }
}

/// The texts into which a host's variable can be filled.
fn given_values(job: &Job) -> impl Iterator<Item = &String> {
    let of_containers = job.containers().flat_map(|container| {
        let words = match &container.action {
            Action::Command(words) | Action::Args(words) => words.as_slice(),
            Action::Script(_) | Action::ImageDefault => &[],
        };
        container.env.values().chain(words)
    });
    of_containers.chain(&job.args)
}

/// One container's login files on the host, inside the run's private folder. Dropping it removes them.
pub struct LoginFolder(TempDir);

impl LoginFolder {
    pub fn write(context: &RunContext, grant: &Grant) -> Result<Option<Self>> {
        if grant.files.is_empty() {
            return Ok(None);
        }
        let folder = TempDir::with_prefix_in("logins-", context.live.folder())
            .context("cannot write a login snapshot")?;
        grant.write_snapshot(folder.path())?;
        Ok(Some(Self(folder)))
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }
}

/// What a container removes before it ends, so that no login stays on the engine's disk.
/// A file that is to be written back stays, as it may be the only copy of a rotated token.
pub fn files_to_wipe(grant: &Grant, home: &str, uploaded: bool) -> Vec<String> {
    let copies = grant
        .files
        .iter()
        .filter(|file| file.write_back.is_none())
        .map(|file| format!("{home}/{}", file.path));
    copies.chain(uploaded.then(|| HOST_AUTH.to_owned())).collect()
}

/// A cache outlives its container, and jobs without the login mount it too.
pub fn keep_out_of_caches(grant: &Grant, home: &str, caches: &[&str]) -> Result<()> {
    for file in &grant.files {
        let path = Path::new(home).join(&file.path);
        if let Some(cache) = caches.iter().find(|cache| path.starts_with(cache)) {
            bail!("the cache at {cache} would keep the login file ~/{}; cache a folder beside it", file.path);
        }
    }
    Ok(())
}
