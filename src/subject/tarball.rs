//! An npm package that is not published. It is copied into the state folder under its hash, so that a run
//! tests the bytes that it reports, and a repro finds them again.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use serde::Deserialize;

use crate::digest::Sha256Writer;
use crate::error::UsageError;
use crate::event::Tarball;
use crate::state::State;

const FOLDER: &str = "cache/tarballs";
const KEPT: usize = 5;
const MOST_BYTES: u64 = 1 << 30;
const MOST_UNPACKED_BYTES: u64 = 4 << 30;
const MOST_MANIFEST_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone, PartialEq)]
pub struct Package {
    pub version: String,
    pub tarball: Tarball,
}

/// No version or tag of npm's ends like this.
pub fn is_file_name(release: &str) -> bool {
    release.ends_with(".tgz") || release.ends_with(".tar.gz")
}

/// Where the copy is, for as long as it is among the newest.
pub fn stored(state: &State, tarball: &Tarball) -> Result<PathBuf> {
    Ok(state.folder(FOLDER)?.join(tarball.stored_name()))
}

/// Refuses a file that is not a version of the package `name`.
pub fn store(state: &State, path: &Path, name: &str) -> Result<Package> {
    let refusal = |error: anyhow::Error| {
        UsageError::new(format!("cannot test {}: {error:#}", path.display()))
            .hint(format!("give --release a file that `npm pack` made of {name}"))
    };
    let mut source = open(path).map_err(refusal)?;
    let folder = state.folder(FOLDER)?;
    let mut copy = Sha256Writer::new(tempfile::NamedTempFile::new_in(&folder)?);
    io::copy(&mut source, &mut copy)
        .and_then(|_| copy.flush())
        .with_context(|| format!("cannot copy {} to {}", path.display(), folder.display()))?;
    let (mut copy, sha256) = copy.finish();
    copy.rewind()?;
    let version = version_in(&mut copy, name).map_err(refusal)?;
    let file = path.file_name().unwrap_or_default().display().to_string();
    let tarball = Tarball { file, sha256 };
    copy.persist(stored(state, &tarball)?)?;
    evict(&folder)?;
    Ok(Package { version, tarball })
}

fn open(path: &Path) -> Result<File> {
    // Asked before it is opened, which for a pipe would wait.
    let facts = fs::metadata(path)?;
    ensure!(facts.is_file(), "it is not a file");
    ensure!(facts.len() <= MOST_BYTES, "it is larger than {} GiB", MOST_BYTES >> 30);
    Ok(File::open(path)?)
}

fn version_in(tarball: impl Read, name: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct Manifest {
        name: String,
        version: String,
    }
    const DAMAGED: &str = "it is not a whole gzipped tar archive";
    let mut archive = tar::Archive::new(MultiGzDecoder::new(tarball).take(MOST_UNPACKED_BYTES));
    for entry in archive.entries().context(DAMAGED)? {
        let entry = entry.context(DAMAGED)?;
        // npm drops the first folder, whatever its name.
        if !entry.path().is_ok_and(|path| path.iter().skip(1).eq(["package.json"])) {
            continue;
        }
        let text = io::read_to_string(entry.take(MOST_MANIFEST_BYTES)).context(DAMAGED)?;
        let manifest: Manifest = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .context("its package.json cannot be read")?;
        ensure!(manifest.name == name, "it is the package {:?}", manifest.name);
        let version = semver::Version::parse(&manifest.version);
        return Ok(version.with_context(|| format!("{:?} is not a version", manifest.version))?.to_string());
    }
    bail!("it has no package/package.json")
}

/// What a killed run was copying goes in its turn too.
fn evict(folder: &Path) -> Result<()> {
    let mut files: Vec<_> = fs::read_dir(folder)?.flatten().collect();
    files.sort_by_cached_key(|file| std::cmp::Reverse(file.metadata().and_then(|it| it.modified()).ok()));
    // Another process may be at it too.
    files.iter().skip(KEPT).for_each(|file| _ = fs::remove_file(file.path()));
    Ok(())
}

#[cfg(test)]
mod tests {
    use flate2::Compression;
    use flate2::write::GzEncoder;

    use super::*;

    fn packed(files: &[(&str, &str)]) -> Vec<u8> {
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::fast()));
        for (path, text) in files {
            let mut header = tar::Header::new_gnu();
            header.set_size(text.len() as u64);
            archive.append_data(&mut header, path, text.as_bytes()).unwrap();
        }
        archive.into_inner().unwrap().finish().unwrap()
    }

    #[test]
    fn the_version_is_that_of_the_top_manifest_however_it_was_saved() {
        let bytes = packed(&[
            ("package/node_modules/app/package.json", r#"{"name": "app", "version": "9.0.0"}"#),
            ("app-1/package.json", "\u{feff}{\r\n\"name\": \"app\",\r\n\r\n\"version\": \"1.2.0-rc.1\"}\r\n"),
        ]);
        assert_eq!(version_in(&*bytes, "app").unwrap(), "1.2.0-rc.1");
    }

    #[test]
    fn each_refusal_names_its_cause() {
        let with_manifest = |text| packed(&[("package/package.json", text)]);
        let good = with_manifest(r#"{"name": "app", "version": "1.0.0"}"#);
        for (bytes, cause) in [
            (b"<html>Not Found</html>".to_vec(), "not a whole gzipped tar"),
            (good[..good.len() / 3].to_vec(), "not a whole gzipped tar"),
            (packed(&[("package/index.js", "")]), "no package/package.json"),
            (with_manifest("{"), "cannot be read"),
            (with_manifest(r#"{"name": "other", "version": "1.0.0"}"#), "the package \"other\""),
            (with_manifest(r#"{"name": "app", "version": "1; rm"}"#), "is not a version"),
        ] {
            let error = version_in(&*bytes, "app").unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
