//! `--refresh write-back`: which containers hold a refresh token, and getting it back from them.
//!
//! Such a container stays on the engine for as long as a receipt in the state folder names it. Whoever
//! holds the lock of the host's file may redeem the receipt: its job, the next job, or a sweep.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};

use crate::auth::{Loan, Returned};
use crate::engine::{Container, Engine};
use crate::state::State;

/// Tells other users' sweeps, which have no receipt, to leave the container alone.
pub const LOAN_LABEL: &str = "ocdock.holds-refresh-token";
const FOLDER: &str = "loans";

#[derive(Serialize, Deserialize)]
struct Receipt {
    engine: String,
    container: String,
    home: String,
    loan: Loan,
}

pub struct Loans<'a> {
    pub engine: &'a Engine,
    pub state: &'a State,
    pub notice: Box<dyn Fn(String) + Send + Sync + 'a>,
}

pub fn lock_name(on_host: &Path) -> String {
    format!("login file {}", on_host.display())
}

impl Loans<'_> {
    /// To be called before the container starts, with the lock held.
    pub fn record(&self, container: &mut Container, home: &str, loan: &Loan) -> Result<()> {
        let receipt = Receipt {
            engine: self.engine.endpoint().host.clone(),
            container: container.id().to_owned(),
            home: home.to_owned(),
            loan: loan.clone(),
        };
        let folder = self.state.folder(FOLDER)?;
        let mut file = tempfile::NamedTempFile::new_in(&folder)?;
        file.write_all(&serde_json::to_vec(&receipt)?)?;
        file.as_file().sync_all()?;
        file.persist(folder.join(format!("{}.json", crate::digest::random_hex(8))))?;
        container.keep();
        Ok(())
    }

    /// Redeems the receipts for a file whose lock the caller holds. Returns the secrets that are new.
    pub async fn redeem(&self, on_host: &Path) -> Result<Vec<SecretString>> {
        let mut secrets = Vec::new();
        for (path, receipt) in self.receipts()?.iter().filter(|(_, receipt)| receipt.loan.on_host == on_host)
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
            if !self.borrowers()?.contains(&receipt.container) {
                self.engine.remove_container(&receipt.container).await?;
            }
        }
        Ok(secrets)
    }

    /// Redeems the receipts that no running job holds.
    pub async fn redeem_abandoned(&self) -> Result<()> {
        for (_, Receipt { loan, .. }) in self.receipts()? {
            if let Some(_lock) = self.state.try_lock(&lock_name(&loan.on_host))?
                && let Err(error) = self.redeem(&loan.on_host).await
            {
                (self.notice)(format!("{error:#}"));
            }
        }
        Ok(())
    }

    /// The ids of the containers that must stay.
    pub fn borrowers(&self) -> Result<Vec<String>> {
        Ok(self.receipts()?.into_iter().map(|(_, receipt)| receipt.container).collect())
    }

    async fn take_back(&self, receipt: &Receipt) -> Result<Vec<SecretString>> {
        let Receipt { engine, container, home, loan } = receipt;
        let file = loan.on_host.display();
        if !self.engine.leftovers().await?.iter().any(|object| object.id == *container) {
            ensure!(*engine == self.engine.endpoint().host, "run `ocdock clean` with DOCKER_HOST={engine}");
            (self.notice)(format!(
                "a container that could refresh {file} is gone; you may have to log in again"
            ));
            return Ok(Vec::new());
        }
        let container = self.engine.existing(container);
        container.kill().await?;
        let Some(content) = container.read_file(&format!("{home}/{}", loan.path)).await? else {
            (self.notice)(format!("a job left no copy of {file}, so the host's stays as it is"));
            return Ok(Vec::new());
        };
        match loan.take_back(&content, self.state)? {
            Returned::Unchanged => return Ok(Vec::new()),
            Returned::Saved => (self.notice)(format!("saved a job's refreshed login to {file}")),
            Returned::SetAside(message) => (self.notice)(message),
        }
        Ok(loan.secrets_in(&content))
    }

    fn receipts(&self) -> Result<Vec<(PathBuf, Receipt)>> {
        let paths = fs::read_dir(self.state.folder(FOLDER)?)?.flatten().map(|entry| entry.path());
        // One that cannot be read has just been redeemed by another process.
        let read = |path: PathBuf| Some((path.clone(), serde_json::from_slice(&fs::read(path).ok()?).ok()?));
        Ok(paths.filter(|path| path.extension().is_some_and(|end| end == "json")).filter_map(read).collect())
    }
}
