//! `--refresh write-back`: which containers hold a refresh token, and getting it back from them.
//!
//! Such a container stays on the engine for as long as a receipt in the state folder names it. Whoever
//! holds the lock of the host's file may recover the token: its job, the next job, or a sweep.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use super::DockerWorker;
use crate::auth::{Grant, Returned, WriteBack};
use crate::engine::{Container, Engine};
use crate::plan::Job;
use crate::report::text;
use crate::state::{Lock, State};
use crate::worker::Stop;
use crate::worker::logins::JobLogins;

/// Tells other users' sweeps, which have no receipt, to leave the container alone.
pub const WRITE_BACK_LABEL: &str = "ocdock.holds-refresh-token";
const FOLDER: &str = "loans";

#[derive(Serialize, Deserialize)]
struct Receipt {
    engine: String,
    container: String,
    home: String,
    /// Stored under the name that format 1 gave it.
    #[serde(rename = "loan")]
    write_back: WriteBack,
}

pub struct WriteBacks<'a> {
    pub engine: &'a Engine,
    pub state: &'a State,
    pub notice: Box<dyn Fn(String) + Send + Sync + 'a>,
}

/// The host's files whose refresh tokens one attempt alone may spend.
pub struct HeldTokens(BTreeMap<PathBuf, Lock>);

impl HeldTokens {
    /// Reads the job's logins once no other job of any run holds one of their refresh tokens.
    pub async fn acquire(worker: &DockerWorker, job: &Job) -> Result<(Self, JobLogins), Stop> {
        let mut held = BTreeMap::new();
        loop {
            let logins = JobLogins::grant(&worker.context, job).await?;
            let files: BTreeSet<_> = logins
                .grants
                .iter()
                .flat_map(Grant::write_backs)
                .map(|write_back| &write_back.on_host)
                .collect();
            if files.iter().all(|file| held.contains_key(*file)) {
                return Ok((Self(held), logins));
            }
            // One order for all rules out a deadlock. The last holder may rotate a token, so read again.
            held.clear();
            for file in files {
                held.insert(file.clone(), worker.write_backs().lock(file).await?);
            }
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Ends the containers that hold the tokens and saves the rotated ones. Returns the new secrets.
    pub async fn write_back(&self, worker: &DockerWorker) -> Vec<SecretString> {
        let mut secrets = Vec::new();
        for file in self.0.keys() {
            match worker.write_backs().recover(file).await {
                Ok(rotated) => secrets.extend(rotated),
                Err(error) => worker.context.events.notice(format!("{error:#}")),
            }
        }
        worker.context.secrets.add(secrets.clone());
        secrets
    }
}

fn lock_name(on_host: &Path) -> String {
    format!("login file {}", on_host.display())
}

impl WriteBacks<'_> {
    async fn lock(&self, file: &Path) -> Result<Lock> {
        let name = lock_name(file);
        let lock = match self.state.try_lock(&name)? {
            Some(lock) => lock,
            None => {
                (self.notice)(format!("waiting for another job that holds {}", file.display()));
                self.state.lock(&name).await?
            }
        };
        // The last holder may have been killed.
        self.recover(file).await?;
        Ok(lock)
    }

    /// To be called before the container starts, with the lock held.
    pub fn record(&self, container: &mut Container, home: &str, write_back: &WriteBack) -> Result<()> {
        let receipt = Receipt {
            engine: self.engine.endpoint().host.clone(),
            container: container.id().to_owned(),
            home: home.to_owned(),
            write_back: write_back.clone(),
        };
        let folder = self.state.folder(FOLDER)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec(&receipt)?)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(format!("{}.json", crate::digest::random_hex(8))))?;
        container.keep();
        Ok(())
    }

    /// Recovers the tokens of a file whose lock the caller holds. Returns the secrets that are new.
    async fn recover(&self, on_host: &Path) -> Result<Vec<SecretString>> {
        let mut secrets = Vec::new();
        for (path, receipt) in
            self.receipts()?.iter().filter(|(_, receipt)| receipt.write_back.on_host == on_host)
        {
            secrets.extend(self.take_back(receipt).await.with_context(|| {
                format!(
                    "container {:.12} may hold the only working login for {} (delete {} to give it up)",
                    receipt.container,
                    on_host.display(),
                    path.display()
                )
            })?);
            fs::remove_file(path)?;
            if !self.holders()?.contains(&receipt.container) {
                self.engine.remove_container(&receipt.container).await?;
            }
        }
        Ok(secrets)
    }

    /// Recovers the tokens that no running job holds.
    pub async fn recover_abandoned(&self) -> Result<()> {
        for (_, Receipt { write_back, .. }) in self.receipts()? {
            if let Some(_lock) = self.state.try_lock(&lock_name(&write_back.on_host))?
                && let Err(error) = self.recover(&write_back.on_host).await
            {
                (self.notice)(format!("{error:#}"));
            }
        }
        Ok(())
    }

    /// The ids of the containers that must stay.
    pub fn holders(&self) -> Result<Vec<String>> {
        Ok(self.receipts()?.into_iter().map(|(_, receipt)| receipt.container).collect())
    }

    async fn take_back(&self, receipt: &Receipt) -> Result<Vec<SecretString>> {
        let Receipt { engine, container, home, write_back } = receipt;
        let file = write_back.on_host.display();
        if !self.engine.leftovers().await?.iter().any(|object| object.id == *container) {
            let quoted = text::command([engine]);
            ensure!(*engine == self.engine.endpoint().host, "run `ocdock clean` with DOCKER_HOST={quoted}");
            (self.notice)(format!(
                "a container that could refresh {file} is gone; you may have to log in again"
            ));
            return Ok(Vec::new());
        }
        let container = self.engine.existing(container);
        container.kill().await?;
        let Some(content) = container.read_file(&format!("{home}/{}", write_back.path)).await? else {
            (self.notice)(format!("a job left no copy of {file}, so the host's stays as it is"));
            return Ok(Vec::new());
        };
        match write_back.take_back(&content, self.state)? {
            Returned::Unchanged => return Ok(Vec::new()),
            Returned::Saved => (self.notice)(format!("saved a job's refreshed login to {file}")),
            Returned::SetAside(message) => (self.notice)(message),
        }
        Ok(write_back.secrets_in(&content))
    }

    fn receipts(&self) -> Result<Vec<(PathBuf, Receipt)>> {
        let paths = fs::read_dir(self.state.folder(FOLDER)?)?.flatten().map(|entry| entry.path());
        // One that cannot be read has just been recovered by another process.
        let read = |path: PathBuf| Some((path.clone(), serde_json::from_slice(&fs::read(path).ok()?).ok()?));
        Ok(paths.filter(|path| path.extension().is_some_and(|end| end == "json")).filter_map(read).collect())
    }
}
