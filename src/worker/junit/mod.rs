//! `junit`: the results that a job's tests wrote, and what they mean for its verdict.

mod parse;

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use bytesize::ByteSize;

use super::container::Container;
use super::download::{FileSink, download};
use super::globs::joined;
use super::verdict::make_error;
use crate::event::{JobResult, TestCounts, Verdict};
use crate::mask::Masker;
use crate::plan::{Junit, SkipLimit};
use crate::report::text::count;
use crate::report::text::some_of;
use parse::Tests;

/// A file is parsed in memory.
const LARGEST_FILE: ByteSize = ByteSize::mib(50);

/// The time and size of each results file that is there before the job starts, from the checkout, the
/// image or a cache. Such a file counts only if the job writes it again.
#[derive(Default)]
pub struct EarlierFiles(HashMap<PathBuf, (u64, u64)>);

impl EarlierFiles {
    pub async fn find(container: &impl Container, workdir: &str, junit: &Junit) -> Result<Self> {
        let (files, _) = download(container, workdir, &junit.files, Self::default()).await?;
        // An archive has whole seconds, so a file written again within the same one would look untouched.
        let now = UNIX_EPOCH.elapsed()?;
        let waits =
            files.0.values().map(|(time, _)| Duration::from_secs(time.saturating_add(1)).saturating_sub(now));
        if let Some(wait) = waits.filter(|wait| wait.as_secs() < 3 && !wait.is_zero()).max() {
            tokio::time::sleep(wait).await;
        }
        Ok(files)
    }

    /// What the job has written since.
    pub async fn read_newer(
        self,
        container: &impl Container,
        workdir: &str,
        junit: &Junit,
        masker: &Masker,
    ) -> Result<TestResults> {
        let results = TestResults {
            earlier: self,
            workdir: workdir.into(),
            masker: masker.clone(),
            ..Default::default()
        };
        let (results, mut left_out) = download(container, workdir, &junit.files, results).await?;
        left_out.empty_folders.clear();
        if results.files == 0 && results.broken.is_none() {
            // The job's reason says so.
            left_out.unmatched_globs.clear();
        }
        Ok(TestResults { notes: left_out.notes("junit"), ..results })
    }
}

impl FileSink for EarlierFiles {
    fn file(&mut self, path: &Path, entry: &mut tar::Entry<&mut dyn Read>) -> Result<()> {
        self.0.insert(path.to_owned(), (entry.header().mtime()?, entry.size()));
        Ok(())
    }
}

#[derive(Default)]
pub struct TestResults {
    earlier: EarlierFiles,
    workdir: PathBuf,
    /// By their full paths, as two globs may spell one file differently.
    seen: HashSet<PathBuf>,
    masker: Masker,
    tests: Tests,
    /// How many were read.
    files: usize,
    stale: Vec<PathBuf>,
    /// What is wrong with the first file that could not be read.
    broken: Option<String>,
    is_past_limit: bool,
    notes: Vec<String>,
}

impl FileSink for TestResults {
    fn file(&mut self, path: &Path, entry: &mut tar::Entry<&mut dyn Read>) -> Result<()> {
        if !self.seen.insert(joined(&self.workdir, path)) {
            return Ok(());
        }
        let name = path.display();
        if self.earlier.0.get(path) == Some(&(entry.header().mtime()?, entry.size())) {
            self.stale.push(path.to_owned());
        } else if entry.size() > LARGEST_FILE.0 {
            self.is_past_limit = true;
            let fix = "have the tests write less of their output into it";
            self.broken.get_or_insert(format!("junit: {name} is past the limit of {LARGEST_FILE:.0}; {fix}"));
        } else {
            let mut bytes = Vec::with_capacity(entry.size() as usize);
            entry.read_to_end(&mut bytes)?;
            match self.tests.add_file(&bytes, &self.masker) {
                Ok(()) => self.files += 1,
                Err(cause) => {
                    _ = self.broken.get_or_insert(format!("junit: {name} is not JUnit XML: {cause}"))
                }
            }
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        self.is_past_limit
    }
}

impl TestResults {
    /// Adds the tests to a job's result. They can make its verdict worse, but never better.
    pub fn apply(&self, junit: &Junit, result: &mut JobResult) {
        let counts = self.tests.counts;
        result.tests = (self.files > 0).then_some(counts);
        (result.failed_tests, result.flaky_tests) = (self.tests.failed.clone(), self.tests.flaky.clone());
        let stale = (!self.stale.is_empty())
            .then(|| format!("junit: not counted, as the job did not write them: {}", some_of(&self.stale)));
        result.notes.extend(self.notes.iter().chain(&stale).map(|note| self.masker.mask_str(note)));

        if counts.failed > 0 && !result.verdict.is_failure() {
            let code = result.exit_code.unwrap_or_default();
            result.verdict = Verdict::Failed;
            result.reason = Some(format!("exit {code}, but {} failed", count(counts.failed, "test")));
        }
        if let Some(broken) = &self.broken {
            make_error(result, self.masker.mask_str(broken));
        }
        if let Some(reason) = self.reason_to_skip(junit).filter(|_| result.verdict.is_pass()) {
            (result.verdict, result.reason) = (Verdict::Skipped, Some(reason));
        }
    }

    fn reason_to_skip(&self, junit: &Junit) -> Option<String> {
        let TestCounts { passed, failed, skipped } = self.tests.counts;
        if self.files == 0 {
            return Some(format!("nothing was tested: the job wrote no {}", junit.files.join(" or ")));
        } else if passed == 0 {
            return Some("nothing was tested: no test passed".to_owned());
        }
        let (is_past, limit) = match junit.max_skipped? {
            SkipLimit::Count(most) => (skipped > most, most.to_string()),
            SkipLimit::Percent(most) => {
                (skipped as f64 * 100.0 > most * (passed + failed + skipped) as f64, format!("{most}%"))
            }
        };
        is_past.then(|| format!("more tests were skipped than `max_skipped: {limit}` allows"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use Verdict::*;

    fn judged(
        before: Verdict,
        [passed, failed, skipped]: [u64; 3],
        max_skipped: Option<SkipLimit>,
        broken: bool,
    ) -> Verdict {
        let tests = Tests { counts: TestCounts { passed, failed, skipped }, ..Default::default() };
        let results = TestResults { tests, files: 1, broken: broken.then(String::new), ..Default::default() };
        let mut result = JobResult { verdict: before, ..Default::default() };
        results.apply(&Junit { files: Vec::new(), max_skipped }, &mut result);
        result.verdict
    }

    #[test]
    fn tests_only_ever_make_a_verdict_worse() {
        let cases = [
            (Passed, [1, 0, 59], Passed),
            (Passed, [9, 1, 0], Failed),
            (Skipped, [9, 1, 0], Failed),
            (Passed, [0, 0, 3], Skipped),
            (Passed, [0, 0, 0], Skipped),
            (Skipped, [9, 0, 0], Skipped),
            (Failed, [9, 0, 0], Failed),
            (TimedOut, [0, 1, 0], TimedOut),
        ];
        for (before, counts, expected) in cases {
            assert_eq!(judged(before, counts, None, false), expected, "{before:?} with {counts:?}");
        }
    }

    #[test]
    fn skips_may_reach_their_limit_but_not_pass_it() {
        for limit in [SkipLimit::Count(1), SkipLimit::Percent(10.0)] {
            assert_eq!(
                [[9, 0, 1], [17, 0, 2]].map(|it| judged(Passed, it, Some(limit), false)),
                [Passed, Skipped]
            );
        }
    }

    #[test]
    fn a_broken_file_is_an_error_unless_the_job_failed() {
        assert_eq!(
            [Passed, Skipped, Failed].map(|it| judged(it, [1, 0, 0], None, true)),
            [Error, Error, Failed]
        );
    }
}
