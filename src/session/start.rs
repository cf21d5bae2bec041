//! Connects to the engine, and starts the worker for a session's plan.

use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use futures::future::OptionFuture;

use super::{Caller, RunOptions, Session};
use crate::digest::Digest;
use crate::engine::{Endpoint, Engine, Identity, Proxies};
use crate::error::{JobError, Unreachable, UsageError};
use crate::event::{self, Receiver, Sender, Subject};
use crate::image::{Images, LazySnapshot, LocalImages, Policy, Sources, Trust};
use crate::log;
use crate::state::LiveRun;
use crate::subject::git;
use crate::worker::docker::{DockerWorker, FirstSweep};
use crate::worker::{RunContext, SharedTerminal, Worker};

pub struct StartedRun {
    pub worker: Arc<DockerWorker>,
    pub subject: Subject,
    /// The digest of the files, unless `--ref` names them or no job reads them.
    pub staged: Option<String>,
}

/// What a run has before its worker starts.
pub struct Beginning {
    pub live: LiveRun,
    pub snapshot: LazySnapshot,
    /// Connected under the id of `live`, if that has been done ahead.
    pub engine: Option<Engine>,
}

/// Where a session's logs go.
pub enum Results {
    /// `--out`, or a new folder among the runs.
    Kept,
    /// A folder that goes with the worker.
    Discarded,
}

pub async fn connect(caller: &Caller, options: &RunOptions, run: &str) -> Result<Engine> {
    let endpoint = Endpoint::find(options.context.as_deref(), &caller.env)?;
    let platform = options.platform.clone().unwrap_or_default();
    let connected =
        Engine::connect(endpoint, Identity { run: run.to_owned(), owner: caller.state.owner(), platform });
    // A dead run's copies of logins can be removed without an engine.
    connected.await.inspect_err(|_| _ = caller.state.sweep())
}

/// Ends a command that makes no report. Its failure may have been the engine's loss.
pub async fn tidy_up(worker: &DockerWorker, failed: bool) -> Result<()> {
    if failed && !worker.engine().check().await {
        return Err(Unreachable::new("the engine was lost").into());
    }
    worker.tidy_up().await;
    Ok(())
}

impl Session {
    /// Starts a worker for a command that makes no report.
    pub async fn start(&self) -> Result<(Arc<DockerWorker>, Receiver)> {
        let (sender, events) = event::channel();
        Ok((self.start_on(Results::Discarded, self.begin()?, sender).await?.worker, events))
    }

    /// The scan starts only when it is first waited for.
    pub(super) fn begin(&self) -> Result<Beginning> {
        let live = self.project.caller.state.begin_run()?;
        Ok(Beginning { snapshot: self.snapshot(&live), live, engine: None })
    }

    pub(super) async fn start_on(
        &self,
        results: Results,
        Beginning { live, snapshot, engine }: Beginning,
        sender: Sender,
    ) -> Result<StartedRun> {
        let Self { project, options, .. } = self;
        let (state, live) = (&project.caller.state, Arc::new(live));
        // Both come before the checkout is scanned.
        state.remove_unfinished_files()?;
        let copy_back = self.copy_back()?;
        // Git's and the engine's answers take about as long, so they are all asked for at once.
        let subject = tokio::spawn(self.subject(&snapshot)?);
        let engine = match engine {
            Some(engine) => engine,
            None => connect(&project.caller, options, &live.id).await?,
        };
        let (local_images, first_sweep) = tokio::join!(
            LocalImages::look_up(engine.clone(), &self.plan.images),
            FirstSweep::run(&engine, state, &sender)
        );
        let subject = subject.await??;
        let scan = (self.reads_the_checkout() && options.git_ref.is_none()).then(|| snapshot.clone());
        let staged =
            OptionFuture::from(scan).await.and_then(Result::ok).map(|files| files.digest().to_owned());

        let folder = match results {
            Results::Kept => self.results_folder(&live.id)?,
            Results::Discarded => live.folder().join("results"),
        };
        let is_ref = options.git_ref.is_some();
        let changes = if subject.dirty { "+changes" } else { "" };
        let is_strangers = match &options.git_ref {
            Some(commit) if !options.trust_ref => !git::on_local_branch(&project.checkout, commit)?,
            _ => false,
        };
        let mut cache_terms = vec![is_ref, options.mock, project.trusted];
        // A stranger's commit needs no `--mock` for jobs without logins, and must not share their caches.
        cache_terms.extend((is_strangers && !options.mock).then_some(true));
        let proxies = self.proxies(engine.endpoint(), project.trusted && !is_strangers, &sender);
        let sources = Sources {
            trust: Trust {
                pack: project.trusted,
                checkout: !is_strangers,
                checkout_domain: self.trust_domain(&[is_ref, is_ref && options.mock]),
            },
            proxies: proxies.clone(),
            secrets: project.caller.secrets.clone(),
            // Under `--kube` that is the cluster's share, and the engine would drown in as many builds.
            jobs: options.jobs.filter(|_| !options.kube),
            images: self.plan.images.clone(),
            pack: project.pack.files.clone(),
            pack_id: project.source.path().map(|path| path.display().to_string()).unwrap_or_default(),
            snapshot: snapshot.clone(),
            commit: subject.commit.as_ref().map(|commit| format!("{commit}{changes}")),
            release: subject.release.clone(),
            tarball: subject.tarball.clone(),
            policy: self.build_policy(),
            build_network: self
                .variables
                .on_host
                .get("OCDOCK_BUILD_NETWORK")
                .filter(|name| !name.is_empty())
                .cloned(),
            folder: folder.clone(),
            live: live.clone(),
        };
        self.mention_localhost(&sender);
        let images = Images::new(local_images, state.clone(), sender.clone(), sources);
        let context = RunContext {
            state: state.clone(),
            live,
            events: sender,
            vault: self.vault.clone(),
            secrets: project.caller.secrets.clone(),
            pack: project.pack.files.clone(),
            folder,
            scope: self.scope().finish(),
            trust_domain: self.trust_domain(&cache_terms),
            proxies,
            host_ports: self.host_ports(),
            copy_back,
            mock: options.mock,
            privileges_refused: match (project.trusted, is_strangers, options.allow_privileged) {
                (false, ..) => Some("which an untrusted pack never gets; read it, then run `ocdock trust`"),
                (_, true, _) => Some("which an untrusted commit never gets; read it, then add --trust-ref"),
                (.., false) => Some("which only --allow-privileged permits"),
                (true, false, true) => None,
            },
            verbose: options.verbose,
            log_limit: options.log_limit.unwrap_or(log::DEFAULT_LIMIT),
            terminal: options.shell_on_failure.then(SharedTerminal::default),
        };
        let worker = Arc::new(DockerWorker::new(context, engine, images, snapshot, first_sweep?));
        Ok(StartedRun { worker, subject, staged })
    }

    pub(super) fn build_policy(&self) -> Policy {
        let variable = self.variables.flag(&self.project.pack.manifest.flags.no_build);
        let is_on =
            variable.is_some_and(|value| !["0", "false", "no"].contains(&value.to_lowercase().as_str()));
        match self.options.rebuild {
            true => Policy::AlwaysBuild,
            false if self.options.no_build || is_on => Policy::NeverBuild,
            false => Policy::BuildIfChanged,
        }
    }

    /// The docker client's. A proxy's password is a secret, and untrusted code does not get it.
    fn proxies(&self, endpoint: &Endpoint, is_trusted: bool, events: &Sender) -> Proxies {
        let mut proxies = endpoint.proxies().unwrap_or_else(|error| {
            events.notice(format!("no proxy is used: {}", JobError::of(error)));
            Proxies::default()
        });
        if !is_trusted && proxies.withhold_passwords() {
            events.notice("a proxy that has a password is not used, as the pack or the commit is untrusted");
        }
        proxies
    }

    fn scope(&self) -> Digest {
        let mut scope = Digest::new("scope 1");
        scope
            .add(self.project.caller.state.owner())
            .add(self.project.checkout.as_os_str().as_encoded_bytes());
        scope
    }

    fn trust_domain(&self, terms: &[bool]) -> String {
        self.scope().add(Vec::from_iter(terms.iter().map(|&term| u8::from(term)))).finish()
    }

    pub(super) fn results_folder(&self, run: &str) -> Result<PathBuf> {
        let Some(out) = &self.options.out else {
            return self.project.caller.state.folder(&format!("runs/{run}"));
        };
        let made = fs::create_dir_all(out).and_then(|()| out.canonicalize());
        made.map_err(|error| {
            UsageError::new(error.to_string()).hint("give --out a folder that you can write to")
        })
        .with_context(|| format!("cannot create {}", out.display()))
    }
}
