//! The flags as resolved.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use clap::ValueEnum;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::auth::Refresh;
use crate::event::{Shard, Tarball};
use crate::plan::Selection;
use crate::subject::tarball::Package;

/// All that the user asked of one run. It is never changed: another run gets a copy with its differences.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunOptions {
    pub selection: Selection,
    /// What followed `--`.
    pub args: Vec<String>,

    pub checkout: Option<PathBuf>,
    /// An absolute path.
    pub pack: Option<PathBuf>,
    pub release: Option<String>,
    /// The absolute path that `--release` named in place of a version.
    pub release_file: Option<PathBuf>,
    pub packed: bool,
    /// What either of those turned out to be. A rerun finds that out anew.
    #[serde(skip)]
    pub tarball: Option<Tarball>,
    pub git_ref: Option<String>,
    pub platform: Option<String>,
    pub mock: bool,

    pub jobs: Option<NonZeroUsize>,
    pub fail_fast: bool,
    pub retries: Option<u32>,
    pub repeat: Option<NonZeroU32>,
    pub timeout: Option<Duration>,
    pub shard: Option<Shard>,
    pub no_build: bool,
    pub rebuild: bool,
    pub shell_on_failure: bool,
    pub reuse: bool,
    pub watch: bool,
    pub context: Option<String>,

    pub kube: bool,
    pub kube_context: Option<String>,
    pub kube_namespace: Option<String>,
    pub kube_pull_secret: Option<String>,
    pub kube_cache: Option<String>,
    pub registry: Option<String>,

    /// A variable without a value takes the host's.
    pub env: IndexMap<String, Option<String>>,
    pub logins: Option<String>,
    pub refresh: Option<Refresh>,
    pub trust_ref: bool,

    pub copy_back: Vec<String>,
    pub host_ports: Vec<u16>,
    pub allow_privileged: bool,

    pub out: Option<PathBuf>,
    pub json: bool,
    pub verbose: bool,
    pub strict: bool,
    pub require: Vec<String>,
    pub log_limit: Option<u64>,
}

impl RunOptions {
    pub(super) fn testing(self, Package { version, tarball }: Package) -> Self {
        Self { release: Some(version), tarball: Some(tarball), ..self }
    }

    pub fn asks_for_a_release(&self) -> bool {
        self.release.is_some() || self.release_file.is_some() || self.packed
    }

    /// The flags that go with `--kube`.
    pub(super) fn cluster_flags(&self) -> [(&'static str, Option<String>); 5] {
        [
            ("--kube-context", self.kube_context.clone()),
            ("--kube-namespace", self.kube_namespace.clone()),
            ("--kube-pull-secret", self.kube_pull_secret.clone()),
            ("--kube-cache", self.kube_cache.clone()),
            ("--registry", self.registry.clone()),
        ]
    }

    /// The options that decide what a job meets, as flags for a report to suggest. Variables keep only their names.
    pub fn conditions(&self) -> Vec<String> {
        let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
        let valued = [
            ("--pack", shown(&self.pack)),
            ("--release", shown(&self.release_file).or(self.release.clone().filter(|_| !self.packed))),
            ("--ref", self.git_ref.clone()),
            ("--platform", self.platform.clone()),
            ("--context", self.context.clone()),
            ("--timeout", self.timeout.map(|limit| humantime::format_duration(limit).to_string())),
            ("--logins", self.logins.clone()),
            (
                "--refresh",
                self.refresh.and_then(|mode| Some(mode.to_possible_value()?.get_name().to_owned())),
            ),
        ];
        let variables = self.env.keys().map(|name| ("-e", Some(name.clone())));
        let ports = self.host_ports.iter().map(|port| ("--host-port", Some(port.to_string())));
        let valued = valued
            .into_iter()
            .chain(self.cluster_flags())
            .chain(ports)
            .chain(variables)
            .filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        let switches = [
            ("--packed", self.packed),
            ("--mock", self.mock),
            ("--kube", self.kube),
            ("--no-build", self.no_build),
            ("--trust-ref", self.trust_ref),
            ("--allow-privileged", self.allow_privileged),
        ];
        valued
            .flatten()
            .chain(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()))
            .collect()
    }
}
