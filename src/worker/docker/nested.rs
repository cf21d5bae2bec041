//! `docker: true`: an engine of the job's own, in a privileged container beside it.
//!
//! The two share a network and the job's volumes. So a published port is on the job's `localhost`, and a
//! bind mount finds the job's files, as on a developer's machine. The engine listens on no port.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::future::try_join_all;
use tokio_util::io::SyncIoBridge;

use super::DockerWorker;
use crate::clock;
use crate::engine::{Attachment, Container, ContainerSpec, Mount, MountSource, Stdio};
use crate::error::Fixable;
use crate::plan::{self, Job};
use crate::worker::Stop;
use crate::worker::attempt::AttemptContext;
use crate::worker::boot::{self, Boot};
use crate::worker::inside::{Inside, finish};
use crate::worker::launch::{self, Started};
use crate::worker::ready::CheckEnded;
use crate::worker::services::{ENGINE_NAME, Expected, JobEngine, ServiceOutput};

const SOCKET_FOLDER: &str = "/run/ocdock-engine";
const SOCKET: &str = "/run/ocdock-engine/docker.sock";
const PATIENCE: Duration = Duration::from_secs(120);
/// Only the job's container shares the socket, and any user there may have it.
const WAIT: &str = r#"until docker version >/dev/null; do sleep 0.2; done; chmod 666 "$1""#;
const LOAD: &str = r#"loaded=$(docker load -q) && docker tag "${loaded##*: }" "$1""#;

/// Skips a job that may not have its engine, before any image is made for it.
pub fn check_consent(worker: &DockerWorker, job: &Job) -> Result<(), Stop> {
    match job.docker.as_ref().and(worker.context.privileges_refused) {
        Some(why) => Err(Stop::Skip(format!("`docker` needs a privileged container, {why}"))),
        None => Ok(()),
    }
}

/// Makes the engine's image and those to be loaded ready. Says whether one of them is out of date.
pub async fn prepare(worker: &DockerWorker, job: &Job) -> Result<bool> {
    let Some(docker) = &job.docker else { return Ok(false) };
    let images = try_join_all(docker.images.iter().map(|name| worker.images.get(name)));
    let (images, _) = futures::try_join!(images, worker.images.nested_engine())?;
    Ok(images.iter().any(|image| image.stale))
}

/// The folders of the job's container that have to be volumes, so that the engine can mount them too.
pub fn shared_folders(job: &plan::Container) -> Vec<&'static str> {
    [SOCKET_FOLDER, "/tmp"].into_iter().chain(job.checkout.then_some("/checkout")).collect()
}

pub fn variables() -> BTreeMap<String, String> {
    // Testcontainers would pull an image to remove its containers, which here go with the job anyway.
    [("DOCKER_HOST", format!("unix://{SOCKET}")), ("TESTCONTAINERS_RYUK_DISABLED", "true".to_owned())]
        .map(|(name, value)| (name.to_owned(), value))
        .into()
}

/// Starts the engine beside the job's idle container, if the job has one, and loads its images.
pub async fn start(
    worker: &DockerWorker,
    attempt: &AttemptContext<'_, Container>,
    job: &Inside<Container>,
) -> Result<Option<JobEngine<Container>>> {
    let Some(docker) = &attempt.job().docker else { return Ok(None) };
    let output = ServiceOutput::new(attempt.job(), ENGINE_NAME, attempt.open_log(Some(ENGINE_NAME))?);
    let started = start_container(worker, attempt.job(), job).await.map_err(|error| output.blame(error))?;
    let engine = started.inside.clone();
    let expected = Expected { memory: attempt.job().main.memory, quote_last_line: true, exit: None };
    let watcher = output.watch(attempt, started, expected);
    let ready = async {
        let mut last_line = String::new();
        let code = clock::timeout(PATIENCE, engine.run(WAIT, &[SOCKET.to_owned()], &mut last_line)).await;
        match code.transpose()? {
            Some(0) => {}
            Some(code) => bail!(CheckEnded { code, last_line }),
            None => bail!("it does not answer: {last_line}"),
        }
        for name in &docker.images {
            load(worker, &engine, name).await.with_context(|| format!("cannot load {name}"))?;
        }
        Ok(())
    };
    match ready.await {
        Ok(()) => Ok(Some(JobEngine { engine, watcher })),
        Err(error) => Err(output.blame_unless_ended(&engine, error).await.into()),
    }
}

async fn start_container(
    worker: &DockerWorker,
    job: &Job,
    beside: &Inside<Container>,
) -> Result<Started<Container>> {
    let image = worker.images.nested_engine().await?;
    // On the container's own files, the engine would have to copy every layer.
    let target = "/var/lib/docker".to_owned();
    let spec = ContainerSpec {
        purpose: format!("{} {ENGINE_NAME}", job.id),
        image: image.details.id.clone(),
        command: ["sh", "-c", boot::SCRIPT].map(str::to_owned).to_vec(),
        network: Attachment::Joined(beside.container.clone()),
        mounts: vec![Mount { source: MountSource::AnonymousVolume, target, read_only: false }],
        mounts_of: Some(Arc::clone(&beside.container)),
        memory: job.main.memory,
        cpus: job.main.cpus.map(|cpus| cpus.min(worker.engine.facts().cpus as f64)),
        privileged: true,
        ..Default::default()
    };
    let mut container = worker.engine.create(spec).await?;
    container.reap_if_killed()?;
    let mut env = BTreeMap::from([("DOCKER_HOST".to_owned(), format!("unix://{SOCKET}"))]);
    if !worker.context.isolates(job) {
        worker.context.proxies.add_to_job(&mut env, &[]);
    }
    // Given only options, the official entrypoint would add a TCP port. The usual socket is for bind mounts.
    let daemon = ["dockerd", "--host=unix:///var/run/docker.sock", &format!("--host=unix://{SOCKET}")];
    let command = [image.details.entrypoint(), daemon.map(str::to_owned).to_vec()].concat();
    let boot = Boot { home: "/root", workdir: "/", env, command: &command, ..Default::default() };
    let booted = async { launch::boot(container.start().await?, &boot.settings()).await };
    let stdio = booted.await.map_err(|error| {
        let fix =
            "the engine lacks a capability, and before Docker 23 it then starts no privileged container";
        if error.to_string().contains("unable to apply caps") {
            Fixable::new(error.to_string(), fix).into()
        } else {
            error
        }
    })?;
    let inside = Inside { container: Arc::new(container), shell: "sh" };
    Ok(Started { inside, stdio, login_folder: None })
}

/// The image gets the name that the recipe knows it by. An archive cannot carry a digest.
async fn load(worker: &DockerWorker, engine: &Inside<Container>, name: &str) -> Result<()> {
    let image = worker.images.get(name).await?;
    let tag = name.split_once('@').map_or(name, |(tag, _)| tag).to_owned();
    let (exec, Stdio { input, output }) = engine.exec(LOAD, &[tag], None).await?;
    let mut input = SyncIoBridge::new(input);
    let sending = worker.engine.export_image(&image.details.id, move |archive| {
        let copied = io::copy(archive, &mut input);
        // After a failure too, or the engine would wait for the rest.
        let closed = input.shutdown();
        Ok(copied.and(closed)?)
    });
    let mut last_line = String::new();
    let stdio = Stdio { input: Box::pin(tokio::io::sink()), output };
    let (sent, code) = tokio::join!(sending, finish((exec, stdio), &mut last_line));
    match code? {
        0 => Ok(()),
        _ => sent.context(last_line.clone()).and(Err(anyhow::anyhow!(last_line))),
    }
}
