//! From how a job ended and what it printed, to its verdict. Pure.

use std::time::Duration;

use crate::event::{JobResult, Verdict};
use crate::log::shown;
use crate::mask::Masker;
use crate::plan::OutputRules;

const SKIP_CODE: i64 = 77;
const MOST_NOTES: usize = 200;

pub enum Ending {
    Exited { code: i64, out_of_memory: bool },
    TimedOut { limit: Duration, silent_for: Duration },
}

/// What a job's lines have shown so far.
pub struct Findings {
    rules: OutputRules,
    masker: Masker,
    failing_line: Option<String>,
    skipping_line: Option<String>,
    pub notes: Vec<String>,
}

impl Findings {
    pub fn new(rules: OutputRules, masker: Masker) -> Self {
        Self { rules, masker, failing_line: None, skipping_line: None, notes: Vec::new() }
    }

    pub fn wants_lines(&self) -> bool {
        let OutputRules { proof, skip, fail, note } = &self.rules;
        [proof, skip, fail, note].iter().any(|patterns| !patterns.is_empty())
    }

    pub fn read(&mut self, line: &[u8]) {
        let matches =
            |patterns: &[regex::bytes::Regex]| patterns.iter().any(|pattern| pattern.is_match(line));
        if self.failing_line.is_none() && matches(&self.rules.fail) {
            self.failing_line = Some(shown(&self.masker, line));
        }
        if self.skipping_line.is_none() && matches(&self.rules.skip) {
            self.skipping_line = Some(shown(&self.masker, line));
        }
        if self.notes.len() < MOST_NOTES && matches(&self.rules.note) {
            self.notes.push(shown(&self.masker, line));
        }
        // What remains is the proof still missing.
        self.rules.proof.retain(|pattern| !pattern.is_match(line));
    }

    pub fn judge(&self, ending: &Ending, last_line: Option<&str>, memory_limit: Option<u64>) -> JobResult {
        let (code, out_of_memory) = match *ending {
            Ending::Exited { code, out_of_memory } => (code, out_of_memory),
            Ending::TimedOut { limit, silent_for } => {
                let silence = match silent_for.as_secs() {
                    0 => String::new(),
                    seconds => format!("; silent for the last {seconds}s"),
                };
                return ended(
                    Verdict::TimedOut,
                    format!("still running after {}{silence}", humantime::format_duration(limit)),
                );
            }
        };
        let result = match (&self.failing_line, code) {
            (Some(line), _) if !out_of_memory => ended(Verdict::Failed, format!("its output says: {line}")),
            (None, SKIP_CODE) => ended(Verdict::Skipped, last_line.unwrap_or("exit 77")),
            (None, 0) => match (&self.skipping_line, self.rules.proof.first()) {
                (Some(line), _) => ended(Verdict::Skipped, line),
                (None, Some(proof)) => {
                    ended(Verdict::Skipped, format!("nothing was tested: no line matched /{proof}/"))
                }
                (None, None) => JobResult { verdict: Verdict::Passed, ..Default::default() },
            },
            _ => ended(Verdict::Failed, describe_exit(code, out_of_memory, memory_limit)),
        };
        JobResult { exit_code: Some(code), ..result }
    }
}

pub fn describe_exit(code: i64, out_of_memory: bool, limit: Option<u64>) -> String {
    match (out_of_memory, limit) {
        (true, Some(limit)) => {
            format!("out of memory (limit {})", bytesize::ByteSize(limit).to_string().replace(".0 ", " "))
        }
        (true, None) => "out of memory (the engine's own ran out; try a lower -j)".to_owned(),
        (false, _) => format!("exit {code}"),
    }
}

pub fn ended(verdict: Verdict, reason: impl Into<String>) -> JobResult {
    JobResult { verdict, reason: Some(reason.into()), ..Default::default() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn judged(code: i64, lines: &[&str]) -> (Verdict, String) {
        let patterns = |sources: &[&str]| sources.iter().map(|source| source.parse().unwrap()).collect();
        let rules = OutputRules {
            proof: patterns(&["one", "two"]),
            skip: patterns(&["no key"]),
            fail: patterns(&["dead"]),
            note: vec![],
        };
        let mut findings = Findings::new(rules, Masker::default());
        lines.iter().for_each(|line| findings.read(line.as_bytes()));
        let result =
            findings.judge(&Ending::Exited { code, out_of_memory: false }, lines.last().copied(), None);
        (result.verdict, result.reason.unwrap_or_default())
    }

    #[test]
    fn a_pass_needs_every_proof() {
        assert_eq!(judged(0, &["two", "one"]), (Verdict::Passed, String::new()));
        assert_eq!(
            judged(0, &["one"]),
            (Verdict::Skipped, "nothing was tested: no line matched /two/".into())
        );
    }

    #[test]
    fn a_skip_line_counts_only_after_exit_0() {
        assert_eq!(judged(0, &["one two", "no key set"]), (Verdict::Skipped, "no key set".into()));
        assert_eq!(judged(3, &["no key set"]), (Verdict::Failed, "exit 3".into()));
        assert_eq!(judged(77, &["too old"]), (Verdict::Skipped, "too old".into()));
    }

    #[test]
    fn a_fail_line_wins_whatever_the_exit_code() {
        for code in [0, 1, 77] {
            assert_eq!(judged(code, &["one two", "dead"]), (Verdict::Failed, "its output says: dead".into()));
        }
    }
}
