//! What an attempt does with a container, whichever system runs it.

use std::io::{Read, Write};

use anyhow::Result;
use futures::future::BoxFuture;

use crate::engine::Stdio;
use crate::image::Images;

/// Dropping it removes the container.
pub trait Container: Send + Sync + 'static {
    /// Starts a further process. Others can read `command`. `terminal` gives it a TTY of that many columns
    /// and rows.
    fn exec(&self, command: Vec<String>, terminal: Option<(u16, u16)>) -> BoxFuture<'_, Result<Process>>;

    /// Unpacks at `/` the tar that `write` produces on a blocking thread.
    fn upload(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> BoxFuture<'_, Result<()>>;

    /// Hands `read` a tar of `path`, on a blocking thread. `None` if there is no such path.
    fn download<'a, T: Send + 'static>(
        &'a self,
        path: &'a str,
        read: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> BoxFuture<'a, Result<Option<T>>>;

    /// Sees to it that [`super::lend::FOLDER`] is there.
    fn lend_busybox<'a>(&'a self, images: &'a Images) -> BoxFuture<'a, Result<()>>;

    /// Waits for its command to end, and returns the exit code.
    fn wait(&self) -> BoxFuture<'_, Result<i64>>;

    /// Ends its processes and keeps its files.
    fn kill(&self) -> BoxFuture<'_, Result<()>>;

    /// Whether the kernel killed one of its processes for want of memory. Ask once its command has ended.
    fn ran_out_of_memory(&self) -> BoxFuture<'_, Result<bool>>;
}

pub type Process = (Box<dyn Exec>, Stdio);

/// A further process in a running container.
pub trait Exec: Send + Sync {
    fn resize(&self, columns_and_rows: (u16, u16)) -> BoxFuture<'_, ()>;

    /// Its exit code. Its output has to be read meanwhile, or before.
    fn wait(&self) -> BoxFuture<'_, Result<i64>>;
}
