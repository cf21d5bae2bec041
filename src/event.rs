//! What happens in a run. `events.jsonl` holds these, and every report derives from them.

use std::collections::HashSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;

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

/// What is under test: a checkout, or a published release.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Subject {
    pub commit: Option<String>,
    pub dirty: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<String>,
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
    /// The first of the tests that passed only when their suite tried them again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub flaky_tests: Vec<TestFailure>,
    /// The run in which the job passed, if `--reuse` did not run it again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reused: Option<String>,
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

/// Where the steps of a run send their events. They never print.
#[derive(Clone)]
pub struct Sender {
    channel: mpsc::UnboundedSender<Event>,
    backlog: Arc<AtomicUsize>,
    noticed: Arc<Mutex<HashSet<String>>>,
}

pub struct Receiver {
    channel: mpsc::UnboundedReceiver<Event>,
    backlog: Arc<AtomicUsize>,
}

pub fn channel() -> (Sender, Receiver) {
    let (sender, receiver) = mpsc::unbounded_channel();
    let backlog = Arc::<AtomicUsize>::default();
    (
        Sender { channel: sender, backlog: backlog.clone(), noticed: Arc::default() },
        Receiver { channel: receiver, backlog },
    )
}

impl Sender {
    pub fn send(&self, event: Event) {
        self.backlog.fetch_add(1, Ordering::Relaxed);
        // The receiver goes only when the run is over.
        let _ = self.channel.send(event);
    }

    /// Says it once in a run, however many jobs have it to say.
    pub fn notice(&self, message: impl Into<String>) {
        let message = message.into();
        if self.noticed.lock().expect("no holder panics").insert(message.clone()) {
            self.send(Event::Notice { message });
        }
    }

    /// Holds back a job that prints faster than the terminal shows it, so that memory stays bounded.
    pub async fn let_reporter_catch_up(&self) {
        while self.backlog.load(Ordering::Relaxed) > 500 && !self.channel.is_closed() {
            tokio::time::sleep(std::time::Duration::from_millis(2)).await;
        }
    }
}

impl Receiver {
    pub async fn next(&mut self) -> Option<Event> {
        self.channel.recv().await.inspect(|_| self.count_one())
    }

    pub fn try_next(&mut self) -> Option<Event> {
        self.channel.try_recv().ok().inspect(|_| self.count_one())
    }

    fn count_one(&self) {
        self.backlog.fetch_sub(1, Ordering::Relaxed);
    }
}
