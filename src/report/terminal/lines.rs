//! The lines that stay on the console. The word carries the verdict; colour only repeats it.

use std::path::Path;

use console::{Color, Style};

use crate::event::{Event, ImageAction, JobResult, RunInfo, StageInfo, Verdict};
use crate::exit;
use crate::report::model::Run;
use crate::report::trend::{Change, Trends};
use crate::report::{PAGE, text};

const LABEL_WIDTH: usize = 12;
/// A longer id pushes its own reason to the right, not everyone's.
const MOST_ID_WIDTH: usize = 40;
const MOST_QUOTED_LINES: usize = 20;
const MOST_QUOTED_WIDTH: usize = 400;
const MOST_TESTS: usize = 10;

/// How the summary points to a failed job's log.
#[derive(Clone, Copy)]
pub enum LogHint {
    /// `ocdock logs`, which looks in the latest run.
    Command,
    Path,
}

#[derive(Clone, Copy)]
pub struct LineFormat {
    coloured: bool,
    log_hint: LogHint,
    id_width: usize,
}

impl LineFormat {
    pub fn new(coloured: bool, log_hint: LogHint) -> Self {
        Self { coloured, log_hint, id_width: 0 }
    }

    pub fn align_to(&mut self, run: &RunInfo) {
        self.id_width = id_width(run.jobs.iter().map(|job| job.id.as_str()));
    }

    pub fn for_event(self, run: &Run, event: &Event) -> Vec<String> {
        match event {
            Event::RunStarted(info) => self.start(info),
            Event::Notice { message } => self.headed("Note", Color::Yellow, message),
            Event::ImageStarted { name, action } => {
                let whose = if *action == ImageAction::Wait { ", which another run is building" } else { "" };
                vec![self.line(doing(*action), Color::Cyan, &format!("{name}{whose}"))]
            }
            Event::ImageReady(image) => {
                let colour = if image.stale { Color::Yellow } else { Color::Green };
                vec![self.line("Image", colour, &format!("{} ({})", image.name, text::origin(image)))]
            }
            Event::ImageFailed { name, reason, tail, .. } => {
                [self.headed("ERROR", Color::Red, &format!("image {name}: {reason}")), quote('|', tail)]
                    .concat()
            }
            Event::StageReady(stage) => vec![self.line("Staged", Color::Green, &staged(stage))],
            Event::JobOutput { id, service, line } => {
                let source = service.as_ref().map_or_else(|| id.clone(), |service| format!("{id}/{service}"));
                let prefix = Style::new().dim().force_styling(self.coloured).apply_to(text::line(&source));
                vec![format!("[{prefix}] {}", text::line(line))]
            }
            Event::JobRetrying { id, attempt, of, reason, seconds } => {
                let text = self.beside(id, &format!("{reason} on attempt {attempt} of {of}"));
                vec![self.timed("RETRY", Color::Magenta, Some(*seconds), &text)]
            }
            Event::JobFinished(result) => self.verdict(run, result),
            Event::Cancelling { cause } => vec![self.line("Cancelling", Color::Yellow, cause.describe())],
            _ => Vec::new(),
        }
    }

    fn start(self, run: &RunInfo) -> Vec<String> {
        let jobs = text::count(run.jobs.len(), "job");
        let pace = if run.jobs.len() > 1 {
            format!(", {} at a time", run.parallel.min(run.jobs.len()))
        } else {
            "".into()
        };
        let shard =
            run.shard.map(|shard| format!(" (shard {}/{})", shard.index, shard.count)).unwrap_or_default();
        let text = format!("{jobs}{shard}{pace}, on {}", text::subject(&run.subject));
        let starting =
            (!run.jobs.is_empty() || run.shard.is_some()).then(|| self.line("Starting", Color::Green, &text));
        starting.into_iter().chain(run.mock.then(|| self.line("MOCK", Color::Yellow, text::MOCK))).collect()
    }

    fn verdict(self, run: &Run, result: &JobResult) -> Vec<String> {
        let stale = result.stale_image.then_some(text::STALE);
        let remark = text::remark(result);
        let remark =
            [remark.as_str()].into_iter().filter(|it| !it.is_empty()).chain(stale).collect::<Vec<_>>();
        let has_run = run.jobs.get(&result.id).is_some_and(|job| job.started_at.is_some());
        let text = self.beside(&result.id, &remark.join("; "));
        let seconds = has_run.then_some(result.seconds);
        let mut lines = vec![self.timed(result.status().label(), colour(result.verdict), seconds, &text)];
        lines.extend(quote('✕', &text::failed_tests(result, MOST_TESTS)));
        let flaky = result.flaky_tests.iter().take(MOST_TESTS).map(text::test_line);
        lines.extend(quote('↻', &flaky.collect::<Vec<_>>()));
        lines.extend(quote('-', &result.notes));
        // The lines of a broken build have been shown once, which is enough for all its jobs.
        if result.verdict.is_failure() && !run.broken_images.iter().any(|image| image.tail == result.tail) {
            lines.extend(quote('|', &result.tail));
        }
        lines
    }

    pub fn summary(self, run: &Run, trends: &Trends, folder: &Path) -> Vec<String> {
        let overall = if run.exit_code() == exit::OK { Color::Green } else { Color::Red };
        let tally = format!("{}{}", run.tally(), if run.info.mock { " (mock run)" } else { "" });
        let mut lines = vec![String::new(), self.timed("Summary", overall, Some(run.seconds), &tally)];

        let mut listed: Vec<_> =
            run.results().filter(|job| run.blames(job) || trends.change(job).is_some()).collect();
        listed.sort_by_key(|job| run.blames(job));
        let list = Self { id_width: id_width(listed.iter().map(|job| job.id.as_str())), ..self };
        for job in listed {
            let text = list.beside(&job.id, &follow_up(run, trends, job, self.log_hint, folder));
            lines.push(self.line(job.status().label(), colour(job.verdict), &text));
        }

        for (id, results) in run.repeats() {
            let failed = results.iter().filter(|job| job.verdict.is_failure()).count();
            let tested = failed + results.iter().filter(|job| job.verdict.is_pass()).count();
            if let Some(percent) = (failed * 100).checked_div(tested) {
                let text = format!("{id} failed {failed} of {} ({percent}%)", text::count(tested, "time"));
                lines.push(self.line("Repeated", Color::Cyan, &text));
            }
        }

        let stale = run.results().filter(|job| job.stale_image).count();
        if stale > 0 {
            let text =
                format!("{} {}; leave out --no-build to rebuild it", text::count(stale, "job"), text::STALE);
            lines.push(self.line("STALE", Color::Yellow, &text));
        }
        lines.extend(run.caveat().map(|caveat| self.line("Note", Color::Yellow, &caveat)));
        lines.push(self.line("Report", Color::Green, &folder.join(PAGE).to_string_lossy()));
        lines
    }

    /// Everything but a job's own lines passes through here, and starts with a word of ours.
    fn line(self, label: &str, colour: Color, text: &str) -> String {
        let style = Style::new().fg(colour).bold().force_styling(self.coloured);
        format!("{} {}", style.apply_to(format!("{label:>LABEL_WIDTH$}")), text::line(text).trim_end())
    }

    pub fn timed(self, label: &str, colour: Color, seconds: Option<f64>, text: &str) -> String {
        let time = seconds.map(|seconds| format!("{seconds:.1}s")).unwrap_or_default();
        self.line(label, colour, &format!("[{time:>7}] {text}"))
    }

    fn headed(self, label: &str, colour: Color, message: &str) -> Vec<String> {
        let mut lines = message.lines().map(String::from);
        let first = self.line(label, colour, &lines.next().unwrap_or_default());
        [vec![first], quote('|', &lines.collect::<Vec<_>>())].concat()
    }

    fn beside(self, id: &str, remark: &str) -> String {
        format!("{id:<width$}  {remark}", width = self.id_width)
    }
}

/// Whether a result is new, and what to type next.
fn follow_up(run: &Run, trends: &Trends, job: &JobResult, log_hint: LogHint, folder: &Path) -> String {
    let change = trends.change(job);
    let mut parts: Vec<String> = change.map(|change| change.describe().into()).into_iter().collect();
    if job.verdict == Verdict::Skipped {
        parts.extend(run.blames(job).then(|| "must not be skipped".into()));
        parts.extend(job.reason.as_ref().map(|reason| text::clip(reason, MOST_QUOTED_WIDTH)));
    } else if change != Some(Change::NewlyFixed) {
        if let Some(first) = job.failed_tests.first() {
            let more = text::more_failed_tests(job, 1).map(|more| format!(" {more}")).unwrap_or_default();
            parts.insert(0, format!("{}{more}", text::clip(&first.name, 100)));
        }
        let last_pass = trends.last_pass(&job.id);
        parts.extend(last_pass.map(|pass| format!("last passed on {}", text::subject(&pass.subject))));
        parts.push(match (&job.log, log_hint) {
            (Some(_), LogHint::Command) => text::command(["ocdock", "logs", &job.id]),
            (Some(log), LogHint::Path) => folder.join(log).to_string_lossy().into_owned(),
            (None, _) => text::clip(job.reason.as_deref().unwrap_or_default(), MOST_QUOTED_WIDTH),
        });
    }
    parts.join("; ")
}

fn quote(mark: char, lines: &[String]) -> Vec<String> {
    let quoted = |line: &str| {
        format!("{:LABEL_WIDTH$} {mark} {}", "", text::line(&text::clip(line, MOST_QUOTED_WIDTH)))
    };
    let cut = (lines.len() > MOST_QUOTED_LINES).then(|| quoted("…"));
    cut.into_iter().chain(text::last(lines, MOST_QUOTED_LINES).iter().map(|line| quoted(line))).collect()
}

fn staged(stage: &StageInfo) -> String {
    let files = text::count(stage.files, "file");
    match stage.bytes_sent {
        0 => format!("{files} (unchanged, nothing sent)"),
        sent => format!("{files} ({} sent in {})", text::bytes(sent), text::duration(stage.seconds)),
    }
}

pub fn doing(action: ImageAction) -> &'static str {
    match action {
        ImageAction::Build => "Building",
        ImageAction::Pull => "Pulling",
        ImageAction::Wait => "Awaiting",
    }
}

fn colour(verdict: Verdict) -> Color {
    match verdict {
        Verdict::Passed => Color::Green,
        Verdict::Flaky => Color::Magenta,
        Verdict::Skipped | Verdict::Cancelled => Color::Yellow,
        Verdict::Failed | Verdict::TimedOut | Verdict::Error => Color::Red,
    }
}

fn id_width<'a>(ids: impl Iterator<Item = &'a str>) -> usize {
    ids.map(|id| id.chars().count()).filter(|&width| width <= MOST_ID_WIDTH).max().unwrap_or(0)
}
