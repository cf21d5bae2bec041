//! The command line as typed.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches, Parser, Subcommand};

use super::flags::Flags;
use super::init::Language;
use crate::pack::SchemaKind;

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
    Shell {
        /// A job's id, or a recipe and its values; by default the pack's own image
        job: Vec<String>,
    },
    /// Show past runs: each job's verdicts, how flaky it is, and where it last passed
    History {
        /// A job's id, a recipe or a glob, to see each of its runs
        job: Option<String>,
    },
    /// Rebuild a run's reports from its events, or merge its shards into --out
    Report {
        #[arg(required = true, value_name = "DIR")]
        folders: Vec<std::path::PathBuf>,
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
    Logs(super::logs::LogsArgs),
    /// Run again the last run's jobs that neither passed nor were skipped
    Rerun,
    /// Write a job's last run to a file for a bug report, or replay such a file
    Repro {
        /// A job's id, a recipe and its values, or a repro file
        #[arg(required = true)]
        job_or_file: Vec<String>,
    },
    /// Find the first commit or release on which a job fails
    Bisect(super::bisect::BisectArgs),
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
        repro: Option<std::path::PathBuf>,
    },
    /// Remove what dead runs left, and your cached stages and images
    Clean {
        /// Remove the recipes' cache volumes too
        #[arg(long)]
        all: bool,
    },
}

impl Cli {
    pub fn from_arguments(mut arguments: Vec<OsString>) -> Result<Self, clap::Error> {
        let for_the_job = match arguments.iter().position(|argument| argument == "--") {
            Some(at) => arguments.split_off(at).split_off(1),
            None => Vec::new(),
        };
        let mut matches = Self::command().try_get_matches_from(&arguments)?;
        // clap would let a list given after the command replace the one before it, so the command goes first.
        if let Some(name) = matches.subcommand_name().map(OsString::from) {
            let is_the_command = |&at: &usize| {
                arguments[at] == name && Self::command().try_get_matches_from(&arguments[..at]).is_ok()
            };
            if let Some(at) = (1..arguments.len()).find(is_the_command).filter(|&at| at > 1) {
                arguments[1..=at].rotate_right(1);
                matches = Self::command().try_get_matches_from(&arguments)?;
            }
        }
        let mut cli = Self::from_arg_matches(&matches)?;
        if cli.command.is_none() && cli.recipe.is_empty() {
            return Err(Self::command().error(
                ErrorKind::MissingSubcommand,
                "name a recipe or a command, such as `ocdock list` or `ocdock all`",
            ));
        }
        let as_text = |argument: OsString| {
            argument
                .into_string()
                .map_err(|_| Self::command().error(ErrorKind::InvalidUtf8, "what follows `--` must be UTF-8"))
        };
        cli.args = for_the_job.into_iter().map(as_text).collect::<Result<_, _>>()?;
        Ok(cli)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Cli {
        Cli::from_arguments(format!("ocdock {line}").split(' ').map(OsString::from).collect()).unwrap()
    }

    #[test]
    fn flags_stand_before_or_after_the_command() {
        let cli = parse("-e A=1 --out run run x -e B --mock -- --mock");
        assert!(matches!(cli.command, Some(Command::Run { jobs }) if jobs == ["x"]));
        assert_eq!(cli.flags.env.iter().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["A", "B"]);
        assert_eq!(
            (cli.flags.out.unwrap().to_str(), cli.flags.mock, cli.args),
            (Some("run"), true, vec!["--mock".to_owned()])
        );
    }

    #[test]
    fn a_value_may_be_named_like_a_command() {
        let cli = parse("--mock test all -j 2");
        assert_eq!(
            (cli.recipe, cli.flags.jobs.unwrap().get()),
            (vec!["test".to_owned(), "all".to_owned()], 2)
        );
    }
}
