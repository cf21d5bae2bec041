//! The user's state folder: run folders, caches, and the locks that processes share.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::digest::{Digest, random_hex};

#[derive(Debug, Clone)]
pub struct State {
    root: PathBuf,
}

/// Held until dropped, or until the process ends in any way.
#[derive(Debug)]
pub struct Lock {
    _file: File,
}

impl State {
    pub fn of_user() -> Result<Self> {
        let base = dirs::state_dir().or_else(dirs::data_local_dir);
        Ok(Self::at(base.context("cannot find a state folder: set HOME or XDG_STATE_HOME")?.join("ocdock")))
    }

    pub fn at(root: PathBuf) -> Self {
        Self { root }
    }

    pub fn runs(&self) -> PathBuf {
        self.root.join("runs")
    }

    /// A folder that only this user can enter, made if need be.
    pub fn folder(&self, name: &str) -> Result<PathBuf> {
        let path = self.root.join(name);
        (DirBuilder::new().recursive(true).mode(0o700).create(&path))
            .with_context(|| format!("cannot create {}", path.display()))?;
        Ok(path)
    }

    /// Names this state folder on this machine: the runs whose liveness its locks can tell.
    pub fn owner(&self) -> String {
        let machine = rustix::system::uname();
        Digest::new("owner 1")
            .add(machine.nodename().to_bytes())
            .add(fs::read("/etc/machine-id").unwrap_or_default())
            .add(self.root.as_os_str().as_encoded_bytes())
            .finish()
    }

    /// Takes the lock `name` unless someone holds it.
    pub fn try_lock(&self, name: &str) -> Result<Option<Lock>> {
        Lock::try_exclusive(&self.lock_path(name)?)
    }

    /// Waits for the lock `name`.
    pub async fn lock(&self, name: &str) -> Result<Lock> {
        loop {
            if let Some(lock) = self.try_lock(name)? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// Holds `name` along with any other sharers, keeping out whoever wants it alone.
    pub async fn lock_shared(&self, name: &str) -> Result<Lock> {
        let file = open_lock_file(&self.lock_path(name)?)?;
        loop {
            match file.try_lock_shared() {
                Ok(()) => return Ok(Lock { _file: file }),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(50)).await,
                Err(TryLockError::Error(error)) => return Err(error).context("cannot lock"),
            }
        }
    }

    /// The empty files stay: removing one would race with whoever opens it next.
    fn lock_path(&self, name: &str) -> Result<PathBuf> {
        Ok(self.folder("locks")?.join(Digest::new("lock").add(name).finish()))
    }
}

/// A run's claim to be alive, and a private folder for what must not outlast it.
pub struct LiveRun {
    pub id: String,
    folder: PathBuf,
    _lock: Lock,
}

impl State {
    pub fn begin_run(&self) -> Result<LiveRun> {
        let id = random_hex(5);
        let folder = self.folder("live")?.join(&id);
        // Locked under a name that sweeps pass over, so that none finds it unlocked.
        let unnamed = self.folder(&format!("live/.{id}"))?;
        let lock = Lock::try_exclusive(&unnamed.join("lock"))?.context("a new run's lock is taken")?;
        fs::rename(&unnamed, &folder).with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(LiveRun { id, folder, _lock: lock })
    }

    pub fn is_live(&self, run: &str) -> bool {
        File::open(self.root.join("live").join(run).join("lock"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn live_runs(&self) -> Result<Vec<String>> {
        let runs =
            fs::read_dir(self.folder("live")?)?.flatten().flat_map(|entry| entry.file_name().into_string());
        Ok(runs.filter(|run| self.is_live(run)).collect())
    }

    /// Removes the private folders of dead runs, login snapshots and all.
    pub fn sweep(&self) -> Result<()> {
        for entry in fs::read_dir(self.folder("live")?)?.flatten() {
            let run = entry.file_name().to_string_lossy().into_owned();
            let age = entry.metadata().and_then(|folder| folder.modified()).map(|time| time.elapsed());
            let being_born = run.starts_with('.') && !matches!(age, Ok(Ok(age)) if age.as_secs() > 60);
            if !being_born && !self.is_live(&run) {
                // Another sweep may be at it too.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        Ok(())
    }
}

impl LiveRun {
    pub fn folder(&self) -> &Path {
        &self.folder
    }
}

impl Drop for LiveRun {
    fn drop(&mut self) {
        // What cannot go now goes with the next sweep.
        let _ = fs::remove_dir_all(&self.folder);
    }
}

impl Lock {
    fn try_exclusive(path: &Path) -> Result<Option<Self>> {
        let file = open_lock_file(path)?;
        match file.try_lock() {
            Ok(()) => Ok(Some(Self { _file: file })),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => {
                Err(error).with_context(|| format!("cannot lock {}", path.display()))
            }
        }
    }
}

fn open_lock_file(path: &Path) -> Result<File> {
    (File::options().create(true).append(true).open(path))
        .with_context(|| format!("cannot open {}", path.display()))
}
