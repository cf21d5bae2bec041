//! The flags that every command takes.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::{Args, ValueEnum};

use crate::auth::Refresh;
use crate::event::Shard;
use crate::pack::forms::is_variable;

const SUBJECT: &str = "What to test";
const RUNNING: &str = "How to run";
const LOGINS: &str = "Logins and variables";
const RESULTS: &str = "Results";

#[derive(Debug, Clone, Default, Args)]
pub struct Flags {
    /// The checkout [default: the enclosing git work tree, else the current folder]
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = SUBJECT)]
    pub checkout: Option<PathBuf>,
    /// The pack [default: .ocdock/ in the checkout, else the built-in one]
    #[arg(long, global = true, value_name = "DIR", help_heading = SUBJECT)]
    pub pack: Option<PathBuf>,
    /// Test a published version, or a tag such as `latest`, instead of the checkout
    #[arg(long, global = true, value_name = "VERSION", conflicts_with = "git_ref", help_heading = SUBJECT)]
    pub release: Option<String>,
    /// Test a commit instead of the files on disk
    #[arg(long = "ref", global = true, value_name = "GIT_REF", help_heading = SUBJECT)]
    pub git_ref: Option<String>,
    /// Test on another architecture, such as linux/arm64, where the engine can
    #[arg(long, global = true, value_parser = platform, help_heading = SUBJECT)]
    pub platform: Option<String>,
    /// Use stand-ins for all logins and providers, on internal networks
    #[arg(long, global = true, help_heading = SUBJECT)]
    pub mock: bool,

    /// How many jobs run at once [default: by the engine's CPUs and memory]
    #[arg(short, long = "jobs", id = "parallel", global = true, value_name = "N", help_heading = RUNNING)]
    pub jobs: Option<NonZeroUsize>,
    /// Cancel the rest at the first failure
    #[arg(long, global = true, help_heading = RUNNING)]
    pub fail_fast: bool,
    /// Retry each failed job up to N times
    #[arg(long, global = true, value_name = "N", help_heading = RUNNING)]
    pub retries: Option<u32>,
    /// Run each job N times, and report how often it fails
    #[arg(long, global = true, value_name = "N", help_heading = RUNNING)]
    pub repeat: Option<NonZeroU32>,
    /// Each job's time limit, such as 90s or 20m
    #[arg(long, global = true, value_name = "D", value_parser = duration, help_heading = RUNNING)]
    pub timeout: Option<Duration>,
    /// Run the Kth of N shares of the jobs
    #[arg(long, global = true, value_name = "K/N", value_parser = shard, help_heading = RUNNING)]
    pub shard: Option<Shard>,
    /// Take the newest image of each name, even if it is out of date
    #[arg(long, global = true, overrides_with = "rebuild", help_heading = RUNNING)]
    pub no_build: bool,
    /// Build the images anew, without the builder's cache
    #[arg(long, global = true, help_heading = RUNNING)]
    pub rebuild: bool,
    /// Open a shell in a failed job's container, with its services still up
    #[arg(long, global = true, help_heading = RUNNING)]
    pub shell_on_failure: bool,
    /// The docker context whose engine to use
    #[arg(long, global = true, value_name = "NAME", help_heading = RUNNING)]
    pub context: Option<String>,

    /// Set a variable in each job; without a value, take the host's
    #[arg(short, long, global = true, value_name = "NAME[=VALUE]", value_parser = variable, help_heading = LOGINS)]
    pub env: Vec<(String, Option<String>)>,
    /// Whose login files may be handed over: all, none, or a comma list
    #[arg(long, global = true, value_name = "LIST", help_heading = LOGINS)]
    pub logins: Option<String>,
    /// What becomes of refresh tokens [default: withhold]
    #[arg(long, global = true, value_name = "MODE", help_heading = LOGINS)]
    pub refresh: Option<Refresh>,
    /// Hand logins to a commit that no local branch contains
    #[arg(long, global = true, help_heading = LOGINS)]
    pub trust_ref: bool,

    /// The run's folder [default: a new one in the state folder]
    #[arg(long, global = true, value_name = "DIR", help_heading = RESULTS)]
    pub out: Option<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true, help_heading = RESULTS)]
    pub json: bool,
    /// Show the jobs' output as it comes
    #[arg(short, long, global = true, help_heading = RESULTS)]
    pub verbose: bool,
    /// Fail the run if any job is skipped
    #[arg(long, global = true, help_heading = RESULTS)]
    pub strict: bool,
    /// Fail the run if one of these jobs is skipped
    #[arg(long, global = true, value_name = "GLOB", help_heading = RESULTS)]
    pub require: Vec<String>,
    /// A longer log keeps this much of its head, and its last MiB [default: 2GiB]
    #[arg(long, global = true, value_name = "SIZE", help_heading = RESULTS)]
    pub log_limit: Option<ByteSize>,
}

impl Flags {
    pub fn sets_variable(&self, name: &str) -> bool {
        self.env.iter().any(|(given, _)| given == name)
    }

    /// The flags that decide what a job meets, as they would be typed. Variables keep only their names.
    pub fn conditions(&self) -> Vec<String> {
        let path =
            |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone()).display().to_string();
        let valued = [
            ("--pack", self.pack.as_ref().map(path)),
            ("--release", self.release.clone()),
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
        let variables = self.env.iter().map(|(name, _)| ("-e", Some(name.clone())));
        let valued =
            valued.into_iter().chain(variables).filter_map(|(flag, value)| Some([flag.to_owned(), value?]));
        let switches =
            [("--mock", self.mock), ("--no-build", self.no_build), ("--trust-ref", self.trust_ref)];
        valued
            .flatten()
            .chain(switches.into_iter().filter(|(_, on)| *on).map(|(flag, _)| flag.to_owned()))
            .collect()
    }

    /// Those, with the variables' values and the flags that say how to run.
    pub fn for_rerun(&self) -> Vec<String> {
        let valued = [
            self.jobs.map(|jobs| format!("--jobs={jobs}")),
            self.retries.map(|retries| format!("--retries={retries}")),
            self.log_limit.map(|limit| format!("--log-limit={}", limit.0)),
            self.fail_fast.then(|| "--fail-fast".to_owned()),
        ];
        let variables = self.env.iter().map(|(name, value)| match value {
            Some(value) => format!("--env={name}={value}"),
            None => format!("--env={name}"),
        });
        let conditions = Self { env: Vec::new(), ..self.clone() }.conditions();
        conditions.into_iter().chain(valued.into_iter().flatten()).chain(variables).collect()
    }
}

fn duration(text: &str) -> Result<Duration, String> {
    let limit = humantime::parse_duration(text).ok().filter(|limit| !limit.is_zero());
    limit.ok_or_else(|| "give a time above zero with its unit, such as 90s or 20m".to_owned())
}

fn shard(text: &str) -> Result<Shard, String> {
    let parsed =
        text.split_once('/').and_then(|(index, count)| Some((index.parse().ok()?, count.parse().ok()?)));
    match parsed {
        Some((index, count)) if (1..=count).contains(&index) && count <= 10_000 => Ok(Shard { index, count }),
        _ => Err("write K/N, with K from 1 to N and N at most 10000, such as 2/3".to_owned()),
    }
}

fn platform(text: &str) -> Result<String, String> {
    let architecture = text.strip_prefix("linux/").unwrap_or(text);
    let is_a_word =
        |part: &str| !part.is_empty() && part.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    match architecture {
        "x86_64" => Ok("linux/amd64".to_owned()),
        "aarch64" => Ok("linux/arm64".to_owned()),
        _ if architecture.split('/').all(is_a_word) => Ok(format!("linux/{architecture}")),
        _ => Err("write it like linux/arm64".to_owned()),
    }
}

fn variable(text: &str) -> Result<(String, Option<String>), String> {
    let (name, value) =
        text.split_once('=').map_or((text, None), |(name, value)| (name, Some(value.to_owned())));
    match is_variable(name) {
        true => Ok((name.to_owned(), value)),
        false => {
            Err("a variable's name has letters, digits and _, and does not start with a digit".to_owned())
        }
    }
}
