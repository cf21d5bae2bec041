//! What a run adds under GitHub Actions: log groups, annotations and a step summary.

use std::env;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use askama::Template;

use super::model::Run;
use super::text;
use super::trend::{Change, Trends};
use crate::event::JobResult;
use crate::exit;

/// How much of the end of a job's log its group shows.
const GROUP_BYTES: u64 = 32 * 1024;
// These two keep a step summary under GitHub's limit of 1 MiB.
const MOST_ROWS: usize = 200;
const MOST_TAILS: usize = 20;
/// How many failed tests an annotation names.
const MOST_TESTS: usize = 10;

pub struct GitHub {
    step_summary: Option<PathBuf>,
}

#[derive(Template)]
#[template(path = "step-summary.html")]
struct StepSummary<'a> {
    run: &'a Run,
    trends: &'a Trends,
    rows: Vec<&'a JobResult>,
}

impl GitHub {
    pub fn from_env() -> Option<Self> {
        let step_summary =
            env::var_os("GITHUB_STEP_SUMMARY").filter(|path| !path.is_empty()).map(PathBuf::from);
        (env::var_os("GITHUB_ACTIONS")? == "true").then_some(Self { step_summary })
    }

    pub fn add_step_summary(&self, run: &Run, trends: &Trends) -> Result<()> {
        let Some(path) = &self.step_summary else { return Ok(()) };
        (File::options().create(true).append(true).open(path))
            .and_then(|mut file| file.write_all(step_summary(run, trends).as_bytes()))
            .with_context(|| format!("cannot write the step summary {}", path.display()))
    }
}

fn step_summary(run: &Run, trends: &Trends) -> String {
    let mut rows: Vec<_> = run.results().collect();
    rows.sort_by_key(|result| {
        (!run.blames(result), result.reason.is_none(), trends.change(result).is_none())
    });
    let block = StepSummary { run, trends, rows }.to_string().replace('\n', " ");
    format!("\n{}\n\n", text::document(&block))
}

/// The end of a job's log, folded away.
pub fn log_group(folder: &Path, result: &JobResult) -> Vec<String> {
    let log = result.log.as_ref().and_then(|log| end_of(&folder.join(log)).ok()).unwrap_or_default();
    if log.is_empty() {
        return Vec::new();
    }
    let lines = log.lines().map(|line| format!("| {}", text::line(line)));
    let title = format!("::group::Log of {}", data(&result.id));
    [title].into_iter().chain(lines).chain(["::endgroup::".into()]).collect()
}

fn end_of(log: &Path) -> io::Result<String> {
    let mut file = File::open(log)?;
    let start = file.metadata()?.len().saturating_sub(GROUP_BYTES);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(GROUP_BYTES).read_to_end(&mut bytes)?;
    Ok(format!("{}{}", if start > 0 { "…" } else { "" }, String::from_utf8_lossy(&bytes)))
}

pub fn annotations(run: &Run, trends: &Trends) -> Vec<String> {
    let annotate = |result: &JobResult| {
        let change = trends.change(result);
        let level = match change {
            _ if run.blames(result) => "error",
            Some(Change::NewlySkipped) => "warning",
            _ => return None,
        };
        let what = change.map_or(text::word(result.verdict), Change::describe);
        let title = format!("{} {what}{}", result.id, if run.info.mock { " (mock)" } else { "" });
        let tests = text::failed_tests(result, MOST_TESTS).into_iter();
        let lines = tests.chain([text::remark(result), run.command_for(&result.id)]);
        let message = lines.map(|line| data(&line)).collect::<Vec<_>>().join("%0A");
        Some(format!("::{level} title={}::{message}", property(&title)))
    };
    let caveat = run.caveat().filter(|_| run.exit_code() != exit::OK);
    (run.results().filter_map(annotate))
        .chain(caveat.map(|caveat| format!("::error title=ocdock::{caveat}")))
        .collect()
}

fn data(text: &str) -> String {
    text::line(text).replace('%', "%25")
}

fn property(text: &str) -> String {
    data(text).replace(':', "%3A").replace(',', "%2C")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn each_failure_gets_one_annotation() {
        insta::assert_snapshot!(annotations(&Run::of(&samples::mixed()), &Trends::default()).join("\n"));
    }

    #[test]
    fn failed_tests_come_first() {
        let run = Run::of(&samples::with_tests());
        let [annotation] = &annotations(&run, &Trends::default())[..] else { panic!("one job failed") };
        assert!(
            annotation.starts_with("::error title=unit failed::cart > rounds: expected 200 to be 250%0A")
        );
        let summary = step_summary(&run, &Trends::default());
        assert!(["REUSED", "rounds: expected 200", "59 skipped"].iter().all(|fact| summary.contains(fact)));
    }

    #[test]
    fn hostile_output_gives_the_runner_no_command() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("log"), [samples::HOSTILE.as_bytes(), b"\xff"].concat()).unwrap();
        let run = Run::of(&samples::hostile());
        let result = JobResult { log: Some("log".into()), ..run.jobs[0].result.clone() };
        let console =
            [log_group(folder.path(), &result), annotations(&run, &Trends::default())].concat().join("\n");
        let commands = console.split(['\n', '\r']).filter_map(|line| line.trim_start().strip_prefix("::"));
        let names: Vec<_> = commands.filter_map(|command| command.split([':', ' ']).next()).collect();
        assert_eq!(names, ["group", "endgroup", "error"]);
        assert!(!console.contains("##[") && !console.contains('\x1b'));

        let summary = step_summary(&run, &Trends::default());
        assert_eq!(summary.trim().lines().count(), 1);
        assert!(summary.contains("alert(1)") && !summary.contains("<script"));
    }
}
