//! The passes that can be reused, with their artifacts and logs. They are a cache, which `clean` empties.

use std::cmp::Reverse;
use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Key;
use crate::digest::Digest;
use crate::event::{JobResult, without_repeat};
use crate::stage::Snapshot;
use crate::state::State;

/// For each job, so that going back to an earlier state of the files finds its pass.
const KEPT: usize = 4;
const KEPT_UNUSED_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const RECORD: &str = "pass.json";

#[derive(Clone, Serialize, Deserialize)]
pub struct Pass {
    pub run: String,
    pub key: Key,
    /// The digest of all the checkout's files at the time.
    pub staged: Option<String>,
    /// What its needs handed over.
    pub received: Vec<SavedFile>,
    pub artifacts: Vec<SavedFile>,
    pub result: JobResult,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SavedFile {
    /// Relative to the run's folder.
    path: String,
    mode: u32,
    hash: String,
}

impl SavedFile {
    /// The artifacts of `results` as they are in `folder` now, in an order that the jobs' timing does not change.
    pub fn artifacts_of(results: &[JobResult], folder: &Path) -> Result<Vec<Self>> {
        let mut saved = Vec::new();
        for path in results.iter().flat_map(|result| &result.artifacts) {
            let file = File::open(folder.join(path))?;
            let hash = blake3::Hasher::new().update_reader(&file)?.finalize().to_string();
            saved.push(Self { path: path.clone(), mode: file.metadata()?.mode() & 0o777, hash });
        }
        saved.sort();
        Ok(saved)
    }
}

#[derive(Clone)]
pub struct Passes {
    folder: PathBuf,
}

impl Passes {
    pub fn open(state: &State, trust_domain: &str) -> Result<Self> {
        Ok(Self { folder: state.folder(&format!("cache/passes/{trust_domain}"))? })
    }

    pub fn find(&self, job: &str, key: &Key) -> Option<Pass> {
        read(&self.folder_of(job, key))
    }

    /// The pass that was last made or reused.
    pub fn latest(&self, job: &str) -> Option<Pass> {
        newest_first(&self.folder_of_job(job)).iter().find_map(|folder| read(folder))
    }

    /// `from` is the folder of the pass's run.
    pub fn add(&self, job: &str, pass: &Pass, from: &Path) -> Result<()> {
        let of_job = self.folder_of_job(job);
        fs::create_dir_all(&of_job)?;
        let new = TempDir::new_in(&of_job)?;
        for (number, path) in files(&pass.result).enumerate() {
            let (from, to) = (from.join(path), new.path().join(number.to_string()));
            // A link costs no space. If the user edits the run's file later, its hash gives that away.
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop))?;
        }
        fs::write(new.path().join(RECORD), serde_json::to_vec(pass)?)?;
        self.remove(job, &pass.key)?;
        fs::rename(new.path(), self.folder_of(job, &pass.key))?;
        newest_first(&of_job).iter().skip(KEPT).for_each(|old| _ = fs::remove_dir_all(old));
        Ok(())
    }

    pub fn remove(&self, job: &str, key: &Key) -> Result<()> {
        match fs::remove_dir_all(self.folder_of(job, key)) {
            Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(error.into()),
            _ => Ok(()),
        }
    }

    /// Copies the pass's files into the run's folder `to`, all or none of them.
    pub fn restore(&self, job: &str, pass: &Pass, to: &Path) -> Result<()> {
        let folder = self.folder_of(job, &pass.key);
        let copy = || {
            for (number, path) in files(&pass.result).enumerate() {
                fs::create_dir_all(to.join(path).parent().unwrap_or(to))?;
                fs::copy(folder.join(number.to_string()), to.join(path))?;
            }
            let restored = SavedFile::artifacts_of(std::slice::from_ref(&pass.result), to)?;
            ensure!(restored == pass.artifacts, "an artifact has changed since it was saved");
            touch(&folder)?;
            touch(&self.folder_of_job(job))
        };
        copy().inspect_err(|_| files(&pass.result).for_each(|path| _ = fs::remove_file(to.join(path))))
    }

    /// Keeps the names and hashes of the files, so that `plan` can say which have changed since.
    pub fn add_file_list(&self, snapshot: &Snapshot) -> Result<()> {
        let lists = self.folder.join("files");
        fs::create_dir_all(&lists)?;
        let path = lists.join(snapshot.digest());
        touch(&path).or_else(|_| snapshot.save_list(&path))?;
        newest_first(&lists).iter().skip(KEPT).for_each(|old| _ = fs::remove_file(old));
        Ok(())
    }

    /// The files at the time of `pass`, as far as they are known. `now` is the same checkout's.
    pub fn files_of(&self, pass: &Pass, now: &Snapshot) -> Option<Snapshot> {
        now.earlier(&self.folder.join("files").join(pass.staged.as_ref()?))
    }

    /// Removes the passes of jobs and checkouts that are no longer run.
    pub fn evict(&self) {
        let domains = self.folder.parent().map(newest_first).unwrap_or_default();
        for of_job in domains.iter().flat_map(|domain| newest_first(domain)) {
            if modified(&of_job).and_then(|it| it.elapsed().ok()).is_some_and(|age| age > KEPT_UNUSED_FOR) {
                let _ = fs::remove_dir_all(of_job);
            }
        }
    }

    fn folder_of_job(&self, job: &str) -> PathBuf {
        self.folder.join(Digest::new("job").add(without_repeat(job)).finish())
    }

    fn folder_of(&self, job: &str, key: &Key) -> PathBuf {
        self.folder_of_job(job).join(key.digest())
    }
}

fn files(result: &JobResult) -> impl Iterator<Item = &String> {
    result.artifacts.iter().chain(&result.log).chain(&result.service_logs)
}

fn read(folder: &Path) -> Option<Pass> {
    serde_json::from_slice(&fs::read(folder.join(RECORD)).ok()?).ok()
}

fn touch(path: &Path) -> Result<()> {
    Ok(File::open(path)?.set_modified(SystemTime::now())?)
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|it| it.modified()).ok()
}

fn newest_first(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> =
        fs::read_dir(folder).into_iter().flatten().flatten().map(|it| it.path()).collect();
    paths.sort_by_cached_key(|path| Reverse(modified(path)));
    paths
}
