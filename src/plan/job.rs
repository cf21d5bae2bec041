//! A plan's values: everything resolved, nothing left to look up in the pack's YAML.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use regex::bytes::Regex;

use super::{Script, SkipLimit};
use crate::error::UsageError;
use crate::pack::{JobMatcher, quoted};

#[derive(Debug, Clone, Default)]
pub struct Plan {
    /// In an order in which every job follows those it needs.
    pub jobs: Vec<Job>,
    /// The images that the jobs name, and their parents.
    pub images: BTreeMap<String, Image>,
    /// A hash of the job ids before sharding, the same on every machine.
    pub digest: String,
    /// The ids of the jobs of every shard.
    pub unsharded_ids: Vec<String>,
}

impl Plan {
    /// A `--require` that names no job would guard nothing, night after night.
    pub fn check_required(&self, patterns: &[String]) -> Result<(), UsageError> {
        let ids = || self.unsharded_ids.iter().map(String::as_str);
        match patterns.iter().find(|pattern| JobMatcher::new(pattern).positions(ids()).is_empty()) {
            Some(pattern) => {
                let message = format!("--require {} matches none of the selected jobs", quoted(pattern));
                Err(UsageError::new(message).suggest(pattern, ids(), "`ocdock plan` lists them"))
            }
            None => Ok(()),
        }
    }

    /// The jobs that no other needs.
    pub fn goals(&self) -> Vec<&Job> {
        let needed: BTreeSet<_> = self.jobs.iter().flat_map(|job| &job.needs).collect();
        self.jobs.iter().filter(|job| !needed.contains(&job.id)).collect()
    }
}

#[derive(Debug, Clone, Default)]
pub struct Job {
    pub id: String,
    pub recipe: String,
    /// Axis and value, in axis order.
    pub cell: Vec<(String, String)>,
    /// False when it is in the plan only because another job needs it.
    pub selected: bool,
    pub main: Container,
    /// In an order in which every service follows those it needs.
    pub services: Vec<Service>,
    /// Handed to the job as `"$@"`.
    pub args: Vec<String>,
    /// Ids of jobs in the same plan.
    pub needs: Vec<String>,
    pub locks: Vec<String>,
    pub cores: Option<f64>,
    pub timeout: Duration,
    pub retries: u32,
    pub tty: bool,
    pub git: Option<Git>,
    /// The only files of the checkout that its containers get: globs, `!` to leave out, the last match
    /// wins. Empty for all files. The inputs of a [`Setup`] arrive with that setup's layer.
    pub inputs: Vec<String>,
    pub junit: Option<Junit>,
    pub docker: Option<Docker>,
    /// `network: none`: no way out, though services can still be reached.
    pub offline: bool,
    /// Variables that get a fresh random value, the same in all the job's containers.
    pub random: Vec<String>,
    pub artifacts: Vec<String>,
    pub output: OutputRules,
    /// The host variables that the recipe or its images read, set or not.
    pub reads_env: Vec<String>,
}

impl Job {
    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        std::iter::once(&self.main).chain(self.services.iter().map(|service| &service.container))
    }

    /// What it says that it keeps busy, or else its containers' limits.
    pub fn cores_needed(&self) -> f64 {
        self.cores.unwrap_or_else(|| self.containers().filter_map(|container| container.cpus).sum())
    }

    /// The keys in [`Plan::images`] of those that it runs in, takes tools from, or loads into its engine.
    pub fn images(&self) -> BTreeSet<&String> {
        let of_containers = self.containers().flat_map(|it| it.tools.values().chain([&it.image]));
        of_containers.chain(self.docker.iter().flat_map(|docker| &docker.images)).collect()
    }
}

/// What `/checkout/.git` holds.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Git {
    /// One commit of the staged files.
    OneCommit,
    /// The real commits and tags up to `HEAD`.
    History,
}

/// The results that the job's tests write.
#[derive(Debug, Clone, PartialEq)]
pub struct Junit {
    /// Globs, relative to the working directory.
    pub files: Vec<String>,
    pub max_skipped: Option<SkipLimit>,
}

/// An engine of the job's own.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Docker {
    /// Keys of [`Plan::images`], to be loaded into it.
    pub images: Vec<String>,
}

/// A script whose result is kept as a layer under the staged files.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Setup {
    pub script: Script,
    /// The files of the checkout that it sees, written like [`Job::inputs`]. Empty for none.
    pub inputs: Vec<String>,
    pub env: BTreeMap<String, String>,
}

/// What a job and a service have in common.
#[derive(Debug, Clone, Default)]
pub struct Container {
    /// A key of [`Plan::images`].
    pub image: String,
    pub user: Option<String>,
    pub action: Action,
    pub setup: Option<Setup>,
    /// A name can hold dots and dashes, which `sh` cannot export.
    pub env: BTreeMap<String, String>,
    pub auth: AuthRequest,
    pub checkout: bool,
    pub workdir: Option<String>,
    /// Paths in the pack, to appear under `/ocdock`.
    pub files: Vec<String>,
    /// Folder, and the key in [`Plan::images`] of the image that lends it.
    pub tools: BTreeMap<String, String>,
    /// Volume name and path: absolute, `~/…` or relative to the working directory.
    pub cache: BTreeMap<String, String>,
    /// In bytes.
    pub memory: Option<u64>,
    pub cpus: Option<f64>,
    /// The size of `/dev/shm`, in bytes.
    pub shm: Option<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Action {
    Script(Script),
    Command(Vec<String>),
    /// The image's own entrypoint, with these in place of its command.
    Args(Vec<String>),
    /// The image's own entrypoint and command.
    #[default]
    ImageDefault,
}

/// Names of logins or providers.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct AuthRequest {
    /// Each of these is needed.
    pub all: Vec<String>,
    /// One or more of these are needed, if any is listed; `all` stands for every login.
    pub any: Vec<String>,
    /// These go along where they exist.
    pub optional: Vec<String>,
}

impl AuthRequest {
    pub fn is_empty(&self) -> bool {
        self.all.is_empty() && self.any.is_empty() && self.optional.is_empty()
    }
}

#[derive(Debug, Clone)]
pub struct Service {
    pub name: String,
    pub container: Container,
    pub needs: Vec<String>,
    pub ready: Option<Ready>,
}

#[derive(Debug, Clone)]
pub struct Ready {
    pub check: ReadyCheck,
    pub timeout: Duration,
}

#[derive(Debug, Clone)]
pub enum ReadyCheck {
    Tcp(u16),
    /// In a header's value, `$NAME` stands for the service's variable of that name.
    Http {
        url: String,
        headers: BTreeMap<String, String>,
    },
    Log(Regex),
    Run(Script),
    /// The service is meant to end, with this code.
    Exit(u8),
}

/// Regular expressions over the lines of a job's output.
#[derive(Debug, Clone, Default)]
pub struct OutputRules {
    pub proof: Vec<Regex>,
    pub skip: Vec<Regex>,
    pub fail: Vec<Regex>,
    pub note: Vec<Regex>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Image {
    /// Pulled unless the engine has it.
    Reference(String),
    Build(Build),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Build {
    pub context: BuildSource,
    /// Relative to `dockerfile_folder`, or else to the context.
    pub dockerfile: String,
    /// The folder of the pack that holds the Dockerfile, where that is not the context.
    pub dockerfile_folder: Option<String>,
    pub target: Option<String>,
    pub args: BTreeMap<String, String>,
    /// A key of [`Plan::images`]; the Dockerfile gets it as the argument `PARENT`.
    pub parent: Option<String>,
    /// Which files of the context enter the tag: globs, `!` to leave out, the last match wins.
    pub inputs: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum BuildSource {
    /// A folder of the pack, such as `images/live`.
    Pack(String),
    /// A folder of the checkout; `.` is its root.
    Checkout(String),
}
