//! Puts a layer that is not the checkout's on an image, in the way that stages are loaded.

use std::io::Write;

use anyhow::Result;

use super::store::StageStore;
use super::upload::LayerUpload;
use crate::engine::{Engine, ImageDetails, Labels};
use crate::state::State;

/// Makes the image `name` of `below` and the tar that `write` produces on a blocking thread.
pub async fn add_layer(
    (engine, state): (&Engine, &State),
    below: &ImageDetails,
    name: &str,
    labels: Labels,
    write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
) -> Result<()> {
    let store = StageStore { engine: engine.clone(), state: state.clone() };
    LayerUpload::write(&store, below, write).await?.0.load_as_top(name, labels, None).await.map(drop)
}
