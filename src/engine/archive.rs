//! Tar archives into and out of containers, streamed so that their size costs no memory.

use std::io::{self, BufWriter, Read, Write};

use anyhow::{Context, Result};
use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use bytes::Bytes;
use futures::channel::mpsc;
use futures::{SinkExt, StreamExt, TryStreamExt, stream};
use tokio::task::JoinHandle;
use tokio_util::io::{StreamReader, SyncIoBridge};

use super::{Container, Doing};

const CHUNK_BYTES: usize = 256 * 1024;

impl Container {
    /// Unpacks at `/` the tar that `write` produces on a blocking thread. Numeric owners are kept.
    pub async fn upload(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (chunks, writer) = produce(write);
        let options = UploadToContainerOptions { path: "/".to_owned(), ..Default::default() };
        let docker = self.engine.patient_docker();
        let sent =
            docker.upload_to_container(&self.id, Some(options), bollard::body_try_stream(chunks)).await;
        first_cause(writer, sent.doing("copy files into a container")).await
    }

    /// Hands `read` a tar of `path`, on a blocking thread. `None` if there is no such path.
    pub async fn download<T: Send + 'static>(
        &self,
        path: &str,
        read: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> Result<Option<T>> {
        if self.engine.facts().is_podman {
            // Podman unmounts a container a moment after it has stopped, even in the middle of a copy.
            self.settled_state().await?;
        }
        let options = DownloadFromContainerOptions { path: path.to_owned() };
        let mut chunks = self.engine.docker().download_from_container(&self.id, Some(options)).boxed();
        let first = chunks.try_next().await.found(&format!("copy {path} out of a container"))?;
        let Some(first) = first else { return Ok(None) };
        let first = first.with_context(|| format!("cannot copy {path} out of a container: nothing came"))?;
        let chunks = stream::iter([Ok(first)]).chain(chunks.map_err(io::Error::other));
        let mut reader = SyncIoBridge::new(StreamReader::new(chunks));
        tokio::task::spawn_blocking(move || read(&mut reader)).await?.map(Some)
    }

    /// The content of a regular file of at most 16 MiB; `None` if there is none at `path`.
    pub async fn read_file(&self, path: &str) -> Result<Option<Vec<u8>>> {
        let content = self.download(path, |archive| {
            let mut archive = tar::Archive::new(archive);
            let Some(entry) = archive.entries()?.next().transpose()? else { return Ok(None) };
            if !entry.header().entry_type().is_file() || entry.size() > 16 << 20 {
                return Ok(None);
            }
            let (mut entry, mut bytes) = (entry, Vec::new());
            entry.read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        });
        Ok(content.await?.flatten())
    }
}

/// Ends in an error only if the writer failed by itself, not because the engine stopped reading.
type Writer = JoinHandle<Result<()>>;

/// A request body of what `write` writes. If it fails the body ends in an error, never in a short archive.
pub(super) fn produce(
    write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
) -> (mpsc::Receiver<io::Result<Bytes>>, Writer) {
    let (sender, receiver) = mpsc::channel(4);
    let writer = tokio::task::spawn_blocking(move || {
        let mut out = BufWriter::with_capacity(CHUNK_BYTES, ChunkSender(sender));
        let written = write(&mut out).and_then(|()| Ok(out.flush()?));
        let (ChunkSender(mut sender), _) = out.into_parts();
        if written.is_err() && !sender.is_closed() {
            let _ =
                futures::executor::block_on(sender.send(Err(io::Error::other("the archive is incomplete"))));
            return written;
        }
        Ok(())
    });
    (receiver, writer)
}

/// The writer's own failure explains more than the broken request that it causes.
pub(super) async fn first_cause<T>(writer: Writer, request: Result<T>) -> Result<T> {
    writer.await??;
    request
}

struct ChunkSender(mpsc::Sender<io::Result<Bytes>>);

impl Write for ChunkSender {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let chunk = Bytes::copy_from_slice(&bytes[..bytes.len().min(CHUNK_BYTES)]);
        let length = chunk.len();
        futures::executor::block_on(self.0.send(Ok(chunk))).map_err(|_| io::ErrorKind::BrokenPipe)?;
        Ok(length)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
