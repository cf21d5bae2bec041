//! Makes the images, stage and volumes of a job's containers ready, before the job takes a slot.

use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::try_join_all;

use super::DockerWorker;
use crate::digest::Digest;
use crate::image::ReadyImage;
use crate::plan::{Container, Job};
use crate::stage::{CacheClaim, CachePlace};
use crate::worker::Stop;
use crate::worker::prepared::{self, Cache, JobContainers, PreparedContainer, on_its_image, stage_spec};

pub async fn prepare(worker: &DockerWorker, job: Arc<Job>) -> Result<JobContainers, Stop> {
    let one = |container, args| prepare_container(worker, &job, container, args).boxed();
    prepared::prepare(&worker.context, &job, one).await
}

async fn prepare_container(
    worker: &DockerWorker,
    job: &Job,
    container: &Container,
    args: &[String],
) -> Result<PreparedContainer> {
    let images = &worker.images;
    let tools = try_join_all(container.tools.iter().map(|(folder, image)| images.tools(image, folder)));
    let with_files = async {
        let bare = on_its_image(images, container, args).await?;
        add_files(worker, job, container, bare).await
    };
    let (mut prepared, _) = futures::try_join!(with_files.boxed(), tools)?;
    let lenders = try_join_all(container.tools.values().map(|name| images.get(name))).await?;
    prepared.stale |= lenders.iter().any(|image| image.stale);
    Ok(prepared)
}

/// Adds the setup, the caches and the checkout.
async fn add_files(
    worker: &DockerWorker,
    job: &Job,
    container: &Container,
    mut prepared: PreparedContainer,
) -> Result<PreparedContainer> {
    // The containerd store is slow to describe an image, so it is asked for the setup and a stage at once.
    let look_ahead = async {
        if container.checkout && container.setup.is_some() && worker.engine.facts().containerd_store {
            worker.stager().await?.look_ahead().await;
        }
        Ok(())
    };
    let (below, ()) = futures::try_join!(worker.with_setup(job, container, &prepared.base), look_ahead)?;
    let claims = worker.add_caches(job, container, &below, &CachePlace::Engine, &mut prepared).await?;
    for Cache { volume, .. } in &prepared.caches {
        let create = worker.engine.create_volume(volume, worker.engine.cache_labels("cache"));
        worker.cache_volumes.get(volume.clone(), create).await?;
    }
    let spec = stage_spec(job, container, &below, prepared.account.owner, &claims);
    prepared.image = match container.checkout {
        true => worker.stager().await?.stage(spec).await?,
        false => below.details.id.clone(),
    };
    prepared.stale |= below.stale;
    Ok(prepared)
}

impl DockerWorker {
    /// Chooses the volume of each of the container's caches. The stage has to heed the claims that it returns.
    pub(in crate::worker) async fn add_caches(
        &self,
        job: &Job,
        container: &Container,
        below: &ReadyImage,
        place: &CachePlace,
        prepared: &mut PreparedContainer,
    ) -> Result<Vec<Arc<CacheClaim>>> {
        let mut claims = Vec::new();
        for (name, path) in &container.cache {
            let mut volume = cache_volume(&self.context.trust_domain, name, prepared.account.owner.uid);
            if let CachePlace::Elsewhere(place) = place {
                volume = format!("{volume}-{place}");
            }
            // Every container of the job has to get the same one, with or without the checkout.
            if job.containers().any(|container| container.checkout) {
                let claim = self.stager().await?.claim_cache(&volume, place).await?;
                volume.clone_from(&claim.volume);
                claims.push(claim);
            }
            let target = prepared.absolute(path);
            if container.setup.is_some() {
                self.note_hidden_files(&below.details, &target).await?;
            }
            prepared.caches.push(Cache { volume, target });
        }
        Ok(claims)
    }
}

/// Users have volumes of these names, so the key must not change.
fn cache_volume(trust_domain: &str, name: &str, uid: u32) -> String {
    let key = Digest::new("cache 1").add(trust_domain).add(name).add(uid.to_le_bytes()).finish();
    format!("ocdock-cache-{key}")
}
