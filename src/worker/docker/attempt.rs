//! One attempt at a job: its network, its services, its container, and its result.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use anyhow::Result;
use futures::TryStreamExt;
use futures::future::OptionFuture;
use tokio_util::sync::CancellationToken;

use super::launch::{Launch, Started};
use super::services::ServiceGroup;
use super::write_back::HeldTokens;
use super::{DockerJob, DockerWorker, nested, shell};
use crate::clock;
use crate::engine::{Attachment, Container, MountSource, Stdio};
use crate::event::JobResult;
use crate::log::{self, Log};
use crate::mask::Masker;
use crate::plan::Job;
use crate::state::Lock;
use crate::worker::copy_back::{Changes, CopyBack};
use crate::worker::globs::Globs;
use crate::worker::handover::Handover;
use crate::worker::inside::Inside;
use crate::worker::junit::EarlierFiles;
use crate::worker::localhost::HOST_NAME;
use crate::worker::logins::JobLogins;
use crate::worker::verdict::{Ending, Findings};
use crate::worker::{RunContext, Stop, artifacts, remask};

const TTY_SIZE: (u16, u16) = (120, 40);

/// What the containers of one attempt have in common.
pub struct AttemptContext<'a> {
    pub worker: &'a DockerWorker,
    pub prepared: &'a DockerJob,
    logins: JobLogins,
    pub tokens: HeldTokens,
    pub masker: Masker,
    pub services: ServiceGroup,
    _locks: Vec<Lock>,
}

pub async fn attempt(
    worker: &DockerWorker,
    prepared: &DockerJob,
    number: u32,
    needs: &[JobResult],
    cancel: &CancellationToken,
) -> JobResult {
    let (job, context) = (&prepared.job, &worker.context);
    let mut logs = vec![log::job_log(&job.id)];
    logs.extend(job.services.iter().map(|service| log::service_log(&job.id, &service.name)));
    logs.extend(job.docker.iter().map(|_| log::service_log(&job.id, nested::NAME)));
    if number > 1 {
        set_aside(context, job, &logs, number - 1);
    }
    let arrange = async {
        let ahead = worker.services_ahead.get().map(|ahead| ahead.take(worker, job));
        let (services, logs) = OptionFuture::from(ahead).await.flatten().unzip();
        Ok((AttemptContext::new(worker, prepared, services).await?, logs.unwrap_or_default()))
    };
    let (attempt, earlier_logs) =
        match cancel.run_until_cancelled(arrange).await.unwrap_or(Err(Stop::Cancelled)) {
            Ok(arranged) => arranged,
            Err(stop) => return stop.into(),
        };

    let started = Instant::now();
    let mut changes = None;
    let with_services = async {
        attempt.services.start(&attempt).await?;
        attempt.run_job(number, Handover::new(&context.folder, needs), &mut changes).await
    };
    let result = tokio::select! {
        biased;
        () = cancel.cancelled() => Err(Stop::Cancelled),
        failure = attempt.services.failure() => Err(Stop::Error(failure)),
        result = with_services => result.map_err(Stop::from),
    };
    let mut notes = attempt.services.notes();
    if result.is_err() && !job.artifacts.is_empty() && context.folder.join(&logs[0]).exists() {
        notes.push("artifacts: not collected, as the job was cut short".to_owned());
    }
    attempt.services.stop();
    if let Err(error) = earlier_logs.copy_to(&context.folder) {
        context.events.notice(format!("cannot keep the logs of the services of {}: {error}", job.id));
    }
    let mut result =
        result.unwrap_or_else(|stop| JobResult { seconds: started.elapsed().as_secs_f64(), ..stop.into() });

    let written = |name: &String| context.folder.join(name).exists();
    result.service_logs = logs.split_off(1).into_iter().filter(written).collect();
    result.log = logs.into_iter().find(written).or(result.log);
    let shown =
        |text: String| log::shown(&attempt.masker, &strip_ansi_escapes::strip(text.replace('\t', " ")));
    result.reason = result.reason.map(shown);
    result.notes.splice(..0, notes.into_iter().map(shown));
    result.logins = attempt.logins.names();
    let rotated = attempt.tokens.write_back(worker).await;
    if let Err(error) = remask::remask(&context.folder, &mut result, rotated) {
        context
            .events
            .notice(format!("a refreshed token may be readable in the results of {}: {error:#}", job.id));
    }
    if !attempt.tokens.is_empty() {
        let services = job.services.iter().map(|service| service.name.as_str());
        let services: Vec<_> = services.chain(job.docker.iter().map(|_| nested::NAME)).collect();
        cancel.run_until_cancelled(context.show_quiet_logs(&job.id, &services)).await;
    }
    // Only now, as a token that the job rotated is a secret too.
    if let Some((copy_back, changes)) = CopyBack::of(context, job).zip(changes) {
        copy_back.conclude(context, &changes, &attempt.current_masker(), &mut result);
    }
    result.stale_image = prepared.resources.iter().any(|container| container.stale);
    result
}

/// Keeps an earlier attempt's logs and artifacts beside those of the next, as `NAME~1`.
fn set_aside(context: &RunContext, job: &Job, logs: &[String], number: u32) {
    for path in logs.iter().chain([&log::artifact_folder(&job.id)]) {
        // That attempt may not have come as far as writing it.
        let _ = fs::rename(context.folder.join(path), context.folder.join(log::of_attempt(path, number)));
    }
}

/// The cache volumes that `junit` looks into. Jobs take turns at them, or one could read another's results.
fn caches_with_results(prepared: &DockerJob) -> Result<BTreeSet<&String>> {
    let (Some(junit), main) = (&prepared.job.junit, &prepared.resources[0]) else {
        return Ok(BTreeSet::new());
    };
    let (globs, workdir) = (Globs::new(&junit.files)?, Path::new(&main.workdir));
    let volumes = main.caches.iter().filter_map(|cache| match &cache.source {
        MountSource::Volume(name) if globs.reach_from(workdir, Path::new(&cache.target)) => Some(name),
        _ => None,
    });
    Ok(volumes.collect())
}

impl<'a> AttemptContext<'a> {
    /// `ahead` is the `services` of an earlier context for the same job.
    pub async fn new(
        worker: &'a DockerWorker,
        prepared: &'a DockerJob,
        ahead: Option<ServiceGroup>,
    ) -> Result<Self, Stop> {
        let (job, context) = (&prepared.job, &worker.context);
        // The queue enforces the locks within a run, and these files among runs. One order for all rules out a deadlock.
        let mut locks = Vec::new();
        for name in job.locks.iter().collect::<BTreeSet<_>>() {
            locks.push(context.state.lock(&format!("recipe {} {name}", context.scope)).await?);
        }
        for volume in caches_with_results(prepared)? {
            locks.push(context.state.lock(&format!("results in {volume}")).await?);
        }
        let (tokens, logins) = HeldTokens::acquire(worker, job).await?;
        let services = match ahead {
            Some(services) => services,
            None => ServiceGroup::new(worker, job).await?,
        };
        let masker = context.secrets.masker_with(services.random.values());
        Ok(Self { worker, prepared, logins, tokens, masker, services, _locks: locks })
    }

    pub fn job(&self) -> &'a Job {
        &self.prepared.job
    }

    /// With the secrets that have become known since the attempt began.
    pub fn current_masker(&self) -> Masker {
        self.worker.context.secrets.masker_with(self.services.random.values())
    }

    /// `position` is the container's among [`Job::containers`], and `name` how the others reach it.
    pub fn launch(&self, position: usize, name: &str) -> Launch<'_> {
        let (job, host) = (self.job(), self.services.host_ports.as_ref());
        Launch {
            purpose: if position == 0 { job.id.clone() } else { format!("{} {name}", job.id) },
            planned: if position == 0 { &job.main } else { &job.services[position - 1].container },
            prepared: &self.prepared.resources[position],
            grant: &self.logins.grants[position],
            random: &self.services.random,
            network: match self.services.network.clone() {
                Some(network) => Attachment::Private { network, alias: name.to_owned() },
                None if job.offline || self.worker.context.mock => Attachment::None,
                None => Attachment::EngineDefault,
            },
            direct_hosts: (!job.offline && !self.worker.context.mock).then(|| {
                let services = job.services.iter().map(|service| service.name.as_str());
                ["job"].into_iter().chain(services).chain(host.map(|_| HOST_NAME)).collect()
            }),
            headers: None,
            idle: false,
            is_first_process: false,
            lend_shell: false,
            has_engine: position == 0 && job.docker.is_some(),
            extra_hosts: host.into_iter().flat_map(|host| host.hosts_entry.clone()).collect(),
            extra_file: None,
        }
    }

    /// The job's log, or that of one of its services.
    pub fn open_log(&self, service: Option<&str>) -> Result<Log> {
        let open = if self.tokens.is_empty() { RunContext::open_log } else { RunContext::open_quiet_log };
        open(&self.worker.context, &self.job().id, service, &self.masker)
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
        let terminal = self.worker.context.terminal.as_ref().filter(|_| number > job.retries);
        let idle = job.tty || terminal.is_some() || job.docker.is_some();
        let launch =
            Launch { idle, extra_file: terminal.map(|_| shell::job_script(main)), ..self.launch(0, "job") };
        let handover_note = handover.note();
        let (copy_back, mut before) = (CopyBack::of(&self.worker.context, job), None);
        let last_step = async |container: &Container| {
            if let Some(copy_back) = copy_back {
                before = Some(copy_back.list(container).await?);
            }
            if !handover.is_empty() {
                let owner = main.account.owner;
                container.upload(move |out| handover.write_tar(out, owner)).await?;
            }
            let Some(junit) = &job.junit else { return Ok(None) };
            Ok(Some((junit, EarlierFiles::find(container, &main.workdir, junit).await?)))
        };
        let (Started { inside, mut stdio, login_folder: _mounted }, junit) =
            launch.start_after(self.worker, last_step).await?;
        let container = inside.container.clone();
        let engine = nested::start(self, &inside).await?;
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
                Some((junit, earlier.read_newer(&container, &main.workdir, junit, &self.masker).await?))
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
            let folder = &self.worker.context.folder;
            artifacts::collect(&container, &main.workdir, job, folder, &self.masker, &mut result).await?;
        }
        let is_retried = result.verdict.is_failure() && number <= job.retries;
        if let Some((copy_back, before)) = copy_back.zip(before).filter(|_| !is_retried) {
            *changes = Some(copy_back.fetch(&self.worker.context, &container, before).await?);
        }
        if result.verdict.is_failure() {
            result.tail = tail;
        }
        Ok(result)
    }

    async fn exec_job(&self, inside: &Inside, log: &mut Log, last_output: &mut Instant) -> Result<i64> {
        let (columns, rows) = TTY_SIZE;
        let script = match self.job().tty {
            true => format!("stty cols {columns} rows {rows} 2>/dev/null; ocdock_exec \"$@\""),
            false => "exec </dev/null 2>&1; ocdock_exec \"$@\"".to_owned(),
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
            self.worker.context.events.let_reporter_catch_up().await;
        }
        Ok(())
    }
}
