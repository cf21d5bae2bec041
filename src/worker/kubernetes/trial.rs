//! For `doctor`: a push and a pod as a run makes them, of the helper image.

use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::Registry;
use super::container::PodContainer;
use super::loss::Losses;
use super::placing::{Placer, RunningPods};
use crate::cluster::{Claim, Cluster, PodSpec};
use crate::engine::{Engine, ImageDetails};
use crate::event;
use crate::image::helper_reference;
use crate::worker::{boot, lend};

const PATIENCE: Duration = Duration::from_secs(20);

/// An image in the registry.
pub struct Pushed {
    reference: String,
    platform: String,
}

pub async fn push(engine: &Engine, registry: &Registry) -> Result<Pushed> {
    let helper = find_or_pull(engine, &helper_reference()).await?;
    let program = engine.create_scratch(&helper.id, Vec::new()).await?.read_file("/bin/busybox").await?;
    let program = program.context("the helper image has no file /bin/busybox")?;
    // Its layer bears the time, so a node cannot have it yet and has to pull.
    let reference = registry.push("doctor", &helper, move |out| lend::write_tar(&program, out)).await?;
    Ok(Pushed { reference, platform: helper.platform })
}

/// Runs a command in a pod of that image, and returns its node.
pub async fn run(
    cluster: &Cluster,
    registry: &Registry,
    cache_claim: Option<String>,
    pushed: Pushed,
) -> Result<String> {
    cluster.begin().await?;
    let node = run_in_pod(cluster, registry, cache_claim, pushed).await;
    cluster.settle().await;
    node
}

async fn run_in_pod(
    cluster: &Cluster,
    registry: &Registry,
    cache_claim: Option<String>,
    Pushed { reference, platform }: Pushed,
) -> Result<String> {
    let spec = PodSpec {
        purpose: "doctor".to_owned(),
        image: reference,
        platform,
        pull_secret: registry.pull_secret.clone(),
        claim: cache_claim.map(|name| Claim { name, folders: vec![(String::new(), "/cache".to_owned())] }),
        command: [lend::SHELL, "-c", boot::SCRIPT].map(str::to_owned).to_vec(),
        ..Default::default()
    };
    let (unheard, _) = event::channel();
    let RunningPods { mut pods, .. } = Placer::new(cluster.clone(), unheard).place(&[spec], PATIENCE).await?;
    let container = PodContainer::new(pods.remove(0).0, lend::SHELL, Losses::default());
    container.attach().await?;
    let (code, complaint) =
        container.run(format!("{} tar -c {} >/dev/null", lend::BUSYBOX, lend::FOLDER)).await?;
    ensure!(code == 0, "the helper image's busybox cannot make an archive: {complaint}");
    Ok(container.pod().node().unwrap_or_default())
}

async fn find_or_pull(engine: &Engine, reference: &str) -> Result<ImageDetails> {
    if let Some(image) = engine.image(reference).await? {
        return Ok(image);
    }
    engine.pull(reference, &engine.endpoint().registry_logins(drop), drop).await?;
    engine.image(reference).await?.context("the engine lost the image that it pulled")
}
