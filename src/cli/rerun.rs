//! `ocdock rerun`: the jobs of the last run that neither passed nor skipped, with that run's options.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::args::Cli;
use super::flags::Flags;
use super::past::Past;
use super::project::{PackSource, Project};
use super::{console, run};
use crate::digest::Digest;
use crate::error::UsageError;
use crate::event::{RunInfo, Verdict, without_repeat};
use crate::exit;
use crate::plan::Selection;
use crate::run::Signals;
use crate::state::State;

/// The options that a run's folder leaves out: it may be published, and `-e` or an argument can hold a secret.
#[derive(Serialize, Deserialize)]
struct PrivateOptions {
    run: String,
    flags: Vec<String>,
    args: Vec<String>,
    /// The repro file that the run replayed.
    replayed: Option<PathBuf>,
}

pub fn remember(project: &Project, run: &RunInfo, args: Vec<String>) -> Result<()> {
    let replayed = if let PackSource::Repro(file) = &project.source { Some(file.clone()) } else { None };
    let options = PrivateOptions { run: run.run.clone(), flags: project.flags.for_rerun(), args, replayed };
    Ok(fs::write(options_path(&project.state, run)?, serde_json::to_vec(&options)?)?)
}

pub async fn rerun(flags: &Flags, args: Vec<String>) -> Result<u8> {
    let past = Past::open(flags)?;
    let (last, _) = past.find(None, &[])?;
    let run = &last.info;
    if past.state.is_live(&run.run) {
        bail!(
            UsageError::new(format!("the last run, {}, has not ended", run.run))
                .hint("wait for it, or watch it with `ocdock logs --follow`")
        );
    }
    let unsettled =
        last.results.iter().filter(|job| !job.verdict.is_pass() && job.verdict != Verdict::Skipped);
    let ids: BTreeSet<_> = unsettled.map(|job| without_repeat(&job.id).to_owned()).collect();
    if ids.is_empty() {
        console::say(format!("Nothing to run again: every job of run {} passed or was skipped", run.run));
        return Ok(exit::NOTHING_TESTED);
    }

    let private =
        fs::read(options_path(&past.state, run)?).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let (earlier, earlier_args) = match private.filter(|options: &PrivateOptions| options.run == run.run) {
        Some(PrivateOptions { replayed: Some(file), .. }) => bail!(
            UsageError::new("the last run replayed a repro file, which has a pack and changes of its own")
                .hint(format!("run `ocdock repro {}`", file.display()))
        ),
        Some(options) => (options.flags, options.args),
        None => (run.flags.clone(), run.args.clone()),
    };
    // What is typed now comes later, and so wins.
    let mut arguments: Vec<_> = std::env::args_os().collect();
    arguments.splice(1..1, earlier.into_iter().map(OsString::from));
    let mut flags = Cli::from_arguments(arguments)
        .map_err(|error| UsageError::new(error.to_string().trim_start_matches("error: ")))?
        .flags;
    flags.strict |= run.strict;
    flags
        .require
        .extend(run.require.iter().filter(|glob| ids.iter().any(|id| exit::names_job(glob, id))).cloned());
    let args = if args.is_empty() { earlier_args } else { args };
    let selection = Selection::Patterns(ids.into_iter().collect());
    run::run_and_remember(Project::open(flags)?, selection, args, &mut Signals::listen()?).await
}

fn options_path(state: &State, run: &RunInfo) -> Result<PathBuf> {
    Ok(state.folder("rerun")?.join(Digest::of_path("checkout", run.checkout.as_ref())))
}
