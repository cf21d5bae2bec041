//! Arguments in, exit code out.

mod args;
mod bisect;
mod build;
mod command_line;
mod console;
mod doctor;
mod flags;
mod history;
mod init;
mod list;
mod logs;
mod manual;
mod narration;
mod plan;
mod report;
mod repro;
mod rerun;
mod shell;
mod trust;
mod unused_flags;

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;

use crate::error::{JobError, Unreachable, UsageError};
use crate::plan::Selection;
use crate::run::{Interrupted, Signals};
use crate::session::{self, Past, Project, RunOptions};
use crate::{exit, stderr};
use args::{Cli, Command};

/// After a signal, how long the reader of stderr has to take the last lines.
const READER_GRACE: Duration = Duration::from_secs(1);

/// Runs the `ocdock` command with this process's arguments.
pub fn main() -> ExitCode {
    if let Some(code) = crate::engine::reap_if_asked() {
        return code;
    }
    manual::answer_completion_request();
    let (cli, warnings) = match command_line::parse(std::env::args_os().collect()) {
        Ok(parsed) => parsed,
        Err(error) => return ExitCode::from(print_help_or_usage(&error)),
    };
    warnings.iter().for_each(|warning| console::say(format!("warning: {warning}")));
    if cli.flags.watch {
        crate::allocator::give_memory_back();
    }
    let runtime = tokio::runtime::Runtime::new().expect("the system lets a process start threads");
    let code = runtime.block_on(async {
        let code = perform(cli).await.and_then(|code| console::check_printed().map(|()| code));
        let code = code.unwrap_or_else(explain);
        finish_writing(code).await;
        code
    });
    // A cancelled scan or upload is not worth waiting for.
    runtime.shutdown_background();
    ExitCode::from(code)
}

fn print_help_or_usage(message: &clap::Error) -> u8 {
    match message.print() {
        _ if message.use_stderr() => exit::BAD_INPUT,
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            let code = explain(anyhow::Error::from(error).context("cannot write to stdout"));
            stderr::flush();
            code
        }
        _ => exit::OK,
    }
}

async fn perform(Cli { flags, command, recipe, args }: Cli) -> Result<u8> {
    let options = flags.over(RunOptions { args, ..Default::default() });
    let project = || Project::open(console::caller()?, &options);
    let selecting = |words: &[String]| {
        let project = project()?;
        let options = RunOptions { selection: project.selection(words), ..options.clone() };
        anyhow::Ok((project, options))
    };
    let run = async |selection| {
        session::run(console::caller()?, RunOptions { selection, ..options.clone() }, &mut Signals::listen()?)
            .await
    };
    let Some(command) = command else {
        let (name, values) = recipe.split_first().expect("clap asks for a recipe or a command");
        return run(Selection::Recipe { name: name.clone(), values: values.to_vec() }).await;
    };
    match command {
        Command::All => run(Selection::All).await,
        Command::Run { jobs } => run(Selection::Patterns(jobs)).await,
        Command::List => list::list(&project()?, &options),
        Command::Check => list::check(project()?, options),
        Command::Plan { selection } => plan::show(selecting(&selection)?).await,
        Command::Build { selection } => {
            let (project, options) = selecting(&selection)?;
            build::build((project, RunOptions { copy_back: Vec::new(), ..options })).await
        }
        Command::Shell(asked) if asked.job.is_empty() => {
            shell::shell((project()?, RunOptions { selection: Selection::DefaultImage, ..options }), asked)
                .await
        }
        Command::Shell(asked) => shell::shell(selecting(&asked.job)?, asked).await,
        Command::History { job } => history::history(&flags, job.as_deref()),
        Command::Report { folders } => report::report(&flags, &folders),
        Command::Init { language } => init::init(&flags, language),
        Command::Schema { kind } => init::print_schema(kind),
        Command::Logs(which) => logs::logs(&Past::open(&console::caller()?, &options)?, &which),
        Command::Rerun => rerun::rerun(&flags, options).await,
        Command::Repro { job_or_file } => repro::repro(options, &job_or_file).await,
        Command::Bisect(range) => bisect::bisect(selecting(&range.job)?, &range).await,
        Command::Doctor => doctor::doctor(&options).await,
        Command::Completions { shell } => manual::completions(&shell),
        Command::Man => manual::man_page(),
        Command::Trust { repro: Some(file) } => trust::trust_repro(&file),
        Command::Trust { repro: None } => trust::trust(&project()?),
        Command::Clean { all } => {
            session::clean::clean(&console::caller()?, &options, all).await.map(|()| exit::OK)
        }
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

/// Waits for a slow reader of stderr, such as a pager, unless a signal says to stop.
async fn finish_writing(code: u8) {
    let patience_ends = async {
        if ![exit::HUNG_UP, exit::INTERRUPTED, exit::TERMINATED].contains(&code)
            && let Ok(mut signals) = Signals::listen()
        {
            signals.next().await;
        }
        tokio::time::sleep(READER_GRACE).await;
    };
    tokio::select! {
        _ = tokio::task::spawn_blocking(stderr::flush) => {}
        () = patience_ends => {}
    }
}
