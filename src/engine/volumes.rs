//! Named volumes, which outlive a run.

use anyhow::Result;
use bollard::models::VolumeCreateRequest;
use bollard::query_parameters::{ListVolumesOptions, RemoveVolumeOptions};

use super::{Doing, Engine, Labels, label_filter, status_of};

impl Engine {
    /// `None` if there is no such volume.
    pub async fn volume_labels(&self, name: &str) -> Result<Option<Labels>> {
        Ok(self.docker().inspect_volume(name).await.found("look up a volume")?.map(|volume| volume.labels))
    }

    pub async fn has_volume(&self, name: &str) -> Result<bool> {
        Ok(self.volume_labels(name).await?.is_some())
    }

    /// Leaves a volume of that name as it is.
    pub async fn create_volume(&self, name: &str, labels: Labels) -> Result<()> {
        let request =
            VolumeCreateRequest { name: Some(name.to_owned()), labels: Some(labels), ..Default::default() };
        self.docker().create_volume(request).await.doing("create a volume").map(drop)
    }

    /// The names and labels of the volumes that have each of `labels`.
    pub async fn volumes(&self, labels: &[String]) -> Result<Vec<(String, Labels)>> {
        let options = ListVolumesOptions { filters: label_filter(labels) };
        let listed = self.docker().list_volumes(Some(options)).await.doing("list volumes")?;
        Ok(listed.volumes.into_iter().flatten().map(|volume| (volume.name, volume.labels)).collect())
    }

    /// False if a container still uses it.
    pub async fn remove_volume(&self, name: &str) -> Result<bool> {
        match self.docker().remove_volume(name, None::<RemoveVolumeOptions>).await {
            Err(error) if status_of(&error) == Some(409) => Ok(false),
            result => result.found("remove a volume").map(|_| true),
        }
    }
}
