//! One attempt at a job: its network, its services, its container, and its result.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::Result;
use futures::TryStreamExt;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::launch::{Launch, Started};
use super::logins::JobLogins;
use super::prepare::PreparedJob;
use super::services::start_services;
use super::verdict::{Ending, Findings, ended, errored};
use super::{Workshop, artifacts, boot, remask, shell};
use crate::digest::random_hex;
use crate::engine::{Attachment, Container, Network, Stdio};
use crate::event::{Event, JobResult, Verdict};
use crate::log::{self, Log};
use crate::mask::Masker;
use crate::plan::Job;
use crate::state::Lock;

const TTY_SIZE: (u16, u16) = (120, 40);

/// What the containers of one attempt have in common.
pub struct Setting<'a> {
    pub workshop: &'a Workshop,
    pub prepared: &'a PreparedJob,
    pub logins: JobLogins,
    pub masker: Masker,
    random: BTreeMap<String, String>,
    network: Option<Arc<Network>>,
    _locks: Vec<Lock>,
}

pub async fn attempt(
    workshop: &Workshop,
    prepared: &PreparedJob,
    number: u32,
    cancel: &CancellationToken,
) -> JobResult {
    let job = &prepared.job;
    let mut logs = vec![log::job_log(&job.id)];
    logs.extend(job.services.iter().map(|service| log::service_log(&job.id, &service.name)));
    if number > 1 {
        set_aside(workshop, job, &logs, number - 1);
    }
    let cancelled = || Box::new(ended(Verdict::Cancelled, ""));
    let setting = match cancel.run_until_cancelled(Setting::arrange(workshop, prepared)).await {
        Some(Ok(setting)) => setting,
        Some(Err(result)) => return *result,
        None => return *cancelled(),
    };

    let started = Instant::now();
    let (exits, mut first_exit) = mpsc::unbounded_channel();
    let with_services = async {
        let _services = start_services(&setting, &exits).await?;
        setting.run_job(number).await
    };
    let result = tokio::select! {
        biased;
        () = cancel.cancelled() => Err(cancelled()),
        Some(failure) = first_exit.recv() => Err(errored(failure.into())),
        result = with_services => result.map_err(errored),
    };
    let mut result =
        result.unwrap_or_else(|result| JobResult { seconds: started.elapsed().as_secs_f64(), ..*result });

    let written = |name: &String| workshop.folder.join(name).exists();
    result.service_logs = logs.split_off(1).into_iter().filter(written).collect();
    result.log = logs.into_iter().find(written).or(result.log);
    result.reason =
        result.reason.map(|reason| log::shown(&setting.masker, &strip_ansi_escapes::strip(reason)));
    result.logins = setting.logins.names();
    let rotated = setting.logins.give_back(workshop).await;
    if let Err(error) = remask::remask(&workshop.folder, &mut result, rotated) {
        workshop
            .events
            .notice(format!("a refreshed token may be readable in the results of {}: {error:#}", job.id));
    }
    result.stale_image = prepared.containers.iter().any(|container| container.stale);
    result
}

/// Keeps an earlier attempt's logs and artifacts beside those of the next, as `NAME~1`.
fn set_aside(workshop: &Workshop, job: &Job, logs: &[String], number: u32) {
    let logs = logs.iter().map(|log| (log.clone(), format!("{}~{number}.log", log.trim_end_matches(".log"))));
    let artifacts = log::artifact_folder(&job.id);
    for (from, to) in logs.chain([(artifacts.clone(), format!("{artifacts}~{number}"))]) {
        // That attempt may not have come as far as writing it.
        let _ = fs::rename(workshop.folder.join(from), workshop.folder.join(to));
    }
}

impl<'a> Setting<'a> {
    /// The error is the job's result.
    pub async fn arrange(workshop: &'a Workshop, prepared: &'a PreparedJob) -> Result<Self, Box<JobResult>> {
        let job = &prepared.job;
        // The queue keeps turns within a run, and these among runs. One order for all rules out a deadlock.
        let mut locks = Vec::new();
        for name in job.locks.iter().collect::<BTreeSet<_>>() {
            locks.push(
                workshop.state.lock(&format!("recipe {} {name}", workshop.scope)).await.map_err(errored)?,
            );
        }
        let logins = JobLogins::hold(workshop, job).await?;
        let network = match job.services.is_empty() {
            true => None,
            false => Some(private_network(workshop, job).await.map_err(errored)?),
        };
        let random: BTreeMap<_, _> = job.random.iter().map(|name| (name.clone(), random_hex(24))).collect();
        let secrets = logins.secrets().chain(workshop.vault.secrets_in_variables());
        let masker = Masker::new(secrets.chain(random.values().map(|value| value.clone().into())));
        Ok(Self { workshop, prepared, logins, masker, random, network, _locks: locks })
    }

    pub fn job(&self) -> &'a Job {
        &self.prepared.job
    }

    /// `position` is the container's among [`Job::containers`], and `name` how the others reach it.
    pub fn launch(&self, position: usize, name: &str) -> Launch<'_> {
        let job = self.job();
        Launch {
            purpose: if position == 0 { job.id.clone() } else { format!("{} {name}", job.id) },
            planned: if position == 0 { &job.main } else { &job.services[position - 1].container },
            prepared: &self.prepared.containers[position],
            grant: &self.logins.grants[position],
            random: &self.random,
            network: match self.network.clone() {
                Some(network) => Attachment::Private { network, alias: name.to_owned() },
                None if job.offline || self.workshop.mock => Attachment::None,
                None => Attachment::EngineDefault,
            },
            headers: None,
            idle: false,
            extra_file: None,
        }
    }

    /// A log whose lines go to `reader`, and under `--verbose` to the reporter.
    pub fn open_log(
        &self,
        name: &str,
        service: Option<&str>,
        mut reader: Option<impl FnMut(&[u8]) + Send + 'static>,
    ) -> Result<Log> {
        let Workshop { folder, log_limit, verbose, events, .. } = self.workshop;
        let log = Log::create(&folder.join(name), *log_limit, self.masker.clone())?;
        if reader.is_none() && !verbose {
            return Ok(log);
        }
        let events = verbose.then(|| events.clone());
        let (id, service, masker) = (self.job().id.clone(), service.map(str::to_owned), self.masker.clone());
        Ok(log.on_line(move |line| {
            if let Some(reader) = &mut reader {
                reader(line);
            }
            if let Some(events) = &events {
                events.send(Event::JobOutput {
                    id: id.clone(),
                    service: service.clone(),
                    line: log::as_text(&masker, line),
                });
            }
        }))
    }

    async fn run_job(&self, number: u32) -> Result<JobResult> {
        let (job, main) = (self.job(), &self.prepared.containers[0]);
        let findings = Findings::new(job.output.clone(), self.masker.clone());
        let (wants_lines, findings) = (findings.wants_lines(), Arc::new(Mutex::new(findings)));
        let reader = wants_lines.then(|| {
            let findings = findings.clone();
            move |line: &[u8]| findings.lock().expect("no holder panics").read(line)
        });
        let mut log = self.open_log(&log::job_log(&job.id), None, reader)?;

        // A TTY would hide the end of stdin from the watchdog, and a shell needs the container to outlive
        // the job. In both cases the container idles, and the job is a process of its own.
        let terminal = self.workshop.terminal.as_ref().filter(|_| number > job.retries);
        let idle = job.tty || terminal.is_some();
        let launch =
            Launch { idle, extra_file: terminal.map(|_| shell::job_script(main)), ..self.launch(0, "job") };
        let Started { container, mut stdio, snapshot: _mounted } = launch.start(self.workshop).await?;
        let started = Instant::now();
        let mut last_output = started;
        let to_the_end = async {
            if idle {
                return self.exec_job(&container, &mut log, &mut last_output).await;
            }
            self.drain(&mut stdio, &mut log, &mut last_output).await?;
            container.wait().await
        };
        let code = tokio::time::timeout(job.timeout, to_the_end).await.ok().transpose()?;
        let seconds = started.elapsed().as_secs_f64();
        log.finish()?;

        let tail = log.tail();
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
            JobResult { seconds, notes: findings.notes.clone(), ..result }
        };
        let mut result = judge(false);
        if result.verdict.is_failure() {
            if let Some(terminal) = terminal {
                terminal.after_failure(self, &container, &result, &tail).await?;
            }
            if idle || code.is_none() {
                container.kill().await?;
            }
            result = JobResult {
                tail: tail.clone(),
                ..judge(container.ran_out_of_memory().await? && code != Some(0))
            };
        }
        if !job.artifacts.is_empty() {
            let folder = log::artifact_folder(&job.id);
            let into = self.workshop.folder.join(&folder);
            let saved =
                artifacts::collect(&container, &main.workdir, &job.artifacts, &into, &self.masker).await?;
            result.artifacts = saved.iter().map(|name| format!("{folder}/{name}")).collect();
        }
        Ok(result)
    }

    async fn exec_job(&self, container: &Container, log: &mut Log, last_output: &mut Instant) -> Result<i64> {
        let (columns, rows) = TTY_SIZE;
        let script = match self.job().tty {
            true => format!("stty cols {columns} rows {rows} 2>/dev/null; exec \"$@\""),
            false => "exec \"$@\" </dev/null 2>&1".to_owned(),
        };
        let command = boot::entering(&script, self.prepared.containers[0].command.clone());
        let (exec, mut stdio) = container.exec(command, self.job().tty.then_some(TTY_SIZE)).await?;
        self.drain(&mut stdio, log, last_output).await?;
        exec.wait().await
    }

    async fn drain(&self, stdio: &mut Stdio, log: &mut Log, last_output: &mut Instant) -> Result<()> {
        while let Some(chunk) = stdio.output.try_next().await? {
            *last_output = Instant::now();
            log.write(&chunk.bytes)?;
            self.workshop.events.let_reporter_catch_up().await;
        }
        Ok(())
    }
}

/// Waits while the engine is out of address ranges, as other jobs will give theirs back.
async fn private_network(workshop: &Workshop, job: &Job) -> Result<Arc<Network>> {
    let started = Instant::now();
    loop {
        if let Some(network) = workshop.engine.create_network(&job.id, job.offline || workshop.mock).await? {
            return Ok(network);
        }
        anyhow::ensure!(
            started.elapsed() < job.timeout.max(Duration::from_secs(600)),
            "the engine has no address range left for a network; lower -j, or run `docker network prune`"
        );
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}
