//! `--packed`: runs the pack's packing job on the checkout, so that its package can be tested as a release.

use std::path::Path;

use anyhow::{Result, bail};

use super::{Project, RunOptions, Session};
use crate::error::{Fixable, UsageError};
use crate::image::Policy;
use crate::plan::Selection;
use crate::run::Signals;
use crate::state::State;
use crate::subject::tarball::{self, Package};

impl Session {
    /// Like [`Self::new`], but under `--packed` it makes the package first. The inner error is that of
    /// the packing job, whose run goes into `history`.
    pub(super) async fn packing_first(
        project: Project,
        options: RunOptions,
        history: Option<State>,
        signals: &mut Signals,
    ) -> Result<Result<Self, Fixable>> {
        // Planned before the packing too, so that a mistyped recipe does not have to wait for it.
        let session = Self::new(project, options)?;
        if !session.options.packed {
            return Ok(Ok(session));
        }
        match session.make_package(history, signals).await? {
            Ok(package) => Self::new(session.project, session.options.testing(package)).map(Ok),
            Err(failure) => Ok(Err(failure)),
        }
    }

    pub async fn open(project: Project, options: RunOptions, signals: &mut Signals) -> Result<Self> {
        let history = Some(project.caller.state.clone());
        Ok(Self::packing_first(project, options, history, signals).await??)
    }

    async fn make_package(
        &self,
        history: Option<State>,
        signals: &mut Signals,
    ) -> Result<Result<Package, Fixable>> {
        let (project, job) = (&self.project, self.project.packing_job()?);
        if self.build_policy() == Policy::NeverBuild {
            let hint = "drop --no-build, or the variable that stands for it";
            bail!(
                UsageError::new("--packed must build the images that pack and hold the package").hint(hint)
            );
        }
        let session = Self::new(project.clone(), packing_options(job, &self.options))?;
        let outcome = session.run(history, signals).await?.unless_cut_short()?;
        let Some(result) = outcome.results.iter().find(|result| result.id == job && result.verdict.is_pass())
        else {
            let message = format!("there is no package to test, as the job {job} did not pass");
            return Ok(Err(Fixable::new(message, format!("its log is in {}", outcome.folder))));
        };
        let files: Vec<_> = result.artifacts.iter().filter(|path| tarball::is_file_name(path)).collect();
        let [file] = files[..] else {
            let message = format!("the job {job} left {} .tgz files among its artifacts", files.len());
            bail!(UsageError::new(message).hint("have its `artifacts` name the one package that it makes"));
        };
        if result.masked_artifacts.contains(file) {
            let message = format!("the package that {job} made held a secret, and masking has damaged it");
            return Ok(Err(Fixable::new(message, "take the secret out of the files that are packed")));
        }
        let package = project.store_package(&Path::new(&outcome.folder).join(file))?;
        let stored = tarball::stored(&project.caller.state, &package.tarball)?;
        project.say(format!("{:>12} {}\n", "Packed", stored.display()));
        Ok(Ok(package))
    }
}

/// It is reused while the checkout stays the same, so that the package and its hash do too.
fn packing_options(job: &str, asked: &RunOptions) -> RunOptions {
    RunOptions {
        selection: Selection::Exact { selected: vec![job.to_owned()], needed: Vec::new() },
        reuse: true,
        packed: false,
        release: None,
        // These are about the jobs that were asked for.
        args: Vec::new(),
        repeat: None,
        timeout: None,
        shard: None,
        require: Vec::new(),
        json: false,
        ..asked.clone()
    }
}
