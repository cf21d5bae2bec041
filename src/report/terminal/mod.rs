//! The view on stderr: lines that stay, and below them on a terminal what is going on now.

mod activity;
mod lines;
mod screen;

use std::path::Path;

use super::model::Run;
use super::trend::Trends;
use crate::event::{Event, Record};
use activity::Activity;
use lines::LineFormat;
pub use lines::LogHint;
use screen::Screen;
pub use screen::start_new_page;

/// Without a terminal, the seconds of silence after which a line shows that the run is alive.
const HEARTBEAT: f64 = 30.0;

pub struct TerminalView {
    screen: Screen,
    lines: LineFormat,
    activity: Activity,
    last_line_at: f64,
}

impl TerminalView {
    pub fn on_stderr(log_hint: LogHint) -> Self {
        let coloured =
            console::colors_enabled_stderr() && std::env::var_os("NO_COLOR").is_none_or(|no| no.is_empty());
        Self {
            screen: Screen::default(),
            lines: LineFormat::new(coloured, log_hint),
            activity: Activity::default(),
            last_line_at: 0.0,
        }
    }

    /// `run` already includes the record.
    pub fn show(&mut self, run: &Run, record: &Record) {
        self.activity.apply(record);
        if let Event::RunStarted(info) = &record.event {
            self.lines.align_to(info);
        }
        let lines = self.lines.for_event(run, &record.event);
        if !lines.is_empty() {
            self.last_line_at = record.at;
            self.screen.print(&lines);
        }
        // A flood of output or progress waits for the next tick.
        if !record.event.is_transient() {
            self.redraw(run, record.at);
        }
    }

    pub fn tick(&mut self, run: &Run, at: f64) {
        if self.screen.is_terminal() {
            self.redraw(run, at);
        } else if at - self.last_line_at >= HEARTBEAT && !self.screen.is_paused() {
            self.last_line_at = at;
            self.screen.print(&[self.activity.heartbeat(self.lines, run, at)]);
        }
    }

    fn redraw(&mut self, run: &Run, at: f64) {
        if run.recorded_exit_code.is_none() {
            self.screen.draw(|rows| self.activity.rows(self.lines, run, at, rows));
        }
    }

    /// Prints lines that are already safe for a console.
    pub fn print(&mut self, lines: &[String]) {
        self.screen.print(lines);
    }

    pub fn set_paused(&mut self, paused: bool) {
        self.screen.set_paused(paused);
    }

    pub fn summarise(&mut self, run: &Run, trends: &Trends, folder: &Path) {
        self.screen.set_paused(false);
        let folder = match dirs::home_dir().and_then(|home| folder.strip_prefix(home).ok()) {
            Some(under_home) => Path::new("~").join(under_home),
            None => folder.into(),
        };
        self.screen.print(&self.lines.summary(run, trends, &folder));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Verdict;
    use crate::report::samples;

    fn transcript(records: &[Record], trends: &Trends) -> String {
        let (mut run, mut lines, mut printed) =
            (Run::default(), LineFormat::new(false, LogHint::Command), Vec::new());
        for record in records {
            run.apply(record);
            lines.align_to(&run.info);
            printed.extend(lines.for_event(&run, &record.event));
        }
        printed.extend(lines.summary(&run, trends, Path::new("out")));
        printed.join("\n")
    }

    #[test]
    fn a_green_run() {
        insta::assert_snapshot!(transcript(&samples::green(), &Trends::default()));
    }

    #[test]
    fn a_mixed_run() {
        insta::assert_snapshot!(transcript(&samples::mixed(), &Trends::default()));
    }

    #[test]
    fn tests_and_reuse() {
        insta::assert_snapshot!(transcript(&samples::with_tests(), &Trends::default()));
    }

    #[test]
    fn hostile_output() {
        let transcript = transcript(&samples::hostile(), &Trends::default());
        assert!(!transcript.contains(['\x1b', '\r', '\0']) && !transcript.contains("##["));
        assert!(!transcript.lines().any(|line| line.trim_start().starts_with("::")));
        assert!(transcript.contains("::error::forged"));
    }

    #[test]
    fn changes_since_the_last_run() {
        let transcripts = [Verdict::Failed, Verdict::Passed, Verdict::Skipped].map(|now| {
            let (_home, state) = samples::state();
            samples::remember(
                &state,
                1,
                if now.is_pass() { Verdict::Failed } else { Verdict::Passed },
                |_| {},
            );
            let info = samples::remember(&state, 2, now, |_| {});
            transcript(
                &samples::single(info.clone(), samples::result("unit", now)),
                &Trends::before(&state, &info),
            )
        });
        insta::assert_snapshot!(transcripts.join("\n\n"));
    }

    #[test]
    fn repeats_give_a_failure_rate() {
        let mut records = samples::single(samples::info(&["unit"]), samples::result("unit", Verdict::Failed));
        for (id, verdict) in [("unit#2", Verdict::Passed), ("unit#3", Verdict::Cancelled)] {
            records.push(Record { at: 9.0, event: Event::JobFinished(samples::result(id, verdict)) });
        }
        assert!(transcript(&records, &Trends::default()).contains("Repeated unit failed 1 of 2 times (50%)"));
    }

    #[test]
    fn what_is_going_on() {
        let (mut run, mut activity, mut views) = (Run::default(), Activity::default(), Vec::new());
        let mut lines = LineFormat::new(false, LogHint::Command);
        for record in samples::mixed() {
            run.apply(&record);
            activity.apply(&record);
            lines.align_to(&run.info);
            if matches!(record.event, Event::StageProgress { .. } | Event::JobRetrying { .. }) {
                views.extend(activity.rows(lines, &run, record.at, 4));
                views.push(activity.heartbeat(lines, &run, record.at) + "\n");
            }
        }
        insta::assert_snapshot!(views.join("\n"));
    }
}
