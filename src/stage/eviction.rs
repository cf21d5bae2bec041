//! Bounds the disk space that stages take, by removing those that were used least recently.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::store::{Inventory, StageListing, StageStore};
use super::upload::DESCRIPTORS_FOLDER;

const FAMILIES_KEPT: usize = 32;
/// In each family: enough for a few checkouts that are in use side by side.
pub const BASES_KEPT: usize = 4;
const DELTAS_KEPT: usize = 6;
/// A base, a heavy delta, a light one, and a repository.
const TALLEST_STACK: usize = 4;
const UNUSED_KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
/// No upload takes this long, so a temporary file of that age is a killed run's.
const TEMPORARY_KEPT_FOR: Duration = Duration::from_secs(3600);

/// Under the state folder: a file `RUN.KEY` for each load after which the engine has to be asked.
const REQUESTS_FOLDER: &str = "cache/sweeps";

/// Makes the next eviction ask the engine, even if this run is killed, unless the file given is removed.
pub fn request_sweep(store: &StageStore, key: &str) -> Result<PathBuf> {
    let path = store.state.folder(REQUESTS_FOLDER)?.join(format!("{}.{key}", store.engine.identity().run));
    fs::write(&path, "").with_context(|| format!("cannot write {}", path.display()))?;
    Ok(path)
}

pub async fn evict(store: &StageStore) -> Result<()> {
    let is_due = |request: &PathBuf| {
        let run = request.file_stem().unwrap_or_default().to_string_lossy();
        run == store.engine.identity().run || !store.state.is_live(&run)
    };
    let requests = fs::read_dir(store.state.folder(REQUESTS_FOLDER)?)?.flatten();
    let requests: Vec<_> = requests.map(|file| file.path()).filter(is_due).collect();
    if requests.is_empty() {
        return trim(store, store.indexed()?).await.map(drop);
    }
    sweep(store).await?;
    requests.iter().for_each(|request| _ = fs::remove_file(request));
    Ok(())
}

/// Removes the stages that are too many or too old, and gives the others.
async fn trim(store: &StageStore, mut stages: Vec<StageListing>) -> Result<Vec<StageListing>> {
    for key in surplus(&stages, SystemTime::now()) {
        let is_needed = stages.iter().any(|stage| stage.parent.as_ref() == Some(&key));
        if !is_needed && store.remove(&key).await? {
            stages.retain(|stage| stage.key != key);
        }
    }
    Ok(stages)
}

/// Also finds what only the engine knows of: orphans, and stages without a tag.
async fn sweep(store: &StageStore) -> Result<()> {
    let Inventory { stages, untagged } = store.list().await?;
    // Another run may be putting a layer on one.
    if store.state.live_runs()?.len() <= 1 {
        for id in untagged {
            store.engine.remove_image(&id).await?;
        }
    }
    let (stages, now) = (trim(store, stages).await?, SystemTime::now());
    // A record without an image here may be of another engine's, so only age tells that it is dead.
    for file in
        fs::read_dir(store.folder()?)?.chain(fs::read_dir(store.state.folder(DESCRIPTORS_FOLDER)?)?).flatten()
    {
        let is_temporary = file.file_name().as_encoded_bytes().starts_with(b".");
        let kept_for = if is_temporary { TEMPORARY_KEPT_FOR } else { UNUSED_KEPT_FOR };
        if file.metadata().and_then(|it| it.modified()).is_ok_and(|time| time + kept_for < now)
            && !stages.iter().any(|stage| *stage.key == file.file_name())
        {
            let _ = fs::remove_file(file.path()).or_else(|_| fs::remove_dir_all(file.path()));
        }
    }
    Ok(())
}

/// The keys to remove, each before the stage below it. `stages` has the most recently used first.
fn surplus(stages: &[StageListing], now: SystemTime) -> Vec<String> {
    let by_key: HashMap<_, _> = stages.iter().map(|stage| (&stage.key, stage)).collect();
    // A stage, and then those below it: using one uses them all.
    let stack = |stage| {
        std::iter::successors(Some(stage), |stage: &&StageListing| {
            by_key.get(stage.parent.as_ref()?).copied()
        })
        .take(TALLEST_STACK)
    };
    let mut kept: HashMap<&String, Vec<&StageListing>> = HashMap::new();
    for stage in stages {
        let is_wanted = !stage.is_orphan && stage.last_used + UNUSED_KEPT_FOR >= now;
        if !is_wanted || (kept.len() == FAMILIES_KEPT && !kept.contains_key(&stage.family)) {
            continue;
        }
        let family = kept.entry(&stage.family).or_default();
        let mut wider = family.clone();
        wider.extend(stack(stage).filter(|layer| !family.iter().any(|kept| kept.key == layer.key)));
        let bases = wider.iter().filter(|layer| layer.parent.is_none()).count();
        if bases <= BASES_KEPT && wider.len() - bases <= DELTAS_KEPT {
            *family = wider;
        }
    }
    let mut surplus: Vec<_> =
        stages.iter().filter(|stage| !kept.values().flatten().any(|kept| kept.key == stage.key)).collect();
    surplus.sort_by_key(|stage| std::cmp::Reverse(stack(stage).count()));
    surplus.into_iter().map(|stage| stage.key.clone()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: SystemTime = SystemTime::UNIX_EPOCH;

    fn stage(family: impl ToString, key: impl ToString, parent: Option<&str>) -> StageListing {
        let (key, family, parent) = (key.to_string(), family.to_string(), parent.map(str::to_owned));
        StageListing { key, family, parent, last_used: NOW, is_orphan: false }
    }

    #[test]
    fn the_oldest_deltas_go_and_their_base_stays() {
        let mut stages: Vec<_> = (0..DELTAS_KEPT + 2).map(|key| stage("f", key, Some("base"))).collect();
        stages.push(StageListing { last_used: NOW - 2 * UNUSED_KEPT_FOR, ..stage("f", "base", None) });
        assert_eq!(surplus(&stages, NOW), [DELTAS_KEPT.to_string(), (DELTAS_KEPT + 1).to_string()]);
    }

    #[test]
    fn an_old_base_goes_after_the_layers_on_it() {
        let mut stages: Vec<_> = (0..BASES_KEPT).map(|key| stage("f", key, None)).collect();
        stages.extend([
            stage("f", "old", None),
            stage("f", "heavy", Some("old")),
            stage("f", "light", Some("heavy")),
            stage("f", "git", Some("light")),
        ]);
        assert_eq!(surplus(&stages, NOW), ["git", "light", "heavy", "old"]);
    }

    #[test]
    fn only_the_latest_families_stay() {
        let stages: Vec<_> = (0..=FAMILIES_KEPT).map(|key| stage(key, key, None)).collect();
        assert_eq!(surplus(&stages, NOW), [FAMILIES_KEPT.to_string()]);
    }

    #[test]
    fn orphans_and_the_long_unused_go_even_when_there_is_room() {
        let stages = [
            stage("a", "fresh", None),
            StageListing { is_orphan: true, ..stage("b", "orphan", None) },
            StageListing { last_used: NOW - 2 * UNUSED_KEPT_FOR, ..stage("c", "unused", None) },
        ];
        assert_eq!(surplus(&stages, NOW), ["orphan", "unused"]);
    }
}
