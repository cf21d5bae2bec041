//! A folder of one image mounted in containers of another, through a volume that is filled once.

use anyhow::{Result, ensure};

use super::Images;
use crate::digest::Digest;
use crate::engine::{Mount, MountSource};

/// The id of the image that a volume was filled from.
pub(super) const SOURCE_LABEL: &str = "ocdock.source";

impl Images {
    /// A read-only mount of `folder` as the image `name` has it. Ask anew for each container: while no
    /// container holds the volume, `docker system prune` can remove it.
    pub async fn tools(&self, name: &str, folder: &str) -> Result<Mount> {
        let image = self.get(name).await?;
        let key =
            Digest::new("tools 1").add(self.owner()).add(&image.details.variant_id).add(folder).finish();
        let volume = format!("ocdock-tools-{key}");
        if !self.is_filled(&volume).await? {
            self.fill(name, &image.details.id, folder, &volume).await?;
        }
        Ok(Mount { source: MountSource::Volume(volume), target: folder.to_owned(), read_only: true })
    }

    /// For a container that has just been created. The engine gives it an empty volume in place of a missing one.
    pub async fn check_tools(&self, mounts: &[Mount]) -> Result<()> {
        for Mount { source, target, .. } in mounts {
            if let MountSource::Volume(volume) = source {
                ensure!(
                    self.has_source(volume).await?,
                    "the volume for {target} was removed from outside ocdock"
                );
            }
        }
        Ok(())
    }

    async fn has_source(&self, volume: &str) -> Result<bool> {
        Ok(self.engine.volume_labels(volume).await?.is_some_and(|labels| labels.contains_key(SOURCE_LABEL)))
    }

    async fn is_filled(&self, volume: &str) -> Result<bool> {
        // In this order, as a refill removes the receipt before it makes the volume.
        Ok(self.has_source(volume).await? && self.has_source(&receipt_of(volume)).await?)
    }

    async fn fill(&self, name: &str, image_id: &str, folder: &str, volume: &str) -> Result<()> {
        let _turn = self.state.lock(volume).await?;
        if self.is_filled(volume).await? {
            return Ok(());
        }
        let has_folder =
            self.engine.create_scratch(image_id, Vec::new()).await?.download(folder, |_| Ok(())).await?;
        ensure!(has_folder.is_some(), "`tools` asks for {folder}, which the image {name} does not have");

        let mut labels = self.engine.cache_labels("tools");
        labels.insert(SOURCE_LABEL.to_owned(), image_id.to_owned());
        self.engine.remove_volume(&receipt_of(volume)).await?;
        self.engine.remove_volume(volume).await?;
        self.engine.create_volume(volume, labels.clone()).await?;
        let source = MountSource::VolumeFilledFromImage(volume.to_owned());
        let mount = Mount { source, target: folder.to_owned(), read_only: false };
        let filler = self.engine.create_scratch(image_id, vec![mount]).await?;
        // Docker has filled the volume by now. Podman does so when the container starts.
        if self.engine.facts().is_podman {
            filler.start().await?;
        }
        self.engine.create_volume(&receipt_of(volume), labels).await
    }
}

/// A volume cannot be labelled after the fact, so an empty second one says that the copy is whole.
fn receipt_of(volume: &str) -> String {
    format!("{volume}-filled")
}
