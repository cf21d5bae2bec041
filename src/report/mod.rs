//! Turns a run's events into the terminal view and the files of its folder.

mod github;
pub mod history;
mod journal;
mod junit;
pub mod ledger;
mod merge;
mod model;
mod page;
mod prune;
pub mod rebuild;
pub mod reuse;
#[cfg(test)]
mod samples;
mod summary;
mod terminal;
pub mod text;
mod trend;

use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::{fs, panic};

use anyhow::{Context, Result};

use crate::event::{Event, Record, RunInfo};
use crate::state::State;
use github::GitHub;
use journal::Journal;
use model::Run;
use prune::Keep;
use terminal::{LogHint, Terminal};
use trend::Trends;
pub use trend::past_durations;

const SUMMARY: &str = "summary.json";
const JUNIT: &str = "junit.xml";
const PAGE: &str = "report.html";

pub struct Options {
    /// The run's folder, which exists.
    pub folder: PathBuf,
    pub state: State,
    pub verbose: bool,
    /// Print `summary.json` on stdout at the end.
    pub json: bool,
}

pub struct Reporter {
    options: Options,
    keep: Keep,
    run: Run,
    /// The run's own, and under `--out` a copy that history finds.
    journals: Vec<Journal>,
    terminal: Terminal,
    github: Option<GitHub>,
    /// History is read while the jobs run, so that it delays nothing.
    trends: Option<JoinHandle<Trends>>,
    first_error: Option<anyhow::Error>,
}

impl Reporter {
    pub fn new(options: Options) -> Result<Self> {
        let keep = Keep::from_env()?;
        let journal = Journal::create(&options.folder)?;
        Ok(Self {
            keep,
            run: Run::default(),
            journals: vec![journal],
            terminal: Terminal::on_stderr(LogHint::Command),
            github: GitHub::from_env(),
            trends: None,
            first_error: None,
            options,
        })
    }

    /// Takes every event, in order and already masked. A failed write waits for `finish`.
    pub fn record(&mut self, record: &Record) {
        match &record.event {
            Event::JobOutput { .. } if !self.options.verbose => return,
            Event::RunStarted(info) => self.join_history(info),
            _ => {}
        }
        if !record.event.is_transient() {
            for journal in &mut self.journals {
                if let Err(error) = journal.append(record) {
                    self.first_error.get_or_insert(error);
                }
            }
        }
        self.run.apply(record);
        self.terminal.show(&self.run, record);
        if let (Some(_), Event::JobFinished(result)) = (&self.github, &record.event) {
            self.terminal.print(&github::log_group(&self.options.folder, result));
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
        let published =
            publish(&self.run, &joined.unwrap_or_default(), &self.options, &mut self.terminal, self.github);
        prune::old_runs(&self.options.state, self.keep);
        self.first_error.map_or(published, Err)
    }

    fn join_history(&mut self, info: &RunInfo) {
        match history::enter(&self.options.state, &info.run, &self.options.folder) {
            Ok(copy) => self.journals.extend(copy),
            Err(error) => _ = self.first_error.get_or_insert(error),
        }
        let (state, info) = (self.options.state.clone(), info.clone());
        self.trends = thread::Builder::new().spawn(move || Trends::before(&state, &info)).ok();
    }
}

/// Makes every report of a run that is over. One that cannot be written stops no other.
fn publish(
    run: &Run,
    trends: &Trends,
    options: &Options,
    terminal: &mut Terminal,
    github: Option<GitHub>,
) -> Result<()> {
    let folder = &options.folder;
    let summary = summary::render(run, trends);
    let mut written = vec![
        write(&folder.join(SUMMARY), &summary),
        write(&folder.join(JUNIT), &junit::render(run)),
        write(&folder.join(PAGE), &page::render(run, trends)),
    ];
    terminal.summarise(run, trends, folder);
    if let Some(github) = github {
        terminal.print(&github::annotations(run, trends));
        written.push(github.add_step_summary(run, trends));
    }
    if options.json {
        written.push(print(&summary));
    }
    written.into_iter().collect()
}

/// Writes data to stdout. A reader that has gone away is no error.
fn print(text: &str) -> Result<()> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(error).context("cannot write to stdout")
        }
        _ => Ok(()),
    }
}

fn write(path: &Path, text: &str) -> Result<()> {
    fs::write(path, text).with_context(|| format!("cannot write {}", path.display()))
}
