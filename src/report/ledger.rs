//! What `ocdock history` shows: each job's record over the runs of one kind.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use indexmap::IndexMap;
use serde::Serialize;

use super::history::PastRun;
use super::status::Status;
use super::text;
use super::trend::{Outcome, RunKind};
use crate::event::{Subject, Verdict};

/// How many of the latest runs the overview shows.
const RECENT: usize = 12;
/// How many of each job's flaky tests the overview shows.
const MOST_FLAKY_TESTS: usize = 5;

#[derive(Serialize)]
pub struct Ledger<'a> {
    #[serde(flatten)]
    kind: RunKind<'a>,
    runs: Vec<RunLine<'a>>,
    jobs: Vec<JobRecord<'a>>,
}

#[derive(Serialize)]
struct RunLine<'a> {
    run: &'a str,
    started: &'a str,
    subject: &'a Subject,
    exit_code: Option<u8>,
    folder: String,
    #[serde(skip)]
    tally: String,
}

#[derive(Serialize)]
struct JobRecord<'a> {
    id: &'a str,
    /// The runs in which it passed or failed.
    tested: usize,
    /// Those in which it needed a retry, or failed on code on which it has also passed.
    flaky: usize,
    /// Of its passes.
    median_seconds: Option<f64>,
    last_passed: Option<Outcome>,
    /// The most often flaky first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flaky_tests: Vec<FlakyTest>,
    /// Newest first.
    results: Vec<Outcome>,
}

#[derive(Serialize)]
struct FlakyTest {
    name: String,
    /// The runs in which it passed on a retry, or failed on code on which its job has also passed.
    flaky: usize,
}

/// A ledger for each kind of run among `runs`, which are newest first, that has a wanted job.
pub fn of<'a>(runs: &'a [PastRun], is_wanted: impl Fn(&str) -> bool) -> Vec<Ledger<'a>> {
    let mut kinds = IndexMap::<_, (Vec<_>, BTreeMap<_, Vec<_>>)>::new();
    for run in runs {
        let wanted: Vec<_> = run.results.iter().filter(|result| is_wanted(&result.id)).collect();
        if wanted.is_empty() {
            continue;
        }
        let (lines, jobs) = kinds.entry(RunKind::of(&run.info)).or_default();
        lines.push(RunLine {
            run: &run.info.run,
            started: &run.info.started,
            subject: &run.info.subject,
            exit_code: run.exit_code,
            folder: run.folder.to_string_lossy().into_owned(),
            tally: text::tally(&run.results),
        });
        for result in wanted.into_iter().filter(|result| result.reused.is_none()) {
            jobs.entry(result.id.as_str()).or_default().push(Outcome::of(run, result));
        }
    }
    let records =
        |jobs: BTreeMap<_, _>| jobs.into_iter().map(|(id, results)| JobRecord::new(id, results)).collect();
    kinds.into_iter().map(|(kind, (runs, jobs))| Ledger { kind, runs, jobs: records(jobs) }).collect()
}

impl<'a> JobRecord<'a> {
    fn new(id: &'a str, results: Vec<Outcome>) -> Self {
        let passes = || results.iter().filter(|outcome| outcome.verdict.is_pass());
        let good: HashSet<_> = passes().filter_map(|pass| version(&pass.subject)).collect();
        let is_good = |outcome: &Outcome| version(&outcome.subject).is_some_and(|it| good.contains(it));
        let is_flaky = |outcome: &&Outcome| {
            outcome.verdict == Verdict::Flaky || outcome.verdict.is_failure() && is_good(outcome)
        };
        let mut flakes = BTreeMap::<&String, usize>::new();
        for outcome in &results {
            let failed = outcome.failed_tests.iter().filter(|_| is_good(outcome));
            for name in outcome.flaky_tests.iter().chain(failed).collect::<HashSet<_>>() {
                *flakes.entry(name).or_default() += 1;
            }
        }
        let mut flaky_tests: Vec<_> =
            flakes.into_iter().map(|(name, flaky)| FlakyTest { name: name.clone(), flaky }).collect();
        flaky_tests.sort_by_key(|test| Reverse(test.flaky));
        let mut seconds: Vec<_> = passes().map(|pass| pass.seconds).collect();
        seconds.sort_by(f64::total_cmp);
        Self {
            id,
            tested: seconds.len() + results.iter().filter(|outcome| outcome.verdict.is_failure()).count(),
            flaky: results.iter().filter(is_flaky).count(),
            median_seconds: seconds.get(seconds.len() / 2).copied(),
            last_passed: passes().next().cloned(),
            flaky_tests,
            results,
        }
    }

    fn last_pass(&self) -> String {
        let describe =
            |pass: &Outcome| format!("{}, {}", text::subject(&pass.subject), text::date(&pass.started));
        self.last_passed.as_ref().map_or_else(|| "never".into(), describe)
    }
}

/// Names the code exactly, as nothing does once there are uncommitted edits.
fn version(subject: &Subject) -> Option<&str> {
    subject.release_id().or(subject.commit.as_deref().filter(|_| !subject.dirty))
}

impl Ledger<'_> {
    /// The latest runs, and a line for each job.
    pub fn overview(&self) -> String {
        let runs = self.runs.iter().take(RECENT).map(|run| {
            let exit = run.exit_code.map_or_else(|| "none".into(), |code| code.to_string());
            [run.run.into(), text::date(run.started), text::subject(run.subject), exit, run.tally.clone()]
        });
        let jobs = self.jobs.iter().map(|job| {
            let recent =
                job.results.iter().take(RECENT).rev().map(|outcome| outcome.verdict.status().symbol());
            let median = job.median_seconds.map(text::duration).unwrap_or_default();
            [
                job.id.into(),
                recent.collect(),
                format!("{} of {}", job.flaky, job.tested),
                median,
                job.last_pass(),
            ]
        });
        let shown = Status::ALL.into_iter().filter(|&status| status != Status::Reused);
        let legend: Vec<_> = shown.map(|status| format!("{} {}", status.symbol(), status.word())).collect();
        format!(
            "{}\n\n{}\n{}\n{}\n{}",
            self.heading(),
            table(["RUN", "STARTED (UTC)", "TESTED", "EXIT", "RESULT"], runs),
            table(["JOB", "OLD TO NEW", "FLAKY", "MEDIAN", "LAST PASSED"], jobs),
            legend.join("  "),
            flaky_tests(&self.jobs, MOST_FLAKY_TESTS),
        )
    }

    /// Every run of each job.
    pub fn in_full(&self) -> String {
        let jobs = self.jobs.iter().map(|job| {
            let runs = job.results.iter().map(|outcome| {
                let Outcome { run, started, subject, verdict, reason, seconds, .. } = outcome;
                let why = outcome.failed_tests.iter().take(3).chain(reason).map(String::as_str);
                let why = text::clip(&why.collect::<Vec<_>>().join("; "), 100);
                let (verdict, time) = (text::word(*verdict).into(), text::duration(*seconds));
                [run.clone(), text::date(started), text::subject(subject), verdict, time, why]
            });
            let JobRecord { id, flaky, tested, .. } = job;
            let facts = format!("Job {id}: flaky in {flaky} of {tested}; last passed: {}", job.last_pass());
            let runs = table(["RUN", "STARTED (UTC)", "TESTED", "VERDICT", "TIME", "REASON"], runs);
            format!("\n{}\n{runs}{}", text::line(&facts), flaky_tests(std::slice::from_ref(job), usize::MAX))
        });
        format!("{}\n{}", self.heading(), jobs.collect::<String>())
    }

    fn heading(&self) -> String {
        let RunKind { checkout, platform, mock, release, git_ref, args } = self.kind;
        let runs = text::count(self.runs.len(), if mock { "mock run" } else { "run" });
        let of = if release { " of releases" } else { "" };
        let with_ref = if git_ref { " with --ref" } else { "" };
        let with_args =
            if args.is_empty() { String::new() } else { format!(" with -- {}", text::command(args)) };
        text::line(&format!("{runs}{of}{with_ref}{with_args} in {checkout} ({platform})"))
    }
}

/// A table after a blank line, or nothing if no test has flaked.
fn flaky_tests(jobs: &[JobRecord], most: usize) -> String {
    let mut rows = Vec::new();
    for JobRecord { id, tested, flaky_tests, .. } in jobs {
        let row =
            |test: &FlakyTest| [id.to_string(), format!("{} of {tested}", test.flaky), test.name.clone()];
        rows.extend(flaky_tests.iter().take(most).map(row));
        if flaky_tests.len() > most {
            let command = text::command(["ocdock", "history", id]);
            rows.push([
                id.to_string(),
                String::new(),
                format!("and {} more: {command}", flaky_tests.len() - most),
            ]);
        }
    }
    if rows.is_empty() {
        String::new()
    } else {
        format!("\n{}", table(["JOB", "FLAKY", "TEST"], rows.into_iter()))
    }
}

fn table<const N: usize>(header: [&str; N], rows: impl Iterator<Item = [String; N]>) -> String {
    let rows: Vec<_> = [header.map(String::from)].into_iter().chain(rows).collect();
    let widths: [_; N] =
        std::array::from_fn(|n| rows.iter().map(|row| row[n].chars().count()).max().unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells =
            row.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  ", width = width.min(80)));
        format!("{}\n", text::line(cells.collect::<String>().trim_end()))
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::JobResult;
    use crate::event::Verdict::*;
    use crate::report::{history, samples};

    #[test]
    fn a_failure_is_a_flake_only_on_code_that_also_passed() {
        let (_home, state) = samples::state();
        let nights =
            [(Passed, "a"), (Failed, "a"), (Flaky, "b"), (Skipped, "c"), (Failed, "c"), (TimedOut, "d")];
        for (day, (verdict, commit)) in (1..).zip(nights) {
            let subject = Subject { commit: Some(commit.repeat(40)), ..Default::default() };
            samples::remember(&state, day, verdict, |run| {
                (run.subject, run.platform) = (subject, "linux".into())
            });
        }
        samples::remember(&state, 9, Passed, |run| run.mock = true);
        let runs = history::runs(&state);
        let [mock, real] = &of(&runs, |_| true)[..] else { panic!("mock and real runs are kept apart") };
        assert_eq!(
            [mock, real].map(|ledger| (ledger.jobs[0].flaky, ledger.jobs[0].tested)),
            [(0, 1), (2, 5)]
        );
        insta::assert_snapshot!(format!("{}\n{}", real.overview(), real.in_full()));
    }

    #[test]
    fn a_test_flakes_on_a_retry_or_on_code_that_also_passed() {
        let (_home, state) = samples::state();
        let failing =
            |name| JobResult { failed_tests: vec![samples::test(name)], ..samples::result("unit", Failed) };
        let retried =
            JobResult { flaky_tests: vec![samples::test("racy")], ..samples::result("unit", Passed) };
        let nights = [
            (retried, "a"),
            (failing("racy"), "a"),
            (failing("broken"), "b"),
            (samples::reused("unit"), "b"),
        ];
        for (day, (result, commit)) in (1..).zip(nights) {
            let subject = Subject { commit: Some(commit.repeat(40)), ..Default::default() };
            samples::remember_result(&state, day, result, |run| run.subject = subject);
        }
        let overview = of(&history::runs(&state), |_| true)[0].overview();
        assert!(overview.ends_with("\nJOB   FLAKY   TEST\nunit  2 of 3  racy\n"), "{overview}");
        assert!(overview.contains("1 job: 1 reused") && overview.contains("unit  ✓✕✕ "), "{overview}");
    }
}
