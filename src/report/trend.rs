//! How each job has fared in earlier runs of the same kind, and what has changed since.

use std::collections::HashMap;

use serde::Serialize;

use super::history::{self, PastRun};
use crate::event::{JobResult, RunInfo, Subject, TestCounts, TestFailure, Verdict};
use crate::state::State;

/// How many earlier outcomes of a job a report looks at.
const DEPTH: usize = 12;

/// One job's result in one run.
#[derive(Debug, Clone, Serialize)]
pub struct Outcome {
    pub run: String,
    pub started: String,
    pub subject: Subject,
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub seconds: f64,
    #[serde(skip)]
    slot_seconds: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    /// Like those below, by name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flaky_tests: Vec<String>,
}

impl Outcome {
    pub fn of(past: &PastRun, result: &JobResult) -> Self {
        let run = &past.info;
        let names = |tests: &[TestFailure]| tests.iter().map(|test| test.name.clone()).collect();
        Self {
            run: run.run.clone(),
            started: run.started.clone(),
            // An image that is out of date is not quite that commit.
            subject: Subject { dirty: run.subject.dirty || result.stale_image, ..run.subject.clone() },
            verdict: result.verdict,
            reason: result.reason.clone(),
            seconds: result.seconds,
            slot_seconds: past.slot_seconds.get(&result.id).copied().unwrap_or(result.seconds),
            tests: result.tests,
            failed_tests: names(&result.failed_tests),
            flaky_tests: names(&result.flaky_tests),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Change {
    NewlyFailing,
    StillFailing,
    NewlyFixed,
    NewlySkipped,
}

impl Change {
    /// `earlier` is newest first. A skip says nothing about the code, and a cancelled job nothing at all.
    pub fn between(earlier: &[Outcome], now: Verdict) -> Option<Self> {
        let mut earlier =
            earlier.iter().map(|outcome| outcome.verdict).filter(|&was| was != Verdict::Cancelled);
        if now == Verdict::Skipped {
            return (earlier.next()? != Verdict::Skipped).then_some(Self::NewlySkipped);
        }
        match earlier.find(|&was| was != Verdict::Skipped)?.is_pass() {
            true if now.is_failure() => Some(Self::NewlyFailing),
            false if now.is_failure() => Some(Self::StillFailing),
            false if now.is_pass() => Some(Self::NewlyFixed),
            _ => None,
        }
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::NewlyFailing => "newly failing",
            Self::StillFailing => "still failing",
            Self::NewlyFixed => "newly fixed",
            Self::NewlySkipped => "newly skipped",
        }
    }
}

/// Runs are compared only with others of their kind: a mock's pass does not mend a real failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct RunKind<'a> {
    pub checkout: &'a str,
    pub platform: &'a str,
    pub mock: bool,
    /// A published release is under test.
    pub release: bool,
    /// A commit named by `--ref` is, as in a bisection.
    #[serde(rename = "ref")]
    pub git_ref: bool,
    /// They tend to choose some of a job's tests.
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    pub args: &'a [String],
}

impl<'a> RunKind<'a> {
    pub fn of(run: &'a RunInfo) -> Self {
        Self {
            checkout: &run.checkout,
            platform: &run.platform,
            mock: run.mock,
            release: run.subject.release.is_some(),
            git_ref: run.values_of("--ref").next().is_some(),
            args: &run.args,
        }
    }
}

/// The earlier outcomes of a run's jobs.
#[derive(Debug, Default)]
pub struct Trends(HashMap<String, Vec<Outcome>>);

impl Trends {
    pub fn before(state: &State, run: &RunInfo) -> Self {
        Self::read(state, run, DEPTH)
    }

    /// Reads no more of history than it takes to have `depth` outcomes of each of the run's jobs.
    fn read(state: &State, run: &RunInfo, depth: usize) -> Self {
        let mut jobs: HashMap<_, _> = run.jobs.iter().map(|job| (job.id.clone(), Vec::new())).collect();
        let mut incomplete = jobs.len();
        let mut starts = history::starts(state);
        while incomplete > 0
            && let Some((folder, past)) = starts.next()
        {
            let is_wanted = |id: &String| jobs.get(id).is_some_and(|outcomes| outcomes.len() < depth);
            if past.started >= run.started
                || RunKind::of(&past) != RunKind::of(run)
                || !past.jobs.iter().any(|job| is_wanted(&job.id))
            {
                continue;
            }
            let Some(past) = history::read(&folder) else { continue };
            let is_news =
                |result: &&JobResult| result.verdict != Verdict::Cancelled && result.reused.is_none();
            for result in past.results.iter().filter(is_news) {
                if let Some(outcomes) = jobs.get_mut(&result.id).filter(|outcomes| outcomes.len() < depth) {
                    outcomes.push(Outcome::of(&past, result));
                    incomplete -= usize::from(outcomes.len() == depth);
                }
            }
        }
        jobs.values_mut().for_each(|outcomes| outcomes.sort_by(|a, b| b.started.cmp(&a.started)));
        Self(jobs)
    }

    /// Newest first.
    pub fn of(&self, id: &str) -> &[Outcome] {
        self.0.get(id).map_or(&[], Vec::as_slice)
    }

    pub fn change(&self, result: &JobResult) -> Option<Change> {
        Change::between(self.of(&result.id), result.verdict).filter(|_| result.reused.is_none())
    }

    pub fn last_pass(&self, id: &str) -> Option<&Outcome> {
        self.of(id).iter().find(|outcome| outcome.verdict.is_pass())
    }
}

/// The seconds for which each of the run's jobs held a slot last time.
pub fn past_durations(state: &State, run: &RunInfo) -> HashMap<String, f64> {
    let latest = |(id, outcomes): (_, Vec<Outcome>)| Some((id, outcomes.first()?.slot_seconds));
    Trends::read(state, run, 1).0.into_iter().filter_map(latest).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;
    use Verdict::*;

    fn change(oldest_first: &[Verdict], now: Verdict, edit: fn(&mut RunInfo)) -> Option<Change> {
        let (_home, state) = samples::state();
        for (day, &verdict) in (1..).zip(oldest_first) {
            samples::remember(&state, day, verdict, edit);
        }
        let run = samples::remember(&state, 20, now, |_| {});
        samples::remember(&state, 21, Failed, |_| {});
        Trends::before(&state, &run).change(&samples::result("unit", now))
    }

    #[test]
    fn a_change_is_measured_from_the_last_run_that_tells() {
        let cases: [(&[Verdict], _, _); 9] = [
            (&[], Failed, None),
            (&[Failed, Flaky], TimedOut, Some(Change::NewlyFailing)),
            (&[Passed, Skipped, Cancelled], Error, Some(Change::NewlyFailing)),
            (&[Passed, Failed], Failed, Some(Change::StillFailing)),
            (&[Failed, Skipped], Passed, Some(Change::NewlyFixed)),
            (&[Passed], Passed, None),
            (&[Passed, Cancelled], Skipped, Some(Change::NewlySkipped)),
            (&[Passed, Skipped], Skipped, None),
            (&[Failed], Cancelled, None),
        ];
        for (earlier, now, expected) in cases {
            assert_eq!(change(earlier, now, |_| {}), expected, "{earlier:?}, then {now:?}");
        }
    }

    #[test]
    fn a_reused_pass_is_not_a_new_result() {
        let (_home, state) = samples::state();
        samples::remember(&state, 1, Failed, |_| {});
        let reused = JobResult { seconds: 0.0, ..samples::reused("unit") };
        let run = samples::remember_result(&state, 2, reused.clone(), |_| {});
        assert_eq!(Trends::before(&state, &run).change(&reused), None);

        let run = samples::remember(&state, 3, Failed, |_| {});
        let change = Trends::before(&state, &run).change(&samples::result("unit", Failed));
        assert_eq!(change, Some(Change::StillFailing));
        assert_eq!(past_durations(&state, &run)["unit"], 1.0);
    }

    #[test]
    fn a_past_duration_takes_in_the_wait_for_services() {
        let (_home, state) = samples::state();
        // The samples' events are a second apart.
        let quick = JobResult { seconds: 0.25, ..samples::result("unit", Passed) };
        samples::remember_result(&state, 1, quick, |_| {});
        let run = samples::remember(&state, 2, Passed, |_| {});
        assert_eq!(past_durations(&state, &run)["unit"], 1.0);
    }

    #[test]
    fn only_like_is_compared_with_like() {
        let others: [fn(&mut RunInfo); 5] = [
            |run| run.mock = true,
            |run| run.checkout = "/another".into(),
            |run| run.platform = "linux/arm64".into(),
            |run| run.subject.release = Some("1.0.0".into()),
            |run| run.flags = vec!["--ref".into(), "v1".into()],
        ];
        for other in others {
            assert_eq!(change(&[Failed], Passed, other), None);
        }
    }
}
