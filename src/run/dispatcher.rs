//! The one loop that owns a run's state: it starts jobs, decides retries, hears signals, and puts
//! all events in one order. It waits for nothing but its next message.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::task::{self, JoinError, JoinSet};
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::preparation::PreparationQueue;
use super::queue::{Demands, Queue};
use super::{Interrupted, Signals};
use crate::error::Unreachable;
use crate::event::{CancelCause, Event, JobResult, Receiver, Record, RunInfo, TestFailure, Verdict};
use crate::exit;
use crate::plan::Job;
use crate::worker::{PreparedJob, Stop, Worker, ended};

/// Jobs whose images are cached get ready within this of each other, in no particular order.
const BURST: Duration = Duration::from_millis(200);

/// Takes a run's events in their order. It must not block.
pub trait EventSink {
    fn record(&mut self, record: Record);
}

#[derive(Default)]
pub struct Rules {
    pub fail_fast: bool,
    /// Jobs that state `cores` or `cpus` wait until they fit. A number given with `-j` overrules that.
    pub share_cpus: bool,
    /// How long each job took before, in seconds.
    pub durations: HashMap<String, f64>,
}

pub struct Outcome {
    pub exit_code: u8,
    pub results: Vec<JobResult>,
    pub cancelled: Option<CancelCause>,
    pub folder: String,
}

impl Outcome {
    /// For a run that is one step of a command, which must end with it on a signal or a lost engine.
    pub fn unless_cut_short(self) -> anyhow::Result<Self> {
        match self.cancelled {
            Some(cause) if cause.is_signal() => Err(Interrupted(cause).into()),
            Some(cause @ CancelCause::EngineLost) => Err(Unreachable::new(cause.describe()).into()),
            _ => Ok(self),
        }
    }
}

enum Progress<R> {
    Prepared(Result<PreparedJob<R>, Stop>),
    Attempted(Box<JobResult>),
}

struct JobState<R> {
    job: Arc<Job>,
    prepared: Option<Arc<PreparedJob<R>>>,
    needed_by: Vec<usize>,
    attempts: u32,
    last_failure: Option<String>,
    /// Those of the attempts so far.
    failed_tests: Vec<TestFailure>,
    finished: bool,
}

pub struct Dispatcher<'a, W: Worker> {
    worker: Arc<W>,
    info: RunInfo,
    rules: Rules,
    sink: &'a mut dyn EventSink,
    events: &'a mut Receiver,
    started: Instant,
    entries: Vec<JobState<W::Resources>>,
    numbers: HashMap<String, usize>,
    preparations: PreparationQueue,
    unprepared: usize,
    queue: Queue,
    /// Until then no job starts while others are unprepared, so that the longest can go first.
    burst_ends: Option<Instant>,
    tasks: JoinSet<Progress<W::Resources>>,
    job_of_task: HashMap<task::Id, usize>,
    results: Vec<JobResult>,
    cancel: CancellationToken,
    cancelled: Option<CancelCause>,
}

impl<'a, W: Worker> Dispatcher<'a, W> {
    /// Each of `jobs` follows those that it needs. `events` are the worker's.
    pub fn new(
        worker: Arc<W>,
        jobs: &[Arc<Job>],
        info: RunInfo,
        rules: Rules,
        events: &'a mut Receiver,
        sink: &'a mut dyn EventSink,
    ) -> Self {
        let (mut entries, mut numbers) = (Vec::<JobState<_>>::new(), HashMap::<_, usize>::new());
        for (number, job) in jobs.iter().cloned().enumerate() {
            for need in &job.needs {
                entries[numbers[need]].needed_by.push(number);
            }
            numbers.insert(job.id.clone(), number);
            let (prepared, needed_by, attempts, last_failure, failed_tests, finished) = Default::default();
            entries.push(JobState {
                job,
                prepared,
                needed_by,
                attempts,
                last_failure,
                failed_tests,
                finished,
            });
        }
        let mut longest_first: Vec<_> = jobs.iter().map(|job| &**job).enumerate().collect();
        longest_first.sort_by_key(|(_, job)| Reverse(rules.expected_millis(job)));
        let capacity = worker.capacity();
        Self {
            preparations: PreparationQueue::new(info.parallel, longest_first),
            unprepared: jobs.len(),
            queue: Queue::new(info.parallel, capacity.memory).with_millicores(millicores(capacity.cpus)),
            worker,
            info,
            rules,
            sink,
            events,
            started: Instant::now(),
            entries,
            numbers,
            burst_ends: None,
            tasks: JoinSet::new(),
            job_of_task: HashMap::new(),
            results: Vec::new(),
            cancel: CancellationToken::new(),
            cancelled: None,
        }
    }

    /// Runs the jobs to their end. Whatever happens, each gets one verdict and the run its last event.
    pub async fn run(mut self, signals: &mut Signals) -> Outcome {
        self.record(Event::RunStarted(Box::new(self.info.clone())));
        let worker = self.worker.clone();
        let (mut lost, mut tidy_up) = (pin!(worker.lost()), pin!(worker.tidy_up()));
        loop {
            let held_until = self.start_what_may_start();
            let is_over = self.tasks.is_empty() && self.results.len() == self.entries.len();
            // In this order, so that a job that failed with its worker is cancelled and not blamed.
            tokio::select! {
                biased;
                cause = signals.next() => match self.cancelled {
                    None | Some(CancelCause::FailFast) => self.cancel(cause),
                    // A terminal that closes hangs up more than once.
                    Some(_) if cause == CancelCause::Hangup => {}
                    // A second signal means "now": the watchdogs and the next sweep do the rest.
                    Some(_) => break,
                },
                () = &mut lost => break self.cancel(CancelCause::EngineLost),
                Some(ended) = self.tasks.join_next_with_id() => self.advance(ended),
                Some(event) = self.events.next() => self.record(event),
                () = sleep_until(held_until.unwrap_or(self.started)), if held_until.is_some() => {}
                () = &mut tidy_up, if is_over => break,
            }
        }
        self.tasks.abort_all();
        self.record_pending();
        (0..self.entries.len()).for_each(|number| self.finish_as_cancelled(number));
        let exit_code = exit::for_run(&self.info, &self.results, self.cancelled);
        self.record(Event::RunFinished { exit_code });
        Outcome { exit_code, results: self.results, cancelled: self.cancelled, folder: self.info.folder }
    }

    /// Returns the time until which it holds jobs back, if it does.
    fn start_what_may_start(&mut self) -> Option<Instant> {
        if self.cancelled.is_some() {
            return None;
        }
        while let Some(number) = self.preparations.start_next() {
            self.start_preparation(number);
        }
        let has_a_choice = self.unprepared > 0 && !self.rules.durations.is_empty();
        let held_until = self.burst_ends.filter(|end| has_a_choice && Instant::now() < *end);
        while held_until.is_none()
            && let Some(number) = self.queue.start_next()
        {
            self.start_attempt(number);
        }
        held_until
    }

    fn start_preparation(&mut self, number: usize) {
        let JobState { job, finished, .. } = &self.entries[number];
        let (worker, cancel, job, finished) =
            (self.worker.clone(), self.cancel.clone(), job.clone(), *finished);
        self.spawn(number, async move {
            let prepared =
                if finished { None } else { cancel.run_until_cancelled(worker.prepare(job)).await };
            Progress::Prepared(prepared.unwrap_or(Err(Stop::Cancelled)))
        });
    }

    fn start_attempt(&mut self, number: usize) {
        let entry = &mut self.entries[number];
        entry.attempts += 1;
        let (id, attempt) = (entry.job.id.clone(), entry.attempts);
        let prepared = entry.prepared.clone().expect("only prepared jobs are queued");
        let needs = self.results.iter().filter(|result| prepared.job.needs.contains(&result.id));
        let needs: Vec<_> = needs.cloned().collect();
        self.record(Event::JobStarted { id, attempt });
        let (worker, cancel) = (self.worker.clone(), self.cancel.clone());
        self.spawn(number, async move {
            Progress::Attempted(Box::new(worker.attempt(&prepared, attempt, &needs, cancel).await))
        });
    }

    fn spawn(&mut self, number: usize, task: impl Future<Output = Progress<W::Resources>> + Send + 'static) {
        self.job_of_task.insert(self.tasks.spawn(task).id(), number);
    }

    fn advance(&mut self, ended_task: Result<(task::Id, Progress<W::Resources>), JoinError>) {
        // What a task sent before it ended comes before what is made of its end.
        self.record_pending();
        let id = ended_task.as_ref().map_or_else(JoinError::id, |(id, _)| *id);
        let number = self.job_of_task.remove(&id).expect("every task is a job's");
        let progress = ended_task.map(|(_, progress)| progress).unwrap_or_else(|panic| {
            let bug = Stop::from(anyhow::anyhow!("a bug in ocdock: {panic}"));
            match self.queue.is_running(number) {
                true => Progress::Attempted(Box::new(bug.into())),
                false => Progress::Prepared(Err(bug)),
            }
        });
        match progress {
            Progress::Attempted(result) => self.conclude(number, *result),
            Progress::Prepared(prepared) => {
                self.preparations.finish(number, prepared.is_ok());
                self.unprepared -= 1;
                match prepared {
                    _ if self.entries[number].finished => {}
                    Ok(prepared) => self.enqueue(number, prepared),
                    Err(stop) => self.conclude(number, stop.into()),
                }
            }
        }
    }

    fn enqueue(&mut self, number: usize, prepared: PreparedJob<W::Resources>) {
        let job = &prepared.job;
        let locks = job.locks.iter().map(|name| (format!("lock {name}"), 1));
        let logins = prepared.login_limits.iter().map(|(name, most)| (format!("login {name}"), *most));
        let demands = Demands {
            needs: job.needs.iter().map(|id| self.numbers[id]).collect(),
            claims: locks.chain(logins).collect(),
            memory: job.containers().filter_map(|container| container.memory).sum(),
            millicores: if self.rules.share_cpus { millicores(job.cores_needed()) } else { 0 },
            expected_millis: self.rules.expected_millis(job),
        };
        self.queue.add(number, demands);
        self.entries[number].prepared = Some(Arc::new(prepared));
        self.burst_ends.get_or_insert_with(|| Instant::now() + BURST);
    }

    /// Retries the job, or gives it its final verdict.
    fn conclude(&mut self, number: usize, mut result: JobResult) {
        let entry = &mut self.entries[number];
        let (attempt, of) = (entry.attempts, entry.job.retries.saturating_add(1));
        if result.verdict.is_failure() && (1..of).contains(&attempt) && self.cancelled.is_none() {
            let reason = result.reason.unwrap_or_default();
            entry.last_failure = Some(reason.clone());
            result.failed_tests.retain(|test| entry.failed_tests.iter().all(|known| known.name != test.name));
            entry.failed_tests.extend(result.failed_tests);
            let id = entry.job.id.clone();
            self.record(Event::JobRetrying { id, attempt, of, reason, seconds: result.seconds });
            return self.start_attempt(number);
        }
        match (result.verdict, &entry.last_failure) {
            (Verdict::Passed, Some(_)) => {
                result.verdict = Verdict::Flaky;
                result.flaky_tests.append(&mut entry.failed_tests);
                result.reason = Some(format!("passed on attempt {attempt} of {of}"));
            }
            // A skip on the retry must not hide the failure before it.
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
        (result.id, result.attempts, entry.prepared) = (entry.job.id.clone(), entry.attempts, None);
        let needed_by = std::mem::take(&mut entry.needed_by);
        self.queue.finish(number, result.verdict.is_pass());
        self.record(Event::JobFinished(result.clone()));
        self.results.push(result.clone());
        if self.rules.fail_fast && self.cancelled.is_none() && exit::fails_the_run(&self.info, &result) {
            self.cancel(CancelCause::FailFast);
        }
        if !result.verdict.is_pass() && self.cancelled.is_none() {
            for dependent in needed_by {
                self.finish(dependent, JobResult::skipped_for(&result));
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
        for event in self.events.pending() {
            self.record(event);
        }
    }

    fn record(&mut self, event: Event) {
        self.sink.record(Record { at: self.started.elapsed().as_secs_f64(), event });
    }
}

fn millicores(cpus: f64) -> u64 {
    (cpus * 1000.0).round() as u64
}

impl Rules {
    /// Jobs that state `cores` run few at a time, so a long one that starts last would end the run alone.
    /// Until such a job has run, its time limit is the only hint.
    fn expected_millis(&self, job: &Job) -> u64 {
        let hint = job.cores.map_or(0.0, |_| job.timeout.as_secs_f64());
        (self.durations.get(&job.id).unwrap_or(&hint) * 1000.0) as u64
    }
}
