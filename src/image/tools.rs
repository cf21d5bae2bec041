//! A folder of one image lent to containers of another, through a volume filled once.

use anyhow::{Result, ensure};

use super::Images;
use crate::digest::Digest;
use crate::engine::{Mount, MountSource};

/// The id of the image that a volume was filled from.
pub(super) const SOURCE_LABEL: &str = "ocdock.source";

impl Images {
    /// A read-only mount of `folder` as the image `name` has it.
    pub async fn lend(&self, name: &str, folder: &str) -> Result<Mount> {
        let image = self.get(name).await?;
        let key =
            Digest::new("tools 1").add(self.owner()).add(&image.details.variant_id).add(folder).finish();
        let volume = format!("ocdock-tools-{key}");
        let fill = self.fill(name, &image.details.id, folder, volume.clone());
        let source = MountSource::Volume(self.tool_volumes.get(volume, fill).await?);
        Ok(Mount { source, target: folder.to_owned(), read_only: true })
    }

    async fn fill(&self, name: &str, image_id: &str, folder: &str, volume: String) -> Result<String> {
        // A volume cannot be labelled after the fact, so an empty second one says that the copy is whole.
        let receipt = format!("{volume}-filled");
        let _turn = self.state.lock(&volume).await?;
        if self.engine.has_volume(&receipt).await? && self.engine.has_volume(&volume).await? {
            return Ok(volume);
        }
        let has_folder =
            self.engine.create_scratch(image_id, Vec::new()).await?.download(folder, |_| Ok(())).await?;
        ensure!(has_folder.is_some(), "`tools` asks for {folder}, which the image {name} does not have");

        let mut labels = self.engine.cache_labels("tools");
        labels.insert(SOURCE_LABEL.to_owned(), image_id.to_owned());
        self.engine.remove_volume(&receipt).await?;
        self.engine.remove_volume(&volume).await?;
        self.engine.create_volume(&volume, labels.clone()).await?;
        let source = MountSource::VolumeFilledFromImage(volume.clone());
        let mount = Mount { source, target: folder.to_owned(), read_only: false };
        let filler = self.engine.create_scratch(image_id, vec![mount]).await?;
        // Docker has filled the volume by now. Podman does so when the container starts.
        if self.engine.facts().is_podman {
            filler.start().await?;
        }
        self.engine.create_volume(&receipt, labels).await?;
        Ok(volume)
    }
}
