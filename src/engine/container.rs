//! A container's life. Dropping the handle removes it.

use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use bollard::container::LogOutput;
use bollard::errors::Error as ApiError;
use bollard::models::{self, ContainerCreateBody, EndpointSettings, HealthConfig, HostConfig};
use bollard::query_parameters::{AttachContainerOptions, CreateContainerOptions, RemoveContainerOptions};
use bytes::Bytes;
use futures::stream::{BoxStream, Stream, StreamExt};
use tokio::io::AsyncWrite;

use super::reaper::Reaper;
use super::{Doing, Engine, Labels, Network, OWNER_LABEL, PendingRemoval, past_unknown_states, status_of};

#[derive(Clone, Default)]
pub struct ContainerSpec {
    /// Goes into the container's name.
    pub purpose: String,
    pub image: String,
    pub user: Option<String>,
    /// Replaces the image's entrypoint and command.
    pub command: Vec<String>,
    pub network: Attachment,
    pub mounts: Vec<Mount>,
    /// It gets this container's mounts too.
    pub mounts_of: Option<Arc<Container>>,
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// The size of `/dev/shm`, in bytes.
    pub shm: Option<u64>,
    pub privileged: bool,
    /// Entries for `/etc/hosts`, each `NAME:ADDRESS`.
    pub extra_hosts: Vec<String>,
    pub labels: Labels,
    /// Only for one that is never started, as the engine would run the check and keep its output.
    pub keeps_health_check: bool,
}

#[derive(Clone, Default)]
pub enum Attachment {
    #[default]
    None,
    EngineDefault,
    /// A network that the user named, such as `host`.
    Named(String),
    Private {
        network: Arc<Network>,
        alias: String,
    },
    /// Shares a running container's network, its loopback included.
    Joined(Arc<Container>),
}

#[derive(Debug, Clone)]
pub struct Mount {
    pub source: MountSource,
    pub target: String,
    pub read_only: bool,
}

#[derive(Debug, Clone)]
pub enum MountSource {
    HostFolder(PathBuf),
    Volume(String),
    /// If the volume is empty, the engine first copies the image's folder into it.
    VolumeFilledFromImage(String),
    /// Starts as a copy of the image's folder, and goes with the container.
    AnonymousVolume,
}

pub struct Container {
    pub(super) engine: Engine,
    pub(super) id: String,
    /// What the engine said it would not honour, such as a memory limit.
    pub warnings: Vec<String>,
    /// A network can go only after its containers.
    network: Attachment,
    /// Present if dropping it removes it.
    removal: Option<PendingRemoval>,
    reaper: Option<Reaper>,
}

/// A process's input and output.
pub struct Stdio {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, Result<Chunk>>,
}

pub struct Chunk {
    pub bytes: Bytes,
    pub is_stderr: bool,
}

impl Stdio {
    pub(super) fn new(
        input: Pin<Box<dyn AsyncWrite + Send>>,
        output: impl Stream<Item = Result<LogOutput, ApiError>> + Send + 'static,
    ) -> Self {
        let output = output.map(|frame| {
            let frame = frame.doing("read the output")?;
            Ok(Chunk { is_stderr: matches!(frame, LogOutput::StdErr { .. }), bytes: frame.into_bytes() })
        });
        Self { input, output: output.boxed() }
    }
}

impl Engine {
    pub async fn create(&self, mut spec: ContainerSpec) -> Result<Container> {
        let engine = self.clone();
        self.uninterrupted(async move {
            let drops_cpus = spec.cpus.take_if(|_| !engine.facts().limits_cpus).is_some();
            let options = CreateContainerOptions {
                name: Some(engine.unique_name(&spec.purpose)),
                platform: engine.identity().platform.clone(),
            };
            if engine.facts().is_podman {
                engine.create_missing_volumes(&spec.mounts).await?;
            }
            let body = create_body(&spec, engine.run_labels());
            let created =
                engine.docker().create_container(Some(options), body).await.doing("create a container")?;
            let (id, mut warnings) = (created.id, created.warnings);
            if spec.memory.is_some() && !engine.facts().limits_memory {
                warnings.push("it cannot limit memory, so `memory` has no effect".to_owned());
            }
            if drops_cpus {
                warnings.push("it cannot limit processor time, so `cpus` has no effect".to_owned());
            }
            let removal = Some(engine.expect_removal());
            Ok(Container { engine, id, warnings, network: spec.network, removal, reaper: None })
        })
        .await
    }

    /// Podman would make them too, but without the label by which `clean` finds them.
    async fn create_missing_volumes(&self, mounts: &[Mount]) -> Result<()> {
        for mount in mounts {
            if let MountSource::Volume(name) = &mount.source {
                self.create_volume(name, [(OWNER_LABEL.to_owned(), self.identity().owner.clone())].into())
                    .await?;
            }
        }
        Ok(())
    }

    /// A container that is never started: a way to read an image's files, or to add a layer to it.
    pub async fn create_scratch(&self, image: &str, mounts: Vec<Mount>) -> Result<Container> {
        let (purpose, command) = ("scratch".to_owned(), vec!["sh".to_owned()]);
        self.create(ContainerSpec { purpose, image: image.to_owned(), command, mounts, ..Default::default() })
            .await
    }

    /// A handle on a container that another run made. Dropping it removes nothing.
    pub fn existing(&self, id: &str) -> Container {
        let (engine, id) = (self.clone(), id.to_owned());
        Container { engine, id, warnings: Vec::new(), network: Attachment::None, removal: None, reaper: None }
    }

    pub async fn remove_container(&self, id: &str) -> Result<()> {
        let options = RemoveContainerOptions { v: true, force: true, link: false };
        let mut tries_left = 50;
        loop {
            match self.docker().remove_container(id, Some(options.clone())).await {
                // Someone else is removing it; wait until it is gone.
                Err(error) if status_of(&error) == Some(409) && tries_left > 0 => tries_left -= 1,
                result => return result.found("remove a container").map(drop),
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Container {
    pub fn id(&self) -> &str {
        &self.id
    }

    /// Starts it. The engine keeps no log, so the output exists only in the stream returned.
    pub async fn start(&self) -> Result<Stdio> {
        let docker = self.engine.docker();
        let options = AttachContainerOptions {
            stream: true,
            stdin: true,
            stdout: true,
            stderr: true,
            ..Default::default()
        };
        let attached =
            docker.attach_container(&self.id, Some(options)).await.doing("attach to a container")?;
        docker.start_container(&self.id, None).await.doing("start a container")?;
        Ok(Stdio::new(attached.input, attached.output))
    }

    /// Waits for it to stop, and returns its exit code.
    pub async fn wait(&self) -> Result<i64> {
        let docker = self.engine.patient_docker();
        match docker.wait_container(&self.id, None).next().await.context("the engine gave no exit code")? {
            Err(ApiError::DockerContainerWaitError { code, .. }) => Ok(code),
            answer => match answer.found("wait for a container")? {
                Some(exit) => Ok(exit.status_code),
                None => bail!("the container was removed from outside ocdock"),
            },
        }
    }

    /// Ends it and keeps its files.
    pub async fn kill(&self) -> Result<()> {
        // It may have stopped already, which engines report in different ways; the wait is what counts.
        let _ = self.engine.docker().kill_container(&self.id, None).await;
        self.wait().await.map(drop)
    }

    /// Whether the kernel killed one of its processes for want of memory; known once it has stopped.
    pub async fn ran_out_of_memory(&self) -> Result<bool> {
        match self.settled_state().await? {
            Some(state) if state.dead != Some(true) && !is_being_removed(&state) => {
                Ok(state.oom_killed == Some(true))
            }
            _ => bail!("the container was removed from outside ocdock"),
        }
    }

    pub(super) async fn settled_state(&self) -> Result<Option<models::ContainerState>> {
        let details = past_unknown_states(|| self.engine.docker().inspect_container(&self.id, None)).await;
        Ok(details.found("inspect a container")?.and_then(|details| details.state))
    }

    /// Leaves it on the engine for a later sweep.
    pub fn keep(&mut self) {
        self.removal = None;
    }

    /// If ocdock is killed, another process removes it, or after [`Self::keep`] stops it.
    pub fn reap_if_killed(&mut self) -> Result<()> {
        self.reaper = Some(Reaper::start(self.engine.endpoint(), &self.id, self.removal.is_none())?);
        Ok(())
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if self.removal.is_some() {
            let (engine, id) = (self.engine.clone(), std::mem::take(&mut self.id));
            let (network, reaper) = (std::mem::take(&mut self.network), self.reaper.take());
            self.engine.remove_later(async move {
                let removed = engine.remove_container(&id).await;
                if let Some(reaper) = reaper.filter(|_| removed.is_ok()) {
                    reaper.dismiss().await;
                }
                drop(network);
                removed
            });
        }
    }
}

fn is_being_removed(state: &models::ContainerState) -> bool {
    state.status == Some(models::ContainerStateStatusEnum::REMOVING)
}

fn create_body(spec: &ContainerSpec, mut labels: Labels) -> ContainerCreateBody {
    let owner: Labels = labels.clone().into_iter().filter(|(name, _)| name == OWNER_LABEL).collect();
    labels.extend(spec.labels.clone());
    let (network_mode, networking_config) = match &spec.network {
        Attachment::None => (Some("none".to_owned()), None),
        Attachment::EngineDefault => (None, None),
        Attachment::Named(name) => (Some(name.clone()), None),
        Attachment::Joined(other) => (Some(format!("container:{}", other.id)), None),
        Attachment::Private { network, alias } => {
            let endpoint = EndpointSettings { aliases: Some(vec![alias.clone()]), ..Default::default() };
            let endpoints_config = Some([(network.name.clone(), endpoint)].into());
            (Some(network.name.clone()), Some(models::NetworkingConfig { endpoints_config }))
        }
    };
    let memory = spec.memory.map(|bytes| bytes as i64);
    ContainerCreateBody {
        image: Some(spec.image.clone()),
        user: spec.user.clone(),
        entrypoint: Some(spec.command.clone()),
        labels: Some(labels),
        // The input ends when ocdock does, however that happens: the container's cue to stop.
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        healthcheck: (!spec.keeps_health_check)
            .then(|| HealthConfig { test: Some(vec!["NONE".to_owned()]), ..Default::default() }),
        networking_config,
        host_config: Some(HostConfig {
            network_mode,
            mounts: Some(spec.mounts.iter().map(|mount| api_mount(mount, &owner)).collect()),
            volumes_from: spec.mounts_of.as_ref().map(|other| vec![other.id.clone()]),
            // Any other driver would keep unmasked output on the engine's disk.
            log_config: Some(models::HostConfigLogConfig { typ: Some("none".to_owned()), config: None }),
            memory,
            // Without this, swap would double the limit.
            memory_swap: memory,
            nano_cpus: spec.cpus.map(|cpus| (cpus * 1e9) as i64),
            shm_size: spec.shm.map(|bytes| bytes as i64),
            privileged: Some(spec.privileged),
            extra_hosts: Some(spec.extra_hosts.clone()),
            ..Default::default()
        }),
        ..Default::default()
    }
}

/// The engine makes a missing volume anew. It gets `labels`, so that `clean` finds it.
fn api_mount(mount: &Mount, labels: &Labels) -> models::Mount {
    let volume = |name: &String, fill: bool| {
        let options = models::MountVolumeOptions {
            no_copy: Some(!fill),
            labels: Some(labels.clone()),
            ..Default::default()
        };
        (models::MountType::VOLUME, name.clone(), Some(options))
    };
    let (typ, source, volume_options) = match &mount.source {
        MountSource::HostFolder(path) => (models::MountType::BIND, path.display().to_string(), None),
        MountSource::Volume(name) => volume(name, false),
        MountSource::VolumeFilledFromImage(name) => volume(name, true),
        MountSource::AnonymousVolume => volume(&String::new(), true),
    };
    models::Mount {
        typ: Some(typ),
        source: Some(source),
        target: Some(mount.target.clone()),
        read_only: Some(mount.read_only),
        volume_options,
        ..Default::default()
    }
}
