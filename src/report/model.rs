//! A run as its events tell it. Every report is made from this.

use indexmap::IndexMap;

use super::status::Status;
use super::text;
use crate::event::{
    CancelCause, Event, ImageInfo, JobResult, PlannedJob, Record, RunInfo, StageInfo, Verdict, without_repeat,
};
use crate::exit;

#[derive(Debug, Default)]
pub struct Run {
    pub info: RunInfo,
    /// By id, in the plan's order.
    pub jobs: IndexMap<String, Job>,
    pub images: Vec<Timed<ImageInfo>>,
    pub stages: Vec<Timed<StageInfo>>,
    pub broken_images: Vec<BrokenImage>,
    pub notices: Vec<String>,
    pub cancelled: Option<CancelCause>,
    /// Absent while the run lasts, and for good if it was killed.
    pub recorded_exit_code: Option<u8>,
    pub seconds: f64,
    pub finished_jobs: usize,
    image_starts: IndexMap<String, f64>,
}

#[derive(Debug)]
pub struct Timed<T> {
    pub ready_at: f64,
    pub info: T,
}

#[derive(Debug)]
pub struct BrokenImage {
    pub name: String,
    pub span: Span,
    pub tail: Vec<String>,
}

/// In seconds since the run started.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Span {
    pub start: f64,
    pub end: f64,
}

#[derive(Debug)]
pub struct Job {
    pub plan: PlannedJob,
    pub retries: Vec<Retry>,
    /// When the latest attempt began.
    pub started_at: Option<f64>,
    pub finished_at: Option<f64>,
    /// Until the job finishes, what is true of it if the run is killed.
    pub result: JobResult,
}

/// An attempt that failed and was followed by another.
#[derive(Debug)]
pub struct Retry {
    pub span: Span,
    pub reason: String,
}

impl Run {
    pub fn of(records: &[Record]) -> Self {
        let mut run = Self::default();
        records.iter().for_each(|record| run.apply(record));
        run
    }

    pub fn apply(&mut self, Record { at, event }: &Record) {
        let at = *at;
        self.seconds = self.seconds.max(at);
        match event {
            Event::RunStarted(info) => {
                self.info = (**info).clone();
                self.jobs = info.jobs.iter().map(|plan| (plan.id.clone(), Job::new(plan.clone()))).collect();
            }
            Event::Notice { message } => self.notices.push(message.clone()),
            Event::ImageStarted { name, .. } => _ = self.image_starts.entry(name.clone()).or_insert(at),
            Event::ImageReady(info) => self.images.push(Timed { ready_at: at, info: info.clone() }),
            Event::ImageFailed { name, tail, .. } => {
                let start = self.image_starts.get(name).copied().unwrap_or(at);
                let span = Span { start, end: at };
                self.broken_images.push(BrokenImage { name: name.clone(), span, tail: tail.clone() });
            }
            Event::StageReady(info) => {
                self.info.subject.dirty |= info.drifted;
                self.stages.push(Timed { ready_at: at, info: info.clone() });
            }
            Event::JobStarted { id, attempt } => {
                let job = self.job(id);
                job.started_at = Some(at);
                job.result.attempts = *attempt;
                job.result.reason = Some("the run was killed while this job ran".into());
            }
            Event::JobRetrying { id, reason, seconds, .. } => {
                let job = self.job(id);
                let span = Span { start: job.started_at.take().unwrap_or(at - seconds), end: at };
                job.retries.push(Retry { span, reason: reason.clone() });
            }
            Event::JobFinished(result) => {
                let job = self.job(&result.id);
                job.result = result.clone();
                if job.finished_at.replace(at).is_none() {
                    self.finished_jobs += 1;
                }
            }
            Event::Cancelling { cause } => self.cancelled = Some(*cause),
            Event::RunFinished { exit_code } => self.recorded_exit_code = Some(*exit_code),
            Event::ImageProgress { .. } | Event::StageProgress { .. } | Event::JobOutput { .. } => {}
        }
    }

    fn job(&mut self, id: &str) -> &mut Job {
        let unplanned = || Job::new(PlannedJob { id: id.into(), recipe: id.into(), cell: Vec::new() });
        self.jobs.entry(id.into()).or_insert_with(unplanned)
    }

    pub fn results(&self) -> impl Iterator<Item = &JobResult> {
        self.jobs.values().map(|job| &job.result)
    }

    pub fn exit_code(&self) -> u8 {
        let earned =
            || exit::for_run(&self.info, &self.results().cloned().collect::<Vec<_>>(), self.cancelled);
        self.recorded_exit_code.unwrap_or_else(earned)
    }

    /// Whether the job itself is at fault for a red run, as a cancelled one is not.
    pub fn blames(&self, result: &JobResult) -> bool {
        result.verdict != Verdict::Cancelled && exit::fails_the_run(&self.info, result)
    }

    pub fn counts(&self) -> Vec<(Status, usize)> {
        text::counts(self.results())
    }

    pub fn tally(&self) -> String {
        text::tally(self.results())
    }

    /// Why the run is not green, where the verdicts alone do not say.
    pub fn caveat(&self) -> Option<String> {
        match (self.cancelled, self.recorded_exit_code) {
            (Some(cause), _) => Some(format!("stopped early: {}", cause.describe())),
            (None, None) => Some("the run was killed; these are its results so far".into()),
            (None, Some(exit::NOTHING_TESTED)) => Some("nothing was tested: every job was skipped".into()),
            _ => None,
        }
    }

    /// The results of each job that `--repeat` ran more than once.
    pub fn repeats(&self) -> IndexMap<&str, Vec<&JobResult>> {
        let mut repeats = IndexMap::<_, Vec<_>>::new();
        self.results().for_each(|result| repeats.entry(without_repeat(&result.id)).or_default().push(result));
        repeats.retain(|_, results| results.len() > 1);
        repeats
    }

    /// All uploads as one.
    pub fn stage(&self) -> StageInfo {
        self.stages.iter().fold(StageInfo::default(), |sum, Timed { info, .. }| StageInfo {
            files: sum.files.max(info.files),
            bytes_sent: sum.bytes_sent.saturating_add(info.bytes_sent),
            seconds: sum.seconds + info.seconds,
            drifted: sum.drifted || info.drifted,
        })
    }

    /// The command line that runs one job again under this run's conditions.
    pub fn command_for(&self, id: &str) -> String {
        let mut words = vec!["ocdock", "run", without_repeat(id)];
        words.extend(self.info.flags.iter().map(String::as_str));
        if !self.info.args.is_empty() {
            words.push("--");
            words.extend(self.info.args.iter().map(String::as_str));
        }
        text::command(words)
    }
}

impl Job {
    fn new(plan: PlannedJob) -> Self {
        let result = JobResult {
            id: plan.id.clone(),
            verdict: Verdict::Cancelled,
            reason: Some("the run was killed before this job started".into()),
            ..Default::default()
        };
        Self { plan, retries: Vec::new(), started_at: None, finished_at: None, result }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::report::samples;

    #[test]
    fn a_run_cut_short_anywhere_is_never_green_with_a_job_missing() {
        let records = samples::green();
        for cut in 1..=records.len() {
            let run = Run::of(&records[..cut]);
            let complete = run.finished_jobs == run.jobs.len();
            assert_eq!(run.exit_code(), if complete { exit::OK } else { exit::FAILED }, "cut at {cut}");
            assert_eq!(run.caveat().is_some(), cut < records.len());
        }
    }

    #[test]
    fn the_command_for_a_job_keeps_each_word_whole() {
        let info =
            RunInfo { flags: vec!["--mock".into()], args: vec!["a b; c".into()], ..Default::default() };
        let run = Run { info, ..Default::default() };
        assert_eq!(run.command_for("unit:$x#2"), "ocdock run 'unit:$x' --mock -- 'a b; c'");
    }

    #[test]
    fn a_stage_that_drifted_is_not_the_clean_commit() {
        let event = Event::StageReady(StageInfo { drifted: true, ..Default::default() });
        assert!(Run::of(&[Record { at: 0.0, event }]).info.subject.dirty);
    }
}
