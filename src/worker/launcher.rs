//! What a worker does for an attempt: it provides the containers.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use secrecy::SecretString;
use tokio::task::JoinSet;

use super::attempt::AttemptContext;
use super::container::Container;
use super::forward::Forward;
use super::inside::Inside;
use super::launch::{Filled, Launch, Started};
use super::services::JobEngine;

/// It serves one attempt, whose containers reach each other by name.
pub trait Launcher<C: Container>: Sync {
    /// The container with its files in it, before anything of the recipe's has run there.
    fn fill<'a>(&'a self, launch: &'a Launch<'_>) -> BoxFuture<'a, Result<Filled<C>>>;

    fn start<'a>(&'a self, launch: &'a Launch<'_>, filled: Filled<C>) -> BoxFuture<'a, Result<Started<C>>>;

    /// `shell -p` for one container, until the tasks are dropped.
    fn forward(&self, container: Arc<C>, forwards: Vec<Forward>) -> BoxFuture<'_, Result<JoinSet<()>>>;

    /// Starts the engine of a job with `docker`, beside its idle container.
    fn start_engine<'a>(
        &'a self,
        _attempt: &'a AttemptContext<'_, C>,
        _job: &'a Inside<C>,
    ) -> BoxFuture<'a, Result<Option<JobEngine<C>>>> {
        ready(Ok(None)).boxed()
    }

    /// Whether a container holds a refresh token that is to be written back.
    fn holds_tokens(&self) -> bool {
        false
    }

    /// Ends the containers that hold such tokens and saves the rotated ones. Returns the new secrets.
    fn write_back(&self) -> BoxFuture<'_, Vec<SecretString>> {
        ready(Vec::new()).boxed()
    }
}
