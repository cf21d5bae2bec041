//! Joins a session's worker, the dispatcher and the reporter into a run.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};

use super::{Results, RunOptions, Session, StartedRun, rerun};
use crate::digest::Digest;
use crate::error::UsageError;
use crate::event::{self, PlannedJob, Receiver, Record, RunInfo};
use crate::plan::Job;
use crate::report::{self, Reporter, ReporterThread};
use crate::reuse::{Conditions, Reach, ReusingWorker};
use crate::run::{Dispatcher, EventSink, Outcome, Rules, Signals};
use crate::state::State;
use crate::worker::{Inspect, Worker};

/// After a signal, how long the reporter has to write its files.
const REPORTER_GRACE: Duration = Duration::from_secs(5);

impl EventSink for ReporterThread {
    fn record(&mut self, record: Record) {
        self.send(record);
    }
}

impl Session {
    /// `history` is the state folder that remembers the run, if one should.
    pub(super) async fn run(&self, history: Option<State>, signals: &mut Signals) -> Result<Outcome> {
        let started_at = SystemTime::now();
        let options = &self.options;
        if options.shell_on_failure && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
            let hint = "drop the flag, and use `ocdock shell JOB` later";
            bail!(UsageError::new("--shell-on-failure needs a terminal").hint(hint));
        }
        options.out.as_deref().map_or(Ok(()), report::clear_folder)?;
        let (sender, events) = event::channel();
        let (started, on_cluster) = signals.interrupt(self.start_workers(Results::Kept, sender)).await?;
        let info = self.describe(&started, started_at);
        let Some(worker) = on_cluster.map(Arc::new) else {
            return Box::pin(self.run_on(started.worker, info, history, events, signals)).await;
        };
        let engine = worker.cluster().facts().product.clone();
        let info = RunInfo { engine, parallel: self.parallel(&*worker), ..info };
        Box::pin(self.run_on(worker, info, history, events, signals)).await
    }

    async fn run_on(
        &self,
        worker: Arc<impl Inspect>,
        info: RunInfo,
        history: Option<State>,
        mut events: Receiver,
        signals: &mut Signals,
    ) -> Result<Outcome> {
        if history.is_some() {
            rerun::remember(self, &info)?;
        }
        let mut reporter = self.reporter(&*worker, history, &events)?;
        let worker = Arc::new(self.reusing(worker)?);
        let outcome = self.dispatch(worker, info, &mut events, &mut reporter, signals).await;
        publish(reporter, &outcome, signals).await?;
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

    pub(super) fn reusing<W: Inspect>(&self, worker: Arc<W>) -> Result<ReusingWorker<W>> {
        ReusingWorker::new(Conditions::new(worker, self.reach()), self.options.reuse && self.may_reuse())
    }

    /// These flags ask for the work itself, and not for its verdict.
    pub(super) fn may_reuse(&self) -> bool {
        let RunOptions { rebuild, repeat, copy_back, .. } = &self.options;
        !rebuild && repeat.is_none_or(|times| times.get() == 1) && copy_back.is_empty()
    }

    pub(super) fn reach(&self) -> Reach {
        Reach { host_ports: self.options.host_ports.clone(), allow_privileged: self.options.allow_privileged }
    }

    pub(super) fn reporter(
        &self,
        worker: &impl Inspect,
        history: Option<State>,
        events: &Receiver,
    ) -> Result<ReporterThread> {
        let (RunOptions { verbose, json, .. }, context) = (self.options.clone(), worker.context());
        let reporter =
            Reporter::new(report::Options { folder: context.folder.clone(), history, verbose, json })?;
        let shell_is_open = context.terminal.as_ref().map(|terminal| terminal.in_use());
        Ok(ReporterThread::spawn(reporter, context.secrets.clone(), events.backlog(), shell_is_open))
    }

    pub(super) async fn dispatch(
        &self,
        worker: Arc<impl Worker>,
        info: RunInfo,
        events: &mut Receiver,
        reporter: &mut ReporterThread,
        signals: &mut Signals,
    ) -> Outcome {
        let durations = match self.plan.jobs.len() > info.parallel {
            true => report::past_durations(&self.project.caller.state, &info),
            false => HashMap::new(),
        };
        let jobs: Vec<_> = self.plan.jobs.iter().cloned().map(Arc::new).collect();
        let rules =
            Rules { fail_fast: self.options.fail_fast, share_cpus: self.options.jobs.is_none(), durations };
        Dispatcher::new(worker, &jobs, info, rules, events, reporter).run(signals).await
    }

    fn parallel(&self, worker: &impl Worker) -> usize {
        self.options.jobs.map_or(worker.capacity().jobs, |jobs| jobs.get())
    }

    pub(super) fn describe(
        &self,
        StartedRun { worker, subject, staged, .. }: &StartedRun,
        started_at: SystemTime,
    ) -> RunInfo {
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
            parallel: self.parallel(&**worker),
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

/// The reporter can hang on a full pipe or a dead disk, and ocdock must still obey a signal.
pub(super) async fn publish(
    reporter: ReporterThread,
    outcome: &Outcome,
    signals: &mut Signals,
) -> Result<()> {
    let patience_ends = async {
        if !outcome.cancelled.is_some_and(|cause| cause.is_signal()) {
            signals.next().await;
        }
        tokio::time::sleep(REPORTER_GRACE).await;
    };
    tokio::select! {
        published = reporter.finish() => published,
        () = patience_ends => Ok(()),
    }
}
