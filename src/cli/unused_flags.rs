//! Warnings about the flags that have no effect: the command ignores them, or a later one overrides them.

use std::collections::BTreeSet;
use std::ffi::OsString;

use clap::builder::Resettable;
use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, CommandFactory};

use super::args::{Cli, Command, repro_file};
use crate::subject::tarball;

/// Stands for the arguments after it.
const ARGS: &str = "--";

/// Of the flags that every command accepts, those that have an effect on one.
enum Effective {
    AllBut(&'static str),
    Only(&'static str),
}

fn effective(cli: &Cli) -> Effective {
    use Effective::*;
    match &cli.command {
        None | Some(Command::All | Command::Run { .. } | Command::Rerun) => AllBut(""),
        Some(Command::Bisect(_)) => AllBut("--ref --watch"),
        Some(Command::Repro { job_or_file }) if repro_file(job_or_file).is_some() => {
            // A file stands in for the package that the repro has only the hash of.
            match cli.flags.release.as_deref().is_some_and(tarball::is_file_name) {
                true => AllBut("--pack --packed --ref --watch"),
                false => AllBut("--pack --release --packed --ref --watch"),
            }
        }
        Some(Command::Repro { .. }) => Only("-C --pack --env --out"),
        Some(Command::Plan { .. }) => Only(
            "-C --pack --release --packed --ref --mock --retries --repeat --timeout --shard --env --logins --refresh \
             --trust-ref --json --require --reuse --platform --context --no-build --rebuild --host-port \
             --allow-privileged --",
        ),
        Some(Command::Check) => {
            Only("-C --pack --release --packed --ref --mock --env --logins --trust-ref --json --require")
        }
        Some(Command::Build { .. }) => Only(
            "-C --pack --release --packed --ref --platform --mock --jobs --shard --no-build --rebuild --context --env \
             --trust-ref --json",
        ),
        Some(Command::Shell { .. }) => Only(
            "-C --pack --release --packed --ref --platform --mock --no-build --rebuild --context --env --logins --refresh \
             --trust-ref --copy-back --host-port --allow-privileged --kube --registry --kube-context \
             --kube-namespace --kube-pull-secret --kube-cache --",
        ),
        Some(Command::Doctor) => Only(
            "-C --pack --mock --context --env --logins --refresh --json --kube --registry --kube-context \
             --kube-namespace --kube-pull-secret --kube-cache",
        ),
        Some(Command::List) => Only("-C --pack --release --packed --mock --json"),
        Some(Command::History { .. }) => Only("-C --mock --json"),
        // It refuses the last two.
        Some(Command::Report { .. }) => Only("--out --json --strict --require"),
        Some(Command::Trust { repro: None } | Command::Init { .. }) => Only("-C --pack"),
        Some(Command::Logs(_)) => Only("-C"),
        Some(Command::Clean { .. }) => Only("--context"),
        Some(Command::Trust { .. } | Command::Schema { .. } | Command::Completions { .. } | Command::Man) => {
            Only("")
        }
    }
}

pub fn ignored(cli: &Cli, matches: &ArgMatches) -> Vec<String> {
    let is_typed =
        |flag: &&Arg| matches.value_source(flag.get_id().as_str()) == Some(ValueSource::CommandLine);
    let command = Cli::command();
    let typed = command.get_arguments().filter(|flag| flag.is_global_set()).filter(is_typed).map(spelled);
    let effective = effective(cli);
    let is_ignored = |flag: &String| match effective {
        Effective::AllBut(flags) => flags.split(' ').any(|listed| listed == flag),
        Effective::Only(flags) => !flags.split(' ').any(|listed| listed == flag),
    };
    let name = matches.subcommand_name().unwrap_or_default();
    let warning = |flag: String| match flag.as_str() {
        ARGS => format!("`ocdock {name}` ignores what follows `--`"),
        _ => format!("`ocdock {name}` ignores {flag}"),
    };
    typed.chain((!cli.args.is_empty()).then(|| ARGS.to_owned())).filter(is_ignored).map(warning).collect()
}

pub fn overridden(cli: &Cli, arguments: &[OsString]) -> Vec<String> {
    let takes_one_value = |flag: &Arg| flag.is_global_set() && matches!(flag.get_action(), ArgAction::Set);
    // clap forgets what is overridden, so the line is read again with nothing overriding anything.
    let keeping_all = Cli::command().mut_args(|flag| match takes_one_value(&flag) {
        true => flag.action(ArgAction::Append),
        false => flag.overrides_with(Resettable::Reset),
    });
    let Ok(matches) = keeping_all.try_get_matches_from(arguments) else { return Vec::new() };
    let has_several_values = |flag: &&Arg| {
        matches
            .get_raw(flag.get_id().as_str())
            .is_some_and(|values| values.collect::<BTreeSet<_>>().len() > 1)
    };
    let command = Cli::command();
    let flags =
        command.get_arguments().filter(|flag| takes_one_value(flag)).filter(has_several_values).map(spelled);
    let variables = (cli.flags.env.iter().enumerate())
        .filter(|(at, (name, value))| {
            cli.flags.env[..*at].iter().any(|other| other.0 == *name && other.1 != *value)
        })
        .map(|(_, (name, _))| format!("--env {name}"));
    let mut warnings: Vec<_> = flags
        .chain(variables)
        .map(|flag| format!("{flag} is given more than once; the last one counts"))
        .collect();
    if matches.get_flag("no_build") && matches.get_flag("rebuild") {
        warnings.push("--no-build and --rebuild are both given; the last one counts".to_owned());
    }
    warnings
}

fn spelled(flag: &Arg) -> String {
    flag.get_long()
        .map_or_else(|| format!("-{}", flag.get_short().unwrap_or_default()), |long| format!("--{long}"))
}
