//! The logins of one attempt, and their way into its containers.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use secrecy::SecretString;
use tempfile::TempDir;

use super::prepare::Prepared;
use super::verdict::{ended, errored};
use super::{Workshop, loans};
use crate::auth::{Denial, Grant};
use crate::event::{JobResult, Verdict};
use crate::plan::Job;
use crate::state::Lock;

/// Where a container finds the snapshot.
pub const HOST_AUTH: &str = "/host-auth";

pub struct JobLogins {
    /// In the order of [`Job::containers`].
    pub grants: Vec<Grant>,
    /// The host's files whose refresh tokens this attempt alone may spend.
    held: BTreeMap<PathBuf, Lock>,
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
        for note in grants.iter().flat_map(|grant| &grant.notes) {
            workshop.events.notice(note.clone());
        }
        Ok(Self { grants, held: BTreeMap::new() })
    }

    /// The same, once no other job of any run holds one of their refresh tokens.
    pub async fn hold(workshop: &Workshop, job: &Job) -> Result<Self, Box<JobResult>> {
        let mut held = BTreeMap::new();
        loop {
            let logins = Self::grant(workshop, job).await?;
            let lent: BTreeSet<_> =
                logins.grants.iter().flat_map(Grant::loans).map(|loan| &loan.on_host).collect();
            if lent.iter().all(|file| held.contains_key(*file)) {
                return Ok(Self { held, ..logins });
            }
            // One order for all rules out a deadlock. The last holder may rotate a token, so read again.
            held.clear();
            for file in lent {
                held.insert(file.clone(), take_turn(workshop, file).await.map_err(errored)?);
            }
        }
    }

    /// Ends the containers that hold refresh tokens and saves the rotated ones. Returns the new secrets.
    pub async fn give_back(&self, workshop: &Workshop) -> Vec<SecretString> {
        let mut secrets = Vec::new();
        for file in self.held.keys() {
            match workshop.loans().redeem(file).await {
                Ok(rotated) => secrets.extend(rotated),
                Err(error) => workshop.events.notice(format!("{error:#}")),
            }
        }
        secrets
    }

    pub fn names(&self) -> Vec<String> {
        let names: BTreeSet<_> = self.grants.iter().flat_map(|grant| &grant.logins).collect();
        names.into_iter().cloned().collect()
    }

    pub fn limits(&self) -> Vec<(String, usize)> {
        self.grants.iter().flat_map(|grant| grant.limits.clone()).collect()
    }

    pub fn secrets(&self) -> impl Iterator<Item = SecretString> {
        self.grants.iter().flat_map(Grant::secrets)
    }
}

async fn take_turn(workshop: &Workshop, file: &Path) -> Result<Lock> {
    let name = loans::lock_name(file);
    let lock = match workshop.state.try_lock(&name)? {
        Some(lock) => lock,
        None => {
            workshop.events.notice(format!("waiting for another job that holds {}", file.display()));
            workshop.state.lock(&name).await?
        }
    };
    // The last holder may have been killed.
    workshop.loans().redeem(file).await?;
    Ok(lock)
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
        grant.write_snapshot(folder.path())?;
        Ok(Some(Self(folder)))
    }

    pub fn path(&self) -> PathBuf {
        self.0.path().to_owned()
    }
}

/// What a container removes before it ends, so that no login stays on the engine's disk.
/// A file on loan stays, as it may be the only copy of a rotated token.
pub fn files_to_wipe(grant: &Grant, home: &str, uploaded: bool) -> Vec<String> {
    let copies =
        grant.files.iter().filter(|file| file.loan.is_none()).map(|file| format!("{home}/{}", file.path));
    copies.chain(uploaded.then(|| HOST_AUTH.to_owned())).collect()
}

/// A cache outlasts its container, and jobs without the login mount it too.
pub fn keep_out_of_caches(grant: &Grant, prepared: &Prepared) -> Result<()> {
    for file in &grant.files {
        let path = Path::new(&prepared.account.home).join(&file.path);
        if let Some(cache) = prepared.caches.iter().find(|cache| path.starts_with(&cache.target)) {
            bail!(
                "the cache at {} would keep the login file ~/{}; cache a folder beside it",
                cache.target,
                file.path
            );
        }
    }
    Ok(())
}
