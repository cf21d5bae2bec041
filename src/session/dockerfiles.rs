//! The Dockerfiles that a pack's recipes would build, for `doctor` to compare with the engine.

use std::fs;

use anyhow::Result;

use super::{Project, RunOptions, Session};
use crate::plan::{BuildSource, Image, Selection};

/// The name of each image and the text of its Dockerfile, less those that cannot be read.
pub fn dockerfiles(mut project: Project, options: &RunOptions) -> Result<Vec<(String, String)>> {
    project.caller.say = |_| {};
    // Planned as a mock run, which reads no login.
    let options = RunOptions { selection: Selection::Everything, mock: true, ..options.clone() };
    let Session { project, plan, .. } = Session::check(project, options)?;
    let texts = plan.images.into_iter().filter_map(|(name, image)| {
        let Image::Build(build) = image else { return None };
        let bytes = match &build.context {
            BuildSource::Checkout(folder) => {
                fs::read(project.checkout.join(folder).join(&build.dockerfile)).ok()?
            }
            BuildSource::Pack(folder) => {
                project.pack.files.under(&format!("{folder}/{}", build.dockerfile)).ok()?.pop()?.bytes
            }
        };
        Some((name, String::from_utf8_lossy(&bytes).into_owned()))
    });
    Ok(texts.collect())
}
