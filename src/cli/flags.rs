//! The flags that every command takes.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use bytesize::ByteSize;
use clap::Args;

use crate::auth::Refresh;
use crate::event::Shard;
use crate::pack::forms::is_variable;
use crate::session::RunOptions;
use crate::subject::tarball;
use crate::worker::copy_back;

const SUBJECT: &str = "What to test";
const RUNNING: &str = "How to run";
const CLUSTER: &str = "Running on Kubernetes";
const LOGINS: &str = "Logins and variables";
const HOST: &str = "Reaching the host";
const RESULTS: &str = "Results";

#[derive(Debug, Clone, Default, Args)]
pub struct Flags {
    /// The checkout [default: the enclosing git work tree, else the current folder]
    #[arg(short = 'C', global = true, value_name = "DIR", help_heading = SUBJECT)]
    pub checkout: Option<PathBuf>,
    /// The pack [default: .ocdock/ in the checkout, else the built-in one]
    #[arg(long, global = true, value_name = "DIR", help_heading = SUBJECT)]
    pub pack: Option<PathBuf>,
    /// Test a published version, a tag such as `latest`, or a FILE.tgz instead of the checkout
    #[arg(long, global = true, value_name = "VERSION", conflicts_with = "git_ref", help_heading = SUBJECT)]
    pub release: Option<String>,
    /// Pack the checkout as it would be published, and test that package
    #[arg(long, global = true, conflicts_with = "release", help_heading = SUBJECT)]
    pub packed: bool,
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
    /// Do not run a job that has passed with the same recipe, images and files
    #[arg(long, global = true, help_heading = RUNNING)]
    pub reuse: bool,
    /// Run again after each change, with --reuse
    #[arg(long, global = true, help_heading = RUNNING)]
    pub watch: bool,
    /// The docker context whose engine to use
    #[arg(long, global = true, value_name = "NAME", help_heading = RUNNING)]
    pub context: Option<String>,

    /// Run the jobs as pods; the engine only builds their images
    #[arg(long, global = true, help_heading = CLUSTER)]
    pub kube: bool,
    /// Where the images are pushed, with the checkout in them
    #[arg(long, global = true, value_name = "HOST/PREFIX", value_parser = registry, help_heading = CLUSTER)]
    pub registry: Option<String>,
    /// The kubeconfig's context [default: the current one]
    #[arg(long, global = true, value_name = "NAME", help_heading = CLUSTER)]
    pub kube_context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(long, global = true, value_name = "NAME", value_parser = object_name, help_heading = CLUSTER)]
    pub kube_namespace: Option<String>,
    /// The Secret with which the nodes pull from the registry
    #[arg(long, global = true, value_name = "NAME", value_parser = object_name, help_heading = CLUSTER)]
    pub kube_pull_secret: Option<String>,
    /// The PersistentVolumeClaim that keeps each `cache`; all nodes must be able to write it
    #[arg(long, global = true, value_name = "CLAIM", value_parser = object_name, help_heading = CLUSTER)]
    pub kube_cache: Option<String>,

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

    /// Write the matching files that the job or shell changed into the checkout
    #[arg(long, global = true, value_name = "GLOB", value_parser = copy_back::parse_glob, help_heading = HOST)]
    pub copy_back: Vec<String>,
    /// Let jobs reach this port of the host's loopback, as host.docker.internal:PORT
    #[arg(long = "host-port", global = true, value_name = "PORT", value_parser = clap::value_parser!(u16).range(1..), help_heading = HOST)]
    pub host_ports: Vec<u16>,
    /// Let jobs with `docker: true` have a privileged engine of their own
    #[arg(long, global = true, help_heading = HOST)]
    pub allow_privileged: bool,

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
    /// `earlier`, with all that was typed in its place.
    pub fn over(&self, earlier: RunOptions) -> RunOptions {
        let typed = self.clone();
        let absolute = |path: PathBuf| std::path::absolute(&path).unwrap_or(path);
        let (release, release_file, packed, git_ref) = match (typed.release, typed.packed, typed.git_ref) {
            (None, false, None) => (earlier.release, earlier.release_file, earlier.packed, earlier.git_ref),
            (Some(file), packed, git_ref) if tarball::is_file_name(&file) => {
                (None, Some(absolute(file.into())), packed, git_ref)
            }
            (release, packed, git_ref) => (release, None, packed, git_ref),
        };
        RunOptions {
            selection: earlier.selection,
            args: earlier.args,
            checkout: typed.checkout.or(earlier.checkout),
            pack: typed.pack.map(absolute).or(earlier.pack),
            release,
            release_file,
            packed,
            tarball: None,
            git_ref,
            platform: typed.platform.or(earlier.platform),
            mock: typed.mock || earlier.mock,
            jobs: typed.jobs.or(earlier.jobs),
            fail_fast: typed.fail_fast || earlier.fail_fast,
            retries: typed.retries.or(earlier.retries),
            repeat: typed.repeat.or(earlier.repeat),
            timeout: typed.timeout.or(earlier.timeout),
            shard: typed.shard.or(earlier.shard),
            no_build: typed.no_build || (earlier.no_build && !typed.rebuild),
            rebuild: typed.rebuild || (earlier.rebuild && !typed.no_build),
            shell_on_failure: typed.shell_on_failure || earlier.shell_on_failure,
            reuse: typed.reuse || earlier.reuse,
            watch: typed.watch || earlier.watch,
            context: typed.context.or(earlier.context),
            kube: typed.kube || earlier.kube,
            kube_context: typed.kube_context.or(earlier.kube_context),
            kube_namespace: typed.kube_namespace.or(earlier.kube_namespace),
            kube_pull_secret: typed.kube_pull_secret.or(earlier.kube_pull_secret),
            kube_cache: typed.kube_cache.or(earlier.kube_cache),
            registry: typed.registry.or(earlier.registry),
            env: earlier.env.into_iter().chain(typed.env).collect(),
            logins: typed.logins.or(earlier.logins),
            refresh: typed.refresh.or(earlier.refresh),
            trust_ref: typed.trust_ref || earlier.trust_ref,
            copy_back: [earlier.copy_back, typed.copy_back].concat(),
            host_ports: [earlier.host_ports, typed.host_ports].concat(),
            allow_privileged: typed.allow_privileged || earlier.allow_privileged,
            out: typed.out.or(earlier.out),
            json: typed.json || earlier.json,
            verbose: typed.verbose || earlier.verbose,
            strict: typed.strict || earlier.strict,
            require: [earlier.require, typed.require].concat(),
            log_limit: typed.log_limit.map(|size| size.0).or(earlier.log_limit),
        }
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

/// Without a host, an engine would push the source to its default registry, which is public.
fn registry(text: &str) -> Result<String, String> {
    let form = r"^(localhost(:\d+)?|[\w-]+((\.[\w-]+)+(:\d+)?|:\d+))(/[a-z0-9][a-z0-9._-]*)*$";
    let prefix = text.trim_end_matches('/');
    match regex::Regex::new(form).expect("a valid pattern").is_match(prefix) {
        true => Ok(prefix.to_owned()),
        false => Err("write HOST/PREFIX in lower case and with no scheme, such as registry.example.com/team"
            .to_owned()),
    }
}

fn object_name(text: &str) -> Result<String, String> {
    let is_allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    match text.starts_with(|c: char| c.is_ascii_alphanumeric()) && text.chars().all(is_allowed) {
        true => Ok(text.to_owned()),
        false => Err("a name in Kubernetes has lower-case letters, digits, dashes and dots".to_owned()),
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
