//! Layers and images in the OCI format. Nothing here knows an engine, so a registry can take the same.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::digest::{Sha256Writer, sha256};

const INDEX_TYPE: &str = "application/vnd.oci.image.index.v1+json";
const MANIFEST_TYPE: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG_TYPE: &str = "application/vnd.oci.image.config.v1+json";
const LAYER_TYPE: &str = "application/vnd.oci.image.layer.v1.tar";

const BUFFER_BYTES: usize = 256 << 10;
/// Registries refuse a larger manifest.
const LARGEST_JSON: u64 = 4 << 20;

/// How a manifest refers to a blob.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub media_type: String,
    pub digest: String,
    pub size: u64,
}

impl Descriptor {
    /// For an engine that finds the layers it has by their diff ids, and so needs no size.
    pub fn of_diff_id(diff_id: &str) -> Self {
        Self { media_type: LAYER_TYPE.to_owned(), digest: diff_id.to_owned(), size: 0 }
    }

    fn of_bytes(media_type: &str, bytes: &[u8]) -> Self {
        let digest = format!("sha256:{}", sha256(bytes));
        Self { media_type: media_type.to_owned(), digest, size: bytes.len() as u64 }
    }

    fn path(&self) -> String {
        format!("blobs/{}", self.digest.replace(':', "/"))
    }
}

/// A layer's tar, not compressed. It waits in a nameless file, as its digest and size must be sent first.
pub struct LayerBlob {
    pub descriptor: Descriptor,
    file: File,
}

impl LayerBlob {
    /// Keeps in `folder` the tar that `write` produces.
    pub fn write<T>(folder: &Path, write: impl FnOnce(&mut dyn Write) -> Result<T>) -> Result<(Self, T)> {
        let failed = || format!("cannot write a layer in {}", folder.display());
        let file = tempfile::tempfile_in(folder).with_context(failed)?;
        let mut out = BufWriter::with_capacity(BUFFER_BYTES, Sha256Writer::new(file));
        let written = match write(&mut out) {
            Err(error) if error.is::<io::Error>() => return Err(error.context(failed())),
            written => written?,
        };
        let (mut file, hash) =
            out.into_inner().map_err(|error| error.into_error()).with_context(failed)?.finish();
        let (digest, size) = (format!("sha256:{hash}"), file.stream_position()?);
        file.rewind()?;
        Ok((
            Self { descriptor: Descriptor { media_type: LAYER_TYPE.to_owned(), digest, size }, file },
            written,
        ))
    }
}

/// An image of layers that its receiver has, and a new one on top.
pub struct Image {
    config: String,
    layers: Vec<Descriptor>,
    top: LayerBlob,
}

impl Image {
    /// `config` is an image configuration, less its layers. `diff_ids` and `layers` name those below `top`.
    pub fn new(mut config: Value, diff_ids: &[String], mut layers: Vec<Descriptor>, top: LayerBlob) -> Self {
        let diff_ids: Vec<_> = diff_ids.iter().chain([&top.descriptor.digest]).collect();
        config["rootfs"] = json!({ "type": "layers", "diff_ids": diff_ids });
        // `docker history` shows a layer only if it has an entry here.
        config["history"] = json!(vec![json!({ "created": config["created"] }); diff_ids.len()]);
        layers.push(top.descriptor.clone());
        Self { config: config.to_string(), layers, top }
    }

    pub fn layers(&self) -> &[Descriptor] {
        &self.layers
    }

    /// Writes an OCI layout that holds only the new layer. Docker's classic store reads `manifest.json`
    /// in it, and the containerd store and Podman read `index.json`.
    pub fn write_archive(self, name: &str, out: &mut dyn Write) -> Result<()> {
        let config = Descriptor::of_bytes(CONFIG_TYPE, self.config.as_bytes());
        let manifest =
            json!({ "schemaVersion": 2, "mediaType": MANIFEST_TYPE, "config": config, "layers": self.layers })
                .to_string();
        let descriptor = Descriptor::of_bytes(MANIFEST_TYPE, manifest.as_bytes());
        let mut named = json!(descriptor);
        named["annotations"] = json!({ "io.containerd.image.name": format!("docker.io/library/{name}") });
        let index = json!({ "schemaVersion": 2, "mediaType": INDEX_TYPE, "manifests": [named] });
        let layer_paths: Vec<_> = self.layers.iter().map(Descriptor::path).collect();
        let classic = json!([{ "Config": config.path(), "RepoTags": [name], "Layers": layer_paths }]);

        let mut tar = tar::Builder::new(out);
        let mut append = |path: &str, size: u64, bytes: &mut dyn Read| {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(tar::EntryType::Regular);
            header.set_mode(0o644);
            header.set_size(size);
            tar.append_data(&mut header, path, bytes)
        };
        let LayerBlob { descriptor: top, file } = self.top;
        append(&top.path(), top.size, &mut BufReader::with_capacity(BUFFER_BYTES, file))?;
        for (path, text) in [
            (config.path(), self.config),
            (descriptor.path(), manifest),
            ("oci-layout".to_owned(), json!({ "imageLayoutVersion": "1.0.0" }).to_string()),
            ("index.json".to_owned(), index.to_string()),
            ("manifest.json".to_owned(), classic.to_string()),
        ] {
            append(&path, text.len() as u64, &mut text.as_bytes())?;
        }
        Ok(tar.finish()?)
    }
}

#[derive(Deserialize)]
pub struct ImageManifest {
    pub config: Descriptor,
    layers: Vec<Descriptor>,
}

impl ImageManifest {
    pub fn into_layers(self) -> Vec<Descriptor> {
        self.layers.into_iter().map(with_oci_type).collect()
    }
}

/// What an image for several platforms has in place of a manifest.
#[derive(Deserialize)]
pub struct ImageIndex {
    pub manifests: Vec<Descriptor>,
}

/// Whether `blob` is the configuration of the image with these diff ids.
pub fn is_config_of(blob: &Value, diff_ids: &[String]) -> bool {
    blob["rootfs"]["diff_ids"] == json!(diff_ids)
}

/// Reads an OCI layout until it has found the layers of the image with these diff ids.
pub fn find_layers(archive: &mut dyn Read, diff_ids: &[String]) -> Result<Option<Vec<Descriptor>>> {
    let (mut layers_by_config, mut matching_configs) = (HashMap::new(), Vec::new());
    for entry in tar::Archive::new(archive).entries()? {
        let entry = entry?;
        let path = entry.path()?.display().to_string();
        if entry.size() > LARGEST_JSON {
            continue;
        }
        // Nothing but its content tells what a blob is.
        let Ok(blob) = serde_json::from_reader::<_, Value>(BufReader::new(entry)) else { continue };
        if is_config_of(&blob, diff_ids) {
            matching_configs.push(path);
        } else if let Ok(manifest) = serde_json::from_value::<ImageManifest>(blob) {
            layers_by_config.insert(manifest.config.path(), manifest.into_layers());
        }
        if let Some(layers) = matching_configs.iter().find_map(|config| layers_by_config.remove(config)) {
            return Ok(Some(layers));
        }
    }
    Ok(None)
}

/// Docker's own media types name the same bytes, but do not belong in an OCI manifest.
fn with_oci_type(layer: Descriptor) -> Descriptor {
    match layer.media_type.strip_prefix("application/vnd.docker.image.rootfs.diff.tar") {
        Some(suffix) => {
            Descriptor { media_type: format!("{LAYER_TYPE}{}", suffix.replace('.', "+")), ..layer }
        }
        None => layer,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::subject::scratch::Scratch;

    const ABC: &str = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

    #[test]
    fn an_archive_names_every_layer_and_holds_only_the_new_one() {
        let (top, ()) = LayerBlob::write(Scratch::folder().path(), |out| Ok(out.write_all(b"abc")?)).unwrap();
        let media_type = "application/vnd.docker.image.rootfs.diff.tar.gzip".to_owned();
        let below = Descriptor { media_type, digest: "sha256:packed".to_owned(), size: 9 };
        let diff_ids = ["sha256:plain", ABC].map(str::to_owned);
        let mut archive = Vec::new();
        Image::new(json!({}), &diff_ids[..1], vec![below], top).write_archive("a:b", &mut archive).unwrap();

        let layers = find_layers(&mut archive.as_slice(), &diff_ids).unwrap().unwrap();
        let layers: Vec<_> = layers.iter().map(|it| (&*it.media_type, &*it.digest, it.size)).collect();
        let gzip = "application/vnd.oci.image.layer.v1.tar+gzip";
        assert_eq!(layers, [(gzip, "sha256:packed", 9), (LAYER_TYPE, ABC, 3)]);
        assert_eq!(find_layers(&mut archive.as_slice(), &diff_ids[..1]).unwrap(), None);
        let mut archive = tar::Archive::new(archive.as_slice());
        let blobs = archive.entries().unwrap().flatten().filter(|it| it.path_bytes().starts_with(b"blobs/"));
        assert_eq!(blobs.count(), 3);
    }
}
