//! The files under test, and the commit that they are of.

use std::fs;
use std::sync::Arc;

use anyhow::Result;
use futures::FutureExt;
use futures::future::OptionFuture;
use tokio::task::spawn_blocking;

use super::{PackSource, RunOptions, Session};
use crate::error::JobError;
use crate::event::Subject;
use crate::image::LazySnapshot;
use crate::plan::{BuildSource, Image};
use crate::stage::Snapshot;
use crate::state::LiveRun;
use crate::subject;

impl Session {
    pub(super) fn snapshot(&self, live: &LiveRun) -> LazySnapshot {
        let project = &self.project;
        let (checkout, commit) = (project.checkout.clone(), self.options.git_ref.clone());
        let (state, excludes) = (project.caller.state.clone(), self.excludes());
        let (exported, changes) = (live.folder().join("checkout"), project.changes.clone());
        let is_repro = matches!(project.source, PackSource::Repro(_));
        let scan = move || match commit {
            Some(commit) => {
                fs::create_dir(&exported)?;
                Snapshot::of_commit(&checkout, &commit, &changes, &exported)
            }
            // A repro file without a commit must not read whatever folder it is replayed in.
            None if is_repro => {
                fs::create_dir(&exported)?;
                Snapshot::scan_whole(&exported)
            }
            None => Snapshot::scan(&checkout, &excludes, &state.folder("cache")?),
        };
        let scanned = async move { anyhow::Ok(Arc::new(spawn_blocking(scan).await??)) };
        scanned.map(|result| result.map_err(JobError::of)).boxed().shared()
    }

    /// Starts the scan if the plan needs it, and says what is under test.
    pub(super) fn subject(
        &self,
        snapshot: &LazySnapshot,
    ) -> Result<impl Future<Output = Result<Subject>> + use<>> {
        let scan = self.reads_the_checkout().then(|| snapshot.clone());
        let (checkout, cache) = (self.project.checkout.clone(), self.project.caller.state.folder("cache")?);
        let RunOptions { git_ref: commit, release, tarball, .. } = self.options.clone();
        let named = Subject { commit, dirty: !self.project.changes.is_empty(), release, tarball };
        Ok(async move {
            if named.commit.is_some() || named.release.is_some() {
                scan.map(tokio::spawn);
                return Ok(named);
            }
            // A scan that fails is the jobs' error to report.
            let snapshot = OptionFuture::from(scan).await.and_then(Result::ok);
            let describe = move || match snapshot {
                Some(snapshot) => subject::describe_scanned(&checkout, snapshot.digest(), &cache),
                None => subject::describe(&checkout),
            };
            spawn_blocking(describe).await?
        })
    }

    pub(super) fn reads_the_checkout(&self) -> bool {
        let from_checkout = |image: &Image| matches!(image, Image::Build(build) if matches!(build.context, BuildSource::Checkout(_)));
        self.plan.images.values().any(from_checkout)
            || self.plan.jobs.iter().flat_map(|job| job.containers()).any(|container| container.checkout)
    }

    /// The pack's, and an `--out` inside the checkout, which would otherwise change the stage on every run.
    fn excludes(&self) -> Vec<String> {
        let out =
            self.options.out.as_ref().and_then(|out| out.canonicalize().or(std::path::absolute(out)).ok());
        let inside = out.as_ref().and_then(|out| out.strip_prefix(&self.project.checkout).ok()?.to_str());
        let own = inside.filter(|path| !path.is_empty()).map(|path| format!("/{}/", globset::escape(path)));
        self.project.pack.manifest.excludes.iter().cloned().chain(own).collect()
    }
}
