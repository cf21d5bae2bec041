//! The logins of one attempt, and their way into its containers.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use anyhow::{Context, Result};
use secrecy::SecretString;
use tempfile::TempDir;

use super::Workshop;
use super::verdict::{ended, errored};
use crate::auth::{Denial, Grant};
use crate::event::{JobResult, Verdict};
use crate::plan::Job;

/// Where a container finds the snapshot.
pub const HOST_AUTH: &str = "/host-auth";

pub struct JobLogins {
    /// In the order of [`Job::containers`].
    pub grants: Vec<Grant>,
}

impl JobLogins {
    /// Reads the logins as they are now. The error is the job's result.
    pub async fn grant(workshop: &Workshop, job: &Job) -> Result<Self, Box<JobResult>> {
        let mut grants = Vec::new();
        for container in job.containers() {
            if container.auth.is_empty() {
                grants.push(Grant::default());
                continue;
            }
            let (vault, request, runs_for) = (workshop.vault.clone(), container.auth.clone(), job.timeout);
            let granted = tokio::task::spawn_blocking(move || vault.grant(&request, runs_for)).await;
            grants.push(granted.map_err(|panic| errored(panic.into()))?.map_err(|denial| match denial {
                Denial::Skip(reason) => ended(Verdict::Skipped, reason),
                Denial::Error(reason) => ended(Verdict::Error, reason),
            })?);
        }
        Ok(Self { grants })
    }

    pub fn names(&self) -> Vec<String> {
        let names: std::collections::BTreeSet<_> =
            self.grants.iter().flat_map(|grant| &grant.logins).collect();
        names.into_iter().cloned().collect()
    }

    pub fn limits(&self) -> Vec<(String, usize)> {
        self.grants.iter().flat_map(|grant| grant.limits.clone()).collect()
    }

    pub fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.grants.iter().flat_map(Grant::secrets)
    }
}

/// One container's login files on the host, inside the run's private folder. Dropping it removes them.
pub struct Snapshot(TempDir);

impl Snapshot {
    pub fn write(workshop: &Workshop, grant: &Grant) -> Result<Option<Self>> {
        if grant.files.is_empty() {
            return Ok(None);
        }
        let folder = TempDir::with_prefix_in("logins-", workshop.live.folder())
            .context("cannot write a login snapshot")?;
        // Its parent keeps other users out; the container's user can have any uid.
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o755))?;
        grant.write_snapshot(folder.path())?;
        Ok(Some(Self(folder)))
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }
}

/// What a container removes before it ends, so that no login stays on the engine's disk.
pub fn files_to_wipe(grant: &Grant, home: &str, uploaded: bool) -> Vec<String> {
    let copies = grant.files.iter().map(|file| format!("{home}/{}", file.path));
    copies.chain(uploaded.then(|| HOST_AUTH.to_owned())).collect()
}
