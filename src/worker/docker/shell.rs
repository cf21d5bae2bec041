//! A person's shell, or their one command, inside a job's container.

use std::sync::Arc;

use anyhow::Result;
use tokio::sync::mpsc;

use super::attempt::AttemptContext;
use super::launch::Launch;
use super::prepare::prepare;
use super::services::start_services;
use super::{DockerWorker, PreparedContainer};
use crate::engine::Container;
use crate::error::JobError;
use crate::event::JobResult;
use crate::pack::PackFile;
use crate::plan::Job;
use crate::worker::{SharedTerminal, Stop, boot};

const GREETING: &str = "The job's script is /ocdock/job. Leave with `exit` or Ctrl-D.";
const BEST_SHELL: &str = "printf '%s\\n' \"$@\"; command -v bash >/dev/null && exec bash -i; exec sh -i";

pub(super) async fn after_failure(
    terminal: &SharedTerminal,
    attempt: &AttemptContext<'_>,
    container: &Container,
    result: &JobResult,
    tail: &[String],
) -> Result<()> {
    let headline = format!("{} failed: {}", attempt.job().id, result.reason.as_deref().unwrap_or_default());
    let lines = tail.iter().map(|line| format!("  | {line}")).chain([headline, GREETING.to_owned()]);
    let lines = lines.map(|line| line.replace(char::is_control, " "));
    terminal.run(container, boot::entering(BEST_SHELL, lines), &attempt.masker).await.map(drop)
}

impl DockerWorker {
    /// Sets the job up as for a run, then runs `command` in it, or a shell if that is empty. Returns its status.
    pub async fn shell(&self, job: Job, command: Vec<String>, terminal: &SharedTerminal) -> Result<i64> {
        let not_opened = |stop: Stop| {
            let JobResult { reason, tail, .. } = stop.into();
            JobError { reason: reason.unwrap_or_default(), tail, log: None }
        };
        let prepared = prepare(self, Arc::new(job)).await.map_err(not_opened)?;
        let attempt = AttemptContext::new(self, &prepared).await.map_err(not_opened)?;
        let (exits, mut first_exit) = mpsc::unbounded_channel();
        let services = tokio::select! {
            biased;
            Some(error) = first_exit.recv() => Err(error),
            services = start_services(&attempt, &exits) => services.map_err(JobError::of),
        };
        let _services =
            services.map_err(|error| JobError { reason: attempt.masker.mask_str(&error.reason), ..error })?;
        let launch = Launch {
            idle: true,
            extra_file: Some(job_script(&prepared.resources[0])),
            ..attempt.launch(0, "job")
        };
        let started = launch.start(self).await?;
        let command = match command.is_empty() {
            true => boot::entering(BEST_SHELL, [GREETING.to_owned()]),
            false => boot::entering("exec \"$@\"", command),
        };
        let status = terminal.run(&started.container, command, &attempt.masker).await;
        attempt.tokens.write_back(self).await;
        status
    }
}

/// The job as a file that can be read and run.
pub(super) fn job_script(prepared: &PreparedContainer) -> PackFile {
    let text = match prepared.command.as_slice() {
        [shell, flags, script, _, args @ ..] if shell == "sh" && flags == "-ec" => {
            format!("#!/bin/sh -e\n[ $# -gt 0 ] || set -- {}\n{script}\n", shell_words::join(args))
        }
        words => format!("#!/bin/sh\nexec {} \"$@\"\n", shell_words::join(words)),
    };
    PackFile { path: "job".to_owned(), executable: true, bytes: text.into_bytes() }
}
