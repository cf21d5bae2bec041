//! Finds or makes the image in which a job finds the checkout.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Instant, SystemTime};

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;

use super::caches::{CacheClaim, CachePlace, Caches};
use super::eviction::{self, BASES_KEPT};
use super::files::{Drift, FileTime, StageFiles};
use super::inputs::Inputs;
use super::layer::{FEW_PATHS, Layer, SetupBelow};
use super::manifest::Manifest;
use super::snapshot::Snapshot;
use super::store::{Family, StageListing, StageStore, image_name};
use super::upload::LayerUpload;
use super::{history, links, repository};
use crate::engine::{Engine, ImageDetails, Owner};
use crate::event::{Event, Sender, StageInfo};
use crate::once::OncePerKey;
use crate::plan::Git;
use crate::state::{Lock, State};

/// What a container is to find at `/checkout`.
#[derive(Clone, Copy)]
pub struct StageSpec<'a> {
    pub base: &'a ImageDetails,
    pub owner: Owner,
    pub git: Option<Git>,
    /// The globs of the only files that it gets, beside its setup's. `None` for all files.
    pub inputs: Option<&'a [String]>,
    /// If `base` is the result of a `setup`, that setup's inputs. What `base` has under `/checkout` then stays.
    pub setup_inputs: Option<&'a [String]>,
    /// That setup saw another version of its inputs.
    pub setup_is_stale: bool,
    /// The container's `cache` volumes.
    pub caches: &'a [Arc<CacheClaim>],
}

/// A file is chosen if any of the lists names it.
type GlobLists = Vec<Vec<String>>;

pub struct Stager {
    store: StageStore,
    snapshot: Arc<Snapshot>,
    events: Sender,
    caches: Caches,
    /// By the inputs, and whether the history is among them.
    selections: OncePerKey<(Option<GlobLists>, bool), Arc<Snapshot>>,
    /// By the selection's digest and the cache volumes.
    files: OncePerKey<(String, Vec<String>), Arc<StageFiles>>,
    stages: OncePerKey<String, Stage>,
    holds: Mutex<Vec<Lock>>,
    /// With a hold of its own, which ends before eviction.
    likely_parent: OnceCell<Mutex<Option<(Parent, Lock)>>>,
    notes_given: Mutex<HashSet<String>>,
    has_uploaded: AtomicBool,
    unfinished_loads: AtomicUsize,
    has_reported_scan: AtomicBool,
    has_drifted: AtomicBool,
}

#[derive(Clone)]
struct Stage {
    key: String,
    drift: Arc<Drift>,
    bytes_sent: u64,
}

/// A stage to put a layer on.
struct Parent {
    key: String,
    image: ImageDetails,
}

impl Stager {
    pub fn new(engine: Engine, snapshot: Arc<Snapshot>, state: State, events: Sender) -> Self {
        Self {
            caches: Caches::new(engine.clone(), state.clone(), events.clone(), Arc::clone(&snapshot)),
            store: StageStore { engine, state },
            snapshot,
            events,
            selections: OncePerKey::default(),
            files: OncePerKey::default(),
            stages: OncePerKey::default(),
            holds: Mutex::default(),
            likely_parent: OnceCell::new(),
            notes_given: Mutex::default(),
            has_uploaded: AtomicBool::new(false),
            unfinished_loads: AtomicUsize::new(0),
            has_reported_scan: AtomicBool::new(false),
            has_drifted: AtomicBool::new(false),
        }
    }

    /// Tells which volume to mount for the cache `volume`. Ask before creating it: a new one has seen no file.
    pub async fn claim_cache(&self, volume: &str, place: &CachePlace) -> Result<Arc<CacheClaim>> {
        self.caches.claim(volume, place).await
    }

    /// The files that a `setup` with these globs sees.
    pub async fn setup_inputs(&self, globs: &[String]) -> Result<Arc<Snapshot>> {
        self.selection(Some(vec![globs.to_vec()]), false).await
    }

    /// Looks up the stage that the last edit lay on, for a caller that has to wait for its base anyway.
    /// After a failure, the look-up is made when it is needed.
    pub async fn look_ahead(&self) {
        let look_up = async {
            let last = self.store.indexed().ok()?.into_iter().next()?;
            let key = last.parent.unwrap_or(last.key);
            let hold = self.store.hold(&key).await.ok()?;
            Some((self.find_parent(&key).await.ok()??, hold))
        };
        self.likely_parent.get_or_init(async || Mutex::new(look_up.await)).await;
    }

    /// The name of the base with the checkout in it, which is safe from eviction while this stager lives.
    /// Not its id, for which the containerd store would search all its images each time it makes a container.
    pub async fn stage(&self, spec: StageSpec<'_>) -> Result<String> {
        let family = Family::new(&self.store.engine.identity().owner, &spec);
        let files = self.files_for(&spec).await?;
        let key = family.key(&files.digest, false);
        let mut stage =
            self.once(&family, &key, &files, self.add_files(&family, &spec, &files).boxed()).await?;
        let drifted = files.drifted_paths(&stage.drift);
        for cache in spec.caches.iter().filter(|_| !drifted.is_empty()) {
            self.caches.forget(&cache.volume, &drifted).await?;
        }
        if spec.git == Some(Git::OneCommit) {
            let key = family.key(&files.digest_as_sent(&stage.drift), true);
            let make = self.add_repository(&family, &key, &files, &stage).boxed();
            stage = self.once(&family, &key, &files, make).await?;
        }
        Ok(image_name(&stage.key))
    }

    /// What that stage adds to its base, unless a file has drifted. It is the same on any machine.
    pub async fn contents(&self, spec: StageSpec<'_>) -> Result<String> {
        let (files, has_repository) = (self.files_for(&spec).await?, spec.git == Some(Git::OneCommit));
        Ok(serde_json::json!([files.digest, has_repository, spec.setup_inputs, spec.setup_is_stale])
            .to_string())
    }

    /// A file changed between the scan and its upload.
    pub fn has_drifted(&self) -> bool {
        self.has_drifted.load(Ordering::Relaxed)
    }

    /// No container of the run may still write to them.
    pub fn release_caches(&self) {
        self.caches.release();
    }

    /// Removes old stages. Only an upload takes up space, so a run without one asks the engine nothing.
    pub async fn evict(&self) {
        self.take_likely_parent();
        // The engine may yet finish a load that was given up, so its request for a sweep stays for the next run.
        if self.has_uploaded.load(Ordering::Relaxed)
            && self.unfinished_loads.load(Ordering::Relaxed) == 0
            && let Err(error) = eviction::evict(&self.store).await
        {
            self.events.notice(format!("cannot remove old stages: {error:#}"));
        }
    }

    async fn files_for(&self, spec: &StageSpec<'_>) -> Result<Arc<StageFiles>> {
        let inputs =
            spec.inputs.map(|own| [own].into_iter().chain(spec.setup_inputs).map(<[_]>::to_vec).collect());
        let selection = self.selection(inputs, spec.git == Some(Git::History)).await?;
        let key = (selection.digest.clone(), spec.caches.iter().map(|cache| cache.volume.clone()).collect());
        self.files
            .get(key, async { Ok(Arc::new(StageFiles::new(selection, &self.snapshot, spec.caches))) })
            .await
    }

    async fn selection(&self, inputs: Option<GlobLists>, with_history: bool) -> Result<Arc<Snapshot>> {
        self.selections.get((inputs.clone(), with_history), self.select(inputs, with_history)).await
    }

    async fn select(&self, inputs: Option<GlobLists>, with_history: bool) -> Result<Arc<Snapshot>> {
        let (checkout, state) = (Arc::clone(&self.snapshot), self.store.state.clone());
        let select = move || {
            let mut selection = Arc::clone(&checkout);
            if let Some(inputs) = inputs {
                selection = Arc::new(checkout.subset_of_any(&inputs)?);
            }
            let looks_deleted = (with_history && selection.files() < checkout.files()).then(|| {
                "with `git: history`, git takes the files that `inputs` leaves out as deleted".to_owned()
            });
            if with_history {
                let history = history::files(&checkout, &state.folder("cache/history")?)?;
                selection = Arc::new(selection.with_history(&history));
            }
            anyhow::Ok(([links::note(&selection), looks_deleted], selection))
        };
        let (more_notes, selection) = spawn_blocking(select).await??;
        for note in selection.notes.iter().chain(more_notes.iter().flatten()) {
            if self.notes_given.lock().expect("no holder panics").insert(note.clone()) {
                self.events.notice(note.clone());
            }
        }
        Ok(selection)
    }

    /// Runs `make` only if no job, in this process or another, has made the stage. It is boxed because
    /// each future that awaits another holds copies of it, and unboxed they overflow the stack.
    async fn once(
        &self,
        family: &Family,
        key: &str,
        files: &StageFiles,
        make: BoxFuture<'_, Result<Stage>>,
    ) -> Result<Stage> {
        let find_or_make = async {
            let started = Instant::now();
            self.hold(key).await?;
            let stage = match self.find(key).await? {
                Some(stage) => stage,
                None => {
                    // By family, so that whoever comes second can put a delta on the first one's base.
                    let _turn = self.store.state.lock(&format!("stage family {}", family.id)).await?;
                    match self.find(key).await? {
                        Some(stage) => stage,
                        None => make.await?,
                    }
                }
            };
            self.store.mark_used(&stage.key)?;
            self.report(&stage, files, started);
            anyhow::Ok(stage)
        };
        self.stages
            .get(key.to_owned(), async { find_or_make.await.context("cannot stage the checkout") })
            .await
    }

    async fn find(&self, key: &str) -> Result<Option<Stage>> {
        let image = self.store.image(key).await?;
        Ok(image.map(|_| Stage { key: key.to_owned(), drift: Arc::default(), bytes_sent: 0 }))
    }

    async fn find_parent(&self, key: &str) -> Result<Option<Parent>> {
        if let Some(parent) = self.take_likely_parent().filter(|parent| parent.key == key) {
            return Ok(Some(parent));
        }
        Ok(self.store.image(key).await?.map(|image| Parent { key: key.to_owned(), image }))
    }

    fn take_likely_parent(&self) -> Option<Parent> {
        let (parent, _hold) = self.likely_parent.get()?.lock().expect("no holder panics").take()?;
        Some(parent)
    }

    async fn hold(&self, key: &str) -> Result<()> {
        let hold = self.store.hold(key).await?;
        self.holds.lock().expect("no holder panics").push(hold);
        Ok(())
    }

    fn report(&self, stage: &Stage, files: &StageFiles, started: Instant) {
        self.has_drifted.fetch_or(!stage.drift.sent.is_empty(), Ordering::Relaxed);
        let mut time = started.elapsed();
        if !self.has_reported_scan.swap(true, Ordering::Relaxed) {
            time += self.snapshot.scan_time;
        }
        self.events.send(Event::StageReady(StageInfo {
            files: files.snapshot.files(),
            bytes_sent: stage.bytes_sent,
            seconds: time.as_secs_f64(),
            drifted: !stage.drift.sent.is_empty(),
        }));
    }

    async fn add_files(
        &self,
        family: &Family,
        spec: &StageSpec<'_>,
        files: &Arc<StageFiles>,
    ) -> Result<Stage> {
        let (layer, parent) = self.choose_layer(family, files).await?;
        let below = parent.as_ref().map_or(spec.base, |parent| &parent.image);
        let seen_by_setup = spec.setup_inputs.map(|globs| if spec.setup_is_stale { &[] } else { globs });
        let setup = (seen_by_setup.map(Inputs::new).transpose()?)
            .map(|inputs| SetupBelow { inputs, ended: spec.base.config.created });
        let drift_time = self.drift_time(spec).await?;
        let (written, owner, may_carry_deltas) = (Arc::clone(files), family.owner, !layer.is_light());
        let (upload, drift) = LayerUpload::write(&self.store, below, move |out| {
            layer.write_tar(&written, owner, setup.as_ref(), drift_time, out)
        })
        .await?;

        // The tag comes from the bytes that were read, not from those that were scanned.
        let (key, drift) = (family.key(&files.digest_as_sent(&drift), false), Arc::new(drift));
        if let Some(index) = drift.sent.keys().next() {
            let path = files.snapshot.disk.locate(&files.snapshot.entries[*index].path);
            self.events.notice(format!("{path:?} changed after the run began, and is staged as it is now"));
            self.hold(&key).await?;
            if let Some(stage) = self.find(&key).await? {
                return Ok(Stage { drift, ..stage });
            }
        }
        if may_carry_deltas {
            let path = self.store.record(&key)?;
            Manifest::write(&path, files.as_sent(&drift))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        let is_top = !may_carry_deltas && spec.git != Some(Git::OneCommit);
        Ok(Stage { drift, ..self.load(upload, family, &key, parent.as_ref(), is_top).await? })
    }

    /// The time for a file that turns out to have changed since the scan.
    async fn drift_time(&self, spec: &StageSpec<'_>) -> Result<FileTime> {
        let now = SystemTime::now();
        Ok(match spec.caches {
            [] => FileTime {
                is_required: false,
                seconds: now.duration_since(SystemTime::UNIX_EPOCH)?.as_secs(),
            },
            _ => FileTime { is_required: true, seconds: self.caches.by_engine_clock(now).await? as u64 + 1 },
        })
    }

    /// A delta and the stage that it lies on, or else a new base.
    async fn choose_layer(&self, family: &Family, files: &StageFiles) -> Result<(Layer, Option<Parent>)> {
        let whole = Layer::base(&files.snapshot.entries);
        // The index is wrong if stages were removed from outside, or if a run was killed while it loaded one.
        for ask_engine in [false, true] {
            let mut stages =
                if ask_engine { self.store.list().await?.stages } else { self.store.indexed()? };
            stages.retain(|stage| stage.family == family.id);
            if stages.is_empty() {
                match self.store.has_unindexed_manifest()? {
                    true => continue,
                    false => break,
                }
            }
            let smallest = |parent| self.smallest_delta(&stages, parent, family, files);
            let mut choice = smallest(None)?.filter(|(delta, _)| delta.is_better_than(&whole));
            // After a pull or many edits, the next edit need not send all of those again.
            if let Some((_, base)) = choice.as_ref().filter(|(delta, _)| !delta.is_light()) {
                choice = smallest(Some(base))?.filter(|(delta, _)| delta.is_light()).or(choice);
            }
            let Some((delta, key)) = choice else { break };
            if self.may_hide_setup(family, &delta).await? {
                break;
            }
            self.hold(key).await?;
            if let Some(below) = self.find_parent(key).await? {
                return Ok((delta, Some(below)));
            }
        }
        Ok((whole, None))
    }

    /// From one of the stages that lie on `parent` and have a manifest, with that stage's key.
    fn smallest_delta<'a>(
        &self,
        stages: &'a [StageListing],
        parent: Option<&str>,
        family: &Family,
        files: &StageFiles,
    ) -> Result<Option<(Layer, &'a str)>> {
        let folder = self.store.folder()?;
        let deltas = stages.iter().filter(|stage| stage.parent.as_deref() == parent).filter_map(|stage| {
            let manifest = Manifest::read(&folder.join(&stage.key))?;
            Some((Layer::delta(&manifest, files, family.is_on_setup), stage.key.as_str()))
        });
        Ok(deltas.take(BASES_KEPT).min_by_key(|(delta, _)| delta.size))
    }

    /// Deleting a path deletes it in every layer below, and so would take along what a setup wrote there.
    async fn may_hide_setup(&self, family: &Family, delta: &Layer) -> Result<bool> {
        let paths = delta.hidden_paths();
        if !family.is_on_setup || paths.is_empty() {
            return Ok(false);
        }
        if paths.len() > FEW_PATHS {
            return Ok(true);
        }
        let setup = self.store.engine.create_scratch(&family.image, Vec::new()).await?;
        for path in paths {
            let Ok(path) = str::from_utf8(path) else { return Ok(true) };
            if !matches!(setup.download(&format!("/checkout/{path}"), |_| Ok(())).await, Ok(None)) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn add_repository(
        &self,
        family: &Family,
        key: &str,
        files: &Arc<StageFiles>,
        below: &Stage,
    ) -> Result<Stage> {
        let git_dir = tempfile::tempdir_in(self.store.folder()?)?;
        let (files, drift, owner) = (Arc::clone(files), Arc::clone(&below.drift), family.owner);
        let below = self.find_parent(&below.key).await?.context("the engine lost the stage")?;
        let (upload, ()) = LayerUpload::write(&self.store, &below.image, move |out| {
            let built = repository::build(&files.snapshot.disk, files.as_sent(&drift), git_dir.path());
            repository::write_tar(&built.context("cannot make the repository for `git: true`")?, owner, out)
        })
        .await?;
        self.load(upload, family, key, Some(&below), true).await
    }

    async fn load(
        &self,
        upload: LayerUpload<'_>,
        family: &Family,
        key: &str,
        parent: Option<&Parent>,
        is_top: bool,
    ) -> Result<Stage> {
        self.has_uploaded.store(true, Ordering::Relaxed);
        let request = eviction::request_sweep(&self.store, key)?;
        let parent = parent.map(|parent| parent.key.as_str());
        let labels = self.store.labels(family, key, parent);
        let bytes_sent = upload.size();
        self.unfinished_loads.fetch_add(1, Ordering::Relaxed);
        let (name, events) = (image_name(key), Some(self.events.clone()));
        match is_top {
            true => _ = upload.load_as_top(&name, labels, events).await?,
            false => _ = upload.load(&name, labels, events).await?,
        }
        self.unfinished_loads.fetch_sub(1, Ordering::Relaxed);
        self.store.add_to_index(key, &family.id, parent)?;
        // A delta that has arrived leaves nothing that the index does not show.
        if parent.is_some() {
            let _ = std::fs::remove_file(request);
        }
        Ok(Stage { key: key.to_owned(), drift: Arc::default(), bytes_sent })
    }
}
