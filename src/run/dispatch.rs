//! The one loop that owns a run's state: it starts jobs, decides retries, hears signals, and puts
//! all events in one order.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::attempt::attempt;
use super::prepare::{PreparedJob, prepare};
use super::queue::{Demands, Queue};
use super::verdict::ended;
use super::{Signals, Workshop};
use crate::event::{CancelCause, Event, JobResult, Receiver, Record, RunInfo, Verdict};
use crate::exit;
use crate::plan::Job;
use crate::report::Reporter;

/// Jobs whose images are cached get ready within this of each other, in no particular order.
const BURST: Duration = Duration::from_millis(200);

pub struct Rules {
    pub fail_fast: bool,
    /// How long each job took before, in seconds.
    pub durations: HashMap<String, f64>,
}

enum Progress {
    Prepared(usize, Result<Arc<PreparedJob>, Box<JobResult>>),
    Attempted(usize, Box<JobResult>),
}

struct Entry {
    job: Arc<Job>,
    prepared: Option<Arc<PreparedJob>>,
    needed_by: Vec<usize>,
    attempts: u32,
    last_failure: Option<String>,
    finished: bool,
}

pub struct Dispatcher {
    workshop: Arc<Workshop>,
    info: RunInfo,
    rules: Rules,
    reporter: Reporter,
    events: Receiver,
    started: Instant,
    entries: Vec<Entry>,
    numbers: HashMap<String, usize>,
    queue: Queue,
    first_prepared: Option<Instant>,
    prepared: usize,
    tasks: JoinSet<Progress>,
    results: Vec<JobResult>,
    cancel: CancellationToken,
    cancelled: Option<CancelCause>,
}

impl Dispatcher {
    pub fn new(
        workshop: Arc<Workshop>,
        info: RunInfo,
        rules: Rules,
        reporter: Reporter,
        events: Receiver,
    ) -> Self {
        // A tenth is left for the engine and the system.
        let queue = Queue::new(info.parallel, workshop.engine.facts().memory / 10 * 9);
        let (entries, numbers, tasks, results, cancel, cancelled) = Default::default();
        let started = Instant::now();
        Self {
            workshop,
            info,
            rules,
            reporter,
            events,
            started,
            entries,
            numbers,
            queue,
            first_prepared: None,
            prepared: 0,
            tasks,
            results,
            cancel,
            cancelled,
        }
    }

    /// Runs the jobs to their end, writes the reports, and returns the exit code with the results.
    pub async fn run(
        mut self,
        jobs: Vec<Job>,
        signals: &mut Signals,
    ) -> anyhow::Result<(u8, Vec<JobResult>)> {
        self.record(Event::RunStarted(Box::new(self.info.clone())));
        self.enrol(jobs);
        let workshop = self.workshop.clone();
        let mut engine_lost = std::pin::pin!(workshop.engine.lost());
        let mut tidy_up = std::pin::pin!(workshop.tidy_up());
        let mut ticks = tokio::time::interval(Duration::from_millis(250));
        let mut shell_is_open = workshop.terminal.as_ref().map(|terminal| terminal.in_use());
        loop {
            self.start_what_may_start();
            let shell_changed = async { shell_is_open.as_mut()?.changed().await.ok() };
            tokio::select! {
                cause = signals.next() => match self.cancelled {
                    None | Some(CancelCause::FailFast) => self.cancel(cause),
                    // A terminal that closes hangs up more than once.
                    Some(_) if cause == CancelCause::Hangup => {}
                    // A second signal means "now": the watchdogs and the next sweep do the rest.
                    Some(_) => break,
                },
                () = &mut engine_lost => self.cancel(CancelCause::EngineLost),
                Some(event) = self.events.next() => self.record(event),
                Some(progress) = self.tasks.join_next() => self.advance(progress?).await,
                () = &mut tidy_up, if self.tasks.is_empty() && self.results.len() == self.entries.len() => break,
                Some(()) = shell_changed => {
                    self.reporter.set_paused(shell_is_open.as_ref().is_some_and(|open| *open.borrow()));
                }
                _ = ticks.tick() => self.reporter.tick(self.started.elapsed().as_secs_f64()),
            }
            if self.cancelled == Some(CancelCause::EngineLost) {
                break;
            }
        }
        self.tasks.shutdown().await;
        self.record_pending();
        (0..self.entries.len()).for_each(|number| self.finish_as_cancelled(number));
        let exit_code = exit::for_run(&self.info, &self.results, self.cancelled);
        self.record(Event::RunFinished { exit_code });
        self.reporter.finish()?;
        Ok((exit_code, self.results))
    }

    fn enrol(&mut self, jobs: Vec<Job>) {
        for (number, job) in jobs.into_iter().map(Arc::new).enumerate() {
            for need in &job.needs {
                self.entries[self.numbers[need]].needed_by.push(number);
            }
            self.numbers.insert(job.id.clone(), number);
            let (workshop, cancel, task_job) = (self.workshop.clone(), self.cancel.clone(), job.clone());
            self.tasks.spawn(async move {
                let prepared = cancel.run_until_cancelled(prepare(&workshop, task_job)).await;
                let cancelled = || Err(Box::new(ended(Verdict::Cancelled, "")));
                Progress::Prepared(number, prepared.unwrap_or_else(cancelled).map(Arc::new))
            });
            let (prepared, needed_by, attempts, last_failure, finished) = Default::default();
            self.entries.push(Entry { job, prepared, needed_by, attempts, last_failure, finished });
        }
    }

    fn start_what_may_start(&mut self) {
        let more_are_coming =
            self.prepared < self.entries.len() && self.first_prepared.is_some_and(|at| at.elapsed() < BURST);
        if more_are_coming && !self.rules.durations.is_empty() {
            return;
        }
        while let Some(number) = self.queue.start_next() {
            self.start_attempt(number);
        }
    }

    fn start_attempt(&mut self, number: usize) {
        let entry = &mut self.entries[number];
        entry.attempts += 1;
        let (id, attempts) = (entry.job.id.clone(), entry.attempts);
        let prepared = entry.prepared.clone().expect("only prepared jobs are queued");
        self.record(Event::JobStarted { id, attempt: attempts });
        let (workshop, cancel) = (self.workshop.clone(), self.cancel.clone());
        self.tasks.spawn(async move {
            Progress::Attempted(number, Box::new(attempt(&workshop, &prepared, attempts, &cancel).await))
        });
    }

    async fn advance(&mut self, progress: Progress) {
        // What a task sent before it ended comes before what is made of its end.
        self.record_pending();
        self.prepared += usize::from(matches!(progress, Progress::Prepared(..)));
        match progress {
            Progress::Prepared(number, _) if self.entries[number].finished => {}
            Progress::Prepared(number, Ok(prepared)) => {
                self.first_prepared.get_or_insert_with(Instant::now);
                self.queue.add(number, self.demands(&prepared));
                self.entries[number].prepared = Some(prepared);
            }
            Progress::Prepared(number, Err(result)) | Progress::Attempted(number, result) => {
                if result.verdict == Verdict::Error && !self.workshop.engine.answers().await {
                    self.cancel(CancelCause::EngineLost);
                } else {
                    self.conclude(number, *result);
                }
            }
        }
    }

    fn demands(&self, prepared: &PreparedJob) -> Demands {
        let job = &prepared.job;
        let locks = job.locks.iter().map(|name| (format!("lock {name}"), 1));
        let logins = prepared.login_limits.iter().map(|(name, most)| (format!("login {name}"), *most));
        Demands {
            needs: job.needs.iter().map(|id| self.numbers[id]).collect(),
            claims: locks.chain(logins).collect(),
            memory: job.containers().filter_map(|container| container.memory).sum(),
            expected_millis: self.rules.durations.get(&job.id).map_or(0, |seconds| (seconds * 1000.0) as u64),
        }
    }

    /// Retries the job, or gives it its final verdict.
    fn conclude(&mut self, number: usize, mut result: JobResult) {
        let entry = &mut self.entries[number];
        let (attempt, of) = (entry.attempts, entry.job.retries.saturating_add(1));
        if result.verdict.is_failure() && (1..of).contains(&attempt) && self.cancelled.is_none() {
            let reason = result.reason.unwrap_or_default();
            entry.last_failure = Some(reason.clone());
            let id = entry.job.id.clone();
            self.record(Event::JobRetrying { id, attempt, of, reason, seconds: result.seconds });
            return self.start_attempt(number);
        }
        match (result.verdict, &entry.last_failure) {
            (Verdict::Passed, Some(_)) => {
                result.verdict = Verdict::Flaky;
                result.reason = Some(format!("passed on attempt {attempt} of {of}"));
            }
            // A skip on the retry must not bury the failure before it.
            (Verdict::Skipped, Some(failure)) => {
                result.verdict = Verdict::Failed;
                result.reason = Some(format!("{failure}; the retry was skipped"));
            }
            (Verdict::Cancelled, _) => {
                result.reason = self.cancelled.map(|cause| cause.describe().to_owned())
            }
            _ => {}
        }
        self.finish(number, result);
    }

    fn finish(&mut self, number: usize, mut result: JobResult) {
        let entry = &mut self.entries[number];
        if std::mem::replace(&mut entry.finished, true) {
            return;
        }
        (result.id, result.attempts) = (entry.job.id.clone(), entry.attempts);
        let needed_by = std::mem::take(&mut entry.needed_by);
        self.queue.finish(number, result.verdict.is_pass());
        self.record(Event::JobFinished(result.clone()));
        self.results.push(result.clone());
        if self.rules.fail_fast && self.cancelled.is_none() && exit::fails_the_run(&self.info, &result) {
            self.cancel(CancelCause::FailFast);
        }
        if !result.verdict.is_pass() && self.cancelled.is_none() {
            let fate = if result.verdict == Verdict::Skipped { "was skipped" } else { "did not pass" };
            for dependent in needed_by {
                self.finish(dependent, ended(Verdict::Skipped, format!("needs {}, which {fate}", result.id)));
            }
        }
    }

    fn finish_as_cancelled(&mut self, number: usize) {
        self.finish(number, ended(Verdict::Cancelled, self.cancelled.map_or("", CancelCause::describe)));
    }

    fn cancel(&mut self, cause: CancelCause) {
        self.cancelled = Some(cause);
        self.cancel.cancel();
        self.record(Event::Cancelling { cause });
        for number in 0..self.entries.len() {
            if !self.queue.is_running(number) {
                self.finish_as_cancelled(number);
            }
        }
    }

    fn record_pending(&mut self) {
        while let Some(event) = self.events.try_next() {
            self.record(event);
        }
    }

    fn record(&mut self, event: Event) {
        self.reporter.record(&Record { at: self.started.elapsed().as_secs_f64(), event });
    }
}
