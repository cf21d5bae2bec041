//! The dispatcher with a fake worker and paused time.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::time::{Instant, sleep};
use tokio_util::sync::CancellationToken;

use super::*;
use crate::event::CancelCause::{self, *};
use crate::event::Verdict::{self, *};
use crate::event::{Event, JobResult, Record, RunInfo, channel};
use crate::exit;
use crate::plan::{Container, Job};
use crate::worker::{Capacity, PreparedJob, Stop, Worker, ended};

#[derive(Clone, Copy)]
enum Step {
    /// Ends with this verdict after that many seconds, unless it is cancelled.
    Ends(Verdict, u64),
    /// Ignores its cancellation.
    Hangs,
    Panics,
    /// Fails because the worker has gone.
    LosesTheWorker,
}
use Step::*;

#[derive(Default)]
struct Fake {
    /// By job, what each attempt does.
    steps: HashMap<String, Vec<Step>>,
    /// By image, the seconds that its first use takes.
    builds: Mutex<HashMap<String, u64>>,
    preparing: AtomicUsize,
    most_preparing: AtomicUsize,
    gone: CancellationToken,
    tidied: AtomicUsize,
}

impl Worker for Fake {
    type Resources = ();

    fn capacity(&self) -> Capacity {
        Capacity { jobs: 2, memory: 0, cpus: 2.0 }
    }

    async fn prepare(&self, job: Arc<Job>) -> Result<PreparedJob<()>, Stop> {
        match job.main.image.as_str() {
            "no-login" => return Err(Stop::Skip("no login".into())),
            "bug" => panic!("made-up bug"),
            _ => {}
        }
        self.most_preparing.fetch_max(self.preparing.fetch_add(1, SeqCst) + 1, SeqCst);
        let build = self.builds.lock().unwrap().remove(&job.main.image).unwrap_or(0);
        sleep(Duration::from_secs(build) + Duration::from_millis(1)).await;
        self.preparing.fetch_sub(1, SeqCst);
        Ok(PreparedJob { job, login_limits: Vec::new(), resources: () })
    }

    async fn attempt(
        &self,
        prepared: &PreparedJob<()>,
        number: u32,
        _: &[JobResult],
        cancel: CancellationToken,
    ) -> JobResult {
        match self.steps[&prepared.job.id][number as usize - 1] {
            Ends(verdict, seconds) => {
                match cancel.run_until_cancelled(sleep(Duration::from_secs(seconds))).await {
                    Some(()) => ended(verdict, format!("attempt {number}")),
                    None => Stop::Cancelled.into(),
                }
            }
            Hangs => std::future::pending().await,
            Panics => panic!("made-up bug"),
            LosesTheWorker => {
                self.gone.cancel();
                ended(Error, "connection refused")
            }
        }
    }

    async fn lost(&self) {
        self.gone.cancelled().await
    }

    async fn tidy_up(&self) {
        self.tidied.fetch_add(1, SeqCst);
    }
}

impl EventSink for Vec<Record> {
    fn record(&mut self, record: Record) {
        self.push(record);
    }
}

#[derive(Default)]
struct Scenario {
    worker: Fake,
    jobs: Vec<Job>,
    rules: Rules,
    /// Each comes that many seconds after the one before.
    signals: Vec<(u64, CancelCause)>,
}

struct Finished {
    worker: Arc<Fake>,
    outcome: Outcome,
    records: Vec<Record>,
    seconds: u64,
}

impl Scenario {
    fn job(&mut self, id: &str, steps: &[Step]) -> &mut Job {
        self.worker.steps.insert(id.into(), steps.into());
        let retries = steps.len().saturating_sub(1) as u32;
        self.jobs.push(Job { id: id.into(), retries, main: Container::default(), ..Default::default() });
        self.jobs.last_mut().unwrap()
    }

    async fn run(self, parallel: usize) -> Finished {
        let (worker, started) = (Arc::new(self.worker), Instant::now());
        let jobs: Vec<_> = self.jobs.into_iter().map(Arc::new).collect();
        let ((_sender, mut events), mut records) = (channel(), Vec::new());
        let delayed = async |(seconds, cause)| {
            sleep(Duration::from_secs(seconds)).await;
            cause
        };
        let mut signals = Signals::from_stream(stream::iter(self.signals).then(delayed).boxed());
        let info = RunInfo { parallel, ..Default::default() };
        let dispatcher = Dispatcher::new(worker.clone(), &jobs, info, self.rules, &mut events, &mut records);
        let outcome = dispatcher.run(&mut signals).await;

        assert_eq!(outcome.results.len(), jobs.len(), "each job has one verdict");
        assert_eq!(records.last().unwrap().event, Event::RunFinished { exit_code: outcome.exit_code });
        Finished { worker, outcome, records, seconds: started.elapsed().as_secs() }
    }
}

impl Finished {
    fn result(&self, id: &str) -> (Verdict, &str) {
        let result = self.outcome.results.iter().find(|result| result.id == id).unwrap();
        (result.verdict, result.reason.as_deref().unwrap_or_default())
    }

    /// Each attempt's job, and the whole second in which it started.
    fn starts(&self) -> Vec<(&str, u64)> {
        let starts = self.records.iter().filter_map(|record| match &record.event {
            Event::JobStarted { id, .. } => Some((id.as_str(), record.at as u64)),
            _ => None,
        });
        starts.collect()
    }
}

#[tokio::test(start_paused = true)]
async fn a_failure_is_retried_and_never_forgotten() {
    let mut scenario = Scenario::default();
    scenario.job("flaky", &[Ends(TimedOut, 1), Ends(Passed, 1), Panics]);
    scenario.job("broken", &[Ends(Failed, 1), Ends(Failed, 1)]);
    scenario.job("evasive", &[Ends(Failed, 1), Ends(Skipped, 1)]);
    scenario.job("skipped", &[Ends(Skipped, 1), Panics]);
    let run = scenario.run(4).await;
    assert_eq!(run.result("flaky"), (Flaky, "passed on attempt 2 of 3"));
    assert_eq!(run.result("broken"), (Failed, "attempt 2"));
    assert_eq!(run.result("evasive"), (Failed, "attempt 1; the retry was skipped"));
    assert_eq!(run.result("skipped"), (Skipped, "attempt 1"));
    assert_eq!((run.outcome.exit_code, run.worker.tidied.load(SeqCst)), (exit::FAILED, 1));
}

#[tokio::test(start_paused = true)]
async fn a_job_waits_for_what_it_needs_and_is_skipped_without_it() {
    let mut scenario = Scenario::default();
    scenario.job("build", &[Ends(Passed, 10)]);
    scenario.job("test", &[Ends(Failed, 5)]).needs = vec!["build".into()];
    scenario.job("ship", &[Panics]).needs = vec!["test".into()];
    scenario.job("tell", &[Panics]).needs = vec!["ship".into()];
    let run = scenario.run(4).await;
    assert_eq!(run.starts(), [("build", 0), ("test", 10)]);
    assert_eq!(run.result("ship"), (Skipped, "needs test, which did not pass"));
    assert_eq!(run.result("tell"), (Skipped, "needs ship, which was skipped"));
}

#[tokio::test(start_paused = true)]
async fn fail_fast_cancels_what_runs_and_what_waits() {
    let mut scenario = Scenario::default();
    scenario.rules.fail_fast = true;
    scenario.job("bad", &[Ends(Failed, 3)]);
    scenario.job("long", &[Ends(Passed, 100), Panics]);
    scenario.job("queued", &[Panics]);
    let run = scenario.run(2).await;
    assert_eq!([run.result("long"), run.result("queued")], [(Cancelled, FailFast.describe()); 2]);
    assert_eq!((run.outcome.exit_code, run.seconds), (exit::FAILED, 3));
}

#[tokio::test(start_paused = true)]
async fn a_signal_cancels_and_tidies_up() {
    let mut scenario = Scenario { signals: vec![(5, Terminate)], ..Default::default() };
    scenario.job("quick", &[Ends(Passed, 1)]);
    scenario.job("long", &[Ends(Passed, 100)]);
    let run = scenario.run(2).await;
    assert_eq!([run.result("quick").0, run.result("long").0], [Passed, Cancelled]);
    assert_eq!(
        (run.outcome.exit_code, run.seconds, run.worker.tidied.load(SeqCst)),
        (exit::TERMINATED, 5, 1)
    );
}

#[tokio::test(start_paused = true)]
async fn a_second_signal_ends_the_run_at_once_unless_it_is_a_hangup() {
    let signals = vec![(5, Interrupt), (1, Hangup), (3, Interrupt)];
    let mut scenario = Scenario { signals, ..Default::default() };
    scenario.job("stuck", &[Hangs]);
    let run = scenario.run(2).await;
    assert_eq!(run.result("stuck"), (Cancelled, "interrupted"));
    assert_eq!(
        (run.outcome.exit_code, run.seconds, run.worker.tidied.load(SeqCst)),
        (exit::INTERRUPTED, 9, 0)
    );
}

#[tokio::test(start_paused = true)]
async fn a_lost_worker_blames_no_job() {
    let mut scenario = Scenario::default();
    scenario.job("first", &[Ends(Passed, 1)]);
    scenario.job("stuck", &[Hangs]);
    scenario.job("victim", &[LosesTheWorker]);
    let run = scenario.run(2).await;
    assert_eq!([run.result("stuck"), run.result("victim")], [(Cancelled, "the engine was lost"); 2]);
    assert_eq!((run.result("first").0, run.outcome.exit_code), (Passed, exit::NO_ENGINE));
}

#[tokio::test(start_paused = true)]
async fn a_panic_is_one_jobs_error_and_the_run_goes_on() {
    let mut scenario = Scenario::default();
    scenario.job("in-preparation", &[]).main.image = "bug".into();
    scenario.job("in-attempt", &[Panics]);
    scenario.job("fine", &[Ends(Passed, 1)]);
    let run = scenario.run(1).await;
    for id in ["in-preparation", "in-attempt"] {
        let (verdict, reason) = run.result(id);
        assert!(verdict == Error && reason.contains("made-up bug"), "{reason}");
    }
    assert_eq!((run.result("fine").0, run.outcome.exit_code), (Passed, exit::FAILED));
}

#[tokio::test(start_paused = true)]
async fn preparation_follows_the_number_of_slots() {
    let mut scenario = Scenario::default();
    for number in 0..300 {
        scenario.job(&format!("job{number}"), &[Ends(Passed, 1)]).main.image =
            format!("image{}", number % 30);
    }
    let run = scenario.run(3).await;
    assert!(run.worker.most_preparing.load(SeqCst) <= 2 * 3);
    assert_eq!((run.outcome.exit_code, run.seconds), (exit::OK, 100));
}

#[tokio::test(start_paused = true)]
async fn a_long_build_holds_up_only_the_jobs_that_need_it() {
    let mut scenario = Scenario::default();
    scenario.worker.builds.lock().unwrap().insert("slow".into(), 900);
    for (id, image) in [("a", "slow"), ("b", "slow"), ("c", "no-login"), ("d", "no-login"), ("e", "ready")] {
        scenario.job(id, &[Ends(Passed, 1)]).main.image = image.into();
    }
    let run = scenario.run(2).await;
    assert_eq!(run.starts(), [("e", 0), ("a", 900), ("b", 900)]);
    assert_eq!(run.result("d"), (Skipped, "no login"));
}

#[tokio::test(start_paused = true)]
async fn jobs_that_state_cpus_wait_for_them_only_where_asked() {
    for (share_cpus, second_start) in [(true, 10), (false, 0)] {
        let mut scenario =
            Scenario { rules: Rules { share_cpus, ..Default::default() }, ..Default::default() };
        scenario.job("first", &[Ends(Passed, 10)]).main.cpus = Some(1.5);
        scenario.job("light", &[Ends(Passed, 10)]);
        scenario.job("second", &[Ends(Passed, 10)]).main.cpus = Some(1.0);
        assert_eq!(scenario.run(4).await.starts(), [("first", 0), ("light", 0), ("second", second_start)]);
    }
}

#[tokio::test(start_paused = true)]
async fn the_cores_that_a_job_needs_count_instead_of_its_limit() {
    let mut scenario =
        Scenario { rules: Rules { share_cpus: true, ..Default::default() }, ..Default::default() };
    for id in ["a", "b", "c"] {
        let job = scenario.job(id, &[Ends(Passed, 10)]);
        (job.cores, job.main.cpus) = (Some(1.0), Some(2.0));
    }
    assert_eq!(scenario.run(4).await.starts(), [("a", 0), ("b", 0), ("c", 10)]);
}

#[tokio::test(start_paused = true)]
async fn in_a_first_run_the_time_limit_orders_only_jobs_that_state_cores() {
    let mut scenario = Scenario::default();
    for (id, cores, limit) in [("a", None, 10), ("b", None, 90), ("c", Some(1.0), 20), ("d", Some(1.0), 30)] {
        let job = scenario.job(id, &[Ends(Passed, 1)]);
        (job.cores, job.timeout) = (cores, Duration::from_secs(limit));
    }
    assert_eq!(scenario.run(1).await.starts(), [("d", 0), ("c", 1), ("a", 2), ("b", 3)]);
}

#[tokio::test(start_paused = true)]
async fn the_job_that_took_longest_starts_first() {
    let mut scenario = Scenario::default();
    for (id, seconds) in [("short", 1), ("long", 9), ("middle", 5)] {
        scenario.rules.durations.insert(id.into(), seconds as f64);
        scenario.job(id, &[Ends(Passed, seconds)]);
    }
    assert_eq!(scenario.run(1).await.starts(), [("long", 0), ("middle", 9), ("short", 14)]);
}
