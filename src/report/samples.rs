//! Lists of events for the reporters' tests.

use std::fs::File;
use std::time::{Duration, SystemTime};

use tempfile::TempDir;

use super::journal::{self, Journal};
use crate::event::Verdict::*;
use crate::event::*;
use crate::exit;
use crate::state::State;

pub const COMMIT: &str = "4be1c0de9a7d52f3861e0b44c1d2a9f07e6b3c58";
pub const HOSTILE: &str = "]]></failure><script>alert(1)</script>\"'&\x1b[2J\0\u{9b}\u{ffff}\r::error::forged\n\n\
                           ::stop-commands::x\n ##[error]forged %0A [link](javascript:x)";

pub fn info(ids: &[&str]) -> RunInfo {
    let plan = |id: &&str| {
        let mut parts = id.split(':').map(String::from);
        let recipe = parts.next().unwrap();
        PlannedJob {
            id: id.to_string(),
            recipe,
            cell: ["db", "os"].map(String::from).into_iter().zip(parts).collect(),
        }
    };
    RunInfo {
        format: FORMAT,
        run: "7f3a".into(),
        started: "2026-03-01T02:00:00.000Z".into(),
        checkout: "/src/app".into(),
        subject: Subject { commit: Some(COMMIT.into()), dirty: true, ..Default::default() },
        parallel: 4,
        jobs: ids.iter().map(plan).collect(),
        ..Default::default()
    }
}

pub fn result(id: &str, verdict: Verdict) -> JobResult {
    let (reason, exit_code) = match verdict {
        Passed => (None, Some(0)),
        Flaky => (Some("passed on attempt 2 of 2"), Some(0)),
        Failed => (Some("exit 1"), Some(1)),
        TimedOut => (Some("still running after 2m; silent for the last 97s"), None),
        Skipped => (Some("no cloud login: set CLOUD_TOKEN"), None),
        Error => (Some("image docs did not build"), None),
        Cancelled => (Some("interrupted"), None),
    };
    let ran = !matches!(verdict, Skipped | Error | Cancelled);
    JobResult {
        id: id.into(),
        verdict,
        reason: reason.map(String::from),
        exit_code,
        attempts: u32::from(ran) + u32::from(verdict == Flaky),
        seconds: if ran { 8.4 } else { 0.0 },
        log: ran.then(|| format!("logs/{id}.log")),
        ..Default::default()
    }
}

pub fn reused(id: &str) -> JobResult {
    JobResult { reused: Some("c01d".into()), attempts: 0, log: None, ..result(id, Passed) }
}

pub fn test(name: &str) -> TestFailure {
    let details = vec!["AssertionError: expected 200 to be 250".into(), "  at cart.test.js:4".into()];
    TestFailure { name: name.into(), message: "expected 200 to be 250".into(), details }
}

/// A reused job, a pass with a flaky test, and a failure with more failed tests than it names.
pub fn with_tests() -> Vec<Record> {
    let counts = |passed, failed, skipped| Some(TestCounts { passed, failed, skipped });
    timed([
        Event::RunStarted(Box::new(info(&["lint", "api", "unit"]))),
        Event::JobFinished(reused("lint")),
        started("api", 1),
        started("unit", 1),
        Event::JobFinished(JobResult {
            tests: counts(20, 0, 59),
            flaky_tests: vec![test("orders > ships")],
            ..result("api", Passed)
        }),
        Event::JobFinished(JobResult {
            tests: counts(1200, 3, 0),
            failed_tests: vec![test("cart > rounds"), test("cart > saves")],
            tail: vec!["Tests  3 failed".into()],
            ..result("unit", Failed)
        }),
        Event::RunFinished { exit_code: exit::FAILED },
    ])
}

fn started(id: &str, attempt: u32) -> Event {
    Event::JobStarted { id: id.into(), attempt }
}

fn timed(events: impl IntoIterator<Item = Event>) -> Vec<Record> {
    (0..).zip(events).map(|(second, event)| Record { at: f64::from(second), event }).collect()
}

/// A whole run of one job.
pub fn single(info: RunInfo, result: JobResult) -> Vec<Record> {
    let exit_code = exit::for_run(&info, std::slice::from_ref(&result), None);
    let start = (result.attempts > 0).then(|| started(&result.id, 1));
    let end = [Event::JobFinished(result), Event::RunFinished { exit_code }];
    timed([Event::RunStarted(Box::new(info))].into_iter().chain(start).chain(end))
}

pub fn green() -> Vec<Record> {
    let image = ImageInfo { name: "app".into(), id: "sha256:1d".into(), seconds: 0.01, ..Default::default() };
    timed([
        Event::RunStarted(Box::new(info(&["lint", "unit"]))),
        Event::ImageReady(image),
        Event::StageReady(StageInfo { files: 13056, bytes_sent: 0, seconds: 0.08, drifted: false }),
        started("lint", 1),
        started("unit", 1),
        Event::JobFinished(result("unit", Passed)),
        Event::JobFinished(result("lint", Passed)),
        Event::RunFinished { exit_code: exit::OK },
    ])
}

/// Every verdict and every kind of event.
pub fn mixed() -> Vec<Record> {
    let ids =
        ["unit:pg:arch", "unit:pg:debian", "unit:lite:debian", "smoke", "deploy", "docs", "bench", "soak"];
    let run =
        RunInfo { mock: true, flags: vec!["--mock".into()], require: vec!["bench".into()], ..info(&ids) };
    let lines = |lines: &[&str]| lines.iter().map(|line| line.to_string()).collect::<Vec<_>>();
    let build_tail = lines(&["COPY missing /", "missing: not found"]);
    let image =
        ImageInfo { name: "app".into(), built_from: Some(COMMIT.into()), stale: true, ..Default::default() };
    timed([
        Event::RunStarted(Box::new(run)),
        Event::Notice { message: "removed what a killed run left".into() },
        Event::JobFinished(result("deploy", Skipped)),
        Event::JobFinished(result("bench", Skipped)),
        Event::ImageStarted { name: "docs".into(), action: ImageAction::Build },
        Event::ImageProgress { name: "docs".into(), line: "[2/3] COPY missing /".into() },
        Event::ImageReady(image),
        Event::StageProgress { bytes_sent: 50_000_000, bytes_total: 133_000_000 },
        Event::StageReady(StageInfo { files: 13056, bytes_sent: 133_000_000, seconds: 7.5, drifted: false }),
        Event::ImageFailed {
            name: "docs".into(),
            reason: "step 2 failed".into(),
            log: None,
            tail: build_tail.clone(),
        },
        Event::JobFinished(JobResult { tail: build_tail, ..result("docs", Error) }),
        started(ids[0], 1),
        started(ids[1], 1),
        started(ids[2], 1),
        started("smoke", 1),
        Event::JobOutput { id: "smoke".into(), service: Some("db".into()), line: "listening".into() },
        Event::JobRetrying { id: ids[1].into(), attempt: 1, of: 2, reason: "exit 1".into(), seconds: 4.0 },
        started(ids[1], 2),
        Event::JobFinished(JobResult {
            notes: lines(&["db 17.2"]),
            stale_image: true,
            ..result(ids[0], Passed)
        }),
        Event::JobFinished(result(ids[1], Flaky)),
        Event::JobFinished(JobResult { tail: lines(&["loading", "Killed"]), ..result(ids[2], Failed) }),
        Event::JobFinished(result("smoke", TimedOut)),
        Event::Cancelling { cause: CancelCause::Interrupt },
        Event::JobFinished(result("soak", Cancelled)),
        Event::RunFinished { exit_code: exit::INTERRUPTED },
    ])
}

/// One failed job with [`HOSTILE`] wherever text can go.
pub fn hostile() -> Vec<Record> {
    let text = || HOSTILE.to_string();
    let failed = JobResult {
        reason: Some(text()),
        log: Some("javascript:alert(1)".into()),
        artifacts: vec![text(), "//example.test/x".into()],
        notes: vec![text()],
        tail: vec![text(), "::error::forged".into()],
        failed_tests: vec![TestFailure { name: text(), message: text(), details: vec![text()] }],
        flaky_tests: vec![test(HOSTILE)],
        ..result(HOSTILE, Failed)
    };
    let mut records = single(RunInfo { args: vec![text()], ..info(&[HOSTILE]) }, failed);
    let output = Event::JobOutput { id: text(), service: None, line: text() };
    records.splice(1..1, timed([Event::Notice { message: text() }, output]));
    records
}

pub fn state() -> (TempDir, State) {
    let home = tempfile::tempdir().unwrap();
    let state = State::at(home.path().join("state"));
    (home, state)
}

/// Puts a run of the job `unit` into history, as of that day.
pub fn remember(state: &State, day: u64, verdict: Verdict, edit: impl FnOnce(&mut RunInfo)) -> RunInfo {
    remember_result(state, day, result("unit", verdict), edit)
}

pub fn remember_result(
    state: &State,
    day: u64,
    result: JobResult,
    edit: impl FnOnce(&mut RunInfo),
) -> RunInfo {
    let started = format!("2026-03-{day:02}T02:00:00.000Z");
    let mut info = RunInfo { run: format!("day{day}"), started, ..info(&["unit"]) };
    edit(&mut info);
    let folder = state.folder(&format!("runs/{}", info.run)).unwrap();
    let mut journal = Journal::create(&folder).unwrap();
    single(info.clone(), result).iter().for_each(|record| journal.append(record).unwrap());
    let written = SystemTime::UNIX_EPOCH + Duration::from_secs(day * 86_400);
    File::open(folder.join(journal::FILE)).unwrap().set_modified(written).unwrap();
    info
}
