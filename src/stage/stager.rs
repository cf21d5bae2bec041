//! Finds or makes the image in which a job finds the checkout.

use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::oneshot;
use tokio::task::spawn_blocking;

use super::catalog::{Catalog, Family, Listed, REPOSITORY};
use super::eviction::{self, BASES_KEPT};
use super::layer::{Drift, Layer};
use super::manifest::Manifest;
use super::repository;
use super::snapshot::Snapshot;
use crate::engine::{Container, Engine, ImageDetails, Owner};
use crate::event::{Event, Sender, StageInfo};
use crate::once::OncePerKey;
use crate::state::{Lock, State};

const PROGRESS_EVERY: u64 = 2 << 20;

pub struct Stager {
    catalog: Catalog,
    snapshot: Arc<Snapshot>,
    events: Sender,
    stages: OncePerKey<String, Stage>,
    holds: Mutex<Vec<Lock>>,
    has_uploaded: AtomicBool,
    has_reported_scan: AtomicBool,
}

#[derive(Clone)]
struct Stage {
    image: String,
    key: String,
    drift: Arc<Drift>,
    bytes_sent: u64,
}

/// A container that has been given a layer's files.
struct Upload<T> {
    container: Container,
    bytes_sent: u64,
    written: T,
}

impl Stager {
    pub fn new(engine: Engine, snapshot: Arc<Snapshot>, state: State, events: Sender) -> Self {
        Self {
            catalog: Catalog { engine, state },
            snapshot,
            events,
            stages: OncePerKey::default(),
            holds: Mutex::default(),
            has_uploaded: AtomicBool::new(false),
            has_reported_scan: AtomicBool::new(false),
        }
    }

    /// The id of `base` with the checkout in it, which is safe from eviction while this stager lives.
    pub async fn image_for(&self, base: &ImageDetails, owner: Owner, git: bool) -> Result<String> {
        let family = Family::new(&self.catalog.engine.identity().owner, &base.id, owner);
        let key = family.key(&self.snapshot.digest, false);
        let files = self.once(&family, &key, self.add_files(&family).boxed()).await?;
        if !git {
            return Ok(files.image);
        }
        let key = family.key(&files.drift.digest(&self.snapshot), true);
        Ok(self.once(&family, &key, self.add_repository(&family, &key, &files).boxed()).await?.image)
    }

    /// Only an upload takes up space, so a run without one asks the engine nothing.
    pub async fn evict(&self) {
        if self.has_uploaded.load(Ordering::Relaxed)
            && let Err(error) = eviction::evict(&self.catalog).await
        {
            self.events.notice(format!("cannot remove old stages: {error:#}"));
        }
    }

    /// Runs `make` only if no job, in this process or another, has made the stage. It is boxed because
    /// each future that awaits another holds copies of it, and unboxed they overflow the stack.
    async fn once(&self, family: &Family, key: &str, make: BoxFuture<'_, Result<Stage>>) -> Result<Stage> {
        let find_or_make = async {
            let started = Instant::now();
            self.hold(key).await?;
            let stage = match self.find(key).await? {
                Some(stage) => stage,
                None => {
                    // By family, so that whoever comes second can put a delta on the first one's base.
                    let _turn = self.catalog.state.lock(&format!("stage family {}", family.id)).await?;
                    match self.find(key).await? {
                        Some(stage) => stage,
                        None => make.await?,
                    }
                }
            };
            self.catalog.mark_used(&stage.key)?;
            self.report(&stage, started);
            anyhow::Ok(stage)
        };
        self.stages
            .get(key.to_owned(), async { find_or_make.await.context("cannot stage the checkout") })
            .await
    }

    async fn find(&self, key: &str) -> Result<Option<Stage>> {
        let image = self.catalog.image_id(key).await?;
        Ok(image.map(|image| Stage { image, key: key.to_owned(), drift: Arc::default(), bytes_sent: 0 }))
    }

    async fn hold(&self, key: &str) -> Result<()> {
        let hold = self.catalog.hold(key).await?;
        self.holds.lock().expect("no holder panics").push(hold);
        Ok(())
    }

    fn report(&self, stage: &Stage, started: Instant) {
        let mut time = started.elapsed();
        if !self.has_reported_scan.swap(true, Ordering::Relaxed) {
            time += self.snapshot.scan_time;
        }
        let (files, seconds) = (self.snapshot.files(), time.as_secs_f64());
        let drifted = stage.drift.first(&self.snapshot.entries).is_some();
        self.events.send(Event::StageReady(StageInfo {
            files,
            bytes_sent: stage.bytes_sent,
            seconds,
            drifted,
        }));
    }

    async fn add_files(&self, family: &Family) -> Result<Stage> {
        let (layer, parent) = self.choose_layer(family).await?;
        let below = parent.as_ref().map_or(&family.image, |parent| &parent.image);
        let (snapshot, owner) = (Arc::clone(&self.snapshot), family.owner);
        let may_carry_deltas = !layer.is_light();
        let Upload { container, bytes_sent, written: drift } =
            self.upload(below, layer.size, move |out| layer.write_tar(&snapshot, owner, out)).await?;

        // The tag comes from the bytes that were sent, not from those that were scanned.
        let (key, drift) = (family.key(&drift.digest(&self.snapshot), false), Arc::new(drift));
        if let Some(entry) = drift.first(&self.snapshot.entries) {
            let path = self.snapshot.disk.locate(&entry.path);
            self.events.notice(format!("{path:?} changed after the run began, and is staged as it is now"));
            self.hold(&key).await?;
            if let Some(stage) = self.find(&key).await? {
                return Ok(Stage { drift, bytes_sent, ..stage });
            }
        }
        if may_carry_deltas {
            let path = self.catalog.record(&key)?;
            Manifest::write(&path, drift.apply(&self.snapshot.entries))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let labels = self.catalog.labels(family, &key, parent.as_ref().map(|parent| parent.key.as_str()));
        Ok(Stage { image: container.commit(REPOSITORY, &key, labels).await?, key, drift, bytes_sent })
    }

    /// A delta and the stage that it lies on, or else a new base.
    async fn choose_layer(&self, family: &Family) -> Result<(Layer, Option<Stage>)> {
        let whole = Layer::base(&self.snapshot.entries);
        let mut stages = self.catalog.list().await?;
        stages.retain(|stage| stage.family == family.id);
        let mut choice =
            self.smallest_delta(&stages, None)?.filter(|(delta, _)| delta.is_better_than(&whole));
        // After a pull or many edits, the next edit need not send all of those again.
        if let Some((_, base)) = choice.as_ref().filter(|(delta, _)| !delta.is_light()) {
            choice =
                self.smallest_delta(&stages, Some(base))?.filter(|(delta, _)| delta.is_light()).or(choice);
        }
        if let Some((delta, key)) = choice {
            self.hold(key).await?;
            if let Some(below) = self.find(key).await? {
                return Ok((delta, Some(below)));
            }
        }
        Ok((whole, None))
    }

    /// From one of the stages that lie on `parent` and have a manifest, with that stage's key.
    fn smallest_delta<'a>(
        &self,
        stages: &'a [Listed],
        parent: Option<&str>,
    ) -> Result<Option<(Layer, &'a str)>> {
        let mut deltas = Vec::new();
        for stage in stages.iter().filter(|stage| stage.parent.as_deref() == parent).take(BASES_KEPT) {
            if let Some(manifest) = Manifest::read(&self.catalog.record(&stage.key)?) {
                deltas.push((Layer::delta(&manifest, &self.snapshot.entries), stage.key.as_str()));
            }
        }
        Ok(deltas.into_iter().min_by_key(|(delta, _)| delta.size))
    }

    async fn add_repository(&self, family: &Family, key: &str, files: &Stage) -> Result<Stage> {
        let git_dir = tempfile::tempdir_in(self.catalog.folder()?)?;
        let (snapshot, drift) = (Arc::clone(&self.snapshot), Arc::clone(&files.drift));
        let (built, _git_dir) = spawn_blocking(move || {
            (repository::build(&snapshot.disk, drift.apply(&snapshot.entries), git_dir.path()), git_dir)
        })
        .await?;
        let (built, owner) = (built.context("cannot make the repository for `git: true`")?, family.owner);
        let size = Layer::base(&built.entries).size;
        let Upload { container, bytes_sent, .. } =
            self.upload(&files.image, size, move |out| repository::write_tar(&built, owner, out)).await?;
        let image =
            container.commit(REPOSITORY, key, self.catalog.labels(family, key, Some(&files.key))).await?;
        Ok(Stage { image, key: key.to_owned(), drift: Arc::default(), bytes_sent })
    }

    async fn upload<T: Send + 'static>(
        &self,
        image: &str,
        bytes_total: u64,
        write: impl FnOnce(&mut dyn Write) -> Result<T> + Send + 'static,
    ) -> Result<Upload<T>> {
        self.has_uploaded.store(true, Ordering::Relaxed);
        let container = self.catalog.engine.create_scratch(image, Vec::new()).await?;
        let (events, (done, outcome)) = (self.events.clone(), oneshot::channel());
        let write = move |out: &mut dyn Write| {
            let mut out = Progress { out, events, bytes_sent: 0, bytes_total };
            let written = write(&mut out)?;
            let _ = done.send((out.bytes_sent, written));
            Ok(())
        };
        container.upload(write).await?;
        let (bytes_sent, written) = outcome.await.context("the engine stopped reading the files")?;
        Ok(Upload { container, bytes_sent, written })
    }
}

struct Progress<'a> {
    out: &'a mut dyn Write,
    events: Sender,
    bytes_sent: u64,
    bytes_total: u64,
}

impl Write for Progress<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let count = self.out.write(bytes)?;
        let bytes_sent = self.bytes_sent + count as u64;
        if bytes_sent / PROGRESS_EVERY > self.bytes_sent / PROGRESS_EVERY {
            self.events
                .send(Event::StageProgress { bytes_sent, bytes_total: self.bytes_total.max(bytes_sent) });
        }
        self.bytes_sent = bytes_sent;
        Ok(count)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}
