//! `ocdock all`, `ocdock RECIPE` and `ocdock run`.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::time::SystemTime;

use anyhow::{Result, bail};

use super::project::Project;
use super::session::{Results, Session, unless_interrupted};
use crate::engine::Facts;
use crate::error::UsageError;
use crate::event::{self, JobResult, PlannedJob, RunInfo};
use crate::exit;
use crate::mask::Masker;
use crate::plan::{self, Request, Selection};
use crate::report::{self, Reporter};
use crate::run::{Dispatcher, Rules, Signals};
use crate::state::State;

/// What a job with no `memory` is assumed to need when the default `-j` is chosen.
const MEMORY_PER_JOB: u64 = 3 << 29;

pub async fn run_and_remember(
    project: Project,
    selection: Selection,
    args: Vec<String>,
    signals: &mut Signals,
) -> Result<u8> {
    let history = project.state.clone();
    Ok(run(project, selection, args, history, signals).await?.0)
}

/// `history` is the state folder that remembers the run.
pub async fn run(
    mut project: Project,
    selection: Selection,
    args: Vec<String>,
    history: State,
    signals: &mut Signals,
) -> Result<(u8, Vec<JobResult>)> {
    let started = humantime::format_rfc3339_millis(SystemTime::now()).to_string();
    if project.flags.shell_on_failure && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        bail!(
            UsageError::new("--shell-on-failure needs a terminal")
                .hint("drop the flag, and use `ocdock shell JOB` later")
        );
    }
    let plan = project.plan(selection.clone(), args.clone())?;
    check_required(&project, selection)?;
    project.flags.out.as_deref().map_or(Ok(()), report::reuse::clear)?;
    let Session { workshop, events, subject } =
        unless_interrupted(signals, Session::open(&project, &plan, Results::Kept)).await?;

    let (flags, facts) = (&project.flags, workshop.engine.facts());
    let planned = |job: &plan::Job| PlannedJob {
        id: job.id.clone(),
        recipe: job.recipe.clone(),
        cell: job.cell.clone(),
    };
    let masker = Masker::new(workshop.vault.secrets_in_variables());
    let info = RunInfo {
        format: event::FORMAT,
        run: workshop.live.id.clone(),
        started,
        version: env!("CARGO_PKG_VERSION").to_owned(),
        engine: facts.product.clone(),
        platform: flags.platform.clone().unwrap_or_else(|| facts.platform.clone()),
        checkout: project.checkout.display().to_string(),
        folder: workshop.folder.display().to_string(),
        subject,
        mock: flags.mock,
        parallel: flags.jobs.map_or_else(|| default_parallelism(facts), |jobs| jobs.get()),
        strict: flags.strict,
        require: flags.require.clone(),
        shard: flags.shard,
        plan: plan.digest.clone(),
        jobs: plan.jobs.iter().map(planned).collect(),
        flags: flags.conditions(),
        args: args.iter().map(|arg| masker.mask_str(arg)).collect(),
        ..Default::default()
    };
    let some_must_wait = plan.jobs.len() > info.parallel;
    let durations =
        if some_must_wait { report::past_durations(&project.state, &info) } else { HashMap::new() };
    let rules = Rules { fail_fast: flags.fail_fast, durations };
    if history.runs() == project.state.runs() {
        super::rerun::remember(&project, &info, args)?;
    }
    let options = report::Options {
        folder: workshop.folder.clone(),
        state: history,
        verbose: flags.verbose,
        json: flags.json,
    };
    Dispatcher::new(workshop, info, rules, Reporter::new(options)?, events).run(plan.jobs, signals).await
}

/// A `--require` that names no job would guard nothing, night after night.
fn check_required(project: &Project, selection: Selection) -> Result<()> {
    if project.flags.require.is_empty() {
        return Ok(());
    }
    let request = Request { shard: None, ..project.request(selection, Vec::new())? };
    let unsharded = plan::plan(&project.pack, &request, &project.host())?;
    let ids = || unsharded.jobs.iter().map(|job| job.id.as_str());
    match project.flags.require.iter().find(|glob| !ids().any(|id| exit::names_job(glob, id))) {
        Some(glob) => {
            bail!(UsageError::new(format!("--require `{glob}` matches none of the selected jobs")).suggest(
                glob,
                ids(),
                "`ocdock plan` lists them"
            ))
        }
        None => Ok(()),
    }
}

/// Jobs wait a lot, so two share a CPU, as far as the memory goes.
fn default_parallelism(engine: &Facts) -> usize {
    (engine.cpus * 2).min((engine.memory / MEMORY_PER_JOB) as usize).max(1)
}
