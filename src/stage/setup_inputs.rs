//! The image that a `setup` starts from: its base, with its inputs at `/checkout`.

use std::sync::Arc;

use anyhow::Result;

use super::archive::Archive;
use super::entry::Kind;
use super::files::{FileTime, StageFiles};
use super::layer::Layer;
use super::snapshot::Snapshot;
use super::store::StageStore;
use super::upload::LayerUpload;
use crate::engine::{Engine, ImageDetails, Labels, Owner};
use crate::state::State;

pub struct SetupInputs<'a> {
    pub base: &'a ImageDetails,
    /// `None` leaves the image's own `/checkout` as it is.
    pub files: Option<Arc<Snapshot>>,
    pub owner: Owner,
}

impl SetupInputs<'_> {
    /// Makes the image `name`. If files have changed since the scan, it also gives the digest of those sent.
    pub async fn load(
        self,
        engine: &Engine,
        state: &State,
        name: &str,
        labels: Labels,
    ) -> Result<(ImageDetails, Option<String>)> {
        let (Self { base, files, owner }, engine, state) = (self, engine.clone(), state.clone());
        let (store, mut below) = (StageStore { engine, state }, base.clone());
        // What is written to a `VOLUME` is not part of the container's layer.
        if let Some(config) = below.config.settings["config"].as_object_mut() {
            config.remove("Volumes");
        }
        let (upload, drifted) = LayerUpload::write(&store, &below, move |out| {
            let Some(snapshot) = files else {
                // Engines mistrust an empty layer, and every container has this folder.
                let mut archive = Archive::new(out, 0, 0);
                archive.add_empty(b"dev", Kind::Folder, 0o755)?;
                return archive.finish().map(|()| None);
            };
            let files = StageFiles::new(Arc::clone(&snapshot), &snapshot, &[]);
            let drift =
                Layer::base(&snapshot.entries).write_tar(&files, owner, None, FileTime::default(), out)?;
            Ok((!drift.sent.is_empty()).then(|| files.digest_as_sent(&drift)))
        })
        .await?;
        Ok((upload.load(name, labels, None).await?, drifted))
    }
}
