//! Turns a run's events into the terminal view and the files of its folder.

mod background;
mod clear;
mod github;
pub mod history;
mod journal;
mod junit;
pub mod ledger;
mod merge;
mod model;
mod page;
mod prune;
mod publish;
pub mod rebuild;
#[cfg(test)]
mod samples;
mod status;
mod summary;
mod terminal;
pub mod text;
mod trend;

use std::panic;
use std::path::PathBuf;
use std::thread::{self, JoinHandle};

use anyhow::Result;

use crate::event::{Event, Record};
use crate::state::State;
pub use background::ReporterThread;
pub use clear::{clear_folder, clear_folder_but_for};
use github::GitHub;
use journal::Journal;
use model::Run;
use prune::Keep;
use publish::Publisher;
pub use terminal::start_new_page;
use terminal::{LogHint, TerminalView};
use trend::Trends;
pub use trend::past_durations;

const SUMMARY: &str = "summary.json";
const JUNIT: &str = "junit.xml";
const PAGE: &str = "report.html";

pub struct Options {
    /// The run's folder, which exists.
    pub folder: PathBuf,
    /// The state folder whose history the run joins and is compared with. `None` keeps it out.
    pub history: Option<State>,
    pub verbose: bool,
    /// Print `summary.json` on stdout at the end.
    pub json: bool,
}

pub struct Reporter {
    options: Options,
    keep: Keep,
    run: Run,
    journal: Journal,
    /// Under `--out`, the copy of the journal that history finds.
    history_copy: Option<Journal>,
    terminal: TerminalView,
    github: Option<GitHub>,
    /// History is read while the jobs run, so that it delays nothing.
    trends: Option<JoinHandle<Trends>>,
    first_error: Option<anyhow::Error>,
}

impl Reporter {
    pub fn new(options: Options) -> Result<Self> {
        let keep = Keep::from_env()?;
        let journal = Journal::create(&options.folder)?;
        let log_hint = if options.history.is_some() { LogHint::Command } else { LogHint::Path };
        Ok(Self {
            keep,
            run: Run::default(),
            journal,
            history_copy: None,
            terminal: TerminalView::on_stderr(log_hint),
            github: GitHub::from_env(),
            trends: None,
            first_error: None,
            options,
        })
    }

    /// Takes every event, in order and already masked. A failed write waits for `finish`.
    pub fn record(&mut self, record: &Record) {
        if matches!(record.event, Event::JobOutput { .. }) && !self.options.verbose {
            return;
        }
        if !record.event.is_transient()
            && let Err(error) = self.journal.append(record)
        {
            self.first_error.get_or_insert(error);
        }
        self.run.apply(record);
        self.terminal.show(&self.run, record);
        if let (Some(_), Event::JobFinished(result)) = (&self.github, &record.event) {
            self.terminal.print(&github::log_group(&self.options.folder, result));
        }
        // The results are whole without history, so its failure is not the run's.
        if let Err(error) = self.add_to_history(record) {
            self.history_copy = None;
            let message = format!("this run is missing from the history, in whole or in part: {error:#}");
            self.record(&Record { at: record.at, event: Event::Notice { message } });
        }
    }

    pub fn tick(&mut self, at: f64) {
        self.terminal.tick(&self.run, at);
    }

    /// While a shell owns the terminal, nothing is drawn and lines are kept for later.
    pub fn set_paused(&mut self, paused: bool) {
        self.terminal.set_paused(paused);
    }

    pub fn finish(mut self) -> Result<()> {
        let joined = self.trends.map(|thread| thread.join().unwrap_or_else(|why| panic::resume_unwind(why)));
        let publisher = Publisher {
            run: &mut self.run,
            trends: &joined.unwrap_or_default(),
            options: &self.options,
            journals: [&mut self.journal].into_iter().chain(&mut self.history_copy).collect(),
        };
        let published =
            publisher.publish(self.first_error.map_or(Ok(()), Err), &mut self.terminal, self.github);
        if let Some(state) = &self.options.history {
            prune::old_runs(state, self.keep);
        }
        published
    }

    fn add_to_history(&mut self, record: &Record) -> Result<()> {
        if let (Event::RunStarted(info), Some(state)) = (&record.event, &self.options.history) {
            let (past, run) = (state.clone(), info.clone());
            self.trends = thread::Builder::new().spawn(move || Trends::before(&past, &run)).ok();
            self.history_copy = history::enter(state, &info.run, &self.options.folder)?;
        }
        match &mut self.history_copy {
            Some(copy) if !record.event.is_transient() => copy.append(record),
            _ => Ok(()),
        }
    }
}
