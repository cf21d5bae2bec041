//! Writes the reports of a run that is over, so that none of them disagrees with the exit code.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::github::{self, GitHub};
use super::journal::Journal;
use super::model::Run;
use super::terminal::TerminalView;
use super::trend::Trends;
use super::{JUNIT, Options, PAGE, SUMMARY, junit, page, summary};
use crate::event::{Event, Record};
use crate::{exit, stdout};

pub struct Publisher<'a> {
    pub run: &'a mut Run,
    pub trends: &'a Trends,
    pub options: &'a Options,
    /// Those that are still being written.
    pub journals: Vec<&'a mut Journal>,
}

impl Publisher<'_> {
    /// `so_far` says whether the run's events could be written. An error, this one or its own, ends the
    /// command with exit 1, so the reports are then written again to say that.
    pub fn publish(
        mut self,
        so_far: Result<()>,
        terminal: &mut TerminalView,
        github: Option<GitHub>,
    ) -> Result<()> {
        let mut outcome = Ok(());
        self.note(&mut outcome, so_far.and_then(|()| self.write_files()));
        if let Some(github) = &github {
            self.note(&mut outcome, github.add_step_summary(self.run, self.trends));
        }
        if self.options.json {
            self.note(&mut outcome, stdout::write(summary::render(self.run, self.trends).as_bytes()));
        }
        terminal.summarise(self.run, self.trends, &self.options.folder);
        if github.is_some() {
            terminal.print(&github::annotations(self.run, self.trends));
        }
        outcome
    }

    /// Keeps the first error in `outcome`, and makes it the run's end.
    fn note(&mut self, outcome: &mut Result<()>, step: Result<()>) {
        let (Ok(()), Err(error)) = (&*outcome, step) else { return };
        let events =
            [Event::Notice { message: format!("{error:#}") }, Event::RunFinished { exit_code: exit::FAILED }];
        for event in events {
            let record = Record { at: self.run.seconds, event };
            self.run.apply(&record);
            // The disk may be full, and the first error is the one to report.
            self.journals.iter_mut().for_each(|journal| _ = journal.append(&record));
        }
        let _ = self.write_files();
        *outcome = Err(error);
    }

    /// One that cannot be written stops no other.
    fn write_files(&self) -> Result<()> {
        let (run, trends, folder) = (&*self.run, self.trends, &self.options.folder);
        let written = [
            write(&folder.join(SUMMARY), &summary::render(run, trends)),
            write(&folder.join(JUNIT), &junit::render(run)),
            write(&folder.join(PAGE), &page::render(run, trends)),
        ];
        written.into_iter().collect()
    }
}

/// Leaves no file rather than an old or a partial one.
fn write(path: &Path, text: &str) -> Result<()> {
    (fs::write(path, text).inspect_err(|_| _ = fs::remove_file(path)))
        .with_context(|| format!("cannot write {}", path.display()))
}
