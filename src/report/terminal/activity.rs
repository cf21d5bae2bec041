//! What is going on right now: builds, the upload and running jobs.

use console::Color;
use indexmap::IndexMap;

use super::lines::{self, LineFormat};
use crate::event::{Event, ImageAction, Record};
use crate::report::model::Run;
use crate::report::text;

const BAR_WIDTH: u64 = 24;

#[derive(Default)]
pub struct Activity {
    images: IndexMap<String, Image>,
    upload: Option<Upload>,
    /// When each running job started.
    jobs: IndexMap<String, f64>,
    failures: usize,
}

struct Image {
    action: ImageAction,
    since: f64,
    latest_line: String,
}

struct Upload {
    since: f64,
    sent: u64,
    total: u64,
}

impl Activity {
    pub fn apply(&mut self, Record { at, event }: &Record) {
        match event {
            Event::ImageStarted { name, action } => {
                self.images
                    .insert(name.clone(), Image { action: *action, since: *at, latest_line: String::new() });
            }
            Event::ImageProgress { name, line } => {
                if let Some(image) = self.images.get_mut(name) {
                    image.latest_line = text::clip(line.trim(), 120);
                }
            }
            Event::ImageReady(image) => _ = self.images.shift_remove(&image.name),
            Event::ImageFailed { name, .. } => _ = self.images.shift_remove(name),
            Event::StageProgress { bytes_sent, bytes_total } => {
                let since = self.upload.as_ref().map_or(*at, |upload| upload.since);
                self.upload = Some(Upload { since, sent: *bytes_sent, total: *bytes_total });
            }
            Event::StageReady(_) => self.upload = None,
            Event::JobStarted { id, .. } => _ = self.jobs.insert(id.clone(), *at),
            Event::JobFinished(result) => {
                self.jobs.shift_remove(&result.id);
                self.failures += usize::from(result.verdict.is_failure());
            }
            _ => {}
        }
    }

    /// The live rows: at most `most`, the run's own bar last.
    pub fn rows(&self, lines: LineFormat, run: &Run, at: f64, most: usize) -> Vec<String> {
        let row = |label, since: f64, text: &str| lines.timed(label, Color::Cyan, Some(at - since), text);
        let images = (self.images.iter()).map(|(name, image)| {
            row(lines::doing(image.action), image.since, &format!("{name}  {}", image.latest_line))
        });
        let upload = self.upload.iter().map(|Upload { since, sent, total }| {
            row(
                "Staging",
                *since,
                &format!("{} {} of {}", bar(*sent, *total), text::bytes(*sent), text::bytes(*total)),
            )
        });
        let jobs = self.jobs.iter().map(|(id, since)| row("", *since, id));
        let mut rows: Vec<_> = images.chain(upload).chain(jobs).take(most - 1).collect();
        if !run.jobs.is_empty() {
            let bar = bar(run.finished_jobs as u64, run.jobs.len() as u64);
            rows.push(row(
                "Running",
                0.0,
                &format!("{bar} {}, {} running", self.progress(run), self.jobs.len()),
            ));
        }
        rows
    }

    /// The same in one line, for a log.
    pub fn heartbeat(&self, lines: LineFormat, run: &Run, at: f64) -> String {
        let images = self.images.iter().map(|(name, image)| match image.latest_line.as_str() {
            "" => format!("image {name}"),
            line => format!("image {name} ({line})"),
        });
        let upload = (self.upload.iter())
            .map(|upload| format!("staging ({} of {})", text::bytes(upload.sent), text::bytes(upload.total)));
        let jobs = self.jobs.iter().map(|(id, since)| format!("{id} ({})", text::duration(at - since)));
        let busy = text::clip(&images.chain(upload).chain(jobs).collect::<Vec<_>>().join(", "), 300);
        let separator = if busy.is_empty() { "" } else { "; now " };
        lines.timed("Running", Color::Cyan, Some(at), &format!("{}{separator}{busy}", self.progress(run)))
    }

    fn progress(&self, run: &Run) -> String {
        let failed = if self.failures > 0 { format!(", {} failed", self.failures) } else { String::new() };
        format!("{} of {} done{failed}", run.finished_jobs, run.jobs.len())
    }
}

fn bar(done: u64, total: u64) -> String {
    let filled = (done.min(total).saturating_mul(BAR_WIDTH) / total.max(1)) as usize;
    format!("[{:<width$}]", "=".repeat(filled), width = BAR_WIDTH as usize)
}
