//! Where the time went: builds, uploads and attempts as bars on one scale.

use super::{JobRow, class};
use crate::event::Verdict;
use crate::report::model::{Run, Span};
use crate::report::text;

/// With more jobs than this, jobs that did not overlap share a row.
const MOST_NAMED_ROWS: usize = 40;

pub struct Timeline {
    seconds: f64,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub label: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub span: Span,
    pub class: &'static str,
    pub symbol: &'static str,
    pub title: String,
    pub anchor: String,
}

impl Timeline {
    pub fn of(run: &Run, jobs: &[JobRow]) -> Self {
        let mut attempts: Vec<_> = (jobs.iter())
            .map(|entry| Row { label: entry.result.id.clone(), bars: attempts(entry, run.seconds) })
            .filter(|row| !row.bars.is_empty())
            .collect();
        attempts.sort_by(|a, b| a.bars[0].span.start.total_cmp(&b.bars[0].span.start));
        let mut rows = preparation(run);
        rows.extend(if attempts.len() > MOST_NAMED_ROWS { packed(attempts) } else { attempts });
        Self { seconds: run.seconds.max(0.001), rows }
    }

    pub fn style(&self, span: &Span) -> String {
        let percent = |seconds: f64| (seconds / self.seconds * 100.0).clamp(0.0, 100.0);
        format!("left:{:.2}%;width:{:.2}%", percent(span.start), percent(span.end) - percent(span.start))
    }

    pub fn ticks(&self) -> [String; 5] {
        [0.0, 0.25, 0.5, 0.75, 1.0].map(|share| text::duration(self.seconds * share))
    }
}

fn preparation(run: &Run) -> Vec<Row> {
    let row = |label: String, span: Span, class, symbol| {
        let title = format!("{label}, {}", text::duration(span.end - span.start));
        Row { label, bars: vec![Bar { span, class, symbol, title, anchor: "versions".into() }] }
    };
    let before = |end: f64, seconds: f64| Span { start: end - seconds, end };
    let images = (run.images.iter().filter(|image| image.info.built || image.info.pulled)).map(|image| {
        let verb = if image.info.built { "build" } else { "pull" };
        row(format!("{verb} {}", image.info.name), before(image.ready_at, image.info.seconds), "prepare", "")
    });
    let broken = (run.broken_images.iter()).map(|image| {
        row(format!("build {}", image.name), image.span, "fail", Verdict::Error.status().symbol())
    });
    let uploads = (run.stages.iter().filter(|stage| stage.info.bytes_sent > 0)).map(|stage| {
        let label = format!("stage {}", text::bytes(stage.info.bytes_sent));
        row(label, before(stage.ready_at, stage.info.seconds), "prepare", "")
    });
    images.chain(broken).chain(uploads).collect()
}

fn attempts(entry: &JobRow, run_end: f64) -> Vec<Bar> {
    let bar = |span: Span, verdict: Verdict| Bar {
        span,
        class: class(verdict),
        symbol: verdict.status().symbol(),
        title: format!(
            "{} {}, {}",
            entry.result.id,
            text::word(verdict),
            text::duration(span.end - span.start)
        ),
        anchor: entry.anchor.clone(),
    };
    let last =
        entry.job.started_at.map(|start| Span { start, end: entry.job.finished_at.unwrap_or(run_end) });
    let retries = entry.job.retries.iter().map(|retry| bar(retry.span, Verdict::Failed));
    retries.chain(last.map(|span| bar(span, entry.result.verdict))).collect()
}

/// `jobs` are in the order in which they started.
fn packed(jobs: Vec<Row>) -> Vec<Row> {
    let mut slots: Vec<Row> = Vec::new();
    for Row { bars, .. } in jobs {
        let is_free =
            |slot: &&mut Row| slot.bars.last().is_some_and(|last| last.span.end <= bars[0].span.start);
        match slots.iter_mut().find(is_free) {
            Some(slot) => slot.bars.extend(bars),
            None => slots.push(Row { label: format!("jobs, slot {}", slots.len() + 1), bars }),
        }
    }
    slots
}
