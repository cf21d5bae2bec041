//! Creates one container of a job, fills it, and starts it.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use futures::future::try_join_all;

use super::write_back::WRITE_BACK_LABEL;
use super::{DockerWorker, nested};
use crate::engine::{Attachment, Container, ContainerSpec, Mount, MountSource};
use crate::worker::boot;
use crate::worker::container::Container as _;
use crate::worker::inside::Inside;
use crate::worker::launch::{self, Filled, Launch, Started};
use crate::worker::logins::{HOST_AUTH, LoginFolder};
use crate::worker::upload::Upload;

/// Where a container stands on the engine.
pub struct Placement {
    pub purpose: String,
    pub network: Attachment,
    /// Entries for `/etc/hosts`, each `NAME:ADDRESS`.
    pub extra_hosts: Vec<String>,
    /// It is to share folders with an engine of its own.
    pub has_engine: bool,
}

pub async fn fill(
    worker: &DockerWorker,
    launch: &Launch<'_>,
    placement: &Placement,
) -> Result<Filled<Container>> {
    let login_folder = launch.write_logins(&worker.context)?;
    let tools = launch.planned.tools.iter().map(|(folder, image)| worker.images.tools(image, folder));
    let tools = try_join_all(tools).await?;
    let (container, mounted) = create(worker, launch, placement, &tools, login_folder.as_ref()).await?;
    worker.images.check_tools(&tools).await?;
    for warning in &container.warnings {
        worker.context.events.notice(format!("the engine says: {warning}"));
    }
    let mut upload = Upload::for_account(launch.prepared);
    upload.pack_files = launch.pack_files(&worker.context)?;
    upload.logins = login_folder.as_ref().filter(|_| !mounted).map(LoginFolder::path);
    let defaults = if placement.has_engine { nested::variables() } else { BTreeMap::new() };
    let settings = launch.settings(&worker.context.proxies, defaults, upload.logins.is_some());
    if !upload.is_empty() {
        container.upload(move |out| upload.write_tar(out)).await?;
    }
    if launch.lend_shell {
        container.lend_busybox(&worker.images).await?;
    }
    Ok(Filled { container, settings, login_folder })
}

pub async fn start(
    worker: &DockerWorker,
    launch: &Launch<'_>,
    placement: &Placement,
    Filled { mut container, settings, login_folder }: Filled<Container>,
) -> Result<Started<Container>> {
    for write_back in launch.grant.write_backs() {
        worker.write_backs().record(&mut container, &launch.prepared.account.home, write_back)?;
    }
    if launch.is_first_process || placement.has_engine {
        container.reap_if_killed()?;
    }
    let booted = async { launch::boot(container.start().await?, &settings).await };
    let stdio = booted.await.map_err(|error| {
        let message = error.to_string();
        let names_sh = ["\"sh\"", "`sh`"].iter().any(|name| message.contains(name));
        if names_sh && message.contains("not found") {
            launch::no_shell(&launch.planned.image)
        } else {
            error
        }
    })?;
    let inside = Inside { container: Arc::new(container), shell: launch.shell() };
    Ok(Started { inside, stdio, login_folder })
}

/// Also says whether the folder of logins is mounted.
async fn create(
    worker: &DockerWorker,
    launch: &Launch<'_>,
    placement: &Placement,
    tools: &[Mount],
    login_folder: Option<&LoginFolder>,
) -> Result<(Container, bool)> {
    let engine = &worker.engine;
    let caches = launch.prepared.caches.iter().map(|cache| Mount {
        source: MountSource::Volume(cache.volume.clone()),
        target: cache.target.clone(),
        read_only: false,
    });
    let mut mounts: Vec<_> = tools.iter().cloned().chain(caches).collect();
    for folder in placement.has_engine.then(|| nested::shared_folders(launch.planned)).into_iter().flatten() {
        if !mounts.iter().any(|mount| mount.target == folder) {
            let source = MountSource::AnonymousVolume;
            mounts.push(Mount { source, target: folder.to_owned(), read_only: false });
        }
    }
    let spec = ContainerSpec {
        purpose: placement.purpose.clone(),
        image: launch.prepared.image.clone(),
        user: launch.planned.user.clone(),
        command: [launch.shell(), "-c", boot::SCRIPT].map(str::to_owned).to_vec(),
        network: placement.network.clone(),
        mounts,
        memory: launch.planned.memory,
        // More than the engine has would be refused, and is no limit anyway.
        cpus: launch.planned.cpus.map(|cpus| cpus.min(engine.facts().cpus as f64)),
        labels: launch.grant.write_backs().map(|_| (WRITE_BACK_LABEL.to_owned(), "yes".to_owned())).collect(),
        shm: launch.planned.shm,
        extra_hosts: placement.extra_hosts.clone(),
        ..Default::default()
    };
    // A token that is to be written back outlives the folder, and no file can be read from a container whose mount is gone.
    let may_mount = engine.facts().may_bind_host && launch.grant.write_backs().next().is_none();
    if let Some(login_folder) = login_folder.filter(|_| may_mount) {
        let mut spec = spec.clone();
        let source = MountSource::HostFolder(login_folder.path());
        spec.mounts.push(Mount { source, target: HOST_AUTH.to_owned(), read_only: true });
        // An engine that cannot see the folder refuses, and gets an upload instead.
        if let Ok(container) = engine.create(spec).await {
            return Ok((container, true));
        }
    }
    Ok((engine.create(spec).await?, false))
}
