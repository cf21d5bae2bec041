//! The images that ocdock itself brings: a static busybox, for what a job's own images cannot do, and the
//! engine of `docker: true`. Each is found or pulled at the first call, so a run that needs none pulls none.

use std::fs;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::{Images, ReadyImage};
use crate::digest::Digest;
use crate::engine::{HealthCheck, ImageDetails};
use crate::error::JobError;
use crate::plan::Image;

struct OwnImage {
    /// Its name among a run's images. No image reference holds a space.
    name: &'static str,
    variable: &'static str,
    /// For all its platforms.
    pinned: &'static str,
    /// What an image in its place needs.
    needs: &'static str,
}

const HELPER: OwnImage = OwnImage {
    name: "ocdock helper",
    variable: "OCDOCK_HELPER_IMAGE",
    // busybox:1.36.1-musl
    pinned: "busybox@sha256:3c6ae8008e2c2eedd141725c30b20d9c36b026eb796688f88205845ef17aa213",
    needs: "a static /bin/busybox",
};
const ENGINE: OwnImage = OwnImage {
    name: "ocdock engine",
    variable: "OCDOCK_ENGINE_IMAGE",
    // docker:29.8.1-dind
    pinned: "docker@sha256:3f3c01aaaebf7cce837356b688b7c059a4749f10bd7660dec7c58fc454a283f0",
    needs: "dockerd, docker and sh",
};
/// The engine's, for an image that sets none.
const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub(super) fn images() -> [(String, Image); 2] {
    [HELPER, ENGINE].map(|own| (own.name.to_owned(), Image::Reference(own.reference())))
}

pub fn helper_reference() -> String {
    HELPER.reference()
}

impl OwnImage {
    fn reference(&self) -> String {
        let chosen = std::env::var(self.variable).ok().filter(|reference| !reference.is_empty());
        chosen.unwrap_or_else(|| self.pinned.to_owned())
    }
}

impl Images {
    pub async fn helper(&self) -> Result<Arc<ReadyImage>> {
        self.own(HELPER).await
    }

    pub async fn nested_engine(&self) -> Result<Arc<ReadyImage>> {
        self.own(ENGINE).await
    }

    async fn own(&self, OwnImage { name, variable, needs, .. }: OwnImage) -> Result<Arc<ReadyImage>> {
        self.get(name).await.map_err(|error| {
            let error = JobError::of(error);
            let reason = format!("{}; set {variable} to an image with {needs}", error.reason);
            JobError { reason, ..error }.into()
        })
    }

    /// The helper image's program.
    pub async fn busybox(&self) -> Result<Arc<[u8]>> {
        let read = async {
            let helper = self.helper().await?;
            let files = self.engine.create_scratch(&helper.details.id, Vec::new()).await?;
            let program = files.read_file("/bin/busybox").await?.with_context(|| {
                let OwnImage { variable, needs, .. } = HELPER;
                format!(
                    "{} has no file /bin/busybox; set {variable} to an image with {needs}",
                    helper.reference
                )
            })?;
            Ok(program.into())
        };
        self.busybox.get((), read).await
    }

    pub async fn health_check(&self, image: &ImageDetails) -> Result<Option<HealthCheck>> {
        self.engine.health_check(image).await
    }

    /// Whether the engine would find `sh` in the image. The answer is kept, so that it costs requests only once.
    pub async fn has_shell(&self, image: &ImageDetails) -> Result<bool> {
        let key = Digest::new("shell 2").add(&image.variant_id).finish();
        let remembered = self.state.folder("cache/shells")?.join(&key);
        let _turn = self.state.lock(&format!("shell {key}")).await?;
        if let Some(answer) = fs::read_to_string(&remembered).ok().and_then(|text| text.parse().ok()) {
            return Ok(answer);
        }
        let path = image.variables().find(|(name, _)| *name == "PATH").map_or(DEFAULT_PATH, |(_, path)| path);
        let files = self.engine.create_scratch(&image.id, Vec::new()).await?;
        let (mut found, mut is_sure) = (false, true);
        // From the end, where /bin usually is.
        for folder in path.rsplit(':').filter(|folder| folder.starts_with('/')) {
            match files.download(&format!("{folder}/sh"), |_| Ok(())).await {
                Ok(shell) => found = shell.is_some(),
                // A broken entry of PATH gives an error, and so does a broken engine.
                Err(_) => is_sure = false,
            }
            if found {
                break;
            }
        }
        if found || is_sure {
            // If this fails, the next job looks again.
            let _ = fs::write(remembered, found.to_string());
        }
        Ok(found)
    }
}
