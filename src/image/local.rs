//! What the engine has under the references that a plan names. It is asked once for each.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::future::join_all;

use crate::engine::{Engine, ImageDetails};
use crate::once::OncePerKey;
use crate::plan::Image;

/// More would hold up the start of a large plan.
const ASKED_AHEAD: usize = 4;

pub struct LocalImages {
    pub(super) engine: Engine,
    found: OncePerKey<String, Option<ImageDetails>>,
}

impl LocalImages {
    /// Asks about the first few at once. On the containerd store each answer takes as long as half a scan.
    pub async fn look_up(engine: Engine, images: &BTreeMap<String, Image>) -> Self {
        let local = Self { engine, found: OncePerKey::default() };
        let references = images.values().filter_map(|image| match image {
            Image::Reference(reference) => Some(reference),
            Image::Build(_) => None,
        });
        // A failure is kept, for the jobs that need the image to report.
        join_all(references.take(ASKED_AHEAD).map(|reference| local.get(reference))).await;
        local
    }

    /// As it was before any pull. One for another platform than `--platform` does not count.
    pub(super) async fn get(&self, reference: &str) -> Result<Option<ImageDetails>> {
        let find = async { Ok(self.engine.image(reference).await?.filter(|image| self.fits(image))) };
        self.found.get(reference.to_owned(), find).await
    }

    pub(super) fn fits(&self, image: &ImageDetails) -> bool {
        let wanted = &self.engine.identity().platform;
        wanted.is_empty() || wanted.split('/').take(2).eq(image.platform.split('/'))
    }
}
