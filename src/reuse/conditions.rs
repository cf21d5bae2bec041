//! Finds out what a job would meet, without starting a container.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use tokio::task::spawn_blocking;

use super::key::{Ingredients, Key};
use crate::image::ReadyImage;
use crate::once::OncePerKey;
use crate::plan::{Git, Job};
use crate::worker::{Inspect, JobLogins, Stop};

/// What the flags let jobs reach.
#[derive(Clone, Default)]
pub struct Reach {
    pub host_ports: Vec<u16>,
    pub allow_privileged: bool,
}

pub struct Conditions<W> {
    pub worker: Arc<W>,
    reach: Reach,
    /// By the globs that choose the files.
    subsets: OncePerKey<Vec<String>, String>,
    history: OncePerKey<(), String>,
}

impl<W: Inspect> Conditions<W> {
    pub fn new(worker: Arc<W>, reach: Reach) -> Self {
        Self { worker, reach, subsets: OncePerKey::default(), history: OncePerKey::default() }
    }

    /// What a provider answers is in no key.
    pub async fn has_real_login(&self, job: &Job) -> Result<bool, Stop> {
        let context = self.worker.context();
        Ok(JobLogins::grant(context, job).await?.are_real(context, job))
    }

    /// Builds and pulls the job's images, as their ids are in the key. `None` if one of them is stale.
    pub async fn key(&self, job: &Job) -> Result<Option<Key>> {
        let images = job
            .images()
            .into_iter()
            .map(async |name| anyhow::Ok((name.clone(), self.worker.images().get(name).await?)));
        self.key_with(job, futures::future::try_join_all(images).await?).await
    }

    /// Like [`Self::key`], but `None` too if an image is yet to be built or pulled.
    pub async fn key_as_things_are(&self, job: &Job) -> Result<Option<Key>> {
        let mut images = Vec::new();
        for name in job.images() {
            let Some(image) = self.worker.images().existing(name).await? else { return Ok(None) };
            images.push((name.clone(), image));
        }
        self.key_with(job, images).await
    }

    async fn key_with(&self, job: &Job, images: Vec<(String, Arc<ReadyImage>)>) -> Result<Option<Key>> {
        if images.iter().any(|(_, image)| image.stale) {
            return Ok(None);
        }
        let context = self.worker.context();
        let mut files = Vec::new();
        for inputs in file_sets(job) {
            files.push(self.digest_of_files(inputs).await?);
        }
        let mut pack_files = Vec::new();
        for path in job.containers().flat_map(|container| &container.files) {
            pack_files.extend(context.pack.under(path)?);
        }
        // A login's file in the pack says what stands in for it.
        if context.mock && job.containers().any(|container| !container.auth.is_empty()) {
            pack_files.extend(context.pack.under("auth-mounts")?);
        }
        Ok(Some(Key::of(&Ingredients {
            job: job.clone(),
            images: BTreeMap::from_iter(images.into_iter().map(|(name, it)| (name, it.details.id.clone()))),
            files,
            history: if job.git == Some(Git::History) { Some(self.digest_of_history().await?) } else { None },
            pack_files,
            platform: self.worker.images().platform().to_owned(),
            host_ports: self.reach.host_ports.clone(),
            allow_privileged: self.reach.allow_privileged,
            trust_domain: context.trust_domain.clone(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
        })))
    }

    async fn digest_of_files(&self, inputs: Option<&[String]>) -> Result<String> {
        let snapshot = self.worker.snapshot().await?;
        let Some(inputs) = inputs.map(<[_]>::to_vec) else { return Ok(snapshot.digest().to_owned()) };
        let key = inputs.clone();
        let digest =
            async { spawn_blocking(move || Ok(snapshot.subset(&inputs)?.digest().to_owned())).await? };
        self.subsets.get(key, digest).await
    }

    async fn digest_of_history(&self) -> Result<String> {
        let snapshot = self.worker.snapshot().await?;
        self.history.get((), async { spawn_blocking(move || snapshot.history_digest()).await? }).await
    }
}

/// The globs of each set of the checkout's files that the job or a setup gets. `None` stands for all files.
pub fn file_sets(job: &Job) -> Vec<Option<&[String]>> {
    let own = job.containers().any(|container| container.checkout);
    let own = own.then(|| (!job.inputs.is_empty()).then_some(job.inputs.as_slice()));
    let setups = job.containers().filter_map(|container| container.setup.as_ref());
    own.into_iter().chain(setups.filter(|it| !it.inputs.is_empty()).map(|it| Some(&*it.inputs))).collect()
}
