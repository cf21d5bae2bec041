//! Keeps the engine's disk from filling with the images of past edits.

use anyhow::Result;

use super::tools::SOURCE_LABEL;
use super::{Images, in_use_lock};
use crate::engine::{KIND_LABEL, OWNER_LABEL};

/// Enough to switch between a few branches or releases without a build.
const KEPT_PER_FAMILY: usize = 4;

impl Images {
    /// Removes the user's older images of the names that this run built, and the tools copied from them.
    pub async fn evict(&self) -> Result<()> {
        let families = std::mem::take(&mut *self.families_built.lock().expect("no holder panics"));
        let owner = self.owner();
        for family in &families {
            let members = self.family_members(family).await?;
            for tag in members.iter().skip(KEPT_PER_FAMILY).flat_map(|image| &image.tags) {
                if let Some(_unused) = self.state.try_lock(&in_use_lock(tag))? {
                    self.engine.remove_image(tag).await?;
                }
            }
        }
        if families.is_empty() {
            return Ok(());
        }
        let ours = |kind| [format!("{OWNER_LABEL}={owner}"), format!("{KIND_LABEL}={kind}")];
        // `--rebuild` takes the tag from an image that another run may go on using by its id.
        if self.state.live_runs()?.len() == 1 {
            for image in
                self.engine.images(&ours("image")).await?.iter().filter(|image| image.tags.is_empty())
            {
                self.engine.remove_image(&image.id).await?;
            }
        }
        for (volume, labels) in self.engine.volumes(&ours("tools")).await? {
            if let Some(source) = labels.get(SOURCE_LABEL)
                && self.engine.image(source).await?.is_none()
            {
                self.engine.remove_volume(&volume).await?;
            }
        }
        Ok(())
    }
}
