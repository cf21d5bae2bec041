//! Puts one layer on an image of the engine's.

use std::fs;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use serde_json::json;
use tokio::task::spawn_blocking;
use tokio_util::sync::CancellationToken;

use super::oci::{self, Descriptor, ImageIndex, ImageManifest, LayerBlob};
use super::store::StageStore;
use crate::digest::Digest;
use crate::engine::{Engine, ImageDetails, Labels};
use crate::event::{Event, Sender};

/// Under the state folder: the layers of images on the containerd store, a file for each image.
pub const DESCRIPTORS_FOLDER: &str = "cache/layers";
const PROGRESS_EVERY: u64 = 2 << 20;

/// A layer that is ready to be sent.
pub struct LayerUpload<'a> {
    store: &'a StageStore,
    below: &'a ImageDetails,
    layers_below: Vec<Descriptor>,
    layer: LayerBlob,
}

impl<'a> LayerUpload<'a> {
    /// Has `write` produce the layer's tar, on a blocking thread.
    pub async fn write<T: Send + 'static>(
        store: &'a StageStore,
        below: &'a ImageDetails,
        write: impl FnOnce(&mut dyn Write) -> Result<T> + Send + 'static,
    ) -> Result<(Self, T)> {
        let (folder, cancel) = (store.folder()?, CancellationToken::new());
        let _cancel_if_dropped = cancel.clone().drop_guard();
        let check = move |_| if cancel.is_cancelled() { Err(io::Error::other("cancelled")) } else { Ok(()) };
        let writing = spawn_blocking(move || {
            LayerBlob::write(&folder, |out| write(&mut Watched { out, after_write: check }))
        });
        let layers_below = layers_of(store, below).await?;
        let (layer, written) = writing.await??;
        Ok((Self { store, below, layers_below, layer }, written))
    }

    pub fn size(&self) -> u64 {
        self.layer.descriptor.size
    }

    /// Makes the image `name`, and tells `events` how far it is.
    pub async fn load(self, name: &str, labels: Labels, events: Option<Sender>) -> Result<ImageDetails> {
        let store = self.store;
        let layers = self.load_as_top(name, labels, events).await?;
        let loaded = store.engine.image(name).await?.context("the engine lost the stage that it loaded")?;
        if store.engine.facts().containerd_store {
            remember(store, &loaded, &layers)?;
        }
        Ok(loaded)
    }

    /// Spares a look-up, for an image on which no further layer is likely to be put. Gives its layers.
    pub async fn load_as_top(
        self,
        name: &str,
        labels: Labels,
        events: Option<Sender>,
    ) -> Result<Vec<Descriptor>> {
        let (bytes_total, mut bytes_sent) = (self.size(), 0);
        let report = move |count: u64| {
            bytes_sent += count;
            if let Some(events) = events.as_ref().filter(|_| bytes_sent % PROGRESS_EVERY < count) {
                events.send(Event::StageProgress { bytes_sent: bytes_sent.min(bytes_total), bytes_total });
            }
            Ok(())
        };
        let Self { store, below, layers_below, layer } = self;
        let mut config = below.config.settings.clone();
        config["created"] = json!(jiff::Timestamp::now().to_string());
        config["config"]["Labels"] = json!(Labels::from_iter(below.labels.clone().into_iter().chain(labels)));
        let image = oci::Image::new(config, &below.config.diff_ids, layers_below, layer);
        let (layers, tag) = (image.layers().to_vec(), name.to_owned());
        let write =
            move |out: &mut dyn Write| image.write_archive(&tag, &mut Watched { out, after_write: report });
        store.engine.load_image(write).await?;
        Ok(layers)
    }
}

/// The containerd store keeps layers as they came, mostly compressed, and only the manifest names those blobs.
/// A stage that named others would run, but could not be saved, and would not keep its layers' blobs.
async fn layers_of(store: &StageStore, image: &ImageDetails) -> Result<Vec<Descriptor>> {
    let diff_ids = image.config.diff_ids.clone();
    let by_diff_id = diff_ids.iter().map(|id| Descriptor::of_diff_id(id)).collect();
    if !store.engine.facts().containerd_store {
        return Ok(by_diff_id);
    }
    let remembered = fs::read(record(store, image)?).ok().and_then(|it| serde_json::from_slice(&it).ok());
    if let Some(layers) = remembered {
        return Ok(layers);
    }
    let found = match read_manifest(&store.engine, image).boxed().await {
        Ok(manifest) => Some(manifest.into_layers()),
        // Far slower, as every layer is read, but it needs no more than the Engine API.
        Err(_) => store.engine.export_image(&image.id, move |tar| oci::find_layers(tar, &diff_ids)).await?,
    };
    // An image whose blobs are gone exports no manifest, and still runs from its unpacked layers.
    let layers = found.unwrap_or(by_diff_id);
    remember(store, image, &layers)?;
    Ok(layers)
}

/// On the containerd store, an image's id is the digest of its manifest or its index.
async fn read_manifest(engine: &Engine, image: &ImageDetails) -> Result<ImageManifest> {
    let (mut content, mut digests) = (engine.content_store().await?, vec![image.id.clone()]);
    while let Some(digest) = digests.pop() {
        // An index also names the variants that were never pulled.
        let Ok(blob) = content.read(&digest).await else { continue };
        if let Ok(ImageIndex { manifests }) = serde_json::from_slice(&blob) {
            digests.extend(manifests.into_iter().rev().map(|manifest| manifest.digest));
        } else if let Ok(manifest) = serde_json::from_slice::<ImageManifest>(&blob)
            && let Ok(config) = content.read(&manifest.config.digest).await
            && oci::is_config_of(&serde_json::from_slice(&config)?, &image.config.diff_ids)
        {
            return Ok(manifest);
        }
    }
    bail!("the engine has no manifest of {}", image.id)
}

fn remember(store: &StageStore, image: &ImageDetails, layers: &[Descriptor]) -> Result<()> {
    let path = record(store, image)?;
    fs::write(&path, json!(layers).to_string()).with_context(|| format!("cannot write {}", path.display()))
}

/// The variants of a multi-platform image share its id.
fn record(store: &StageStore, image: &ImageDetails) -> Result<PathBuf> {
    let name = Digest::new("layers 1").add(&image.id).add(image.config.diff_ids.concat()).finish();
    Ok(store.state.folder(DESCRIPTORS_FOLDER)?.join(name))
}

struct Watched<'a, F> {
    out: &'a mut dyn Write,
    /// Is told each write's size, and can fail it.
    after_write: F,
}

impl<F: FnMut(u64) -> io::Result<()>> Write for Watched<'_, F> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        (self.after_write)(count as u64).map(|()| count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
