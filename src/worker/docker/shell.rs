//! A person's shell, or their one command, inside a job's container.

use std::sync::Arc;

use anyhow::Result;

use super::attempt::AttemptContext;
use super::launch::Launch;
use super::{DockerWorker, PreparedContainer, nested};
use crate::error::JobError;
use crate::event::JobResult;
use crate::pack::PackFile;
use crate::plan::Job;
use crate::worker::inside::Inside;
use crate::worker::{SharedTerminal, Stop, Worker};

const GREETING: &str = "The job's script is /ocdock/job. Leave with `exit` or Ctrl-D.";
const BEST_SHELL: &str =
    "printf '%s\\n' \"$@\"; command -v bash >/dev/null && ocdock_exec bash -i; ocdock_exec sh -i";

pub(super) async fn after_failure(
    terminal: &SharedTerminal,
    attempt: &AttemptContext<'_>,
    inside: &Inside,
    result: &JobResult,
    tail: &[String],
) -> Result<()> {
    let headline = format!("{} failed: {}", attempt.job().id, result.reason.as_deref().unwrap_or_default());
    let lines = tail.iter().map(|line| format!("  | {line}")).chain([headline, GREETING.to_owned()]);
    let lines: Vec<_> = lines.map(|line| line.replace(char::is_control, " ")).collect();
    terminal.run(inside, BEST_SHELL, &lines, &attempt.masker).await.map(drop)
}

impl DockerWorker {
    /// Sets the job up as for a run, then runs `command` in it, or a shell if that is empty. Returns its status.
    pub async fn shell(&self, job: Job, command: Vec<String>, terminal: &SharedTerminal) -> Result<i64> {
        let not_opened = |stop: Stop| {
            let JobResult { reason, tail, .. } = stop.into();
            JobError { reason: reason.unwrap_or_default(), tail, log: None }
        };
        let prepared = self.prepare(Arc::new(job)).await.map_err(not_opened)?;
        let attempt = AttemptContext::new(self, &prepared, None).await.map_err(not_opened)?;
        let masked = |error: JobError| JobError { reason: attempt.masker.mask_str(&error.reason), ..error };
        attempt.services.start(&attempt).await.map_err(masked)?;
        for note in attempt.services.notes() {
            self.context.events.notice(attempt.masker.mask_str(&note));
        }
        let launch = Launch {
            idle: true,
            extra_file: Some(job_script(&prepared.resources[0])),
            ..attempt.launch(0, "job")
        };
        let started = launch.start(self).await?;
        let _engine = tokio::select! {
            biased;
            failure = attempt.services.failure(), if attempt.job().docker.is_some() => Err(failure),
            engine = nested::start(&attempt, &started.inside) => engine.map_err(JobError::of),
        }
        .map_err(masked)?;
        let (script, args) = match command.is_empty() {
            true => (BEST_SHELL, vec![GREETING.to_owned()]),
            false => ("ocdock_exec \"$@\"", command),
        };
        let status = terminal.run(&started.inside, script, &args, &attempt.masker).await;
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
