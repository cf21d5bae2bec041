//! Runs a repro file's job on the files and the pack that it names.

use std::path::Path;

use anyhow::{Result, bail};

use super::file::{self, Opened};
use crate::error::UsageError;
use crate::pack::{Pack, PackFiles};
use crate::plan::Selection;
use crate::report::text;
use crate::run::Signals;
use crate::session::{Caller, PackSource, Project, RunOptions, Session};
use crate::subject::git;
use crate::{auth, subject};

pub async fn replay(caller: Caller, typed: RunOptions, path: &Path, signals: &mut Signals) -> Result<u8> {
    let Opened { repro, pack, changes, whole } = file::open(path)?;
    let path = path.canonicalize()?;
    let checkout = subject::find_checkout(typed.checkout.as_deref())?;
    let trusted = auth::trust::is_trusted(&caller.state, &path, &[whole]);
    let options = RunOptions {
        selection: Selection::Patterns(vec![repro.job.clone()]),
        args: if typed.args.is_empty() { repro.args.clone() } else { typed.args.clone() },
        release: repro.subject.release.clone(),
        git_ref: repro.subject.commit.clone(),
        platform: typed.platform.clone().or(repro.platform_chosen.then(|| repro.platform.clone())),
        mock: typed.mock || repro.mock,
        trust_ref: typed.trust_ref || trusted,
        ..typed
    };
    if let Some(commit) =
        options.git_ref.as_ref().filter(|commit| git::resolve_ref(&checkout, commit).is_err())
    {
        let message = format!("the repro is of commit {commit}, which {} does not have", checkout.display());
        bail!(UsageError::new(message).hint("fetch it, or name a clone that has it with -C"));
    }

    let (on, verdict) = (text::subject(&repro.subject), text::word(repro.verdict));
    (caller.say)(&format!(
        "Replaying {} on {on}; on {} with {} it ended as: {verdict}",
        repro.job, repro.platform, repro.engine
    ));
    if !repro.variables.is_empty() {
        (caller.say)(&format!(
            "It had these variables, whose values are not in the file: {}",
            repro.variables.join(", ")
        ));
    }
    if !trusted && !options.mock {
        (caller.say)(&format!(
            "It gets no logins until you have read it and run `{}`",
            text::command(["ocdock", "trust", &path.to_string_lossy()])
        ));
    }
    let pack = Pack::load(PackFiles::in_memory(pack))?;
    let history = caller.state.clone();
    let project = Project { caller, checkout, pack, source: PackSource::Repro(path), trusted, changes };
    Ok(Session::new(project, options)?.run(Some(history), signals).await?.exit_code)
}
