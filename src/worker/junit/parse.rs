//! Reads JUnit XML as test runners write it. Pure.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use regex::Regex;
use roxmltree::{Document, Node};

use crate::event::{TestCounts, TestFailure};
use crate::log::shorten;
use crate::mask::Masker;

// These keep a job's result small. The counts cover every test.
const MOST_NAMED: usize = 100;
const MOST_DETAILED: usize = 10;
const MOST_DETAIL_LINES: usize = 30;
const MESSAGE_LINES: usize = 3;
/// The parser recurses, and would overflow its stack.
const MOST_LEVELS: usize = 64;

/// The tests of one or more files. All text in it is masked.
#[derive(Debug, Default)]
pub struct Tests {
    pub counts: TestCounts,
    pub failed: Vec<TestFailure>,
    pub flaky: Vec<TestFailure>,
}

impl Tests {
    pub fn add_file(&mut self, bytes: &[u8], masker: &Masker) -> Result<()> {
        // XML forbids colour codes and control characters, yet some runners copy them from a test's output.
        static FORBIDDEN: LazyLock<Regex> = LazyLock::new(|| {
            let forms = [
                r"(?:\x1b|&#x0*1[bB];|&#0*27;)(?:\[[0-9;]*[A-Za-z])?",
                r"[\x00-\x08\x0b\x0c\x0e-\x1f\x{fffe}\x{ffff}]",
                r"&#0*(?:[0-8]|1[124-9]|2[0-9]|3[01]);",
                r"&#x0*(?:[0-8bBcCeEfF]|1[0-9a-fA-F]);",
            ];
            Regex::new(&forms.join("|")).expect("the pattern is valid")
        });
        let text = String::from_utf8_lossy(bytes);
        let text = FORBIDDEN.replace_all(&text, "");
        check_depth(&text)?;
        let document = Document::parse(text.trim_start_matches('\u{feff}').trim_start())?;
        let root = document.root_element();
        if !is(root, &["testsuites", "testsuite"]) {
            bail!("it starts with <{}>, not <testsuites> or <testsuite>", root.tag_name().name());
        }
        for node in root.descendants() {
            if is(node, &["testcase"]) {
                self.add_case(node, masker);
            } else if is(node, &["testsuites", "testsuite"])
                && let Some(problem) = child(node, FAILURES)
            {
                self.add_failure(node, problem, masker);
            }
        }
        let claims_failure = |suite: Node| {
            let count = |name| suite.attribute(name).and_then(|count| count.parse::<u64>().ok()).unwrap_or(0);
            is(suite, &["testsuites", "testsuite"]) && count("failures").max(count("errors")) > 0
        };
        if root.descendants().any(claims_failure)
            && !root.descendants().any(|it| is(it, FAILURES) || is(it, FLAKES))
        {
            bail!("it counts failures, but holds no failed test");
        }
        Ok(())
    }

    fn add_case(&mut self, case: Node, masker: &Masker) {
        let skipped = child(case, &["skipped"]);
        // Node.js writes the failure of a test that is marked as unfinished, though it does not count it.
        let is_todo = skipped.is_some_and(|skipped| skipped.attribute("type") == Some("todo"));
        if let Some(problem) = child(case, FAILURES).filter(|_| !is_todo) {
            self.add_failure(case, problem, masker);
        } else if skipped.is_some()
            || matches!(case.attribute("status"), Some("notrun" | "disabled" | "skipped"))
        {
            self.counts.skipped += 1;
        } else {
            self.counts.passed += 1;
            if let Some(problem) = child(case, FLAKES).filter(|_| self.flaky.len() < MOST_NAMED) {
                self.flaky.push(TestFailure { details: Vec::new(), ..describe(case, problem, masker) });
            }
        }
    }

    fn add_failure(&mut self, test: Node, problem: Node, masker: &Masker) {
        self.counts.failed += 1;
        if self.failed.len() < MOST_NAMED {
            let mut failure = describe(test, problem, masker);
            if self.failed.len() >= MOST_DETAILED {
                failure.details = Vec::new();
            }
            self.failed.push(failure);
        }
    }
}

fn check_depth(xml: &str) -> Result<()> {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r#"(?s)<!\[CDATA\[.*?\]\]>|<!--.*?-->|<\?.*?\?>|<(?:[^<>"']|"[^<"]*"|'[^<']*')*>"#)
            .expect("the pattern is valid")
    });
    let mut depth = 0_usize;
    for markup in MARKUP.find_iter(xml) {
        match markup.as_str().as_bytes() {
            [_, b'!' | b'?', ..] | [.., b'/', _] => {}
            [_, b'/', ..] => depth = depth.saturating_sub(1),
            _ if depth == MOST_LEVELS => bail!("its elements are nested more than {MOST_LEVELS} deep"),
            _ => depth += 1,
        }
    }
    Ok(())
}

const FAILURES: &[&str] = &["failure", "error"];
const FLAKES: &[&str] = &["flakyFailure", "flakyError"];

fn is(node: Node, names: &[&str]) -> bool {
    node.is_element() && names.contains(&node.tag_name().name())
}

fn child<'a>(node: Node<'a, 'a>, names: &[&str]) -> Option<Node<'a, 'a>> {
    node.children().find(|child| is(*child, names))
}

/// Each text is masked before it is cut, as half of a secret would not be recognised.
fn describe(test: Node, problem: Node, masker: &Masker) -> TestFailure {
    let [class, name] = ["classname", "name"].map(|key| test.attribute(key).unwrap_or_default().trim());
    let name = match name {
        "" => class.to_owned(),
        _ if class.is_empty() || name == class => name.to_owned(),
        _ => format!("{class} > {name}"),
    };
    let body = masker.mask_str(child(problem, &["stackTrace"]).unwrap_or(problem).text().unwrap_or_default());
    let stated = masker.mask_str(problem.attribute("message").unwrap_or_default());
    // go-junit-report has one message for all failures, and nextest's gives only the place.
    let is_panic = |line: &str| line.starts_with("thread '") && line.contains(" panicked at ");
    let says_little =
        is_panic(&stated) || matches!(stated.trim(), "" | "Failed" | "Build error" | "Runtime error");
    let from_body = gist(body.lines().filter(|line| !is_panic(line)));
    let message = if says_little && !from_body.is_empty() { from_body } else { gist(stated.lines()) };
    TestFailure { name: shorten(masker.mask_str(&name)), message: shorten(message), details: details(&body) }
}

/// The first lines before any stack trace, as one.
fn gist<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let is_trace =
        |line: &&str| ["at ", "stack backtrace:", "note: run with"].iter().any(|it| line.starts_with(it));
    let mut lines = lines.map(str::trim).filter(|line| !line.is_empty());
    let first = lines.next();
    first
        .into_iter()
        .chain(lines.take_while(|line| !is_trace(line)))
        .take(MESSAGE_LINES)
        .collect::<Vec<_>>()
        .join(" ")
}

/// Both ends of a long text, as some runners put the cause first and others last.
fn details(body: &str) -> Vec<String> {
    let mut lines: Vec<_> = body.trim_end().lines().skip_while(|line| line.trim().is_empty()).collect();
    if lines.len() > MOST_DETAIL_LINES {
        lines.splice(MOST_DETAIL_LINES / 2..lines.len() - MOST_DETAIL_LINES / 2, ["…"]);
    }
    lines.into_iter().map(|line| shorten(line.to_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::text::{test_line, test_tally};

    fn read(xml: impl AsRef<[u8]>) -> Result<Tests> {
        let mut tests = Tests::default();
        tests.add_file(xml.as_ref(), &Masker::new(["made<up>secret".to_owned().into()]))?;
        Ok(tests)
    }

    fn outline(xml: impl AsRef<[u8]>) -> Vec<String> {
        let Tests { counts, failed, flaky } = read(xml).unwrap();
        let flaky = flaky.iter().map(|test| format!("flaky {}", test_line(test)));
        [test_tally(counts)].into_iter().chain(failed.iter().map(test_line)).chain(flaky).collect()
    }

    #[test]
    fn each_runners_file_gives_its_counts_names_and_messages() {
        let cases: [(&str, &[&str]); 6] = [
            (
                "pytest",
                &[
                    "6 tests: 2 passed, 2 failed, 2 skipped",
                    "test_cart.TestTotals > test_rounds[250]: assert (2 * 100) == 250 +  where 2 = round((250 / 100))",
                    "test_cart > test_saves: failed on setup with \"ConnectionError: no database\"",
                ],
            ),
            (
                "vitest",
                &[
                    "5 tests: 1 passed, 2 failed, 2 skipped",
                    "broken.test.js: Cannot find module './missing.js' imported from /checkout/broken.test.js",
                    "cart.test.js > cart > rounds: expected { cents: 200 } to deeply equal { cents: 250 }",
                ],
            ),
            (
                "node",
                &[
                    "4 tests: 1 passed, 1 failed, 2 skipped",
                    "test > rounds: Expected values to be strictly deep-equal:+ actual - expected  {+   cents: 200-   cents: 250  }",
                ],
            ),
            (
                "nextest",
                &[
                    "4 tests: 2 passed, 2 failed",
                    "shop > aborts: process aborted with signal 6 (SIGABRT)",
                    "shop > rounds: assertion `left == right` failed: cents left: 200 right: 250",
                    "flaky shop > ships: not yet",
                ],
            ),
            (
                "go-junit-report",
                &[
                    "4 tests: 1 passed, 2 failed, 1 skipped",
                    "example.com/shop/cart > TestRounds: cart_test.go:12: got 200, want 250",
                    "example.com/shop/tax > [build failed]: tax/tax.go:7:9: undefined: rate",
                ],
            ),
            (
                "surefire",
                &[
                    "5 tests: 2 passed, 2 failed, 1 skipped",
                    "shop.CartTest > rounds: expected:<250> but was:<200>",
                    "shop.CartTest > saves: java.lang.IllegalStateException",
                    "flaky shop.CartTest > ships: not yet",
                ],
            ),
        ];
        for (runner, expected) in cases {
            let path = format!("{}/tests/fixtures/junit/{runner}.xml", env!("CARGO_MANIFEST_DIR"));
            let xml = std::fs::read_to_string(path).unwrap();
            assert_eq!(outline(&xml), expected, "{runner}");
            assert_eq!(
                outline(format!("\u{feff}\r\n{}\r\n", xml.replace('\n', "\r\n"))),
                expected,
                "{runner}"
            );
        }
    }

    #[test]
    fn colours_stray_bytes_and_secrets_are_not_kept() {
        let xml = b"<testsuite><testcase name='caf\xe9 made&lt;up>secret'>\
            <failure message='&#x1B;[31mred\x1b[0m&#0;&#x0C; made&lt;up&#27;[1m>secret'><![CDATA[made<up>secret\0]]></failure>\
            </testcase></testsuite>";
        assert_eq!(outline(xml)[1], "caf\u{fffd} ***: red ***");
        assert_eq!(read(xml).unwrap().failed[0].details, ["***"]);
    }

    #[test]
    fn a_failure_outside_any_test_counts() {
        let xml = "<testsuite name='db'><error message='no server'/><testcase name='a' status='notrun'/></testsuite>";
        assert_eq!(outline(xml), ["2 tests: 1 failed, 1 skipped", "db: no server"]);
    }

    #[test]
    fn a_broken_file_is_refused() {
        let broken = [
            "",
            "<testsuite><testcase name='a'/>",
            "<coverage/>",
            "<testsuite failures='1'><testcase name='a'/></testsuite>",
            "<!DOCTYPE a [<!ENTITY b 'c'>]><testsuite>&b;</testsuite>",
        ];
        for xml in broken {
            assert!(read(xml).is_err(), "{xml}");
        }
    }

    #[test]
    fn suites_may_nest_up_to_a_limit() {
        let nested = |levels| {
            let case = format!("<testcase name='/>'><![CDATA[{}]]></testcase>", "<br>".repeat(100));
            read(
                ["<testsuite name='/>'>".repeat(levels), case.repeat(100), "</testsuite>".repeat(levels)]
                    .concat(),
            )
        };
        assert_eq!(nested(MOST_LEVELS - 1).unwrap().counts.passed, 100);
        assert!(nested(100_000).unwrap_err().to_string().contains("nested more than 64 deep"));
    }

    #[test]
    fn every_failure_is_counted_and_only_the_first_are_kept() {
        let case = format!("<testcase name='a'><failure>{}</failure></testcase>", "line\n".repeat(50));
        let Tests { counts, failed, .. } =
            read(format!("<testsuite>{}</testsuite>", case.repeat(150))).unwrap();
        assert_eq!((counts.failed, failed.len()), (150, MOST_NAMED));
        assert_eq!([0, MOST_DETAILED].map(|at| failed[at].details.len()), [MOST_DETAIL_LINES + 1, 0]);
    }
}
