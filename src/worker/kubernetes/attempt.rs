//! One attempt at a job in the cluster. If that takes its pods away, it starts over elsewhere.

use std::fs;

use tokio_util::sync::CancellationToken;

use super::KubernetesWorker;
use super::launcher::PodLauncher;
use super::loss::Loss;
use crate::event::{JobResult, Verdict};
use crate::log;
use crate::plan::Job;
use crate::worker::attempt::{AttemptContext, logs_of, set_aside, take_locks};
use crate::worker::prepared::JobContainers;
use crate::worker::services::ServiceGroup;
use crate::worker::{Inspect, JobLogins, RunContext, Stop};

/// A job may itself be why its pods are evicted, by filling a node's disk say.
const MOST_LOSSES: usize = 3;

/// How the job fared in one set of pods.
struct PodRun {
    result: JobResult,
    loss: Option<Loss>,
    /// It may have spent money or a token, and must not do so again unasked.
    had_real_login: bool,
}

pub async fn attempt(
    worker: &KubernetesWorker,
    prepared: &JobContainers,
    number: u32,
    needs: &[JobResult],
    cancel: &CancellationToken,
) -> JobResult {
    let (job, context) = (&prepared.job, worker.context());
    set_aside(context, job, number);
    let mut losses = Vec::new();
    loop {
        let PodRun { mut result, loss, had_real_login } =
            in_new_pods(worker, prepared, number, needs, &losses, cancel).await;
        result.notes.splice(..0, losses.iter().map(|loss| format!("started over: {loss}")));
        let Some(loss) = loss.filter(|_| !cancel.is_cancelled()) else { return result };
        let why_not_again = if had_real_login {
            "it is not started over, as it holds a real login".to_owned()
        } else if losses.len() + 1 == MOST_LOSSES {
            format!("it has lost its pods {MOST_LOSSES} times")
        } else {
            context.events.notice(format!("{} starts over: {loss}", job.id));
            remove_results(context, job);
            losses.push(loss);
            continue;
        };
        let reason = Some(format!("{loss}; {why_not_again}"));
        return JobResult { verdict: Verdict::Error, reason, exit_code: None, ..result };
    }
}

async fn in_new_pods(
    worker: &KubernetesWorker,
    prepared: &JobContainers,
    number: u32,
    needs: &[JobResult],
    earlier: &[Loss],
    cancel: &CancellationToken,
) -> PodRun {
    let (job, context) = (&prepared.job, worker.context());
    let mut loss = None;
    let arrange = async {
        let locks = take_locks(context, prepared).await?;
        let launcher = PodLauncher::new(worker, prepared, earlier).await;
        let launcher = launcher.inspect_err(|error| loss = error.downcast_ref().cloned())?;
        // Only now, as the wait for room may have been long.
        Ok((locks, launcher, JobLogins::grant(context, job).await?))
    };
    let (_locks, launcher, logins) =
        match cancel.run_until_cancelled(arrange).await.unwrap_or(Err(Stop::Cancelled)) {
            Ok(arranged) => arranged,
            Err(stop) => return PodRun { result: stop.into(), loss, had_real_login: false },
        };
    let (had_real_login, stop) = (logins.are_real(context, job), cancel.child_token());
    let attempt = AttemptContext::new(worker, prepared, &launcher, logins, ServiceGroup::new(job));
    let stop_at_a_loss = async {
        launcher.losses.first().await;
        stop.cancel();
        std::future::pending().await
    };
    let result = tokio::select! {
        result = attempt.run(number, needs, &stop) => result,
        never = stop_at_a_loss => never,
    };
    let may_be_its_effect = result.verdict.is_failure() || result.verdict == Verdict::Cancelled;
    PodRun { loss: launcher.losses.so_far().filter(|_| may_be_its_effect), result, had_real_login }
}

/// What the lost pods gave must not be taken for the next ones' work.
fn remove_results(context: &RunContext, job: &Job) {
    // They may not have come as far as writing these.
    logs_of(job).iter().for_each(|log| _ = fs::remove_file(context.folder.join(log)));
    let _ = fs::remove_dir_all(context.folder.join(log::artifact_folder(&job.id)));
}
