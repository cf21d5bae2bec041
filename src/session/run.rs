//! Joins a session's worker, the dispatcher and the reporter into a run.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};

use super::{Caller, Project, Results, RunOptions, Session, Started, rerun};
use crate::digest::Digest;
use crate::error::UsageError;
use crate::event::{self, PlannedJob, Record, RunInfo};
use crate::plan::Job;
use crate::report::{self, Reporter, ReporterThread};
use crate::run::{Dispatcher, EventSink, Outcome, Rules, Signals};
use crate::state::State;
use crate::worker::Worker;

/// After a signal, how long the reporter has to write its files.
const REPORTER_GRACE: Duration = Duration::from_secs(5);

/// An ordinary run, which the history remembers.
pub async fn run(caller: Caller, options: RunOptions, signals: &mut Signals) -> Result<u8> {
    // First, so that a run that is refused leaves no earlier results to be taken for its own.
    options.out.as_deref().map_or(Ok(()), report::clear_folder)?;
    let history = Some(caller.state.clone());
    let session = Session::new(Project::open(caller, &options)?, options)?;
    Ok(session.run(history, signals).await?.exit_code)
}

impl EventSink for ReporterThread {
    fn record(&mut self, record: Record) {
        self.send(record);
    }
}

impl Session {
    /// `history` is the state folder that remembers the run, if one should.
    pub(super) async fn run(&self, history: Option<State>, signals: &mut Signals) -> Result<Outcome> {
        let started_at = SystemTime::now();
        let (options, caller) = (&self.options, &self.project.caller);
        if options.shell_on_failure && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            let hint = "drop the flag, and use `ocdock shell JOB` later";
            bail!(UsageError::new("--shell-on-failure needs a terminal").hint(hint));
        }
        options.out.as_deref().map_or(Ok(()), report::clear_folder)?;
        let started = signals.interrupt(self.start(Results::Kept)).await?;
        let info = self.describe(&started, started_at);
        let Started { worker, mut events, .. } = started;

        let some_must_wait = self.plan.jobs.len() > info.parallel;
        let durations =
            if some_must_wait { report::past_durations(&caller.state, &info) } else { HashMap::new() };
        if history.is_some() {
            rerun::remember(self, &info)?;
        }
        let folder = worker.context().folder.clone();
        let reporter =
            Reporter::new(report::Options { folder, history, verbose: options.verbose, json: options.json })?;
        let shell_is_open = worker.context().terminal.as_ref().map(|terminal| terminal.in_use());
        let mut reporter =
            ReporterThread::spawn(reporter, caller.secrets.clone(), events.backlog(), shell_is_open);

        let jobs: Vec<_> = self.plan.jobs.iter().cloned().map(Arc::new).collect();
        let rules = Rules { fail_fast: options.fail_fast, share_cpus: options.jobs.is_none(), durations };
        let outcome = Dispatcher::new(worker.clone(), &jobs, info, rules, &mut events, &mut reporter)
            .run(signals)
            .await;

        // The reporter can hang on a full pipe or a dead disk, and ocdock must still obey a signal.
        let patience_ends = async {
            if !outcome.cancelled.is_some_and(|cause| cause.is_signal()) {
                signals.next().await;
            }
            tokio::time::sleep(REPORTER_GRACE).await;
        };
        tokio::select! {
            published = reporter.finish() => published?,
            () = patience_ends => {}
        }
        Ok(outcome)
    }

    /// Shards must also agree on the pack, which the commit need not cover. Its line ends may differ.
    fn plan_digest(&self) -> String {
        if self.options.shard.is_none() {
            return self.plan.digest.clone();
        }
        let mut digest = Digest::new("sharded plan 1");
        digest.add(&self.plan.digest);
        for mut file in self.project.pack.files.all() {
            file.bytes.retain(|&byte| byte != b'\r');
            digest.add(file.path).add(file.bytes);
        }
        digest.finish()
    }

    fn describe(&self, Started { worker, subject, staged, .. }: &Started, started_at: SystemTime) -> RunInfo {
        let (options, facts, context) = (&self.options, worker.engine().facts(), worker.context());
        let planned =
            |job: &Job| PlannedJob { id: job.id.clone(), recipe: job.recipe.clone(), cell: job.cell.clone() };
        RunInfo {
            format: event::FORMAT,
            run: context.live.id.clone(),
            started: humantime::format_rfc3339_millis(started_at).to_string(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            engine: facts.product.clone(),
            platform: options.platform.clone().unwrap_or_else(|| facts.platform.clone()),
            checkout: self.project.checkout.display().to_string(),
            folder: context.folder.display().to_string(),
            subject: subject.clone(),
            staged: staged.clone(),
            mock: options.mock,
            parallel: options.jobs.map_or(worker.capacity().jobs, |jobs| jobs.get()),
            strict: options.strict,
            require: options.require.clone(),
            shard: options.shard,
            plan: self.plan_digest(),
            jobs: self.plan.jobs.iter().map(planned).collect(),
            flags: options.conditions(),
            args: options.args.clone(),
            ..Default::default()
        }
    }
}
