//! `ocdock repro`: writes a job's last run to a file, or replays such a file.

pub mod file;
mod record;

use std::path::Path;

use anyhow::{Result, bail};

use super::flags::Flags;
use super::project::{PackSource, Project, host_env};
use super::{console, run};
use crate::error::UsageError;
use crate::pack::{Pack, PackFiles};
use crate::plan::Selection;
use crate::report::text;
use crate::run::Signals;
use crate::state::State;
use crate::subject::git;
use crate::{auth, subject};
use file::Opened;

pub async fn repro(flags: Flags, words: &[String], args: Vec<String>) -> Result<u8> {
    match words {
        [word] if word.ends_with(".json") || (word.contains(['/', '.']) && Path::new(word).is_file()) => {
            replay(flags, Path::new(word), args).await
        }
        _ => record::record(flags, words),
    }
}

async fn replay(mut flags: Flags, path: &Path, args: Vec<String>) -> Result<u8> {
    let Opened { repro, pack, changes, whole } = file::open(path)?;
    let (state, path) = (State::of_user()?, path.canonicalize()?);
    let checkout = subject::find_checkout(flags.checkout.as_deref())?;
    let trusted = auth::trust::is_trusted(&state, &path, &[whole]);
    flags.mock |= repro.mock;
    flags.trust_ref |= trusted;
    flags.platform = flags.platform.or(repro.platform_chosen.then(|| repro.platform.clone()));
    (flags.release, flags.git_ref) = (repro.subject.release.clone(), repro.subject.commit.clone());
    if let Some(commit) = flags.git_ref.as_ref().filter(|commit| git::resolve_ref(&checkout, commit).is_err())
    {
        let message = format!("the repro is of commit {commit}, which {} does not have", checkout.display());
        bail!(UsageError::new(message).hint("fetch it, or name a clone that has it with -C"));
    }

    let (on, verdict) = (text::subject(&repro.subject), text::word(repro.verdict));
    console::say(format!(
        "Replaying {} on {on}; on {} with {} it ended as: {verdict}",
        repro.job, repro.platform, repro.engine
    ));
    if !repro.variables.is_empty() {
        console::say(format!(
            "It had these variables, whose values are not in the file: {}",
            repro.variables.join(", ")
        ));
    }
    if !trusted && !flags.mock {
        console::say(format!(
            "It gets no logins until you have read it and run `ocdock trust {}`",
            path.display()
        ));
    }
    let pack = Pack::load(PackFiles::in_memory(pack))?;
    let project = Project {
        flags,
        state,
        checkout,
        pack,
        source: PackSource::Repro(path),
        trusted,
        env: host_env(),
        kept_back: Default::default(),
        changes,
    };
    let args = if args.is_empty() { repro.args } else { args };
    run::run_and_remember(project, Selection::Patterns(vec![repro.job]), args, &mut Signals::listen()?).await
}
