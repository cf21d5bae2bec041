//! Loading and exporting images as archives, and what it takes to put a layer on one.

use std::io::{self, Read, Write};
use std::time::SystemTime;

use anyhow::{Context, Result};
use bollard::models::ImageInspect;
use bollard::query_parameters::ImportImageOptions;
use futures::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::archive::{first_cause, produce};
use super::{Doing, Engine, follow};

/// What an image passes on to one that is made of it and a further layer.
#[derive(Debug, Clone, Default)]
pub struct ImageConfig {
    /// The platform and the containers' settings, as an OCI image configuration spells them.
    pub settings: Value,
    /// The digest of each layer's uncompressed tar, from the bottom up.
    pub diff_ids: Vec<String>,
    /// Seconds since 1970, by the clock of the engine that made it.
    pub created: u64,
}

impl ImageConfig {
    pub(super) fn of(image: &ImageInspect) -> Self {
        let mut settings = json!({
            "architecture": image.architecture,
            "os": image.os,
            "config": image.config.clone().unwrap_or_default(),
        });
        if let Some(variant) = image.variant.as_ref().filter(|variant| !variant.is_empty()) {
            settings["variant"] = json!(variant);
        }
        Self {
            settings,
            diff_ids: image.root_fs.iter().flat_map(|root| root.layers.iter().flatten()).cloned().collect(),
            created: image.created.map_or(0, |created| created.unix_timestamp().max(0) as u64),
        }
    }
}

impl Engine {
    /// Loads the image archive that `write` produces on a blocking thread.
    pub async fn load_image(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (chunks, writer) = produce(write);
        let options = ImportImageOptions { quiet: true, ..Default::default() };
        let messages = self.patient_docker().import_image_stream(options, chunks, None);
        first_cause(writer, follow(messages, drop).await.doing("load an image")).await
    }

    /// Hands `read` the image's archive, on a blocking thread. It need not read to the end.
    pub async fn export_image<T: Send + 'static>(
        &self,
        reference: &str,
        read: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let chunks = self.patient_docker().export_image(reference).map_err(io::Error::other).boxed();
        let mut reader = SyncIoBridge::new(StreamReader::new(chunks));
        let value = tokio::task::spawn_blocking(move || read(&mut reader)).await?;
        value.with_context(|| format!("cannot export {reference}"))
    }

    /// The time by the engine's clock, which dates the files that containers write.
    pub async fn now(&self) -> Result<SystemTime> {
        let info = self.docker().info().await.doing("ask the engine for the time")?;
        let time = info.system_time.context("the engine does not tell its time")?;
        let time: jiff::Timestamp = time.parse().context("cannot read the engine's time")?;
        Ok(SystemTime::UNIX_EPOCH + time.as_duration().unsigned_abs())
    }
}
