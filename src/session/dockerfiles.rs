//! The Dockerfiles that a pack's recipes would build, for `check` and `doctor`.

use std::fs;
use std::path::Path;

use anyhow::{Result, bail};

use super::{Project, RunOptions, Session};
use crate::error::UsageError;
use crate::pack::quoted;
use crate::plan::{BuildSource, Image, Selection};
use crate::subject::git;

/// The name of each image and the text of its Dockerfile, less those that cannot be read.
pub fn dockerfiles(mut project: Project, options: &RunOptions) -> Result<Vec<(String, String)>> {
    project.caller.say = |_| {};
    // Planned as a mock run, which reads no login.
    let options = RunOptions { selection: Selection::Everything, mock: true, ..options.clone() };
    let Session { project, plan, .. } = Session::check(project, options)?;
    let texts = plan.images.into_iter().filter_map(|(name, image)| {
        let Image::Build(build) = image else { return None };
        let bytes = match (&build.dockerfile_folder, &build.context) {
            (None, BuildSource::Checkout(folder)) => {
                fs::read(project.checkout.join(folder).join(&build.dockerfile)).ok()?
            }
            (Some(folder), _) | (None, BuildSource::Pack(folder)) => {
                project.pack.files.under(&format!("{folder}/{}", build.dockerfile)).ok()?.pop()?.bytes
            }
        };
        Some((name, String::from_utf8_lossy(&bytes).into_owned()))
    });
    Ok(texts.collect())
}

impl Session {
    /// Refuses an image whose Dockerfile or context is not among the files under test. A run leaves that to
    /// the jobs that use the image.
    pub fn check_build_files(&self) -> Result<()> {
        for (name, image) in &self.plan.images {
            let Image::Build(build) = image else { continue };
            let BuildSource::Checkout(context) = &build.context else { continue };
            let (what, path, hint) = match build.dockerfile_folder {
                Some(_) => ("context", context.clone(), "correct `context`"),
                None => (
                    "Dockerfile",
                    format!("{context}/{}", build.dockerfile),
                    "correct `context` or `dockerfile`, or set `dockerfile_in: pack`,",
                ),
            };
            let path = path.trim_start_matches("./");
            if let Some(cause) = self.why_missing(path)? {
                let message = format!("the {what} of the image {}, {}, {cause}", quoted(name), quoted(path));
                bail!(UsageError::new(message).hint(format!("{hint} in images/{name}/image.yaml")));
            }
        }
        Ok(())
    }

    fn why_missing(&self, path: &str) -> Result<Option<String>> {
        let checkout = &self.project.checkout;
        let ask = |args: &[&str]| git::output(git::command(checkout).args(args)).ok();
        if path == "." {
            return Ok(None);
        }
        if let Some(commit) = &self.options.git_ref {
            let object = |path: &Path| format!("{commit}:./{}", path.display());
            let nearest =
                Path::new(path).ancestors().find(|it| ask(&["rev-parse", "--verify", &object(it)]).is_some());
            // What lies behind a link or in a submodule is not in this commit's tree.
            let is_missing = nearest.is_none_or(|it| {
                it != Path::new(path)
                    && ask(&["cat-file", "-t", &object(it)]).is_some_and(|kind| kind == "tree")
            });
            return Ok(is_missing.then(|| format!("is not in the commit {commit:.12}")));
        }
        Ok(if !checkout.join(path).exists() {
            Some("is not in the checkout".into())
        } else {
            let is_ignored =
                git::governs(checkout)? && ask(&["check-ignore", "--quiet", "--", path]).is_some();
            is_ignored.then(|| "is ignored by git".into())
        })
    }
}
