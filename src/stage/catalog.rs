//! The stages that exist: their images on the engine, and their records in the state folder.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use crate::digest::Digest;
use crate::engine::{Engine, ImageListing, KIND_LABEL, Labels, OWNER_LABEL, Owner, RUN_LABEL};
use crate::state::{Lock, State};

pub const REPOSITORY: &str = "ocdock-stage";

const KIND: &str = "stage";
const KEY_LABEL: &str = "ocdock.stage.key";
const FAMILY_LABEL: &str = "ocdock.stage.family";
const PARENT_LABEL: &str = "ocdock.stage.parent";
const IMAGE_LABEL: &str = "ocdock.stage.image";

/// The stages on one image for one user, which can serve each other as bases.
pub struct Family {
    pub id: String,
    pub image: String,
    pub owner: Owner,
}

impl Family {
    pub fn new(state_owner: &str, image: &str, owner: Owner) -> Self {
        let mut id = Digest::new("stage family 1");
        id.add(state_owner).add(image).add(owner.uid.to_le_bytes()).add(owner.gid.to_le_bytes());
        Self { id: id.finish(), image: image.to_owned(), owner }
    }

    /// The tag of the stage that holds these files, whether as a base or a delta.
    pub fn key(&self, tree_digest: &str, git: bool) -> String {
        Digest::new("stage 1").add(&self.id).add(tree_digest).add([u8::from(git)]).finish()
    }
}

#[derive(Debug, Clone)]
pub struct Listed {
    pub key: String,
    pub family: String,
    /// The key of the stage below it. A base has none.
    pub parent: Option<String>,
    pub last_used: SystemTime,
    /// The pack image below it has been evicted, and only stages keep it on the disk.
    pub is_orphan: bool,
}

pub struct Catalog {
    pub engine: Engine,
    pub state: State,
}

impl Catalog {
    pub async fn image_id(&self, key: &str) -> Result<Option<String>> {
        Ok(self.engine.image(&format!("{REPOSITORY}:{key}")).await?.map(|image| image.id))
    }

    /// Each is set, even if blank, since a layer would inherit its parent's.
    pub fn labels(&self, family: &Family, key: &str, parent: Option<&str>) -> Labels {
        let mut labels = self.engine.cache_labels(KIND);
        let own = [
            (KEY_LABEL, key),
            (FAMILY_LABEL, &family.id),
            (PARENT_LABEL, parent.unwrap_or_default()),
            (IMAGE_LABEL, &family.image),
        ];
        labels.extend(own.map(|(name, value)| (name.to_owned(), value.to_owned())));
        labels
    }

    /// This state folder's stages, the most recently used first.
    pub async fn list(&self) -> Result<Vec<Listed>> {
        let images = self.engine.images(&[format!("{OWNER_LABEL}={}", self.engine.identity().owner)]).await?;
        let folder = self.folder()?;
        let is_evicted = |image: &ImageListing| {
            image.tags.is_empty() && image.labels.get(KIND_LABEL).is_some_and(|kind| kind == "image")
        };
        let describe = |image: &ImageListing| {
            // An image that someone built on a stage has its labels, but not its tag.
            let key = image.labels.get(KEY_LABEL)?;
            image.tags.contains(&format!("{REPOSITORY}:{key}")).then_some(())?;
            let below = image.labels.get(IMAGE_LABEL)?;
            let created = SystemTime::UNIX_EPOCH + Duration::from_secs(image.created.max(0) as u64);
            Some(Listed {
                key: key.clone(),
                family: image.labels.get(FAMILY_LABEL)?.clone(),
                parent: image.labels.get(PARENT_LABEL).filter(|parent| !parent.is_empty()).cloned(),
                last_used: fs::metadata(folder.join(key)).and_then(|it| it.modified()).unwrap_or(created),
                is_orphan: images.iter().any(|image| image.id == *below && is_evicted(image)),
            })
        };
        let mut stages: Vec<_> = images.iter().filter_map(describe).collect();
        stages.sort_by_key(|stage| std::cmp::Reverse(stage.last_used));
        Ok(stages)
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

    /// The engine finishes a stopped run's commit, whose tag then goes to the next run's, or the reverse.
    pub async fn remove_untagged(&self) -> Result<()> {
        // Another run may be using one by its id.
        if self.state.live_runs()?.len() > 1 {
            return Ok(());
        }
        let ours =
            [format!("{OWNER_LABEL}={}", self.engine.identity().owner), format!("{KIND_LABEL}={KIND}")];
        for image in self.engine.images(&ours).await? {
            // A job's container that someone has committed names its run.
            if image.tags.is_empty() && image.labels.get(RUN_LABEL).is_none_or(String::is_empty) {
                self.engine.remove_image(&image.id).await?;
            }
        }
        Ok(())
    }

    /// False if it is in use.
    pub async fn remove(&self, key: &str) -> Result<bool> {
        let Some(_alone) = self.state.try_lock(&use_lock(key))? else { return Ok(false) };
        let removed = self.engine.remove_image(&format!("{REPOSITORY}:{key}")).await?;
        if removed {
            let _ = fs::remove_file(self.record(key)?);
        }
        Ok(removed)
    }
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
        let key =
            |state, image, uid, gid, tree, git| Family::new(state, image, Owner { uid, gid }).key(tree, git);
        let keys = [
            key("state", "image", 1, 2, "tree", false),
            key("other", "image", 1, 2, "tree", false),
            key("state", "other", 1, 2, "tree", false),
            key("state", "image", 2, 2, "tree", false),
            key("state", "image", 1, 1, "tree", false),
            key("state", "image", 1, 2, "other", false),
            key("state", "image", 1, 2, "tree", true),
        ];
        assert_eq!(keys.iter().collect::<HashSet<_>>().len(), keys.len());
    }
}
