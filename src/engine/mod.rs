//! The one door to the Docker Engine API. Nothing outside this folder knows bollard.

mod archive;
mod build;
mod connect;
mod container;
mod content;
mod defaults;
mod endpoint;
mod exec;
mod file_sync;
mod health;
mod hijack;
mod images;
mod leftovers;
mod network;
mod proxy;
mod push;
mod reaper;
mod registry;
mod session;
mod ssh;
mod transfer;
mod volumes;

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use bollard::Docker;
use bollard::errors::Error as ApiError;
use futures::{Stream, TryStreamExt};
use tokio_util::task::TaskTracker;
use tokio_util::task::task_tracker::TaskTrackerToken as PendingRemoval;

pub use build::BuildSpec;
pub use connect::Facts;
pub use container::{Attachment, Chunk, Container, ContainerSpec, Mount, MountSource, Stdio};
pub use defaults::HealthCheck;
pub use endpoint::Endpoint;
pub use exec::Exec;
pub use images::{ImageDetails, ImageListing};
pub use leftovers::{Leftover, LeftoverKind};
pub use network::Network;
pub use proxy::Proxies;
pub use reaper::reap_if_asked;
pub use registry::RegistryLogins;

/// On containers and networks: the run that made them. Blank on images.
pub const RUN_LABEL: &str = "ocdock.run";
/// On everything: the state folder it belongs to (`State::owner`).
pub const OWNER_LABEL: &str = "ocdock.owner";
/// On containers and networks: a digest of the host's name, which tells apart clones that have one owner.
const HOST_LABEL: &str = "ocdock.host";
/// On images and volumes: `image`, `setup`, `stage`, `pushed`, `cache` or `tools`.
pub const KIND_LABEL: &str = "ocdock.kind";

pub type Labels = HashMap<String, String>;

/// The numeric owner of files in a container; root by default.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize,
)]
pub struct Owner {
    pub uid: u32,
    pub gid: u32,
}

/// On whose behalf things are made.
#[derive(Debug, Clone)]
pub struct Identity {
    pub run: String,
    pub owner: String,
    /// `--platform`, or empty for the engine's own.
    pub platform: String,
}

#[derive(Clone)]
pub struct Engine(Arc<Connection>);

struct Connection {
    docker: Docker,
    endpoint: Endpoint,
    facts: Facts,
    identity: Identity,
    health: health::Health,
    /// Creations and removals, which must finish even if whoever asked is cancelled.
    chores: TaskTracker,
    failed_removals: Mutex<Vec<String>>,
    names_given: AtomicUsize,
}

impl Engine {
    pub fn facts(&self) -> &Facts {
        &self.0.facts
    }

    pub fn identity(&self) -> &Identity {
        &self.0.identity
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.0.endpoint
    }

    /// Waits until every container and network is dropped and removed, and says what could not be.
    pub async fn settle(&self) -> Vec<String> {
        self.0.chores.close();
        self.0.chores.wait().await;
        std::mem::take(&mut self.0.failed_removals.lock().expect("no holder panics"))
    }

    /// The labels of an image or volume of that kind.
    pub fn cache_labels(&self, kind: &str) -> Labels {
        let owner = self.identity().owner.as_str();
        labels([(OWNER_LABEL, owner), (KIND_LABEL, kind), (RUN_LABEL, "")])
    }

    fn run_labels(&self) -> Labels {
        let Identity { owner, run, .. } = self.identity();
        labels([(OWNER_LABEL, owner), (RUN_LABEL, run), (HOST_LABEL, &this_host())])
    }

    fn docker(&self) -> &Docker {
        &self.0.docker
    }

    /// For requests whose answer comes only when a whole upload, commit or job is through.
    fn patient_docker(&self) -> Docker {
        self.docker().clone().with_timeout(Duration::from_secs(7 * 24 * 3600))
    }

    /// A name no other object has, which still tells a person what it is for.
    fn unique_name(&self, purpose: &str) -> String {
        let readable: String =
            purpose.chars().take(60).map(|c| if c.is_ascii_alphanumeric() { c } else { '-' }).collect();
        let number = self.0.names_given.fetch_add(1, Ordering::Relaxed);
        format!("{}{number}-{readable}", name_prefix(&self.identity().run))
    }

    /// Runs to its end even if the caller is cancelled, so that what it makes is dropped and so removed.
    async fn uninterrupted<T: Send + 'static>(
        &self,
        creation: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        self.0.chores.spawn(creation).await?
    }

    /// A cancelled task drops its handles a moment later, and `settle` has to wait for those too.
    fn expect_removal(&self) -> PendingRemoval {
        self.0.chores.token()
    }

    fn remove_later(&self, removal: impl Future<Output = Result<()>> + Send + 'static) {
        let engine = self.clone();
        self.0.chores.spawn(async move {
            if let Err(error) = removal.await {
                engine.0.failed_removals.lock().expect("no holder panics").push(format!("{error:#}"));
            }
        });
    }
}

fn this_host() -> String {
    crate::digest::Digest::new("host 1").add(rustix::system::uname().nodename().to_bytes()).finish()
}

fn name_prefix(run: &str) -> String {
    format!("ocdock-{run}-")
}

fn labels<const N: usize>(pairs: [(&str, &str); N]) -> Labels {
    pairs.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).collect()
}

/// A list filter: each of `wanted` is `key` or `key=value`.
fn label_filter(wanted: &[String]) -> Option<HashMap<String, Vec<String>>> {
    Some(HashMap::from([("label".to_owned(), wanted.to_vec())]))
}

fn status_of(error: &ApiError) -> Option<u16> {
    match error {
        ApiError::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// Asks again while the answer cannot be parsed: on the way to `exited`, a container of Podman's
/// passes through states that Docker's API lacks.
async fn past_unknown_states<T, F>(ask: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<T, ApiError>>,
{
    let mut tries_left = 100;
    loop {
        match ask().await {
            Err(ApiError::JsonDataError { .. }) if tries_left > 0 => tries_left -= 1,
            answer => return answer,
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

/// Follows a stream of progress messages to its end. bollard fails at the end if a chunk began with a line
/// break, so that proves nothing: the caller has to look for the image.
async fn follow<T>(
    messages: impl Stream<Item = Result<T, ApiError>>,
    mut each: impl FnMut(T),
) -> Result<(), ApiError> {
    match messages.map_ok(&mut each).try_collect().await {
        Err(ApiError::IOError { err }) if err.to_string() == "bytes remaining on stream" => Ok(()),
        followed => followed,
    }
}

/// Rewords bollard's errors by the operation that failed.
trait Doing<T> {
    fn doing(self, operation: &str) -> Result<T>;
    /// The same, but "no such object" is an answer.
    fn found(self, operation: &str) -> Result<Option<T>>;
}

impl<T> Doing<T> for Result<T, ApiError> {
    fn doing(self, operation: &str) -> Result<T> {
        self.map_err(|error| anyhow::anyhow!("cannot {operation}: {}", cause_of(error)))
    }

    fn found(self, operation: &str) -> Result<Option<T>> {
        match self {
            Err(error) if status_of(&error) == Some(404) => Ok(None),
            other => other.doing(operation).map(Some),
        }
    }
}

fn cause_of(error: ApiError) -> String {
    match error {
        ApiError::DockerResponseServerError { message, .. } => message.trim().to_owned(),
        ApiError::DockerStreamError { error } => error,
        other => anyhow::Error::new(other).root_cause().to_string(),
    }
}
