//! The options for running again what went wrong in the last run.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};
use serde::{Deserialize, Serialize};

use super::{PackSource, Past, RunOptions, Session};
use crate::digest::Digest;
use crate::engine::Proxies;
use crate::error::UsageError;
use crate::event::{JobResult, RunInfo, without_repeat};
use crate::exit;
use crate::plan::Selection;
use crate::report::text;
use crate::state::State;

pub(super) const FOLDER: &str = "rerun";
/// Stands on both sides of a variable's name, in place of its value. No argument can hold one.
const REFERENCE: char = '\0';

/// What a run's folder leaves out, as that may be published. It holds no secret that the run knew of.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Remembered {
    run: String,
    options: Option<RunOptions>,
    /// What the first release kept instead of `options`.
    #[serde(skip_serializing)]
    flags: Vec<String>,
    #[serde(skip_serializing)]
    args: Vec<String>,
    args_hold_a_secret: bool,
    /// The jobs that ran only because another needs them.
    needed: BTreeSet<String>,
    /// The repro file that the run replayed.
    replayed: Option<PathBuf>,
}

pub(super) fn remember(session: &Session, run: &RunInfo) -> Result<()> {
    let (caller, mut options) = (&session.project.caller, session.options.clone());
    for text in options.args.iter_mut().chain(options.env.values_mut().flatten()) {
        *text = with_references(session, text);
    }
    for value in options.env.values_mut() {
        value.take_if(|value| caller.secrets.are_in(value));
    }
    let args_hold_a_secret = options.args.iter().any(|arg| caller.secrets.are_in(arg));
    options.args.retain(|_| !args_hold_a_secret);
    // These are about that one call, and not about its jobs.
    let options = RunOptions {
        checkout: None,
        out: None,
        shard: None,
        shell_on_failure: false,
        copy_back: Vec::new(),
        ..options
    };
    let remembered = Remembered {
        run: run.run.clone(),
        options: Some(options),
        args_hold_a_secret,
        needed: session.plan.jobs.iter().filter(|job| !job.selected).map(|job| job.id.clone()).collect(),
        replayed: if let PackSource::Repro(file) = &session.project.source {
            Some(file.clone())
        } else {
            None
        },
        ..Default::default()
    };
    Ok(fs::write(path(&caller.state, run)?, serde_json::to_vec(&remembered)?)?)
}

/// Names the host's variables whose secrets are in `text`, so that a rerun can read them again.
fn with_references(session: &Session, text: &str) -> String {
    let caller = &session.project.caller;
    let is_secret = |(name, value): &(&String, &String)| {
        (session.variables.logins.has_variable(name) || Proxies::is_variable(name))
            && text.contains(*value)
            && caller.secrets.are_in(value)
    };
    let mut secrets: Vec<_> = caller.env.iter().filter(is_secret).collect();
    secrets.sort_by_key(|(_, value)| Reverse(value.len()));
    let replace = |text: String, (name, value): (&String, &String)| {
        text.replace(value, &format!("{REFERENCE}{name}{REFERENCE}"))
    };
    secrets.into_iter().fold(text.to_owned(), replace)
}

fn with_values(text: &str, env: &BTreeMap<String, String>) -> Result<String, UsageError> {
    let value = |name: &str| {
        env.get(name).cloned().ok_or_else(|| {
            UsageError::new(format!("the last run was given the value of {name}, which is not set now"))
                .hint("export it again")
        })
    };
    let parts = text.split(REFERENCE).enumerate();
    parts.map(|(position, part)| if position % 2 == 1 { value(part) } else { Ok(part.to_owned()) }).collect()
}

/// The last run's options with its unsettled jobs selected, or nothing if it has none. `args` replace that
/// run's. `parse` reads the flags that a run of the first release recorded.
pub fn options(
    past: &Past,
    env: &BTreeMap<String, String>,
    args: Vec<String>,
    parse: impl FnOnce(Vec<String>) -> Result<RunOptions>,
) -> Result<Option<RunOptions>> {
    let (last, _) = past.find(None, &[])?;
    let run = &last.info;
    if past.state.is_live(&run.run) {
        let hint = "wait for it, or watch it with `ocdock logs --follow`";
        bail!(UsageError::new(format!("the last run, {}, has not ended", run.run)).hint(hint));
    }
    let ids = unsettled(run, &last.results);
    if ids.is_empty() {
        return Ok(None);
    }

    let stored = fs::read(path(&past.state, run)?).ok().and_then(|json| serde_json::from_slice(&json).ok());
    let public = || Remembered { flags: run.flags.clone(), args: run.args.clone(), ..Default::default() };
    let remembered = stored.filter(|stored: &Remembered| stored.run == run.run).unwrap_or_else(public);
    if let Some(file) = &remembered.replayed {
        let hint = format!("run `{}`", text::command(["ocdock", "repro", &file.to_string_lossy()]));
        bail!(
            UsageError::new("the last run replayed a repro file, which has a pack and changes of its own")
                .hint(hint)
        );
    }
    if remembered.args_hold_a_secret && args.is_empty() {
        let hint = "give them again: ocdock rerun -- ARGS";
        bail!(UsageError::new("the last run's arguments held a secret, so they were not kept").hint(hint));
    }
    let mut earlier = match remembered.options {
        Some(options) => options,
        None => RunOptions { args: remembered.args, ..parse(remembered.flags)? },
    };
    earlier.args.retain(|_| args.is_empty());
    for text in earlier.args.iter_mut().chain(earlier.env.values_mut().flatten()) {
        *text = with_values(text, env)?;
    }
    let is_of_use = |glob: &&String| ids.iter().any(|id| exit::names_job(glob, id));
    let require = run.require.iter().filter(is_of_use).cloned().collect();
    let (needed, selected) = ids.into_iter().partition(|id| remembered.needed.contains(id));
    Ok(Some(RunOptions {
        selection: Selection::Exact { selected, needed },
        args: if args.is_empty() { earlier.args.clone() } else { args },
        strict: run.strict,
        require,
        ..earlier
    }))
}

/// The jobs that failed the run, and those that never ran for want of one of them.
fn unsettled(run: &RunInfo, results: &[JobResult]) -> BTreeSet<String> {
    let mut ids: BTreeSet<_> =
        results.iter().filter(|job| exit::fails_the_run(run, job)).map(|job| &*job.id).collect();
    loop {
        let is_blocked = |job: &&JobResult| job.unmet_need().is_some_and(|need| ids.contains(need));
        let blocked = results.iter().filter(is_blocked).map(|job| &*job.id).filter(|id| !ids.contains(id));
        match blocked.collect::<Vec<_>>() {
            blocked if blocked.is_empty() => break,
            blocked => ids.extend(blocked),
        }
    }
    ids.into_iter().map(|id| without_repeat(id).to_owned()).collect()
}

fn path(state: &State, run: &RunInfo) -> Result<PathBuf> {
    Ok(state.folder(FOLDER)?.join(Digest::of_path("checkout", run.checkout.as_ref())))
}
