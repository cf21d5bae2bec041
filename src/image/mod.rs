//! Makes each of a plan's images ready, once: found, pulled or built.

mod account;
mod build;
mod evict;
mod features;
mod helper;
mod local;
mod retry;
mod setup;
mod setup_store;
mod tag;
mod tools;
mod trust;

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use futures::future::{BoxFuture, OptionFuture, Shared};
use tokio::sync::Semaphore;

use crate::engine::{Engine, ImageDetails, Proxies};
use crate::error::JobError;
use crate::event::{Event, ImageAction, ImageInfo, Sender, Tarball};
use crate::mask::Secrets;
use crate::once::OncePerKey;
use crate::pack::PackFiles;
use crate::plan::Image;
use crate::stage::Snapshot;
use crate::state::{LiveRun, Lock, State};
pub use account::Account;
pub use features::missing_feature;
pub use helper::helper_reference;
pub use local::LocalImages;
use retry::{Backoff, is_rate_limit};
pub use setup::{RunScript, SetupSpec};
pub use setup_store::REPOSITORY as SETUP_REPOSITORY;
pub use trust::Trust;

/// How the names of built images start.
pub const REPOSITORY: &str = "ocdock/image";
const NAME_LABEL: &str = "ocdock.name";
/// The images of one name from one pack and kind of context, of which the newest few are kept.
const FAMILY_LABEL: &str = "ocdock.family";
const ORIGIN_LABEL: &str = "ocdock.built-from";
const REVISION_LABEL: &str = "org.opencontainers.image.revision";
/// `Created` will not do: BuildKit keeps the time of the newest layer.
const BUILT_AT_LABEL: &str = "ocdock.built-at";

/// The checkout's files, scanned when they are first needed.
pub type LazySnapshot = Shared<BoxFuture<'static, Result<Arc<Snapshot>, JobError>>>;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Policy {
    BuildIfChanged,
    NeverBuild,
    AlwaysBuild,
}

pub struct Sources {
    pub images: BTreeMap<String, Image>,
    pub pack: PackFiles,
    /// Tells this pack's images from another's of the same name.
    pub pack_id: String,
    pub trust: Trust,
    pub snapshot: LazySnapshot,
    /// What a build from the checkout is from, such as `1a2b3c4+changes`.
    pub commit: Option<String>,
    pub release: Option<String>,
    pub tarball: Option<Tarball>,
    pub policy: Policy,
    pub build_network: Option<String>,
    pub proxies: Proxies,
    pub secrets: Secrets,
    /// The most builds and pulls at once.
    pub jobs: Option<NonZeroUsize>,
    /// The run's folder, for build logs.
    pub folder: PathBuf,
    pub live: Arc<LiveRun>,
}

#[derive(Debug)]
pub struct ReadyImage {
    /// A name by which a Dockerfile can refer to it.
    pub reference: String,
    pub details: ImageDetails,
    pub built: bool,
    pub pulled: bool,
    pub stale: bool,
    /// No untrusted code had a part in it.
    pub is_trusted: bool,
}

pub struct Images {
    engine: Engine,
    local: LocalImages,
    state: State,
    events: Sender,
    sources: Sources,
    ready: OncePerKey<String, Arc<ReadyImage>>,
    existing: OncePerKey<String, Option<Arc<ReadyImage>>>,
    accounts: OncePerKey<String, Account>,
    busybox: OncePerKey<(), Arc<[u8]>>,
    setups: OncePerKey<String, Arc<ReadyImage>>,
    slots: Semaphore,
    /// An input of a setup changed between the scan and its upload.
    pub setup_has_drifted: AtomicBool,
    /// Keep other processes from evicting what this run uses.
    in_use: Mutex<Vec<Lock>>,
    families_built: Mutex<Vec<String>>,
}

impl Images {
    pub fn new(local: LocalImages, state: State, events: Sender, mut sources: Sources) -> Self {
        let engine = local.engine.clone();
        sources.images.extend(helper::images());
        let slots = sources.jobs.map_or(engine.facts().cpus * 2, NonZeroUsize::get);
        Self {
            engine,
            local,
            state,
            events,
            sources,
            ready: Default::default(),
            existing: Default::default(),
            setup_has_drifted: AtomicBool::new(false),
            accounts: Default::default(),
            busybox: Default::default(),
            setups: Default::default(),
            slots: Semaphore::new(slots.min(Semaphore::MAX_PERMITS)),
            in_use: Default::default(),
            families_built: Default::default(),
        }
    }

    pub fn get<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Arc<ReadyImage>>> {
        self.ready.get(name.to_owned(), self.make_and_announce(name)).boxed()
    }

    /// What [`Self::get`] would give, unless it would have to build or pull for that.
    pub fn existing<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Arc<ReadyImage>>>> {
        let find = async move {
            let found = match self.sources.images.get(name).context("the plan lacks one of its images")? {
                Image::Reference(reference) => match self.local.get(reference).await? {
                    Some(_) => Some(self.find_or_pull(name, reference).await?),
                    None => None,
                },
                Image::Build(build) => {
                    match OptionFuture::from(build.parent.as_ref().map(|it| self.existing(it)))
                        .await
                        .transpose()?
                    {
                        Some(None) => None,
                        parent => self.find_or_build(name, build, parent.flatten().as_deref(), false).await?,
                    }
                }
            };
            Ok(found.map(Arc::new))
        };
        self.existing.get(name.to_owned(), find).boxed()
    }

    async fn make_and_announce(&self, name: &str) -> Result<Arc<ReadyImage>> {
        let started = Instant::now();
        let made = match self.sources.images.get(name).context("the plan lacks one of its images")? {
            Image::Reference(reference) => self.find_or_pull(name, reference).await,
            Image::Build(build) => {
                // Its failure has been announced under its own name.
                let parent = match &build.parent {
                    Some(parent) => Some(self.get(parent).await?),
                    None => None,
                };
                let never_built = "it has never been built, and --no-build is on; run `ocdock build` once";
                let found = self.find_or_build(name, build, parent.as_deref(), true).await;
                found.and_then(|image| image.context(never_built))
            }
        };
        self.announce(name, &format!("image {name}"), started, made)
    }

    /// `what` starts the reason of the jobs that need it, if it has failed.
    fn announce(
        &self,
        name: &str,
        what: &str,
        started: Instant,
        made: Result<ReadyImage>,
    ) -> Result<Arc<ReadyImage>> {
        let name = name.to_owned();
        match made.map_err(JobError::of) {
            Ok(image) => {
                let label = |key| image.details.labels.get(key).filter(|value| !value.is_empty()).cloned();
                self.events.send(Event::ImageReady(ImageInfo {
                    name,
                    id: image.details.id.clone(),
                    built: image.built,
                    pulled: image.pulled,
                    seconds: started.elapsed().as_secs_f64(),
                    built_from: label(ORIGIN_LABEL).or_else(|| label(REVISION_LABEL)),
                    stale: image.stale,
                }));
                Ok(Arc::new(image))
            }
            Err(JobError { reason, tail, log }) => {
                let for_jobs =
                    JobError { reason: format!("{what}: {reason}"), tail: tail.clone(), log: log.clone() };
                self.events.send(Event::ImageFailed { name, reason, log, tail });
                Err(for_jobs.into())
            }
        }
    }

    async fn find_or_pull(&self, name: &str, reference: &str) -> Result<ReadyImage> {
        let wanted = &self.engine.identity().platform;
        let found = self.local.get(reference).await?;
        let pulled = found.is_none();
        let details = match found {
            Some(details) => details,
            None => self.pull(name, reference).await?,
        };
        if !self.local.fits(&details) {
            let cause = match self.engine.facts().containerd_store && !self.engine.can_choose_a_variant() {
                true => "before Docker 28.1 the containerd store does not show its variant",
                false => "the registry has none",
            };
            bail!("{reference} is for {}, and {cause} for {wanted}", details.platform);
        }
        let native = &self.engine.facts().platform;
        if wanted.is_empty() && details.platform != *native {
            let fix = format!("`--platform {native}` pulls the engine's own");
            self.events.notice(format!("the image {reference} is for {}; {fix}", details.platform));
        }
        Ok(ReadyImage {
            reference: reference.to_owned(),
            details,
            built: false,
            pulled,
            stale: false,
            is_trusted: true,
        })
    }

    async fn pull(&self, name: &str, reference: &str) -> Result<ImageDetails> {
        let _slot = self.slots.acquire().await?;
        self.events.send(Event::ImageStarted { name: name.to_owned(), action: ImageAction::Pull });
        let progress = |line| self.events.send(Event::ImageProgress { name: name.to_owned(), line });
        let events = self.events.clone();
        let logins = self.engine.endpoint().registry_logins(move |warning| events.notice(warning));
        let (mut backoff, mut has_failed) = (Backoff::new(name, &self.events), false);
        while let Err(error) = self.engine.pull(reference, &logins, progress).await {
            // Any failure gets a second try, as registries drop connections now and then.
            match is_rate_limit(&error) || std::mem::replace(&mut has_failed, true) {
                true => backoff.pause_after(error).await?,
                false => tokio::time::sleep(Duration::from_secs(1)).await,
            }
        }
        self.engine.image(reference).await?.context("the engine lost the image that it pulled")
    }

    /// `OCDOCK_BUILD_NETWORK`.
    pub fn build_network(&self) -> Option<String> {
        self.sources.build_network.clone()
    }

    async fn keep_from_eviction(&self, name: &str) -> Result<()> {
        let lock = self.state.lock_shared(&in_use_lock(name)).await?;
        self.in_use.lock().expect("no holder panics").push(lock);
        Ok(())
    }
}

fn turn_lock(tag: &str) -> String {
    format!("build {tag}")
}

fn in_use_lock(name: &str) -> String {
    format!("in use {name}")
}
