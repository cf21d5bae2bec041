//! `report.html`: one file that needs no network and no script.

mod grid;
mod timeline;

use askama::Template;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::model::{Job, Run};
use super::text;
use super::trend::{Change, Outcome, Trends};
use crate::event::{JobResult, Verdict};
use crate::exit;
use grid::Grid;
use timeline::Timeline;

/// With more trouble than this only the first failure starts unfolded, so that the list fits a screen.
const MOST_UNFOLDED: usize = 3;

#[derive(Template)]
#[template(path = "page/report.html")]
struct Page<'a> {
    run: &'a Run,
    headline: String,
    jobs: &'a [JobRow<'a>],
    /// What a reader came for, the newest trouble first.
    trouble: Vec<&'a JobRow<'a>>,
    grids: Vec<Grid<'a>>,
    timeline: Timeline,
}

/// A job, with what the page says about it.
struct JobRow<'a> {
    anchor: String,
    job: &'a Job,
    result: &'a JobResult,
    change: Option<Change>,
    /// Newest first.
    earlier: &'a [Outcome],
    last_pass: Option<&'a Outcome>,
    is_blamed: bool,
}

impl JobRow<'_> {
    fn is_trouble(&self) -> bool {
        self.is_blamed || self.change == Some(Change::NewlySkipped)
    }

    fn has_changed(&self) -> bool {
        self.change.is_some_and(|change| change != Change::StillFailing)
    }

    fn logs(&self) -> impl Iterator<Item = &String> {
        self.result.log.iter().chain(&self.result.service_logs)
    }
}

pub fn render(run: &Run, trends: &Trends) -> String {
    let jobs: Vec<_> = (run.jobs.values().enumerate())
        .map(|(index, job @ Job { result, .. })| JobRow {
            anchor: format!("job-{index}"),
            job,
            result,
            change: trends.change(result),
            earlier: trends.of(&result.id),
            last_pass: trends.last_pass(&result.id),
            is_blamed: run.blames(result),
        })
        .collect();
    let mut trouble: Vec<_> = jobs.iter().filter(|entry| entry.is_trouble()).collect();
    trouble.sort_by_key(|entry| (!entry.is_blamed, entry.change != Some(Change::NewlyFailing)));
    let page = Page {
        run,
        headline: headline(run, &jobs),
        jobs: &jobs,
        trouble,
        grids: grid::of(&jobs),
        timeline: Timeline::of(run, &jobs),
    };
    text::document(&format!("{page}\n"))
}

fn any_changed(jobs: &[JobRow]) -> bool {
    jobs.iter().any(JobRow::has_changed)
}

fn headline(run: &Run, jobs: &[JobRow]) -> String {
    let those = |test: fn(&JobRow) -> bool| jobs.iter().filter(|entry| test(entry)).count();
    let failed = those(|entry| entry.result.verdict.is_failure());
    let passed = those(|entry| entry.result.verdict.is_pass());
    let forbidden_skips = those(|entry| entry.is_blamed) - failed;
    let all = text::count(jobs.len(), "job");
    if failed > 0 {
        match those(|entry| entry.change == Some(Change::NewlyFailing)) {
            0 => format!("{failed} of {all} failed"),
            newly => format!("{failed} of {all} failed ({newly} new)"),
        }
    } else if forbidden_skips > 0 {
        format!("{} skipped", text::count(forbidden_skips, "required job"))
    } else if !matches!(run.exit_code(), exit::OK | exit::NOTHING_TESTED) {
        "The run did not finish".into()
    } else if passed == 0 {
        "Nothing was tested".into()
    } else {
        match those(|entry| entry.result.reused.is_some()) {
            0 => format!("{passed} of {all} passed"),
            reused => format!("{passed} of {all} passed ({reused} reused)"),
        }
    }
}

/// The verdict whose mark stands for the whole run.
fn overall(run: &Run) -> Verdict {
    match run.exit_code() {
        exit::OK => Verdict::Passed,
        exit::FAILED => Verdict::Failed,
        exit::NOTHING_TESTED => Verdict::Skipped,
        _ => Verdict::Cancelled,
    }
}

fn class(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Passed => "pass",
        Verdict::Flaky => "flaky",
        Verdict::Failed | Verdict::TimedOut | Verdict::Error => "fail",
        Verdict::Skipped | Verdict::Cancelled => "skip",
    }
}

/// A link that stays a relative path, whatever the file is called.
fn href(path: &str) -> String {
    const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'-').remove(b'_');
    format!("./{}", utf8_percent_encode(path, ESCAPED))
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Record;
    use crate::report::samples;

    /// The template is also well-formed XML, so that tests can look at its tree.
    fn with_page(records: &[Record], trends: &Trends, check: impl FnOnce(roxmltree::Node)) {
        let html = render(&Run::of(records), trends);
        check(roxmltree::Document::parse(html.strip_prefix("<!DOCTYPE html>").unwrap()).unwrap().root());
    }

    fn words(node: roxmltree::Node) -> String {
        let texts = node.descendants().filter(|node| node.is_text()).filter_map(|node| node.text());
        texts.flat_map(str::split_whitespace).collect::<Vec<_>>().join(" ")
    }

    fn all<'a>(page: roxmltree::Node<'a, 'a>, tag: &str) -> Vec<roxmltree::Node<'a, 'a>> {
        page.descendants().filter(|node| node.has_tag_name(tag)).collect()
    }

    #[test]
    fn failures_come_with_their_reason_last_lines_and_command() {
        with_page(&samples::mixed(), &Trends::default(), |page| {
            assert!(words(all(page, "h1")[0]).ends_with("3 of 8 jobs failed"));
            assert!(words(all(page, "title")[0]).contains("mock"));
            let cards = all(page, "article");
            assert_eq!(cards.len(), 4);
            for fact in ["exit 1", "loading Killed", "ocdock run unit:lite:debian --mock"] {
                assert!(words(cards[0]).contains(fact), "{fact} is not in: {}", words(cards[0]));
            }
        });
    }

    #[test]
    fn failed_tests_come_before_the_last_lines() {
        with_page(&samples::with_tests(), &Trends::default(), |page| {
            let card = words(all(page, "article")[0]);
            let facts =
                ["3 failed", "cart > rounds expected 200", "at cart.test.js:4", "1 more", "Tests 3 failed"];
            assert!(facts.map(|fact| card.find(fact).expect(fact)).is_sorted(), "{card}");
            let jobs = words(*all(page, "table").last().unwrap());
            assert!(
                ["= reused lint", "59 skipped", "orders > ships"].iter().all(|it| jobs.contains(it)),
                "{jobs}"
            );
        });
    }

    #[test]
    fn a_new_failure_names_the_last_pass() {
        let (_home, state) = samples::state();
        samples::remember(&state, 1, Verdict::Passed, |run| run.subject.commit = Some("good".into()));
        let info = samples::remember(&state, 2, Verdict::Failed, |_| {});
        let trends = Trends::before(&state, &info);
        with_page(&samples::single(info, samples::result("unit", Verdict::Failed)), &trends, |page| {
            let card = words(all(page, "article")[0]);
            assert!(card.contains("newly failing") && card.contains("Last passed on good"), "{card}");
        });
    }

    #[test]
    fn every_link_leads_into_the_page_or_its_folder_and_nothing_is_loaded() {
        for records in [samples::green(), samples::mixed(), samples::hostile()] {
            with_page(&records, &Trends::default(), |page| {
                let ids: Vec<_> = page.descendants().filter_map(|node| node.attribute("id")).collect();
                for link in page.descendants().filter_map(|node| node.attribute("href")) {
                    let is_anchor = link.strip_prefix('#').is_some_and(|id| ids.contains(&id));
                    assert!(is_anchor || link.starts_with("./") && !link.contains(':'), "{link}");
                }
                assert!(
                    all(page, "script").is_empty()
                        && !page.descendants().any(|node| node.has_attribute("src"))
                );
            });
        }
    }

    #[test]
    fn hostile_output_stays_text() {
        with_page(&samples::hostile(), &Trends::default(), |page| {
            assert!(
                words(all(page, "pre")[0]).starts_with("]]></failure><script>alert(1)</script>\"'&␛[2J␀")
            );
        });
    }
}
