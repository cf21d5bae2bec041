//! Connects to the engine and sets up what a plan's jobs share.

use std::fmt;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::task::spawn_blocking;

use super::flags::Flags;
use super::project::{PackSource, Project, host_env};
use crate::digest::Digest;
use crate::engine::{Endpoint, Engine, Identity, Unreachable};
use crate::error::{JobError, UsageError};
use crate::event::{self, CancelCause, Receiver, Subject};
use crate::image::{Images, LazySnapshot, Policy, Sources};
use crate::plan::{BuildSource, Image, Plan};
use crate::report::text;
use crate::run::{self, Signals, Terminal, Workshop};
use crate::stage::Snapshot;
use crate::state::{LiveRun, State};
use crate::{log, subject};

pub struct Session {
    pub workshop: Arc<Workshop>,
    pub events: Receiver,
    pub subject: Subject,
}

/// Where a session's logs go.
pub enum Results {
    /// `--out`, or a new folder among the runs.
    Kept,
    /// A folder that goes with the session.
    Discarded,
}

/// A signal came while there were no results to write.
#[derive(Debug)]
pub struct Interrupted(pub CancelCause);

impl fmt::Display for Interrupted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0.describe())
    }
}

impl std::error::Error for Interrupted {}

pub async fn unless_interrupted<T>(
    signals: &mut Signals,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::select! {
        biased;
        cause = signals.next() => Err(Interrupted(cause).into()),
        result = work => result,
    }
}

/// Tidies up after a command that makes no report. Its failure may be the engine's loss.
pub async fn end_quietly(workshop: &Workshop, failed: bool, signals: &mut Signals) -> Result<()> {
    let tidy_up = async {
        if failed && !workshop.engine.answers().await {
            return Err(Unreachable("the engine was lost".to_owned()).into());
        }
        workshop.tidy_up().await;
        Ok(())
    };
    unless_interrupted(signals, tidy_up).await
}

pub async fn connect(flags: &Flags, state: &State, run: &str) -> Result<Engine> {
    let endpoint = Endpoint::find(flags.context.as_deref(), &host_env())?;
    let platform = flags.platform.clone().unwrap_or_default();
    let connected =
        Engine::connect(endpoint, Identity { run: run.to_owned(), owner: state.owner(), platform });
    // A dead run's login snapshots need no engine to go.
    connected.await.inspect_err(|_| _ = state.sweep())
}

impl Session {
    pub async fn open(project: &Project, plan: &Plan, results: Results) -> Result<Self> {
        let (flags, state) = (&project.flags, &project.state);
        let vault = Arc::new(project.vault()?);
        let live = Arc::new(state.begin_run()?);
        // Git's and the engine's answers take about as long, so they are all asked for at once.
        let snapshot = snapshot(project, &live);
        let scan = reads_the_checkout(plan).then(|| snapshot.clone());
        let subject = tokio::spawn(subject(project, scan)?);
        let engine = connect(flags, state, &live.id).await?;
        let (sender, events) = event::channel();
        let follows_a_death = !state.dead_runs()?.is_empty();
        match run::sweep(&engine, state, |text| sender.notice(text)).await {
            Ok(0) => {}
            Ok(count) => {
                sender.notice(format!("removed {} that dead runs left", text::count(count as u64, "object")))
            }
            Err(error) => sender.notice(format!("cannot remove all that dead runs left: {error:#}")),
        }
        let subject = subject.await??;

        let folder = match results {
            Results::Kept => results_folder(project, &live.id)?,
            Results::Discarded => live.folder().join("results"),
        };
        let mut scope = Digest::new("scope 1");
        scope.add(state.owner()).add(project.checkout.as_os_str().as_encoded_bytes());
        let realm =
            |parts: &[bool]| scope.clone().add(Vec::from_iter(parts.iter().map(|&it| u8::from(it)))).finish();
        let is_ref = flags.git_ref.is_some();
        let sources = Sources {
            // A stranger's commit is let in by `--mock`, and must not come back without it.
            build_realm: realm(&[is_ref, is_ref && flags.mock]),
            images: plan.images.clone(),
            pack: project.pack.files.clone(),
            pack_id: project.source.path().map(|path| path.display().to_string()).unwrap_or_default(),
            snapshot: snapshot.clone(),
            commit: subject
                .commit
                .as_ref()
                .map(|commit| format!("{commit}{}", if subject.dirty { "+changes" } else { "" })),
            release: subject.release.clone(),
            policy: match (project.never_builds(), flags.rebuild) {
                (true, _) => Policy::NeverBuild,
                (false, true) => Policy::AlwaysBuild,
                (false, false) => Policy::BuildIfChanged,
            },
            build_network: project.env.get("OCDOCK_BUILD_NETWORK").filter(|name| !name.is_empty()).cloned(),
            folder: folder.clone(),
            live: live.clone(),
        };
        let workshop = Workshop {
            images: Images::new(engine.clone(), state.clone(), sender.clone(), sources),
            engine,
            state: state.clone(),
            live,
            events: sender,
            snapshot,
            stager: Default::default(),
            vault,
            pack: project.pack.files.clone(),
            folder,
            scope: scope.finish(),
            cache_realm: realm(&[is_ref, flags.mock, project.trusted]),
            follows_a_death,
            mock: flags.mock,
            verbose: flags.verbose,
            log_limit: flags.log_limit.map_or(log::DEFAULT_LIMIT, |size| size.0),
            terminal: flags.shell_on_failure.then(Terminal::default),
        };
        Ok(Self { workshop: Arc::new(workshop), events, subject })
    }
}

fn subject(
    project: &Project,
    scan: Option<LazySnapshot>,
) -> Result<impl Future<Output = Result<Subject>> + use<>> {
    let (checkout, cache) = (project.checkout.clone(), project.state.folder("cache")?);
    let (commit, release) = (project.flags.git_ref.clone(), project.flags.release.clone());
    let named = Subject { commit, dirty: !project.changes.is_empty(), release };
    Ok(async move {
        if named.commit.is_some() || named.release.is_some() {
            scan.map(tokio::spawn);
            return Ok(named);
        }
        // A scan that fails is the jobs' error to report.
        let snapshot = OptionFuture::from(scan).await.and_then(Result::ok);
        let describe = move || match snapshot {
            Some(snapshot) => subject::describe_scanned(&checkout, snapshot.digest(), &cache),
            None => subject::describe(&checkout),
        };
        spawn_blocking(describe).await?
    })
}

fn reads_the_checkout(plan: &Plan) -> bool {
    let from_checkout = |image: &Image| matches!(image, Image::Build(build) if matches!(build.context, BuildSource::Checkout(_)));
    plan.images.values().any(from_checkout)
        || plan.jobs.iter().flat_map(|job| job.containers()).any(|container| container.checkout)
}

fn snapshot(project: &Project, live: &LiveRun) -> LazySnapshot {
    let (checkout, commit) = (project.checkout.clone(), project.flags.git_ref.clone());
    let (state, excludes) = (project.state.clone(), excludes(project));
    let (exported, changes) = (live.folder().join("checkout"), project.changes.clone());
    let is_repro = matches!(project.source, PackSource::Repro(_));
    let scan = move || match commit {
        Some(commit) => {
            fs::create_dir(&exported)?;
            subject::git::export(&checkout, &commit, &exported)?;
            subject::apply_changes(&changes, &exported)?;
            Snapshot::scan_whole(&exported)
        }
        // Without a commit a repro file has no claim to whatever folder it is replayed in.
        None if is_repro => {
            fs::create_dir(&exported)?;
            Snapshot::scan_whole(&exported)
        }
        None => Snapshot::scan(&checkout, &excludes, &state.folder("cache")?),
    };
    let scanned = async move { anyhow::Ok(Arc::new(spawn_blocking(scan).await??)) };
    scanned.map(|result| result.map_err(JobError::of)).boxed().shared()
}

/// The pack's, and an `--out` inside the checkout, which would otherwise change the stage on every run.
fn excludes(project: &Project) -> Vec<String> {
    let out = project.flags.out.as_ref().and_then(|out| out.canonicalize().or(std::path::absolute(out)).ok());
    let inside = out.as_ref().and_then(|out| out.strip_prefix(&project.checkout).ok()?.to_str());
    let own = inside.filter(|path| !path.is_empty()).map(|path| format!("/{}/", globset::escape(path)));
    project.pack.manifest.excludes.iter().cloned().chain(own).collect()
}

fn results_folder(project: &Project, run: &str) -> Result<PathBuf> {
    let Some(out) = &project.flags.out else { return project.state.folder(&format!("runs/{run}")) };
    let made = fs::create_dir_all(out).and_then(|()| out.canonicalize());
    made.map_err(|error| UsageError::new(error.to_string()).hint("give --out a folder that you can write to"))
        .with_context(|| format!("cannot create {}", out.display()))
}
