//! The command line as typed.

use std::path::{Path, PathBuf};

use clap::{Parser, Subcommand};

use super::flags::Flags;
use super::init::Language;
use crate::pack::SchemaKind;
use crate::worker::forward::PortSpec;

const AFTER_HELP: &str = "\
What follows `--` is handed to the job as \"$@\".

Exit codes: 0 passed, 1 failed, 2 bad arguments or pack, 3 no engine, 4 nothing tested, 129/130/143 interrupted.";

/// Runs a matrix of recipes as parallel containers, each with only the logins it names
#[derive(Debug, Parser)]
#[command(name = "ocdock", version, args_override_self = true, after_help = AFTER_HELP)]
#[command(
    override_usage = "ocdock [OPTIONS] <RECIPE> [VALUE]... [-- ARGS]\n       ocdock [OPTIONS] <COMMAND>"
)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Option<Command>,
    /// A recipe to run, then values of its matrix: `ocdock test 3.12`
    #[arg(value_name = "RECIPE")]
    pub recipe: Vec<String>,
    #[command(flatten)]
    pub flags: Flags,
    #[arg(skip)]
    pub args: Vec<String>,
}

#[derive(Debug, Subcommand)]
pub enum Command {
    /// Run every recipe that is not manual
    All,
    /// Run the jobs with these ids or globs
    Run {
        #[arg(required = true, value_name = "ID_OR_GLOB")]
        jobs: Vec<String>,
    },
    /// List the pack's recipes and their jobs
    List,
    /// Show what a run would do, and which logins each job would get
    Plan {
        /// `all` (the default), a recipe and its values, or ids and globs
        selection: Vec<String>,
    },
    /// Check the pack, and start nothing
    Check,
    /// Build or pull the images, and run nothing
    Build {
        /// `all` (the default), a recipe and its values, or ids and globs
        selection: Vec<String>,
    },
    /// Open a shell in a job's container, or run the command after `--` there
    Shell(ShellArgs),
    /// Show past runs: each job's verdicts, how flaky it is, and where it last passed
    History {
        /// A job's id, a recipe or a glob, to see each of its runs
        job: Option<String>,
    },
    /// Rebuild a run's reports from its events, or merge its shards into --out
    Report {
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<PathBuf>,
    },
    /// Write a first pack for this checkout, in .ocdock/
    Init {
        /// By default it is told from the checkout's files
        #[arg(long)]
        language: Option<Language>,
    },
    /// Print the JSON Schema of one kind of file in a pack, for editors
    Schema {
        #[arg(default_value = "recipe")]
        kind: SchemaKind,
    },
    /// Print the log of a job or of one of its services
    Logs(LogsArgs),
    /// Run again the jobs that failed the last run, and those that were skipped for it
    Rerun,
    /// Write a job's last run to a file for a bug report, or replay such a file
    Repro {
        /// A job's id, a recipe and its values, or a repro file
        #[arg(required = true)]
        job_or_file: Vec<String>,
    },
    /// Find the first commit or release on which a job fails
    Bisect(BisectArgs),
    /// Check the engine, the disk and the logins, and say how to fix what is wrong
    Doctor,
    /// Print the script that makes a shell complete commands, recipes and jobs
    Completions {
        #[arg(value_parser = ["bash", "elvish", "fish", "zsh"])]
        shell: String,
    },
    /// Print the man page
    Man,
    /// Let the checkout's own pack, as it is now, have logins and host variables
    Trust {
        /// Trust this repro file instead
        #[arg(value_name = "FILE")]
        repro: Option<PathBuf>,
    },
    /// Remove what dead runs left, and your cached stages and images
    Clean {
        /// Remove the recipes' cache volumes too
        #[arg(long)]
        all: bool,
    },
}

#[derive(Debug, clap::Args)]
pub struct ShellArgs {
    /// A job's id, or a recipe and its values; by default the pack's own image
    pub job: Vec<String>,
    /// Put this port of the job or of a service on the host's loopback; host port 0 takes any that is free
    #[arg(short, long = "port", value_name = "[HOST_PORT:][SERVICE:]PORT")]
    pub ports: Vec<PortSpec>,
    /// Open the shell in this service instead of the job
    #[arg(long, value_name = "NAME")]
    pub service: Option<String>,
}

#[derive(Debug, clap::Args)]
pub struct LogsArgs {
    /// A job's id, or a recipe and its values [default: the last run's failures, or else all its jobs]
    pub job: Vec<String>,
    /// Show this service's log instead of the job's
    #[arg(long, value_name = "NAME")]
    pub service: Option<String>,
    /// An earlier run [default: this checkout's last run that has the job]
    #[arg(long, value_name = "ID")]
    pub run: Option<String>,
    /// Keep printing until the job ends
    #[arg(short, long)]
    pub follow: bool,
}

#[derive(Debug, clap::Args)]
pub struct BisectArgs {
    /// A job's id, or a recipe and its values
    #[arg(required = true)]
    pub job: Vec<String>,
    /// A commit, version or FILE.tgz on which the job passes
    #[arg(long, value_name = "A")]
    pub good: String,
    /// A later one on which it fails
    #[arg(long, value_name = "B")]
    pub bad: String,
    /// Bisect published versions instead of commits
    #[arg(long, num_args = 0, default_missing_value = "latest")]
    pub release: Option<String>,
}

/// The file that `ocdock repro` is to replay, if its words are not a job.
pub fn repro_file(words: &[String]) -> Option<&Path> {
    let [word] = words else { return None };
    (word.ends_with(".json") || (word.contains(['/', '.']) && Path::new(word).is_file()))
        .then(|| Path::new(word))
}
