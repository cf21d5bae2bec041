//! Runs a repro file's job on the files and the pack that it names.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use super::file::{self, Opened};
use crate::error::UsageError;
use crate::event::Tarball;
use crate::pack::{Pack, PackFiles};
use crate::plan::Selection;
use crate::report::text;
use crate::run::Signals;
use crate::session::{Caller, PackSource, Project, RunOptions, Session};
use crate::subject::{git, tarball};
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
        release_file: None,
        packed: false,
        tarball: repro.subject.tarball.clone(),
        git_ref: repro.subject.commit.clone(),
        platform: typed.platform.clone().or(repro.platform_chosen.then(|| repro.platform.clone())),
        mock: typed.mock || repro.mock,
        trust_ref: typed.trust_ref || trusted,
        ..typed.clone()
    };
    if let Some(commit) =
        options.git_ref.as_ref().filter(|commit| git::resolve_ref(&checkout, commit).is_err())
    {
        let message = format!("the repro is of commit {commit}, which {} does not have", checkout.display());
        bail!(UsageError::new(message).hint("fetch it, or name a clone that has it with -C"));
    }

    if repro.subject.tarball.is_none() && typed.release_file.is_some() {
        (caller.say)("warning: `ocdock repro` ignores --release, as the repro is not of a tarball");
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
    let release_file = match &options.tarball {
        Some(wanted) => Some(find_tarball(&project, wanted, typed.release_file)?),
        None => None,
    };
    let session = Session::new(project, RunOptions { release_file, ..options })?;
    Ok(session.run(Some(history), signals).await?.exit_code)
}

/// A repro file has only the package's hash. The package is `given`, or still in the state folder.
fn find_tarball(project: &Project, wanted: &Tarball, given: Option<PathBuf>) -> Result<PathBuf> {
    let stored = tarball::stored(&project.caller.state, wanted)?;
    let cause = match given {
        Some(file) if project.store_package(&file)?.tarball.sha256 == wanted.sha256 => return Ok(file),
        Some(file) => format!("{} is another", file.display()),
        None if stored.exists() => return Ok(stored),
        None => "this machine does not have it".to_owned(),
    };
    let message =
        format!("the repro is of {} with SHA-256 {}, and {cause}", text::line(&wanted.file), wanted.sha256);
    bail!(
        UsageError::new(message)
            .hint("get that file from whoever made the repro, and name it with --release")
    )
}
