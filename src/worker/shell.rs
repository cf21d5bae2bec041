//! A person's shell, or their one command, inside a job's container or one of its services.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use futures::future::{OptionFuture, try_join_all};

use super::attempt::AttemptContext;
use super::container::Container;
use super::copy_back::{CopyBack, is_signal};
use super::forward::{Forward, JOB};
use super::inside::Inside;
use super::launch::{Launch, Started};
use super::prepared::PreparedContainer;
use super::services::JobEngine;
use super::{SharedTerminal, Stop};
use crate::error::JobError;
use crate::event::JobResult;
use crate::pack::PackFile;

const GREETING: &str = "The job's script is /ocdock/job. Leave with `exit` or Ctrl-D.";
const LEAVING: &str = "Leave with `exit` or Ctrl-D.";
const BEST_SHELL: &str =
    "printf '%s\\n' \"$@\"; command -v bash >/dev/null && ocdock_exec bash -i; ocdock_exec sh -i";

pub struct ShellRequest {
    /// Empty for a prompt.
    pub command: Vec<String>,
    /// A service, or [`JOB`].
    pub container: String,
    pub forwards: Vec<Forward>,
}

pub(super) async fn after_failure<C: Container>(
    terminal: &SharedTerminal,
    attempt: &AttemptContext<'_, C>,
    inside: &Inside<C>,
    result: &JobResult,
    tail: &[String],
) -> Result<()> {
    let headline = format!("{} failed: {}", attempt.job().id, result.reason.as_deref().unwrap_or_default());
    let lines = tail.iter().map(|line| format!("  | {line}")).chain([headline, GREETING.to_owned()]);
    let lines: Vec<_> = lines.map(|line| line.replace(char::is_control, " ")).collect();
    terminal.run(inside, BEST_SHELL, &lines, &attempt.masker).await.map(drop)
}

/// Why a shell does not open.
pub(super) fn not_opened(stop: Stop) -> JobError {
    let JobResult { reason, tail, .. } = stop.into();
    JobError { reason: reason.unwrap_or_default(), tail, log: None }
}

/// Starts the job's containers as for a run, then opens the shell. Returns its status.
pub(super) async fn open<C: Container>(
    attempt: &AttemptContext<'_, C>,
    request: ShellRequest,
    terminal: &SharedTerminal,
) -> Result<i64> {
    let ShellRequest { command, container: name, forwards } = request;
    let masked = |error: JobError| JobError { reason: attempt.masker.mask_str(&error.reason), ..error };
    attempt.services.start(attempt).await.map_err(masked)?;
    for note in attempt.services.notes() {
        attempt.context.events.notice(attempt.masker.mask_str(&note));
    }
    let needs_job = name == JOB || forwards.iter().any(|forward| forward.spec.container == JOB);
    let job = OptionFuture::from(needs_job.then(|| start_idle(attempt))).await.transpose().map_err(masked)?;
    let container_named = |name: &str| match &job {
        Some((started, _engine)) if name == JOB => Ok(started.inside.clone()),
        _ => attempt.services.get(name).with_context(|| format!("the service {name} is not running")),
    };
    let mut by_container = BTreeMap::<_, Vec<_>>::new();
    for forward in forwards {
        by_container.entry(forward.spec.container.clone()).or_default().push(forward);
    }
    let _forwarding = try_join_all(by_container.into_iter().map(async |(name, forwards)| {
        attempt.launcher.forward(container_named(&name)?.container, forwards).await
    }))
    .await?;

    let inside = container_named(&name)?;
    let copy_back = CopyBack::of(attempt.context, attempt.job());
    let before = OptionFuture::from(copy_back.map(|it| it.list(&*inside.container))).await.transpose()?;
    let greeting =
        if name == JOB { GREETING.to_owned() } else { format!("This is the service {name}. {LEAVING}") };
    let status = match command.is_empty() {
        true => terminal.run(&inside, BEST_SHELL, &[greeting], &attempt.masker).await,
        false => terminal.run(&inside, "ocdock_exec \"$@\"", &command, &attempt.masker).await,
    };
    let changes = async {
        let Some((copy_back, before)) = copy_back.zip(before) else { return Ok(None) };
        // What was left running in the background could write meanwhile.
        if let Some((_, Some(engine))) = &job {
            engine.stop().await?;
        }
        if name == JOB {
            inside.container.kill().await?;
        }
        anyhow::Ok(Some((copy_back, copy_back.fetch(attempt.context, &*inside.container, before).await?)))
    };
    let changes = changes.await;
    attempt.launcher.write_back().await;
    if let Some((copy_back, changes)) = changes? {
        // A prompt ends with the status of its last command, which may well have been interrupted.
        let ended_well = status.as_ref().is_ok_and(|&code| command.is_empty() || !is_signal(code));
        copy_back.apply(attempt.context, &changes, &attempt.current_masker(), ended_well)?;
    }
    status
}

/// The job's container with nothing running in it, and its engine if it has one.
async fn start_idle<C: Container>(
    attempt: &AttemptContext<'_, C>,
) -> Result<(Started<C>, Option<JobEngine<C>>), JobError> {
    let extra_file = Some(job_script(&attempt.prepared.resources[0]));
    let launch = Launch { idle: true, extra_file, ..attempt.launch(0, JOB) };
    let started = attempt.start(&launch).await.map_err(JobError::of)?;
    let engine = tokio::select! {
        biased;
        failure = attempt.services.failure(), if attempt.job().docker.is_some() => Err(failure),
        engine = attempt.launcher.start_engine(attempt, &started.inside) => engine.map_err(JobError::of),
    };
    Ok((started, engine?))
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
