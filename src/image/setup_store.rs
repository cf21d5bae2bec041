//! The setups that exist, and the removal of those that were used least recently.

use std::fs::{self, File};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};

use super::{Images, in_use_lock, turn_lock};
use crate::engine::{ImageListing, KIND_LABEL, Labels, OWNER_LABEL};

pub const REPOSITORY: &str = "ocdock-setup";
pub(super) const KIND: &str = "setup";
/// The setups that differ only in the content of their inputs.
pub(super) const DEFINITION_LABEL: &str = "ocdock.setup.definition";
/// The setups of one recipe or service on one image, whatever their script and variables.
pub(super) const FAMILY_LABEL: &str = "ocdock.setup.family";

/// Enough to switch between a few branches' lockfiles.
const KEPT_PER_DEFINITION: usize = 3;
const KEPT_PER_FAMILY: usize = 8;
const UNUSED_KEPT_FOR: Duration = Duration::from_secs(14 * 24 * 3600);
/// Ends the name of the image that a setup starts from, and of the record that says that there may be one.
const START: &str = "-start";

pub(super) struct SetupListing {
    pub tag: String,
    pub labels: Labels,
    last_used: SystemTime,
}

impl Images {
    /// Those that have `label`, the most recently used first.
    pub(super) async fn setups_with(&self, label: &str) -> Result<Vec<SetupListing>> {
        let images =
            self.engine.images(&[format!("{OWNER_LABEL}={}", self.owner()), label.to_owned()]).await?;
        self.setups_among(&images)
    }

    pub(super) fn mark_setup_used(&self, tag: &str) -> Result<()> {
        let path = self.setup_record(tag)?;
        (File::create(&path).and_then(|record| record.set_modified(SystemTime::now())))
            .with_context(|| format!("cannot write {}", path.display()))
    }

    /// Gives the name for the image that the setup `tag` starts from. The next eviction removes that image,
    /// even if this run is killed.
    pub(super) fn begin_setup(&self, tag: &str) -> Result<String> {
        let start = format!("{tag}{START}");
        self.mark_setup_used(&start).map(|()| start)
    }

    /// The keys of the setups that have been begun since the last eviction.
    pub fn begun_setups(&self) -> Result<Vec<String>> {
        let records =
            fs::read_dir(self.setup_records()?)?.flatten().flat_map(|it| it.file_name().into_string());
        Ok(records.filter_map(|name| name.strip_suffix(START).map(str::to_owned)).collect())
    }

    /// Asks the engine only if a setup has been begun since the last time.
    pub async fn evict_setups(&self) -> Result<()> {
        let mut has_begun = false;
        for key in self.begun_setups()? {
            let tag = format!("{REPOSITORY}:{key}");
            if let Some(_ended) = self.state.try_lock(&turn_lock(&tag))? {
                has_begun = true;
                self.remove_setup(&format!("{tag}{START}")).await?;
            }
        }
        if !has_begun {
            return Ok(());
        }
        let ours = [format!("{OWNER_LABEL}={}", self.owner()), format!("{KIND_LABEL}={KIND}")];
        let images = self.engine.images(&ours).await?;
        for tag in surplus(&self.setups_among(&images)?, SystemTime::now()) {
            if let Some(_unused) = self.state.try_lock(&in_use_lock(tag))? {
                self.remove_setup(tag).await?;
            }
        }
        // `--rebuild` takes the tag from a setup that another run may go on using by its id.
        if self.state.live_runs()?.len() == 1 {
            for image in images.iter().filter(|image| image.tags.is_empty()) {
                self.engine.remove_image(&image.id).await?;
            }
        }
        Ok(())
    }

    async fn remove_setup(&self, tag: &str) -> Result<()> {
        if self.engine.remove_image(tag).await? {
            let _ = fs::remove_file(self.setup_record(tag)?);
        }
        Ok(())
    }

    /// A stage inherits a setup's labels, but not such a tag.
    fn setups_among(&self, images: &[ImageListing]) -> Result<Vec<SetupListing>> {
        let mut setups = Vec::new();
        for image in images {
            for tag in image.tags.iter().filter(|tag| tag.starts_with(REPOSITORY) && !tag.ends_with(START)) {
                let created = SystemTime::UNIX_EPOCH + Duration::from_secs(image.created.max(0) as u64);
                let last_used = fs::metadata(self.setup_record(tag)?).and_then(|it| it.modified());
                let (tag, labels) = (tag.clone(), image.labels.clone());
                setups.push(SetupListing { tag, labels, last_used: last_used.unwrap_or(created) });
            }
        }
        setups.sort_by_key(|setup| std::cmp::Reverse(setup.last_used));
        Ok(setups)
    }

    /// Its time says when the setup was last used.
    fn setup_record(&self, tag: &str) -> Result<PathBuf> {
        Ok(self.setup_records()?.join(tag.rsplit(':').next().unwrap_or(tag)))
    }

    fn setup_records(&self) -> Result<PathBuf> {
        self.state.folder("cache/setups")
    }
}

/// The tags to remove. `setups` has the most recently used first.
fn surplus(setups: &[SetupListing], now: SystemTime) -> Vec<&str> {
    let (mut kept, mut surplus) = (Vec::<&SetupListing>::new(), Vec::new());
    for setup in setups {
        let alike = |labels: &[&str]| {
            let is_alike = |it: &&&SetupListing| {
                labels.iter().all(|label| it.labels.get(*label) == setup.labels.get(*label))
            };
            kept.iter().filter(is_alike).count()
        };
        let has_room = alike(&[FAMILY_LABEL]) < KEPT_PER_FAMILY
            && alike(&[FAMILY_LABEL, DEFINITION_LABEL]) < KEPT_PER_DEFINITION;
        match has_room && setup.last_used + UNUSED_KEPT_FOR >= now {
            true => kept.push(setup),
            false => surplus.push(setup.tag.as_str()),
        }
    }
    surplus
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn old_lockfiles_old_scripts_and_the_long_unused_go() {
        let now = SystemTime::now();
        let setup = |family: &str, definition: usize, number: usize| SetupListing {
            tag: format!("{family} {definition} {number}"),
            labels: [(FAMILY_LABEL.into(), family.into()), (DEFINITION_LABEL.into(), definition.to_string())]
                .into(),
            last_used: now,
        };
        let mut setups = Vec::from_iter((0..=KEPT_PER_DEFINITION).map(|number| setup("a", 0, number)));
        setups.extend((0..=KEPT_PER_FAMILY).map(|definition| setup("b", definition, 0)));
        setups.push(SetupListing { last_used: now - 2 * UNUSED_KEPT_FOR, ..setup("c", 0, 0) });
        assert_eq!(surplus(&setups, now), ["a 0 3", "b 8 0", "c 0 0"]);
    }
}
