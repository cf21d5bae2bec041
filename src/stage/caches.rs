//! Keeps the files' times true for the build tools that keep their output in a `cache` volume.
//!
//! Each volume has a record of the files that it last saw. A file that differs from that record must be
//! dated after the volume's last use, and keeps that date until it changes again.

use std::collections::HashSet;
use std::fs::{self, File};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result};
use tokio::sync::OnceCell;

use super::entry::{self, Content, Entry, Kind};
use super::files::FileTime;
use super::manifest::Manifest;
use super::snapshot::Snapshot;
use crate::engine::Engine;
use crate::event::Sender;
use crate::once::OncePerKey;
use crate::state::{Lock, State};

/// Under the state folder: a record for each volume. Its own time is that of the volume's last use.
pub const CACHE_RECORDS_FOLDER: &str = "volumes";

pub struct Caches {
    engine: Engine,
    state: State,
    events: Sender,
    snapshot: Arc<Snapshot>,
    claims: OncePerKey<String, Arc<CacheClaim>>,
    /// Each claim's record, and the lock that says that it is in use.
    held: Mutex<Vec<(PathBuf, Lock)>>,
    /// By how many seconds the engine's clock is ahead of the host's.
    clock_offset: OnceCell<f64>,
}

#[derive(PartialEq, Eq)]
pub enum CachePlace {
    Engine,
    /// With a hash that names it. Nothing tells whether a volume is there already.
    Elsewhere(String),
}

/// A volume that only runs of the same files use until this run ends.
pub struct CacheClaim {
    pub volume: String,
    /// For each of the snapshot's entries.
    pub(super) times: Vec<FileTime>,
}

impl Caches {
    pub fn new(engine: Engine, state: State, events: Sender, snapshot: Arc<Snapshot>) -> Self {
        let (claims, held, clock_offset) = Default::default();
        Self { engine, state, events, snapshot, claims, held, clock_offset }
    }

    /// Claims `volume`, or a spare one while a run of other files uses that: no time tells apart what two
    /// versions of a file build at once.
    pub async fn claim(&self, volume: &str, place: &CachePlace) -> Result<Arc<CacheClaim>> {
        let first_free = async {
            let (mut name, mut number) = (volume.to_owned(), 1);
            loop {
                if let Some(times) = self.try_claim(&name, place).await? {
                    return Ok(Arc::new(CacheClaim { volume: name, times }));
                }
                if number == 1 {
                    self.events.notice("a run of other files is using a cache, so this run gets a spare one");
                }
                number += 1;
                name = format!("{volume}-{number}");
            }
        };
        self.claims.get(volume.to_owned(), first_free).await
    }

    async fn try_claim(&self, volume: &str, place: &CachePlace) -> Result<Option<Vec<FileTime>>> {
        let (path, _turn) = self.open_record(volume).await?;
        let entries = &self.snapshot.entries;
        let record = Manifest::read(&path);
        let (mut times, has_changed) = match &record {
            Some(record) => compare(record, entries),
            // Nothing tells what this volume has seen.
            None if *place != CachePlace::Engine || self.engine.has_volume(volume).await? => {
                (vec![None; entries.len()], true)
            }
            None => (entries.iter().map(|entry| Some(FileTime::of(entry))).collect(), true),
        };
        let in_use = format!("cache in use {volume}");
        if has_changed && self.state.try_lock(&in_use)?.is_none() {
            return Ok(None);
        }
        let hold = self.state.lock_shared(&in_use).await?;
        if times.contains(&None) {
            let last_use = fs::metadata(&path).and_then(|it| it.modified()).unwrap_or(SystemTime::now());
            let latest =
                record.iter().flat_map(Manifest::entries).map(|(.., it)| FileTime::from(it).required());
            let time = self.time_after(last_use, latest.max().unwrap_or(0)).await?;
            times.iter_mut().for_each(|slot| _ = slot.get_or_insert(time));
        }
        let times: Vec<_> = times.into_iter().flatten().collect();
        if has_changed {
            let dated =
                entries.iter().zip(&times).map(|(it, time)| Entry { stamp: (*time).into(), ..it.clone() });
            Manifest::write(&path, dated).with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.held.lock().expect("no holder panics").push((path, hold));
        Ok(Some(times))
    }

    /// A whole second that has begun since `last_use`, as some tools compare no fractions. It waits for
    /// that second, because a file from the future would be built again by the next run.
    async fn time_after(&self, last_use: SystemTime, latest_given: u64) -> Result<FileTime> {
        let last_use = self.by_engine_clock(last_use).await?;
        let now = self.by_engine_clock(SystemTime::now()).await?;
        let seconds = (now as u64).max(last_use as u64 + 1).max(latest_given + 1);
        tokio::time::sleep(Duration::from_secs_f64((seconds as f64 - now).clamp(0.0, 1.0))).await;
        Ok(FileTime { is_required: true, seconds })
    }

    /// In seconds since 1970.
    pub async fn by_engine_clock(&self, time: SystemTime) -> Result<f64> {
        let seconds = |time: SystemTime| time.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        let measure = async || anyhow::Ok(seconds(self.engine.now().await?) - seconds(SystemTime::now()));
        Ok(seconds(time) + self.clock_offset.get_or_try_init(measure).await?)
    }

    /// Makes `paths` count as changed in the next run, because the volume has seen other content there.
    pub async fn forget(&self, volume: &str, paths: &HashSet<&[u8]>) -> Result<()> {
        let (path, _turn) = self.open_record(volume).await?;
        let Some(record) = Manifest::read(&path) else { return Ok(()) };
        let entries = record.entries().map(|(path, content, stamp)| {
            let hash = if paths.contains(path) { [0xff; 16] } else { content.hash };
            Entry { path: path.into(), content: Content { hash, ..content }, stamp }
        });
        Manifest::write(&path, entries).with_context(|| format!("cannot write {}", path.display()))
    }

    /// Ends the claims. No container may still write to their volumes.
    pub fn release(&self) {
        for (record, _hold) in self.held.lock().expect("no holder panics").drain(..) {
            // Without this time, the next change is still dated by the second in which it is found.
            let _ = File::open(record).and_then(|record| record.set_modified(SystemTime::now()));
        }
    }

    async fn open_record(&self, volume: &str) -> Result<(PathBuf, Lock)> {
        let turn = self.state.lock(&format!("cache record {volume}")).await?;
        Ok((self.state.folder(CACHE_RECORDS_FOLDER)?.join(volume), turn))
    }
}

impl Drop for Caches {
    fn drop(&mut self) {
        self.release();
    }
}

/// The recorded time of each entry that can keep it, and whether anything has changed.
fn compare(record: &Manifest, entries: &[Entry]) -> (Vec<Option<FileTime>>, bool) {
    let mut times = vec![None; entries.len()];
    let (mut came_or_went, mut has_new_target) = (Vec::new(), false);
    let mut recorded = record.entries().peekable();
    for (entry, time) in entries.iter().zip(&mut times) {
        while let Some((path, ..)) = recorded.next_if(|(path, ..)| **path < *entry.path) {
            came_or_went.push(path);
        }
        match recorded.next_if(|(path, ..)| **path == *entry.path) {
            Some((_, content, stamp)) if content == entry.content => *time = Some(stamp.into()),
            Some(_) => {}
            None => came_or_went.push(&entry.path),
        }
        has_new_target |= time.is_none() && entry.content.kind == Kind::Link;
    }
    came_or_went.extend(recorded.map(|(path, ..)| path));
    for path in &came_or_went {
        if let Some(folder) = entry::find(entries, entry::split(path).0) {
            times[folder] = None;
        }
    }
    // Tools read the time of what a link leads to, and through further links that can be any file.
    if has_new_target {
        times.fill(None);
    }
    let has_changed = !came_or_went.is_empty() || times.contains(&None);
    (times, has_changed)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stage::testing::scan;
    use crate::subject::scratch::Scratch;

    #[test]
    fn what_differs_from_the_record_loses_its_time() {
        let outdated_by = |edit: fn(&Scratch) -> &Scratch| {
            let (folder, state) = (Scratch::folder(), Scratch::folder());
            folder.write("dir/a", "1").write("dir/b", "1").write("top", "1").link("link", "dir/a");
            Manifest::write(&state.join("record"), &scan(folder.path(), &[]).entries).unwrap();
            let entries = &scan(edit(&folder).path(), &[]).entries;
            let (times, has_changed) = compare(&Manifest::read(&state.join("record")).unwrap(), entries);
            let outdated = entries.iter().zip(times).filter(|(_, time)| time.is_none());
            has_changed
                .then(|| Vec::from_iter(outdated.map(|(it, _)| it.path.escape_ascii().to_string())).join(" "))
        };
        assert_eq!(outdated_by(|it| it.write("dir/a", "1")), None);
        assert_eq!(outdated_by(|it| it.write("dir/a", "2")).unwrap(), "dir/a");
        assert_eq!(outdated_by(|it| it.write("dir/c", "1")).unwrap(), "dir dir/c");
        assert_eq!(outdated_by(|it| it.remove("dir/b")).unwrap(), "dir");
        assert_eq!(outdated_by(|it| it.remove("top")).unwrap(), "");
        assert_eq!(
            outdated_by(|it| it.remove("link").link("link", "top")).unwrap(),
            "dir dir/a dir/b link top"
        );
    }
}
