//! One attempt at a job: its services, its container, and its result.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use futures::TryStreamExt;
use tokio_util::sync::CancellationToken;

use super::container::Container;
use super::copy_back::{Changes, CopyBack};
use super::forward::JOB;
use super::globs::Globs;
use super::handover::Handover;
use super::inside::{Inside, WITHOUT_INPUT};
use super::junit::EarlierFiles;
use super::launch::{Launch, Started};
use super::launcher::Launcher;
use super::localhost::HOST_NAME;
use super::logins::JobLogins;
use super::prepared::JobContainers;
use super::services::{ENGINE_NAME, ServiceGroup};
use super::verdict::{Ending, Findings};
use super::{Inspect, RunContext, Stop, artifacts, remask, shell};
use crate::clock;
use crate::engine::Stdio;
use crate::event::JobResult;
use crate::image::Images;
use crate::log::{self, Log};
use crate::mask::Masker;
use crate::plan::Job;
use crate::state::Lock;

const TTY_SIZE: (u16, u16) = (120, 40);

/// What the containers of one attempt have in common.
pub struct AttemptContext<'a, C> {
    pub context: &'a RunContext,
    pub images: &'a Images,
    pub prepared: &'a JobContainers,
    pub launcher: &'a dyn Launcher<C>,
    logins: JobLogins,
    pub masker: Masker,
    pub services: ServiceGroup<C>,
}

/// The queue enforces a recipe's `locks` within a run, and these files among runs.
pub async fn take_locks(context: &RunContext, prepared: &JobContainers) -> Result<Vec<Lock>> {
    let mut locks = Vec::new();
    // One order for all rules out a deadlock.
    for name in prepared.job.locks.iter().collect::<BTreeSet<_>>() {
        locks.push(context.state.lock(&format!("recipe {} {name}", context.scope)).await?);
    }
    for volume in caches_with_results(prepared)? {
        locks.push(context.state.lock(&format!("results in {volume}")).await?);
    }
    Ok(locks)
}

/// The cache volumes that `junit` looks into. Jobs take turns at them, or one could read another's results.
fn caches_with_results(prepared: &JobContainers) -> Result<BTreeSet<&String>> {
    let (Some(junit), main) = (&prepared.job.junit, &prepared.resources[0]) else {
        return Ok(BTreeSet::new());
    };
    let (globs, workdir) = (Globs::new(&junit.files)?, Path::new(&main.workdir));
    let reached = main.caches.iter().filter(|cache| globs.reach_from(workdir, Path::new(&cache.target)));
    Ok(reached.map(|cache| &cache.volume).collect())
}

/// Keeps the logs and artifacts of the attempt before `number` beside those to come, as `NAME~1`.
pub fn set_aside(context: &RunContext, job: &Job, number: u32) {
    for path in logs_of(job).iter().chain([&log::artifact_folder(&job.id)]).filter(|_| number > 1) {
        // That attempt may not have come as far as writing it.
        let _ = fs::rename(context.folder.join(path), context.folder.join(log::of_attempt(path, number - 1)));
    }
}

/// The job's own comes first.
pub fn logs_of(job: &Job) -> Vec<String> {
    let of_services = service_names(job).into_iter().map(|name| log::service_log(&job.id, name));
    [log::job_log(&job.id)].into_iter().chain(of_services).collect()
}

fn service_names(job: &Job) -> Vec<&str> {
    let services = job.services.iter().map(|service| service.name.as_str());
    services.chain(job.docker.iter().map(|_| ENGINE_NAME)).collect()
}

impl<'a, C: Container> AttemptContext<'a, C> {
    pub fn new(
        worker: &'a impl Inspect,
        prepared: &'a JobContainers,
        launcher: &'a dyn Launcher<C>,
        logins: JobLogins,
        services: ServiceGroup<C>,
    ) -> Self {
        let (context, images) = (worker.context(), worker.images());
        let masker = context.secrets.masker_with(services.random.values());
        Self { context, images, prepared, launcher, logins, masker, services }
    }

    /// `number` counts from 1, and `needs` are the results of the jobs that it needs.
    pub async fn run(&self, number: u32, needs: &[JobResult], cancel: &CancellationToken) -> JobResult {
        let (job, context, mut logs) = (self.job(), self.context, logs_of(self.job()));
        let started = Instant::now();
        let mut changes = None;
        let with_services = async {
            self.services.start(self).await?;
            self.run_job(number, Handover::new(&context.folder, needs), &mut changes).await
        };
        let result = tokio::select! {
            biased;
            () = cancel.cancelled() => Err(Stop::Cancelled),
            failure = self.services.failure() => Err(Stop::Error(failure)),
            result = with_services => result.map_err(Stop::from),
        };
        let mut notes = self.services.notes();
        if result.is_err() && !job.artifacts.is_empty() && context.folder.join(&logs[0]).exists() {
            notes.push("artifacts: not collected, as the job was cut short".to_owned());
        }
        if let Err(error) = self.services.stop(&context.folder) {
            context.events.notice(format!("cannot keep the logs of the services of {}: {error}", job.id));
        }
        let mut result = result
            .unwrap_or_else(|stop| JobResult { seconds: started.elapsed().as_secs_f64(), ..stop.into() });

        let written = |name: &String| context.folder.join(name).exists();
        result.service_logs = logs.split_off(1).into_iter().filter(written).collect();
        result.log = logs.into_iter().find(written).or(result.log);
        let shown =
            |text: String| log::shown(&self.masker, &strip_ansi_escapes::strip(text.replace('\t', " ")));
        result.reason = result.reason.map(shown);
        result.notes.splice(..0, notes.into_iter().map(shown));
        result.logins = self.logins.names();
        let rotated = self.launcher.write_back().await;
        if let Err(error) = remask::remask(&context.folder, &mut result, rotated) {
            context
                .events
                .notice(format!("a refreshed token may be readable in the results of {}: {error:#}", job.id));
        }
        if self.launcher.holds_tokens() {
            cancel.run_until_cancelled(context.show_quiet_logs(&job.id, &service_names(job))).await;
        }
        // Only now, as a token that the job rotated is a secret too.
        if let Some((copy_back, changes)) = CopyBack::of(context, job).zip(changes) {
            copy_back.conclude(context, &changes, &self.current_masker(), &mut result);
        }
        result.stale_image = self.prepared.resources.iter().any(|container| container.stale);
        result
    }

    pub fn job(&self) -> &'a Job {
        &self.prepared.job
    }

    /// With the secrets that have become known since the attempt began.
    pub fn current_masker(&self) -> Masker {
        self.context.secrets.masker_with(self.services.random.values())
    }

    /// `position` is the container's among [`Job::containers`], and `name` how the others reach it.
    pub fn launch<'b>(&'b self, position: usize, name: &'b str) -> Launch<'b> {
        let (job, reaches_host) = (self.job(), !self.context.host_ports.is_empty());
        Launch {
            position,
            name,
            planned: if position == 0 { &job.main } else { &job.services[position - 1].container },
            prepared: &self.prepared.resources[position],
            grant: &self.logins.grants[position],
            random: &self.services.random,
            direct_hosts: (!self.context.isolates(job)).then(|| {
                let services = job.services.iter().map(|service| service.name.as_str());
                [JOB].into_iter().chain(services).chain(reaches_host.then_some(HOST_NAME)).collect()
            }),
            headers: None,
            idle: false,
            is_first_process: false,
            lend_shell: false,
            extra_file: None,
            hidden_variables: &[],
        }
    }

    pub async fn start(&self, launch: &Launch<'_>) -> Result<Started<C>> {
        self.launcher.start(launch, self.launcher.fill(launch).await?).await
    }

    /// The job's log, or that of one of its services.
    pub fn open_log(&self, service: Option<&str>) -> Result<Log> {
        let open =
            if self.launcher.holds_tokens() { RunContext::open_quiet_log } else { RunContext::open_log };
        open(self.context, &self.job().id, service, &self.masker)
    }

    /// `changes` gets what `--copy-back` is to write.
    async fn run_job(
        &self,
        number: u32,
        handover: Handover,
        changes: &mut Option<Changes>,
    ) -> Result<JobResult> {
        let (job, main) = (self.job(), &self.prepared.resources[0]);
        let findings = Arc::new(Mutex::new(Findings::new(job.output.clone())));
        let mut log = self.open_log(None)?;
        if findings.lock().expect("no holder panics").wants_lines() {
            let findings = findings.clone();
            log = log.on_unmasked_line(move |line| findings.lock().expect("no holder panics").read(line));
        }

        // A TTY would hide the end of stdin from the watchdog, a shell needs the container to outlive the job,
        // and an engine can only join one that runs. In these cases the container idles,
        // and the job is a process of its own.
        let terminal = self.context.terminal.as_ref().filter(|_| number > job.retries);
        let idle = job.tty || terminal.is_some() || job.docker.is_some();
        let launch =
            Launch { idle, extra_file: terminal.map(|_| shell::job_script(main)), ..self.launch(0, JOB) };
        let handover_note = handover.note();
        let filled = self.launcher.fill(&launch).await?;
        let copy_back = match CopyBack::of(self.context, job) {
            Some(copy_back) => Some((copy_back, copy_back.list(&filled.container).await?)),
            None => None,
        };
        if !handover.is_empty() {
            let owner = main.account.owner;
            filled.container.upload(move |out| handover.write_tar(out, owner)).await?;
        }
        let junit = match &job.junit {
            Some(junit) => Some((junit, EarlierFiles::find(&filled.container, &main.workdir, junit).await?)),
            None => None,
        };
        let Started { inside, mut stdio, login_folder: _mounted } =
            self.launcher.start(&launch, filled).await?;
        let container = &*inside.container;
        let engine = self.launcher.start_engine(self, &inside).await?;
        let started = Instant::now();
        let mut last_output = started;
        let to_the_end = async {
            if idle {
                return self.exec_job(&inside, &mut log, &mut last_output).await;
            }
            self.drain(&mut stdio, &mut log, &mut last_output).await?;
            container.wait().await
        };
        let code = clock::timeout(job.timeout, to_the_end).await.transpose()?;
        let seconds = started.elapsed().as_secs_f64();
        log.finish()?;

        let tail = log.tail();
        let tests = match junit {
            Some((junit, earlier)) => {
                Some((junit, earlier.read_newer(container, &main.workdir, junit, &self.masker).await?))
            }
            None => None,
        };
        let judge = |out_of_memory| {
            let ending = match code {
                Some(code) => Ending::Exited { code, out_of_memory },
                None => Ending::TimedOut {
                    limit: job.timeout,
                    silent_for: job.timeout.saturating_sub(last_output - started),
                },
            };
            let findings = findings.lock().expect("no holder panics");
            let result = findings.judge(&ending, tail.last().map(String::as_str), job.main.memory);
            let notes = findings.notes.iter().chain(&handover_note).cloned().collect();
            let mut result = JobResult { seconds, notes, ..result };
            if let Some((junit, tests)) = &tests {
                tests.apply(junit, &mut result);
            }
            result
        };
        if let Some(terminal) = terminal
            && let result = judge(false)
            && result.verdict.is_failure()
        {
            shell::after_failure(terminal, self, &inside, &result, &tail).await?;
        }
        if let Some(engine) = &engine {
            engine.stop().await?;
        }
        if idle || code.is_none() {
            container.kill().await?;
        }
        // Asked after a pass too, as a pipe or a script can lose the status of a process that was killed.
        let mut result = judge(container.ran_out_of_memory().await?);
        if !job.artifacts.is_empty() {
            let folder = &self.context.folder;
            artifacts::collect(container, &main.workdir, job, folder, &self.masker, &mut result).await?;
        }
        let is_retried = result.verdict.is_failure() && number <= job.retries;
        if let Some((copy_back, before)) = copy_back.filter(|_| !is_retried) {
            *changes = Some(copy_back.fetch(self.context, container, before).await?);
        }
        if result.verdict.is_failure() {
            result.tail = tail;
        }
        Ok(result)
    }

    async fn exec_job(&self, inside: &Inside<C>, log: &mut Log, last_output: &mut Instant) -> Result<i64> {
        let (columns, rows) = TTY_SIZE;
        let script = match self.job().tty {
            true => format!("stty cols {columns} rows {rows} 2>/dev/null; ocdock_exec \"$@\""),
            false => WITHOUT_INPUT.to_owned(),
        };
        let command = &self.prepared.resources[0].command;
        let (exec, mut stdio) = inside.exec(&script, command, self.job().tty.then_some(TTY_SIZE)).await?;
        self.drain(&mut stdio, log, last_output).await?;
        exec.wait().await
    }

    async fn drain(&self, stdio: &mut Stdio, log: &mut Log, last_output: &mut Instant) -> Result<()> {
        while let Some(chunk) = stdio.output.try_next().await? {
            *last_output = Instant::now();
            log.write(&chunk.bytes)?;
            self.context.events.let_reporter_catch_up().await;
        }
        Ok(())
    }
}
