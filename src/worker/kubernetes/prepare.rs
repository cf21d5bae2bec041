//! Sees to it that the registry has the image of each of a job's containers, before the job takes a slot.

use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use serde_json::json;

use super::KubernetesWorker;
use super::layer::{Tools, TopLayer};
use crate::cluster::Facts;
use crate::digest::Digest;
use crate::engine::ImageDetails;
use crate::image::ReadyImage;
use crate::plan::{Action, Container, Job};
use crate::stage::{CacheClaim, CachePlace};
use crate::worker::prepared::{self, Cache, JobContainers, PreparedContainer, on_its_image, stage_spec};
use crate::worker::upload::{PACK_FOLDER, Upload};
use crate::worker::{Inspect, Stop, launch};

pub async fn prepare(worker: &KubernetesWorker, job: Arc<Job>) -> Result<JobContainers, Stop> {
    if job.docker.is_some() {
        return Err(Stop::Skip("`docker` needs a privileged container, which a pod never is".to_owned()));
    }
    let one = |container, args| prepare_container(worker, &job, container, args).boxed();
    prepared::prepare(worker.context(), &job, one).await
}

async fn prepare_container(
    worker: &KubernetesWorker,
    job: &Job,
    container: &Container,
    args: &[String],
) -> Result<PreparedContainer> {
    let (builder, images) = (&worker.builder, worker.images());
    let mut prepared = on_its_image(images, container, args).await?;
    let needs_shell = std::ptr::eq(container, &job.main) || matches!(container.action, Action::Script(_));
    if needs_shell && !images.has_shell(&prepared.base.details).await? {
        return Err(launch::no_shell(&container.image));
    }
    let mut tools = Vec::new();
    for (folder, name) in &container.tools {
        tools.push((folder.as_str(), name.as_str(), images.get(name).await?));
    }
    let below = builder.with_setup(job, container, &prepared.base).await?;
    prepared.stale |= below.stale || tools.iter().any(|(.., image)| image.stale);
    let claims = add_caches(worker, job, container, &below, &mut prepared).await?;

    let mut key = key_of(&prepared, &below, &tools, &images.busybox().await?);
    let mut staged = below.details.id.clone();
    if container.checkout {
        let spec = stage_spec(job, container, &below, prepared.account.owner, &claims);
        let stager = builder.stager().await?;
        staged = stager.stage(spec).await?;
        // If a file changed meanwhile, only the stage's own id says what it holds.
        key.add(if stager.has_drifted() { staged.clone() } else { stager.contents(spec).await? });
    }
    let key = key.finish();
    let publish = publish(worker, &key, &staged, &prepared, &tools).boxed();
    let image = worker.published.get(key.clone(), publish).await?;
    Ok(PreparedContainer { image, ..prepared })
}

/// Without a claim, a cache is an ordinary folder of the container.
async fn add_caches(
    worker: &KubernetesWorker,
    job: &Job,
    container: &Container,
    below: &ReadyImage,
    prepared: &mut PreparedContainer,
) -> Result<Vec<Arc<CacheClaim>>> {
    let Some(claim) = &worker.cache_claim else {
        for (name, path) in &container.cache {
            prepared.caches.push(Cache { volume: name.clone(), target: prepared.absolute(path) });
            worker.context().events.notice("without --kube-cache, a `cache` lasts only as long as its job");
        }
        return Ok(Vec::new());
    };
    let Facts { server, namespace, .. } = worker.cluster.facts();
    let place = CachePlace::Elsewhere(Digest::new("claim 1").add(server).add(namespace).add(claim).finish());
    worker.builder.add_caches(job, container, below, &place, prepared).await
}

/// A folder of `tools`, the name of the image that lends it, and that image.
type ToolSource<'a> = (&'a str, &'a str, Arc<ReadyImage>);

/// All but the checkout. Nothing in it is one machine's or one engine's own, so another finds the same image.
fn key_of(prepared: &PreparedContainer, below: &ReadyImage, tools: &[ToolSource], busybox: &[u8]) -> Digest {
    let contents = |image: &ImageDetails| json!([image.platform, image.config.diff_ids]);
    let mut key = Digest::new("pod image 1");
    let described = json!([
        contents(&below.details),
        Vec::from_iter(below.details.variables()),
        prepared.account,
        Vec::from_iter(prepared.caches.iter().map(|cache| &cache.target)),
        Vec::from_iter(tools.iter().map(|(folder, _, image)| (folder, contents(&image.details)))),
    ]);
    key.add(env!("CARGO_PKG_VERSION")).add(described.to_string()).add(busybox);
    key
}

/// `staged` is the id of the image with the checkout. Returns the reference by digest.
async fn publish(
    worker: &KubernetesWorker,
    key: &str,
    staged: &str,
    prepared: &PreparedContainer,
    tools: &[ToolSource<'_>],
) -> Result<String> {
    let (engine, context, registry) = (worker.builder.engine(), worker.context(), &worker.registry);
    if let Some(reference) = registry.find(key).await {
        return Ok(reference);
    }
    context
        .events
        .notice(format!("pushing to {}; who can pull there can read the source", registry.repository));
    let mut for_account = Upload::for_account(prepared);
    // The pack's files and those of `needs` are unpacked there later, by the pod's user.
    for_account.folders.insert(PACK_FOLDER.into());
    let mut layer = TopLayer { busybox: worker.images().busybox().await?, for_account, tools: Vec::new() };
    for (folder, name, image) in tools {
        layer.tools.push(Tools::fetch(engine, name, &image.details, folder, context.live.folder()).await?);
    }
    let below = engine.image(staged).await?.context("the engine lost an image")?;
    registry.push(key, &below, move |out| layer.write_tar(out)).await
}
