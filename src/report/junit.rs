//! `junit.xml`, within the `junit-10.xsd` schema of Jenkins' xUnit plugin: a suite for each recipe.

use askama::Template;
use indexmap::IndexMap;

use super::model::{Job, Run};
use super::text;
use crate::event::{JobResult, Verdict};

#[derive(Template)]
#[template(path = "junit.xml")]
struct Document<'a> {
    run: &'a Run,
    suites: IndexMap<&'a str, Vec<Case<'a>>>,
}

struct Case<'a> {
    job: &'a Job,
    /// The element that holds the reason; empty for a pass.
    element: &'static str,
}

impl Document<'_> {
    fn count(&self, element: &str) -> usize {
        self.suites.values().map(|cases| count(cases, element)).sum()
    }
}

fn count(cases: &[Case], element: &str) -> usize {
    cases.iter().filter(|case| case.element == element).count()
}

fn seconds(cases: &[Case]) -> f64 {
    cases.iter().map(|case| case.job.result.seconds).sum()
}

/// The text of a failure. It repeats the `message` and the suite's mock mark, as GitLab shows neither.
fn body(run: &Run, result: &JobResult) -> String {
    let mut lines = Vec::new();
    for test in &result.failed_tests {
        lines.push(text::test_line(test));
        lines.extend(test.details.iter().map(|line| format!("    {line}")));
    }
    lines.extend(text::more_failed_tests(result, usize::MAX));
    lines.push(text::remark(result));
    lines.extend(run.info.mock.then(|| text::MOCK.to_owned()));
    if !result.tail.is_empty() {
        lines.push(format!("\n{}", result.tail.join("\n")));
    }
    lines.join("\n")
}

fn message(result: &JobResult) -> String {
    let parts = text::failed_tests(result, 1).into_iter().chain(result.reason.clone());
    parts.collect::<Vec<_>>().join("; ")
}

fn output(result: &JobResult) -> String {
    let reused = result.reused.as_ref().map(|run| format!("REUSED: passed in run {run}"));
    let flaky = result.flaky_tests.iter().map(|test| format!("flaky: {}", text::test_line(test)));
    let stale = result.stale_image.then(|| text::STALE.to_string());
    let log = result.log.as_ref().map(|log| format!("log: {log}"));
    let facts = reused.into_iter().chain(result.tests.map(text::test_tally)).chain(flaky);
    facts.chain(result.notes.iter().cloned()).chain(stale).chain(log).collect::<Vec<_>>().join("\n")
}

pub fn render(run: &Run) -> String {
    let mut suites = IndexMap::<_, Vec<_>>::new();
    for job in run.jobs.values() {
        // The file is red exactly when the run is, so a cancelled job or a forbidden skip is no `skipped`.
        let element = match job.result.verdict {
            Verdict::Passed | Verdict::Flaky => "",
            Verdict::Skipped if !run.blames(&job.result) => "skipped",
            Verdict::Failed | Verdict::TimedOut | Verdict::Skipped => "failure",
            Verdict::Error | Verdict::Cancelled => "error",
        };
        suites.entry(job.plan.recipe.as_str()).or_default().push(Case { job, element });
    }
    text::document(&format!("{}\n", Document { run, suites }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn every_verdict_has_its_element() {
        insta::assert_snapshot!(render(&Run::of(&samples::mixed())));
    }

    #[test]
    fn failed_tests_come_first() {
        insta::assert_snapshot!(render(&Run::of(&samples::with_tests())));
    }

    #[test]
    fn hostile_output_stays_text() {
        let xml = render(&Run::of(&samples::hostile()));
        let document = roxmltree::Document::parse(&xml).unwrap();
        let failure = document.descendants().find(|node| node.has_tag_name("failure")).unwrap();
        assert_eq!(failure.children().count(), 1);
        assert!(failure.text().unwrap().contains("]]></failure><script>alert(1)</script>"));
    }
}
