//! What a container is made from, worked out before its job takes a slot.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::logins::JobLogins;
use super::{PreparedJob, RunContext, Stop};
use crate::engine::Owner;
use crate::image::{Account, Images, ReadyImage};
use crate::plan::{Action, Container, Job};
use crate::stage::{CacheClaim, StageSpec};

const CHECKOUT: &str = "/checkout";

/// A job with its containers, in the order of [`Job::containers`].
pub type JobContainers = PreparedJob<Vec<PreparedContainer>>;

pub struct PreparedContainer {
    /// `--no-build` took its image, its setup or the image of a tool, although it is out of date.
    pub stale: bool,
    /// The image that the recipe names.
    pub base: Arc<ReadyImage>,
    /// The base image with all that goes on top of it, as its worker names images.
    pub image: String,
    pub account: Account,
    pub workdir: String,
    pub command: Vec<String>,
    pub caches: Vec<Cache>,
}

pub struct Cache {
    pub volume: String,
    pub target: String,
}

impl PreparedContainer {
    /// `path` is absolute, `~/…` or relative to the working directory.
    pub fn absolute(&self, path: &str) -> String {
        absolute(path, &self.workdir, &self.account.home)
    }
}

/// `one` prepares a container, with its arguments.
pub async fn prepare<'a, F>(
    context: &RunContext,
    job: &'a Arc<Job>,
    one: impl Fn(&'a Container, &'a [String]) -> F,
) -> Result<JobContainers, Stop>
where
    F: Future<Output = Result<PreparedContainer>>,
{
    // Asked first, so that no image is built for a job that lacks its login.
    let login_limits = JobLogins::grant(context, job).await?.limits();
    let mut containers = Vec::new();
    for (position, container) in job.containers().enumerate() {
        containers.push(one(container, if position == 0 { &job.args } else { &[] }));
    }
    Ok(PreparedJob { job: job.clone(), login_limits, resources: try_join_all(containers).await? })
}

/// With nothing but the files of the image that it names.
pub async fn on_its_image(
    images: &Images,
    container: &Container,
    args: &[String],
) -> Result<PreparedContainer> {
    let base = images.get(&container.image).await?;
    let mut account = images.account(&base.details, container.user.as_deref()).await?;
    if let Some(home) =
        container.env.get("HOME").filter(|home| home.starts_with('/') && **home != account.home)
    {
        (account.home, account.needs_home) = (home.clone(), account.owner.uid != 0);
    }
    let start = if container.checkout { CHECKOUT } else { base.details.workdir.as_str() };
    let workdir = absolute(container.workdir.as_deref().unwrap_or(""), start, &account.home);
    let command = match &container.action {
        Action::Script(script) => script.command(),
        Action::Args(words) => [base.details.entrypoint(), words.clone()].concat(),
        Action::Command(words) => words.clone(),
        Action::ImageDefault => base.details.default_command.clone(),
    };
    ensure!(
        !command.is_empty(),
        "the image {} has no command of its own; give `run` or `command`",
        container.image
    );
    let (command, image) = ([&command, args].concat(), base.details.id.clone());
    Ok(PreparedContainer { stale: base.stale, base, image, account, workdir, command, caches: Vec::new() })
}

/// The checkout as the container is to find it on `below`, its image with any setup.
pub fn stage_spec<'a>(
    job: &'a Job,
    container: &'a Container,
    below: &'a ReadyImage,
    owner: Owner,
    caches: &'a [Arc<CacheClaim>],
) -> StageSpec<'a> {
    StageSpec {
        base: &below.details,
        owner,
        git: job.git,
        inputs: (!job.inputs.is_empty()).then_some(&job.inputs),
        setup_inputs: container.setup.as_ref().map(|setup| setup.inputs.as_slice()),
        setup_is_stale: container.setup.is_some() && below.stale,
        caches,
    }
}

fn absolute(path: &str, start: &str, home: &str) -> String {
    let joined = match path.strip_prefix('~') {
        Some(rest) if rest.is_empty() || rest.starts_with('/') => format!("{home}{rest}"),
        _ if path.starts_with('/') => path.to_owned(),
        _ => format!("{start}/{path}"),
    };
    format!("/{}", joined.split('/').filter(|part| !["", "."].contains(part)).collect::<Vec<_>>().join("/"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_start_from_the_root_the_home_or_the_working_directory() {
        let of = |path| absolute(path, "/checkout", "/home/app");
        assert_eq!(
            [of(""), of("./web/"), of("~/.npm"), of("/srv")],
            ["/checkout", "/checkout/web", "/home/app/.npm", "/srv"]
        );
        assert_eq!(absolute("", "", "/root"), "/");
    }
}
