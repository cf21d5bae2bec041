//! From how a job ended and what it printed, to its verdict. Pure.

use std::time::Duration;

use regex::bytes::Regex;

use crate::event::{JobResult, Verdict};
use crate::log::UnmaskedLine;
use crate::plan::OutputRules;

const SKIP_CODE: i64 = 77;
const MOST_NOTES: usize = 200;

pub enum Ending {
    Exited { code: i64, out_of_memory: bool },
    TimedOut { limit: Duration, silent_for: Duration },
}

/// What a job's lines have shown so far. All text in it is masked.
#[derive(Default)]
pub struct Findings {
    rules: OutputRules,
    reason_to_fail: Option<String>,
    reason_to_skip: Option<String>,
    pub notes: Vec<String>,
    last_noted_line: Option<u64>,
}

impl Findings {
    pub fn new(rules: OutputRules) -> Self {
        Self { rules, ..Default::default() }
    }

    pub fn wants_lines(&self) -> bool {
        let OutputRules { proof, skip, fail, note } = &self.rules;
        [proof, skip, fail, note].iter().any(|patterns| !patterns.is_empty())
    }

    pub fn read(&mut self, line: &UnmaskedLine) {
        let reason = |patterns: &[Regex], preface: &str| {
            let pattern = patterns.iter().find(|pattern| line.matches(pattern))?;
            line.group(pattern, "reason").or_else(|| Some(format!("{preface}{}", line.quote(pattern)?)))
        };
        if self.reason_to_fail.is_none() {
            self.reason_to_fail = reason(&self.rules.fail, "its output says: ");
        }
        if self.reason_to_skip.is_none() {
            self.reason_to_skip = reason(&self.rules.skip, "");
        }
        if self.notes.len() <= MOST_NOTES
            && self.last_noted_line != Some(line.number)
            && let Some(note) = self.rules.note.iter().find_map(|pattern| line.quote(pattern))
        {
            let is_too_many = self.notes.len() == MOST_NOTES;
            self.notes.push(if is_too_many {
                "more lines match `output.note`; the log has them".into()
            } else {
                note
            });
            self.last_noted_line = Some(line.number);
        }
        // What remains is the proof still missing.
        self.rules.proof.retain(|pattern| !line.matches(pattern));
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
        let result = match (&self.reason_to_fail, code) {
            (_, 0 | SKIP_CODE) if out_of_memory => {
                let cause = describe_exit(code, true, memory_limit);
                ended(Verdict::Failed, format!("{cause}: a process was killed, though the job exited {code}"))
            }
            (Some(reason), _) if !out_of_memory => ended(Verdict::Failed, reason),
            (None, SKIP_CODE) => ended(Verdict::Skipped, last_line.unwrap_or("exit 77")),
            (None, 0) => match (&self.reason_to_skip, self.rules.proof.first()) {
                (Some(reason), _) => ended(Verdict::Skipped, reason),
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

/// ocdock could not do its part. A job that has failed keeps its own reason, and gets a note.
pub fn make_error(result: &mut JobResult, reason: String) {
    if result.verdict.is_failure() {
        result.notes.push(reason);
    } else {
        (result.verdict, result.reason) = (Verdict::Error, Some(reason));
    }
}

#[cfg(test)]
mod tests {
    use std::sync::{Arc, Mutex};

    use super::*;
    use crate::log::{DEFAULT_LIMIT, Log};

    fn judged(code: i64, lines: &[&str]) -> (Verdict, String) {
        let patterns = |sources: &[&str]| sources.iter().map(|source| source.parse().unwrap()).collect();
        let rules = OutputRules {
            proof: patterns(&["one", "two"]),
            skip: patterns(&["no key", "SKIP:(?<reason>.*)"]),
            fail: patterns(&["dead", "FAIL:(?<reason>.*)"]),
            note: vec![],
        };
        let (findings, folder) = (Arc::new(Mutex::new(Findings::new(rules))), tempfile::tempdir().unwrap());
        let (shared, log) =
            (findings.clone(), Log::create(&folder.path().join("log"), DEFAULT_LIMIT, Default::default()));
        let mut log = log.unwrap().on_unmasked_line(move |line| shared.lock().unwrap().read(line));
        log.write(lines.join("\n").as_bytes()).and_then(|()| log.finish()).unwrap();
        let findings = findings.lock().unwrap();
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
    fn a_reason_group_is_the_whole_reason() {
        assert_eq!(judged(1, &["x FAIL: no reply", "FAIL: later"]), (Verdict::Failed, "no reply".into()));
        assert_eq!(judged(0, &["SKIP: too old"]), (Verdict::Skipped, "too old".into()));
        assert_eq!(judged(0, &["FAIL: "]), (Verdict::Failed, "its output says: FAIL: ".into()));
    }

    #[test]
    fn a_fail_line_wins_whatever_the_exit_code() {
        for code in [0, 1, 77] {
            assert_eq!(judged(code, &["one two", "dead"]), (Verdict::Failed, "its output says: dead".into()));
        }
    }
}
