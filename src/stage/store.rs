//! The stages that exist: their images on the engine, and their records in the state folder.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use serde_json::json;

use super::stager::StageSpec;
use crate::digest::Digest;
use crate::engine::{Engine, ImageDetails, ImageListing, KIND_LABEL, Labels, OWNER_LABEL, Owner, RUN_LABEL};
use crate::plan::Git;
use crate::state::{Lock, State};

pub const REPOSITORY: &str = "ocdock-stage";

const KIND: &str = "stage";
const KEY_LABEL: &str = "ocdock.stage.key";
const FAMILY_LABEL: &str = "ocdock.stage.family";
const PARENT_LABEL: &str = "ocdock.stage.parent";
const IMAGE_LABEL: &str = "ocdock.stage.image";
/// `yes` if the image below is listed among this state folder's for as long as it exists.
const OWN_IMAGE_LABEL: &str = "ocdock.stage.own-image";

/// The stages of one selection of files on one image for one user, which can serve each other as bases.
pub struct Family {
    pub id: String,
    pub image: String,
    pub owner: Owner,
    pub is_on_setup: bool,
    is_on_own_image: bool,
}

impl Family {
    pub fn new(state_owner: &str, spec: &StageSpec) -> Self {
        let StageSpec { base, owner, git, inputs, setup_inputs, setup_is_stale, caches: _ } = *spec;
        let mut id = Digest::new("stage family 2");
        // The variants of a multi-platform image share its id.
        id.add(state_owner).add(&base.variant_id).add(base.config.diff_ids.concat());
        id.add(owner.uid.to_le_bytes()).add(owner.gid.to_le_bytes());
        id.add(json!([inputs, setup_inputs, setup_is_stale, git == Some(Git::History)]).to_string());
        Self {
            id: id.finish(),
            image: base.id.clone(),
            owner,
            is_on_setup: setup_inputs.is_some(),
            is_on_own_image: base.labels.get(OWNER_LABEL).is_some_and(|owner| owner == state_owner),
        }
    }

    /// The tag of the stage that holds these files, whether as a base or a delta.
    pub fn key(&self, files_digest: &str, git: bool) -> String {
        Digest::new("stage 1").add(&self.id).add(files_digest).add([u8::from(git)]).finish()
    }
}

#[derive(Debug, Clone)]
pub struct StageListing {
    pub key: String,
    pub family: String,
    /// The key of the stage below it. A base has none.
    pub parent: Option<String>,
    pub last_used: SystemTime,
    /// ocdock has removed the image below it, and only stages keep those layers on the disk.
    pub is_orphan: bool,
}

/// This state folder's stages.
pub struct Inventory {
    /// The most recently used first.
    pub stages: Vec<StageListing>,
    /// The ids of those that have lost their tags. The engine finishes a stopped run's load, whose tag then
    /// goes to the next run's, or the reverse.
    pub untagged: Vec<String>,
}

pub struct StageStore {
    pub engine: Engine,
    pub state: State,
}

impl StageStore {
    pub async fn image(&self, key: &str) -> Result<Option<ImageDetails>> {
        self.engine.image(&image_name(key)).await
    }

    /// Each is set, even if blank, since a layer would inherit its parent's.
    pub fn labels(&self, family: &Family, key: &str, parent: Option<&str>) -> Labels {
        let mut labels = self.engine.cache_labels(KIND);
        let own = [
            (KEY_LABEL, key),
            (FAMILY_LABEL, &family.id),
            (PARENT_LABEL, parent.unwrap_or_default()),
            (IMAGE_LABEL, &family.image),
            (OWN_IMAGE_LABEL, if family.is_on_own_image { "yes" } else { "" }),
        ];
        labels.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        labels
    }

    /// Asks the engine, and brings the index up to date.
    pub async fn list(&self) -> Result<Inventory> {
        let images = self.engine.images(&[format!("{OWNER_LABEL}={}", self.engine.identity().owner)]).await?;
        let folder = self.folder()?;
        let is_untagged = |image: &ImageListing, kind: &str| {
            image.tags.is_empty() && image.labels.get(KIND_LABEL).is_some_and(|its_kind| its_kind == kind)
        };
        let describe = |image: &ImageListing| {
            // An image that someone built on a stage has its labels, but not its tag.
            let key = image.labels.get(KEY_LABEL)?;
            image.tags.contains(&image_name(key)).then_some(())?;
            let below = image.labels.get(IMAGE_LABEL)?;
            let created = SystemTime::UNIX_EPOCH + Duration::from_secs(image.created.max(0) as u64);
            Some(StageListing {
                key: key.clone(),
                family: image.labels.get(FAMILY_LABEL)?.clone(),
                parent: image.labels.get(PARENT_LABEL).filter(|parent| !parent.is_empty()).cloned(),
                last_used: fs::metadata(folder.join(key)).and_then(|it| it.modified()).unwrap_or(created),
                is_orphan: match images.iter().find(|image| image.id == *below) {
                    Some(below) => is_untagged(below, "image") || is_untagged(below, "setup"),
                    None => image.labels.get(OWN_IMAGE_LABEL).is_some_and(|own| own == "yes"),
                },
            })
        };
        let mut stages: Vec<_> = images.iter().filter_map(describe).collect();
        stages.sort_by_key(|stage| std::cmp::Reverse(stage.last_used));
        for stale in self.indexed()?.iter().filter(|known| !stages.iter().any(|it| it.key == known.key)) {
            let _ = fs::remove_file(self.index()?.join(&stale.key));
        }
        for stage in &stages {
            self.add_to_index(&stage.key, &stage.family, stage.parent.as_deref())?;
        }
        // A job's container that someone has committed names its run.
        let untagged = (images.iter()).filter(|image| {
            is_untagged(image, KIND) && image.labels.get(RUN_LABEL).is_none_or(String::is_empty)
        });
        Ok(Inventory { stages, untagged: untagged.map(|image| image.id.clone()).collect() })
    }

    /// The stages that the engine had when it was last asked or told, the most recently used first. An edit
    /// goes by this, because a listing makes the containerd store read every image that it has.
    pub fn indexed(&self) -> Result<Vec<StageListing>> {
        let records = self.folder()?;
        let read = |file: fs::DirEntry| {
            let (family, parent) = serde_json::from_slice(&fs::read(file.path()).ok()?).ok()?;
            let key = file.file_name().into_string().ok()?;
            let last_used = fs::metadata(records.join(&key)).or(file.metadata()).ok()?.modified().ok()?;
            Some(StageListing { key, family, parent, last_used, is_orphan: false })
        };
        let mut stages: Vec<_> = fs::read_dir(self.index()?)?.flatten().filter_map(read).collect();
        stages.sort_by_key(|stage| std::cmp::Reverse(stage.last_used));
        Ok(stages)
    }

    /// Whether the engine may have a stage that can carry a delta, and that the index does not show.
    pub fn has_unindexed_manifest(&self) -> Result<bool> {
        let index = self.index()?;
        Ok(fs::read_dir(self.folder()?)?.flatten().any(|record| {
            record.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
                && !index.join(record.file_name()).exists()
        }))
    }

    pub fn add_to_index(&self, key: &str, family: &str, parent: Option<&str>) -> Result<()> {
        let (path, entry) = (self.index()?.join(key), json!([family, parent]).to_string());
        if fs::read_to_string(&path).is_ok_and(|known| known == entry) {
            return Ok(());
        }
        fs::write(&path, entry).with_context(|| format!("cannot write {}", path.display()))
    }

    fn index(&self) -> Result<PathBuf> {
        let engine = Digest::new("stage index 1").add(&self.engine.endpoint().host).finish();
        self.state.folder(&format!("cache/stages/{engine}"))
    }

    pub fn folder(&self) -> Result<PathBuf> {
        self.state.folder("stages")
    }

    /// Its time says when the stage was last used. That of a base or a heavy delta holds its manifest.
    pub fn record(&self, key: &str) -> Result<PathBuf> {
        Ok(self.folder()?.join(key))
    }

    pub fn mark_used(&self, key: &str) -> Result<()> {
        let path = self.record(key)?;
        (File::options().create(true).append(true).open(&path))
            .and_then(|record| record.set_modified(SystemTime::now()))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Keeps the stage from eviction, by any process.
    pub async fn hold(&self, key: &str) -> Result<Lock> {
        self.state.lock_shared(&use_lock(key)).await
    }

    /// False if it is in use.
    pub async fn remove(&self, key: &str) -> Result<bool> {
        let Some(_alone) = self.state.try_lock(&use_lock(key))? else { return Ok(false) };
        let removed = self.engine.remove_image(&image_name(key)).await?;
        if removed {
            let _ = fs::remove_file(self.record(key)?);
            let _ = fs::remove_file(self.index()?.join(key));
        }
        Ok(removed)
    }
}

pub fn image_name(key: &str) -> String {
    format!("{REPOSITORY}:{key}")
}

fn use_lock(key: &str) -> String {
    format!("stage in use {key}")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn each_input_changes_the_key() {
        let image = |id: &str, layer: &str| {
            let mut image = ImageDetails { variant_id: id.to_owned(), ..ImageDetails::default() };
            image.config.diff_ids.push(layer.to_owned());
            image
        };
        let (base, owner, globs) = (&image("image", "amd64"), Owner { uid: 1, gid: 2 }, ["src".to_owned()]);
        let spec = StageSpec {
            base,
            owner,
            git: None,
            inputs: None,
            setup_inputs: None,
            setup_is_stale: false,
            caches: &[],
        };
        let key_of = |spec| Family::new("state", &spec).key("tree", false);
        let (other, variant) = (image("other", "amd64"), image("image", "arm64"));
        let keys = [
            key_of(spec),
            key_of(StageSpec { base: &other, ..spec }),
            key_of(StageSpec { base: &variant, ..spec }),
            key_of(StageSpec { owner: Owner { uid: 2, gid: 2 }, ..spec }),
            key_of(StageSpec { owner: Owner { uid: 1, gid: 1 }, ..spec }),
            key_of(StageSpec { git: Some(Git::History), ..spec }),
            key_of(StageSpec { inputs: Some(&globs), ..spec }),
            key_of(StageSpec { setup_inputs: Some(&globs), ..spec }),
            key_of(StageSpec { setup_is_stale: true, ..spec }),
            Family::new("other", &spec).key("tree", false),
            Family::new("state", &spec).key("other", false),
            Family::new("state", &spec).key("tree", true),
        ];
        assert_eq!(keys.iter().collect::<HashSet<_>>().len(), keys.len());
    }
}
