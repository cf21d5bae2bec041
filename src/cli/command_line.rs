//! Reads the command line, in which flags may stand before or after the command.

use std::ffi::OsString;

use clap::error::ErrorKind;
use clap::{CommandFactory, FromArgMatches};

use super::args::Cli;
use super::unused_flags;

/// Also returns a warning for each flag that has no effect.
pub fn parse(mut arguments: Vec<OsString>) -> Result<(Cli, Vec<String>), clap::Error> {
    let for_the_job = match arguments.iter().position(|argument| argument == "--") {
        Some(at) => arguments.split_off(at).split_off(1),
        None => Vec::new(),
    };
    let mut matches = Cli::command().try_get_matches_from(&arguments)?;
    // clap would let a list given after the command replace the one before it, so the command goes first.
    if let Some(name) = matches.subcommand_name().map(OsString::from) {
        let is_the_command = |&at: &usize| {
            arguments[at] == name && Cli::command().try_get_matches_from(&arguments[..at]).is_ok()
        };
        if let Some(at) = (1..arguments.len()).find(is_the_command).filter(|&at| at > 1) {
            arguments[1..=at].rotate_right(1);
            matches = Cli::command().try_get_matches_from(&arguments)?;
        }
    }
    let mut cli = Cli::from_arg_matches(&matches)?;
    if cli.command.is_none() && cli.recipe.is_empty() {
        let message = "name a recipe or a command, such as `ocdock list` or `ocdock all`";
        return Err(Cli::command().error(ErrorKind::MissingSubcommand, message));
    }
    let as_text = |argument: OsString| {
        let not_text = |_| Cli::command().error(ErrorKind::InvalidUtf8, "what follows `--` must be UTF-8");
        argument.into_string().map_err(not_text)
    };
    cli.args = for_the_job.into_iter().map(as_text).collect::<Result<_, _>>()?;
    let warnings =
        [unused_flags::ignored(&cli, &matches), unused_flags::overridden(&cli, &arguments)].concat();
    Ok((cli, warnings))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cli::args::Command;

    fn parse_with_warnings(line: &str) -> (Cli, Vec<String>) {
        super::parse(format!("ocdock {line}").split(' ').map(OsString::from).collect()).unwrap()
    }

    fn parse(line: &str) -> Cli {
        parse_with_warnings(line).0
    }

    #[test]
    fn a_flag_without_effect_gets_a_warning() {
        let warnings = |line| parse_with_warnings(line).1;
        assert_eq!(warnings("all -j 2 --mock --mock -e A=1 -e B=2 -j 2 -- x"), [""; 0]);
        assert_eq!(warnings("bisect job --good a --bad b --release"), [""; 0]);
        assert_eq!(
            warnings("--strict list -C . -- x"),
            ["`ocdock list` ignores --strict", "`ocdock list` ignores what follows `--`"]
        );
        assert_eq!(warnings("repro bug.json --release 1.0.0"), ["`ocdock repro` ignores --release"]);
        assert_eq!(warnings("-j 2 all -j 3"), ["--jobs is given more than once; the last one counts"]);
        assert_eq!(warnings("test -e A=1 -e A=2"), ["--env A is given more than once; the last one counts"]);
        assert_eq!(
            warnings("test --rebuild --no-build"),
            ["--no-build and --rebuild are both given; the last one counts"]
        );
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
