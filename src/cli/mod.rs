//! Arguments in, exit code out.

mod args;
mod bisect;
mod build;
mod clean;
mod console;
mod doctor;
mod flags;
mod history;
mod init;
mod list;
mod logs;
mod manual;
mod narration;
mod past;
mod plan;
mod project;
mod report;
mod repro;
mod rerun;
mod run;
mod safeguards;
mod session;
mod shell;
mod trust;

use std::process::ExitCode;

use anyhow::Result;

use crate::engine::Unreachable;
use crate::error::{JobError, UsageError};
use crate::exit;
use crate::plan::Selection;
use crate::run::Signals;
use args::{Cli, Command};
use project::Project;
use session::Interrupted;

/// Runs the `ocdock` command with this process's arguments.
pub fn main() -> ExitCode {
    manual::answer_completion_request();
    let cli = Cli::from_arguments(std::env::args_os().collect()).unwrap_or_else(|error| error.exit());
    let outcome = tokio::runtime::Runtime::new().map_err(Into::into).and_then(|runtime| {
        let outcome = runtime.block_on(perform(cli));
        // A cancelled scan or upload is not worth waiting for.
        runtime.shutdown_background();
        outcome
    });
    ExitCode::from(outcome.unwrap_or_else(explain))
}

async fn perform(Cli { flags, command, recipe, args }: Cli) -> Result<u8> {
    let run = async |selection| {
        run::run_and_remember(Project::open(flags.clone())?, selection, args.clone(), &mut Signals::listen()?)
            .await
    };
    let Some(command) = command else {
        let (name, values) = recipe.split_first().expect("clap asks for a recipe or a command");
        return run(Selection::Recipe { name: name.clone(), values: values.to_vec() }).await;
    };
    match command {
        Command::All => run(Selection::All).await,
        Command::Run { jobs } => run(Selection::Patterns(jobs)).await,
        Command::List => list::list(&Project::open(flags)?),
        Command::Check => list::check(&Project::open(flags)?),
        Command::Plan { selection } => plan::show(Project::open(flags)?, &selection, args),
        Command::Build { selection } => build::build(Project::open(flags)?, &selection).await,
        Command::Shell { job } => shell::shell(Project::open(flags)?, &job, args).await,
        Command::History { job } => history::history(&flags, job.as_deref()),
        Command::Report { folders } => report::report(&flags, &folders),
        Command::Init { language } => init::init(&flags, language),
        Command::Schema { kind } => init::print_schema(kind),
        Command::Logs(which) => logs::logs(&past::Past::open(&flags)?, &which),
        Command::Rerun => rerun::rerun(&flags, args).await,
        Command::Repro { job_or_file } => repro::repro(flags, &job_or_file, args).await,
        Command::Bisect(range) => bisect::bisect(Project::open(flags)?, &range, args).await,
        Command::Doctor => doctor::doctor(flags).await,
        Command::Completions { shell } => manual::completions(&shell),
        Command::Man => manual::man_page(),
        Command::Trust { repro: Some(file) } => trust::trust_repro(&file),
        Command::Trust { repro: None } => trust::trust(&Project::open(flags)?),
        Command::Clean { all } => clean::clean(&flags, all).await,
    }
}

fn explain(error: anyhow::Error) -> u8 {
    if let Some(Interrupted(cause)) = error.downcast_ref() {
        console::say(cause.describe());
        return exit::for_cause(*cause);
    }
    for line in error.downcast_ref::<JobError>().iter().flat_map(|failure| &failure.tail) {
        console::say(format!("  | {line}"));
    }
    console::say(format!("error: {error:#}"));
    if error.is::<UsageError>() {
        exit::BAD_INPUT
    } else if error.is::<Unreachable>() {
        exit::NO_ENGINE
    } else {
        exit::FAILED
    }
}
