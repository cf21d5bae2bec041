//! The helper image: a static busybox, for what a job's own images cannot do.

use std::sync::Arc;

use anyhow::Result;

use super::{Images, ReadyImage};
use crate::error::JobError;
use crate::plan::Image;

/// Its name among a run's images. No image reference holds a space.
pub(super) const NAME: &str = "ocdock helper";
const VARIABLE: &str = "OCDOCK_HELPER_IMAGE";
/// busybox:1.36.1-musl, for all its platforms.
const PINNED: &str = "busybox@sha256:3c6ae8008e2c2eedd141725c30b20d9c36b026eb796688f88205845ef17aa213";

pub(super) fn image() -> Image {
    let chosen = std::env::var(VARIABLE).ok().filter(|reference| !reference.is_empty());
    Image::Reference(chosen.unwrap_or_else(|| PINNED.to_owned()))
}

impl Images {
    /// Finds or pulls it at the first call, so a run that needs no helper never pulls it.
    pub async fn helper(&self) -> Result<Arc<ReadyImage>> {
        self.get(NAME).await.map_err(|error| {
            let error = JobError::of(error);
            let reason = format!("{}; set {VARIABLE} to an image with a static /bin/busybox", error.reason);
            JobError { reason, ..error }.into()
        })
    }
}
