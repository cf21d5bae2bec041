//! What happens in a run. `events.jsonl` holds these, and every report derives from them.

mod channel;

use serde::{Deserialize, Serialize};

pub use channel::{Backlog, Receiver, Sender, channel};

/// The version of `events.jsonl` and `summary.json`.
pub const FORMAT: u32 = 1;

/// One line of `events.jsonl`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// Seconds since the run started.
    pub at: f64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "kebab-case")]
#[expect(clippy::large_enum_variant, reason = "few events wait at once, and a box would burden every reader")]
pub enum Event {
    RunStarted(Box<RunInfo>),
    Notice {
        message: String,
    },
    ImageStarted {
        name: String,
        action: ImageAction,
    },
    ImageProgress {
        name: String,
        line: String,
    },
    ImageReady(ImageInfo),
    ImageFailed {
        name: String,
        reason: String,
        log: Option<String>,
        tail: Vec<String>,
    },
    StageProgress {
        bytes_sent: u64,
        bytes_total: u64,
    },
    /// One per image and user; a summary adds up their bytes.
    StageReady(StageInfo),
    JobStarted {
        id: String,
        attempt: u32,
    },
    /// One line of a job or one of its services; sent only under `--verbose`.
    JobOutput {
        id: String,
        service: Option<String>,
        line: String,
    },
    JobRetrying {
        id: String,
        attempt: u32,
        of: u32,
        reason: String,
        seconds: f64,
    },
    JobFinished(JobResult),
    Cancelling {
        cause: CancelCause,
    },
    RunFinished {
        exit_code: u8,
    },
}

impl Event {
    /// Shown while it happens, but not worth a line in `events.jsonl`.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::ImageProgress { .. } | Self::StageProgress { .. } | Self::JobOutput { .. })
    }

    /// The parts that came from a user, a job or an engine, and so may hold a secret. Ids and paths are ocdock's.
    pub fn free_text(&mut self) -> Vec<&mut String> {
        match self {
            Self::RunStarted(info) => info.args.iter_mut().collect(),
            Self::Notice { message: text }
            | Self::ImageProgress { line: text, .. }
            | Self::JobOutput { line: text, .. }
            | Self::JobRetrying { reason: text, .. } => vec![text],
            Self::ImageFailed { reason, tail, .. } => tail.iter_mut().chain([reason]).collect(),
            Self::JobFinished(result) => result.free_text(),
            Self::ImageStarted { .. }
            | Self::ImageReady(_)
            | Self::StageProgress { .. }
            | Self::StageReady(_)
            | Self::JobStarted { .. }
            | Self::Cancelling { .. }
            | Self::RunFinished { .. } => Vec::new(),
        }
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunInfo {
    pub format: u32,
    pub run: String,
    /// RFC 3339, UTC, in milliseconds.
    pub started: String,
    /// ocdock's version.
    pub version: String,
    pub engine: String,
    pub platform: String,
    pub checkout: String,
    pub folder: String,
    pub subject: Subject,
    /// A digest of the checkout's files, edits included. Absent if the run did not read them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub staged: Option<String>,
    pub mock: bool,
    pub parallel: usize,
    pub strict: bool,
    pub require: Vec<String>,
    pub shard: Option<Shard>,
    /// The same for every shard of one plan.
    pub plan: String,
    pub jobs: Vec<PlannedJob>,
    /// The flags that repeat this run's conditions, as in `ocdock run ID FLAGS`. No variable's value is kept.
    pub flags: Vec<String>,
    /// What followed `--`.
    pub args: Vec<String>,
    /// The runs of the shards that this one was merged from.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub merged_from: Vec<String>,
}

impl RunInfo {
    pub fn values_of<'a>(&'a self, flag: &'a str) -> impl Iterator<Item = &'a String> {
        self.flags.windows(2).filter(move |pair| pair[0] == flag).map(|pair| &pair[1])
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlannedJob {
    pub id: String,
    pub recipe: String,
    /// Axis and value, in axis order.
    pub cell: Vec<(String, String)>,
}

/// The job of which `id` is one of the runs that `--repeat` makes: `id#2` and so on.
pub fn without_repeat(id: &str) -> &str {
    id.rsplit_once('#').filter(|(_, copy)| copy.parse::<u32>().is_ok()).map_or(id, |(id, _)| id)
}

/// What is under test: a checkout, or a release.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub commit: Option<String>,
    pub dirty: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
    /// Set if that release is not a published one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tarball: Option<Tarball>,
}

impl Subject {
    /// Tells releases apart. Tarballs that state one version can differ, so they go by their content.
    pub fn release_id(&self) -> Option<&str> {
        self.tarball.as_ref().map(|tarball| &tarball.sha256).or(self.release.as_ref()).map(String::as_str)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tarball {
    /// Its name, without the folder.
    pub file: String,
    pub sha256: String,
}

impl Tarball {
    /// Its name in the state folder and in a build's context.
    pub fn stored_name(&self) -> String {
        format!("{}.tgz", self.sha256)
    }
}

/// Shard `index` of `count`, counted from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    pub index: usize,
    pub count: usize,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ImageAction {
    Build,
    Pull,
    /// Another process is building the same image.
    Wait,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ImageInfo {
    pub name: String,
    pub id: String,
    pub built: bool,
    pub pulled: bool,
    pub seconds: f64,
    /// The commit or release that the image was built from, where it says.
    pub built_from: Option<String>,
    /// Taken by `--no-build` although its inputs have changed.
    pub stale: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StageInfo {
    pub files: u64,
    pub bytes_sent: u64,
    pub seconds: f64,
    /// Files changed between the run's start and their upload.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub drifted: bool,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Passed,
    Flaky,
    Failed,
    TimedOut,
    Skipped,
    /// ocdock could not run the job.
    #[default]
    Error,
    Cancelled,
}

impl Verdict {
    pub fn is_pass(self) -> bool {
        matches!(self, Self::Passed | Self::Flaky)
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Self::Failed | Self::TimedOut | Self::Error)
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct JobResult {
    pub id: String,
    pub verdict: Verdict,
    pub reason: Option<String>,
    pub exit_code: Option<i64>,
    pub attempts: u32,
    pub seconds: f64,
    pub logins: Vec<String>,
    /// Like the paths below, relative to the run's folder.
    pub log: Option<String>,
    pub service_logs: Vec<String>,
    pub artifacts: Vec<String>,
    /// Those of them that masking changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub masked_artifacts: Vec<String>,
    /// The lines that matched `output.note`, and ocdock's own remarks on the job.
    pub notes: Vec<String>,
    /// The last lines of whatever went wrong: the job, a service or a build.
    pub tail: Vec<String>,
    /// The job ran in an image that `--no-build` took although it is out of date.
    pub stale_image: bool,
    /// What the job's `junit` files count.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tests: Option<TestCounts>,
    /// The first of the tests that failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failed_tests: Vec<TestFailure>,
    /// The first of the tests that passed only on a retry, of the test or of the job.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flaky_tests: Vec<TestFailure>,
    /// The run in which the job passed, if `--reuse` did not run it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<String>,
}

impl JobResult {
    /// The result of a job that cannot run because `need` has not passed.
    pub fn skipped_for(need: &JobResult) -> Self {
        let fate = if need.verdict == Verdict::Skipped { "was skipped" } else { "did not pass" };
        Self {
            verdict: Verdict::Skipped,
            reason: Some(format!("needs {}, which {fate}", need.id)),
            ..Self::default()
        }
    }

    /// The job that this one was skipped for. Format 1 keeps it only in the reason.
    pub fn unmet_need(&self) -> Option<&str> {
        let reason =
            self.reason.as_ref().filter(|_| self.verdict == Verdict::Skipped && self.attempts == 0)?;
        Some(reason.strip_prefix("needs ")?.rsplit_once(", which ")?.0)
    }

    pub fn free_text(&mut self) -> Vec<&mut String> {
        let tests = self.failed_tests.iter_mut().chain(&mut self.flaky_tests);
        let of_tests =
            tests.flat_map(|test| test.details.iter_mut().chain([&mut test.name, &mut test.message]));
        self.reason.iter_mut().chain(&mut self.notes).chain(&mut self.tail).chain(of_tests).collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestCounts {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct TestFailure {
    pub name: String,
    /// One line.
    pub message: String,
    /// The stack trace or the diff, as lines.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub details: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum CancelCause {
    FailFast,
    Hangup,
    Interrupt,
    Terminate,
    EngineLost,
}

impl CancelCause {
    pub fn is_signal(self) -> bool {
        matches!(self, Self::Hangup | Self::Interrupt | Self::Terminate)
    }

    pub fn describe(self) -> &'static str {
        match self {
            Self::FailFast => "another job failed, and --fail-fast is on",
            Self::Hangup => "the terminal hung up",
            Self::Interrupt => "interrupted",
            Self::Terminate => "terminated",
            Self::EngineLost => "the engine was lost",
        }
    }
}
