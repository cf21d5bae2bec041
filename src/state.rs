//! The user's state folder: run folders, caches, and the locks that processes share.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::Write;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};

use crate::digest::{Digest, random_hex};

/// In a live run's folder, a link to a temporary file elsewhere.
const UNFINISHED: &str = "unfinished";

#[derive(Debug, Clone)]
pub struct State {
    root: PathBuf,
}

/// Held until dropped, or until the process ends in any way.
#[derive(Debug)]
pub struct Lock {
    file: File,
    path: PathBuf,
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

    /// Names this state folder on this machine. The engine's caches and containers bear it.
    ///
    /// The host name enters it once, and the result is stored, as a laptop's name changes with its network.
    /// Machines that share a home folder have a file each.
    pub fn owner(&self) -> String {
        let machine = fs::read("/etc/machine-id").unwrap_or_default();
        self.owner_on(&machine, rustix::system::uname().nodename().to_bytes())
    }

    fn owner_on(&self, machine: &[u8], host_name: &[u8]) -> String {
        let root = self.root.as_os_str().as_encoded_bytes();
        // Version 0.1 stored nothing and computed this each time, so its caches are found under it.
        let first = Digest::new("owner 1").add(host_name).add(machine).add(root).finish();
        let stored = || {
            let folder = self.folder("owners")?;
            let path = folder.join(Digest::new("machine 1").add(machine).add(root).finish());
            if !path.exists() {
                let mut file = tempfile::NamedTempFile::new_in(folder)?;
                file.write_all(first.as_bytes())?;
                // Another process may have been first.
                let _ = file.persist_noclobber(&path);
            }
            anyhow::Ok(fs::read_to_string(path)?.trim().to_owned())
        };
        stored().ok().filter(|owner| !owner.is_empty()).unwrap_or(first)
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
        let path = self.lock_path(name)?;
        loop {
            if let Some(lock) = Lock::attempt(&path, File::try_lock_shared)? {
                return Ok(lock);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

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
        let _no_sweeps = self.hold_live_folder()?;
        let folder = self.folder(&format!("live/{id}"))?;
        let lock = Lock::try_exclusive(&folder.join("lock"))?.context("a new run's lock is taken")?;
        Ok(LiveRun { id, folder, _lock: lock })
    }

    pub fn is_live(&self, run: &str) -> bool {
        File::open(self.root.join("live").join(run).join("lock"))
            .is_ok_and(|file| matches!(file.try_lock_shared(), Err(TryLockError::WouldBlock)))
    }

    pub fn live_runs(&self) -> Result<Vec<String>> {
        Ok(self.unended_runs()?.into_iter().filter(|run| self.is_live(run)).collect())
    }

    /// The runs that were killed, and have not been swept since.
    pub fn dead_runs(&self) -> Result<Vec<String>> {
        Ok(self.unended_runs()?.into_iter().filter(|run| !self.is_live(run)).collect())
    }

    /// Removes the private folders and lock files of dead runs, login snapshots and all.
    pub fn sweep(&self) -> Result<()> {
        self.remove_unfinished_files()?;
        let dead = self.dead_runs()?;
        for run in &dead {
            // Another sweep may be at it too.
            let _ = fs::remove_dir_all(self.root.join("live").join(run));
        }
        if !dead.is_empty() {
            for entry in fs::read_dir(self.folder("locks")?)?.flatten() {
                drop(Lock::try_exclusive(&entry.path())?);
            }
        }
        Ok(())
    }

    /// Removes what dead runs named to [`LiveRun::remove_if_killed`].
    pub fn remove_unfinished_files(&self) -> Result<()> {
        for run in self.dead_runs()? {
            // Nearly always there is none, or it was finished.
            let _ =
                fs::read_link(self.root.join("live").join(run).join(UNFINISHED)).and_then(fs::remove_file);
        }
        Ok(())
    }

    fn unended_runs(&self) -> Result<Vec<String>> {
        let _no_births = self.hold_live_folder()?;
        let entries = fs::read_dir(self.folder("live")?)?.flatten();
        Ok(entries.flat_map(|entry| entry.file_name().into_string()).collect())
    }

    /// Held for an instant, so that no sweep sees a run's folder before its lock is taken.
    fn hold_live_folder(&self) -> Result<File> {
        let path = self.folder("live")?;
        let folder = File::open(&path).and_then(|folder| folder.lock().map(|()| folder));
        folder.with_context(|| format!("cannot lock {}", path.display()))
    }
}

impl LiveRun {
    pub fn folder(&self) -> &Path {
        &self.folder
    }

    /// Names the one temporary file that this run is about to write outside its folder.
    pub fn remove_if_killed(&self, file: &Path) -> Result<()> {
        let link = self.folder.join(UNFINISHED);
        let _ = fs::remove_file(&link);
        std::os::unix::fs::symlink(file, &link).with_context(|| format!("cannot create {}", link.display()))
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
        Self::attempt(path, File::try_lock)
    }

    fn attempt(path: &Path, lock: fn(&File) -> Result<(), TryLockError>) -> Result<Option<Self>> {
        let failed = || format!("cannot lock {}", path.display());
        loop {
            let file = File::options().create(true).append(true).open(path).with_context(failed)?;
            match lock(&file) {
                // Its last holder removed it after we had opened it, so it locks nobody out.
                Ok(()) if file.metadata().with_context(failed)?.nlink() == 0 => {}
                Ok(()) => return Ok(Some(Self { file, path: path.to_owned() })),
                Err(TryLockError::WouldBlock) => return Ok(None),
                Err(TryLockError::Error(error)) => return Err(error).with_context(failed),
            }
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Only a sole holder may remove the file.
        if self.file.try_lock().is_ok() && self.file.metadata().is_ok_and(|file| file.nlink() > 0) {
            let _ = fs::remove_file(&self.path);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicBool, Ordering};

    use super::*;

    #[test]
    fn the_owner_is_the_first_releases_and_outlasts_the_host_name_but_not_the_machine() {
        let folder = tempfile::tempdir().unwrap();
        let state = State::at(folder.path().to_owned());
        let root = folder.path().to_str().unwrap();
        let released = Digest::new("owner 1").add("at-home").add("one").add(root).finish();
        assert_eq!(state.owner_on(b"one", b"at-home"), released);
        assert_ne!(state.owner_on(b"two", b"at-home"), released);
        assert_eq!(state.owner_on(b"one", b"at-work"), released);
    }

    #[test]
    fn an_unfinished_file_goes_once_its_run_is_dead() {
        let folder = tempfile::tempdir().unwrap();
        let (state, file) = (State::at(folder.path().join("state")), folder.path().join("half"));
        let live = state.begin_run().unwrap();
        live.remove_if_killed(&file).unwrap();
        fs::write(&file, "").unwrap();
        state.sweep().unwrap();
        assert!(file.exists());
        live._lock.file.unlock().unwrap();
        state.sweep().unwrap();
        assert!(!file.exists());
    }

    #[test]
    fn a_lock_has_one_holder_though_its_file_comes_and_goes() {
        let folder = tempfile::tempdir().unwrap();
        let (state, held) = (State::at(folder.path().to_owned()), AtomicBool::new(false));
        let contend = || {
            for _lock in std::iter::repeat_with(|| state.try_lock("name").unwrap()).flatten().take(100) {
                assert!(!held.swap(true, Ordering::SeqCst));
                std::thread::yield_now();
                held.store(false, Ordering::SeqCst);
            }
        };
        std::thread::scope(|scope| _ = [(); 3].map(|()| scope.spawn(contend)));
        assert_eq!(folder.path().join("locks").read_dir().unwrap().count(), 0);
    }
}
