//! The engine's containers, as an attempt sees them.

use std::io::{Read, Write};

use anyhow::Result;
use futures::FutureExt;
use futures::future::BoxFuture;

use crate::engine;
use crate::image::Images;
use crate::worker::container::{Container, Exec, Process};
use crate::worker::lend;

impl Container for engine::Container {
    fn exec(&self, command: Vec<String>, terminal: Option<(u16, u16)>) -> BoxFuture<'_, Result<Process>> {
        Box::pin(async move {
            let (exec, stdio) = self.exec(command, terminal).await?;
            Ok((Box::new(exec) as Box<dyn Exec>, stdio))
        })
    }

    fn upload(
        &self,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> BoxFuture<'_, Result<()>> {
        self.upload(write).boxed()
    }

    fn download<'a, T: Send + 'static>(
        &'a self,
        path: &'a str,
        read: impl FnOnce(&mut dyn Read) -> Result<T> + Send + 'static,
    ) -> BoxFuture<'a, Result<Option<T>>> {
        self.download(path, read).boxed()
    }

    fn lend_busybox<'a>(&'a self, images: &'a Images) -> BoxFuture<'a, Result<()>> {
        Box::pin(async move {
            let program = images.busybox().await?;
            self.upload(move |out| lend::write_tar(&program, out)).await
        })
    }

    fn wait(&self) -> BoxFuture<'_, Result<i64>> {
        self.wait().boxed()
    }

    fn kill(&self) -> BoxFuture<'_, Result<()>> {
        self.kill().boxed()
    }

    fn ran_out_of_memory(&self) -> BoxFuture<'_, Result<bool>> {
        self.ran_out_of_memory().boxed()
    }
}

impl Exec for engine::Exec {
    fn resize(&self, columns_and_rows: (u16, u16)) -> BoxFuture<'_, ()> {
        self.resize(columns_and_rows).boxed()
    }

    fn wait(&self) -> BoxFuture<'_, Result<i64>> {
        self.wait().boxed()
    }
}
