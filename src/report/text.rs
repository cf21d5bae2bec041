//! The words that reports share, and the rules that keep a job's output mere text.

use std::fmt::{Display, Write};
use std::path::Path;

use serde::Serialize;

use super::status::Status;
use crate::event::{ImageInfo, JobResult, Subject, TestCounts, TestFailure, Verdict};

pub const MOCK: &str = "mock run: stand-ins replace real logins and providers";
pub const STALE: &str = "ran in an out-of-date image";

/// Where CI runners take a command from the middle of a line.
const RUNNER_COMMANDS: [&str; 3] = ["##[", "##vso[", "##teamcity["];

/// Characters that steer a terminal, reorder text, or are barred from XML.
fn is_unsafe(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// Unsafe characters get a visible stand-in. Dropping them could join the halves of a secret.
fn visible(c: char) -> char {
    match c {
        '\0'..='\x1f' => char::from_u32(0x2400 + c as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
        _ if is_unsafe(c) => char::REPLACEMENT_CHARACTER,
        _ => c,
    }
}

/// Makes a whole HTML or XML document safe to parse and to `cat`.
pub fn document(text: &str) -> String {
    text.chars().map(|c| if matches!(c, '\n' | '\t') { c } else { visible(c) }).collect()
}

/// Makes text safe within one line of a console. It must not start the line, where `::` is a command.
pub fn line(text: &str) -> String {
    let text: String =
        text.chars().map(|c| if matches!(c, '\n' | '\t') { ' ' } else { visible(c) }).collect();
    defuse(text, " [")
}

/// Pretty JSON that is also safe on a console; parsing it gives the very same values.
pub fn json(value: &impl Serialize) -> String {
    let plain = serde_json::to_string_pretty(value).expect("reports hold only maps with string keys");
    let mut text = String::with_capacity(plain.len() + 1);
    for c in plain.chars() {
        if c != '\n' && is_unsafe(c) {
            let _ = write!(text, "\\u{:04x}", c as u32);
        } else {
            text.push(c);
        }
    }
    defuse(text, "\\u005b") + "\n"
}

fn defuse(text: String, bracket: &str) -> String {
    if !text.contains("##") {
        return text;
    }
    RUNNER_COMMANDS.iter().fold(text, |text, command| text.replace(command, &command.replace('[', bracket)))
}

/// At most `most` characters and an ellipsis.
pub fn clip(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.into(), |(end, _)| format!("{}…", &text[..end]))
}

pub fn last<T>(items: &[T], most: usize) -> &[T] {
    &items[items.len().saturating_sub(most)..]
}

pub fn word(verdict: Verdict) -> &'static str {
    verdict.status().word()
}

/// How many jobs have each status that occurs.
pub fn counts<'a>(results: impl IntoIterator<Item = &'a JobResult>) -> Vec<(Status, usize)> {
    let statuses: Vec<_> = results.into_iter().map(JobResult::status).collect();
    let counts =
        Status::ALL.map(|status| (status, statuses.iter().filter(|&&other| other == status).count()));
    counts.into_iter().filter(|(_, count)| *count > 0).collect()
}

/// As in `6 jobs: 5 passed, 1 failed`.
pub fn tally<'a>(results: impl IntoIterator<Item = &'a JobResult>) -> String {
    let counts = counts(results);
    let parts: Vec<_> = counts.iter().map(|(status, count)| format!("{count} {}", status.word())).collect();
    match counts.iter().map(|(_, count)| count).sum::<usize>() {
        0 => "no jobs".into(),
        jobs => format!("{}: {}", count(jobs, "job"), parts.join(", ")),
    }
}

/// As in `79 tests: 20 passed, 59 skipped`.
pub fn test_tally(TestCounts { passed, failed, skipped }: TestCounts) -> String {
    let parts =
        [(passed, "passed"), (failed, "failed"), (skipped, "skipped")].into_iter().filter(|it| it.0 > 0);
    let parts: Vec<_> = parts.map(|(number, word)| format!("{} {word}", grouped(number))).collect();
    match passed.saturating_add(failed).saturating_add(skipped) {
        0 => "no tests".into(),
        tests => format!("{}: {}", count(tests, "test"), parts.join(", ")),
    }
}

/// What stands beside a job's id: the reason, the run that it is reused from, and its tests.
pub fn remark(result: &JobResult) -> String {
    let reason = result.reason.as_ref().map(|reason| clip(reason, 500));
    let reused = result.reused.as_ref().map(|run| format!("passed in run {run}"));
    let parts = reason.into_iter().chain(reused).chain(result.tests.map(test_tally));
    parts.collect::<Vec<_>>().join("; ")
}

pub fn test_line(test: &TestFailure) -> String {
    if test.message.is_empty() { test.name.clone() } else { format!("{}: {}", test.name, test.message) }
}

/// A line for each of the job's first failed tests, then one that counts the rest.
pub fn failed_tests(result: &JobResult, most: usize) -> Vec<String> {
    let lines = result.failed_tests.iter().take(most).map(test_line);
    lines.chain(more_failed_tests(result, most)).collect()
}

/// Counts the failed tests that a list of `most` leaves out.
pub fn more_failed_tests(result: &JobResult, most: usize) -> Option<String> {
    let listed = result.failed_tests.len().min(most) as u64;
    let rest = result.tests?.failed.saturating_sub(listed);
    (rest > 0).then(|| format!("and {}", count(rest, "more failed test")))
}

/// A command to suggest, which sh, bash and zsh all read as these very words.
pub fn command(words: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let quoted = |word: &str| {
        let is_plain =
            !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "_-./:,+@".contains(c));
        if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
    };
    words.into_iter().map(|word| quoted(word.as_ref())).collect::<Vec<_>>().join(" ")
}

/// An RFC 3339 time, to the minute.
pub fn date(time: &str) -> String {
    time.get(..16).unwrap_or(time).replacen('T', " ", 1)
}

/// As in `1 job` and `13,056 files`.
pub fn count(number: impl Display, noun: &str) -> String {
    let digits = grouped(number);
    format!("{digits} {noun}{}", if digits == "1" { "" } else { "s" })
}

fn grouped(number: impl Display) -> String {
    let mut digits = number.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// The first few, and how many more there are.
pub fn some_of(paths: &[impl AsRef<Path>]) -> String {
    let named: Vec<_> = paths.iter().take(5).map(|path| path.as_ref().to_string_lossy()).collect();
    match paths.len() - named.len() {
        0 => named.join(", "),
        more => format!("{} and {more} more", named.join(", ")),
    }
}

pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        0..60 => format!("{:.1}s", seconds.max(0.0)),
        whole @ 60..3600 => format!("{}m {:02}s", whole / 60, whole % 60),
        whole => format!("{}h {:02}m", whole / 3600, whole / 60 % 60),
    }
}

pub fn bytes(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().si().to_string()
}

/// A commit or an image id, shortened; a version, whole.
pub fn short(id: &str) -> &str {
    let id = id.strip_prefix("sha256:").unwrap_or(id);
    if id.len() >= 40 && id.bytes().all(|byte| byte.is_ascii_hexdigit()) { &id[..10] } else { id }
}

pub fn subject(subject: &Subject) -> String {
    if let Some(tarball) = &subject.tarball {
        return format!("{} (SHA-256 {})", line(&tarball.file), short(&tarball.sha256));
    }
    match (&subject.release, &subject.commit) {
        (Some(release), _) => format!("release {release}"),
        (None, Some(commit)) => {
            format!("{}{}", short(commit), if subject.dirty { " with edits" } else { "" })
        }
        (None, None) => "files that have no commit".into(),
    }
}

/// How an image came to be used.
pub fn origin(image: &ImageInfo) -> String {
    let from =
        image.built_from.as_deref().map(|from| format!(", built from {}", short(from))).unwrap_or_default();
    match image {
        ImageInfo { built: true, .. } => format!("built in {}", duration(image.seconds)),
        ImageInfo { pulled: true, .. } => format!("pulled in {}", duration(image.seconds)),
        ImageInfo { stale: true, .. } => format!("STALE: its inputs have changed{from}"),
        _ => format!("cached{from}"),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn hostile() -> impl Strategy<Value = String> {
        let pieces =
            ["#", "##", "[", "vso", "\\", "\"", "\r", "\n", "\x1b", "\u{9b}", "\u{202e}", "\u{ffff}", "é"];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_line_holds_no_control_and_no_runner_command(text in hostile()) {
            let line = line(&text);
            prop_assert!(!line.chars().any(is_unsafe) && !line.contains("##[") && !line.contains("##vso["));
        }

        #[test]
        fn json_is_safe_and_loses_nothing(text in hostile()) {
            let json = json(&text);
            prop_assert!(!json.trim_end().chars().any(is_unsafe) && !json.contains("##["));
            prop_assert_eq!(serde_json::from_str::<String>(&json).unwrap(), text);
        }
    }

    #[test]
    fn bash_reads_a_suggested_command_as_its_words() {
        let words = ["t:{a,b}", "a b", "it's", "", "~", "*", "!1", "$x", "#", "é:1.2,3"];
        let script = format!("printf '%s\\n' {}", command(words));
        let printed = std::process::Command::new("bash").args(["-c", &script]).output().unwrap().stdout;
        assert_eq!(String::from_utf8(printed).unwrap().lines().collect::<Vec<_>>(), words);
        assert!(script.ends_with(" é:1.2,3"));
    }

    #[test]
    fn figures_read_well() {
        let counts = [1, 999, 1000, 1_234_567].map(|number| count(number, "file"));
        assert_eq!(counts, ["1 file", "999 files", "1,000 files", "1,234,567 files"]);
        assert_eq!([8.44, 59.97, 3725.0].map(duration), ["8.4s", "1m 00s", "1h 02m"]);
    }
}
