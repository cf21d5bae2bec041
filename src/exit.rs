//! Exit codes, and which one a run has earned.

use crate::event::{CancelCause, JobResult, RunInfo, Verdict};
use crate::pack::JobMatcher;

pub const OK: u8 = 0;
pub const FAILED: u8 = 1;
pub const BAD_INPUT: u8 = 2;
pub const NO_ENGINE: u8 = 3;
pub const NOTHING_TESTED: u8 = 4;
pub const HUNG_UP: u8 = 129;
pub const INTERRUPTED: u8 = 130;
pub const TERMINATED: u8 = 143;

pub fn for_cause(cause: CancelCause) -> u8 {
    match cause {
        CancelCause::FailFast => FAILED,
        CancelCause::Hangup => HUNG_UP,
        CancelCause::Interrupt => INTERRUPTED,
        CancelCause::Terminate => TERMINATED,
        CancelCause::EngineLost => NO_ENGINE,
    }
}

pub fn for_run(run: &RunInfo, results: &[JobResult], cancelled: Option<CancelCause>) -> u8 {
    if let Some(cause) = cancelled {
        for_cause(cause)
    } else if results.iter().any(|job| fails_the_run(run, job)) {
        FAILED
    } else if results.iter().any(|job| job.verdict.is_pass()) {
        OK
    } else if run.shard.is_some() && run.jobs.is_empty() {
        // More shards than jobs is no fault of this one; the merged run has the last word.
        OK
    } else {
        NOTHING_TESTED
    }
}

pub fn fails_the_run(run: &RunInfo, job: &JobResult) -> bool {
    match job.verdict {
        Verdict::Passed | Verdict::Flaky => false,
        Verdict::Skipped => run.strict || run.require.iter().any(|glob| names_job(glob, &job.id)),
        _ => true,
    }
}

pub fn names_job(pattern: &str, id: &str) -> bool {
    JobMatcher::new(pattern).matches(id)
}

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::*;

    fn code(run: &RunInfo, verdicts: &[Verdict]) -> u8 {
        let results: Vec<_> = (verdicts.iter().enumerate())
            .map(|(n, &verdict)| JobResult { id: format!("r{n}:cell"), verdict, ..Default::default() })
            .collect();
        for_run(run, &results, None)
    }

    #[test]
    fn green_needs_a_pass_and_no_failure() {
        let run = RunInfo::default();
        assert_eq!(code(&run, &[Flaky, Skipped]), OK);
        assert_eq!(code(&run, &[Skipped]), NOTHING_TESTED);
        for bad in [Failed, TimedOut, Error, Cancelled] {
            assert_eq!(code(&run, &[Passed, bad]), FAILED);
        }
    }

    #[test]
    fn a_skip_fails_only_where_it_was_forbidden() {
        let requiring = |glob: &str| RunInfo { require: vec![glob.into()], ..Default::default() };
        assert_eq!(code(&RunInfo { strict: true, ..Default::default() }, &[Passed, Skipped]), FAILED);
        assert_eq!(code(&requiring("r1"), &[Passed, Skipped]), FAILED);
        assert_eq!(code(&requiring("r1:*"), &[Passed, Skipped]), FAILED);
        assert_eq!(code(&requiring("r0"), &[Passed, Skipped]), OK);
        assert!(names_job("r:a", "r:a#2") && !names_job("r:a", "r:ab"));
    }
}
