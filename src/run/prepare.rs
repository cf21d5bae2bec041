//! Gets ready what a job's containers are made from, before the job takes a slot.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::future::try_join_all;

use super::Workshop;
use super::logins::JobLogins;
use super::verdict::errored;
use crate::digest::Digest;
use crate::engine::{Mount, MountSource};
use crate::event::JobResult;
use crate::image::Account;
use crate::plan::{Action, Container, Job};

const CHECKOUT: &str = "/checkout";

pub struct PreparedJob {
    pub job: Arc<Job>,
    /// In the order of [`Job::containers`].
    pub containers: Vec<Prepared>,
    pub login_limits: Vec<(String, usize)>,
}

pub struct Prepared {
    /// `--no-build` took its image, or that of a tool, although it is out of date.
    pub stale: bool,
    /// The id of the base image, or of the stage on top of it.
    pub image: String,
    pub account: Account,
    pub workdir: String,
    pub command: Vec<String>,
    pub tools: Vec<Mount>,
    pub caches: Vec<Mount>,
}

/// The error is the job's result: it was skipped, or cannot be run.
pub async fn prepare(workshop: &Workshop, job: Arc<Job>) -> Result<PreparedJob, Box<JobResult>> {
    // Asked first, so that no image is built for a job that lacks its login.
    let login_limits = JobLogins::grant(workshop, &job).await?.limits();
    let containers = job.containers().enumerate().map(|(position, container)| {
        let args = if position == 0 { job.args.as_slice() } else { &[] };
        prepare_container(workshop, container, args, job.git.is_some())
    });
    let containers = try_join_all(containers).await.map_err(errored)?;
    Ok(PreparedJob { job, containers, login_limits })
}

async fn prepare_container(
    workshop: &Workshop,
    container: &Container,
    args: &[String],
    git: bool,
) -> Result<Prepared> {
    let images = &workshop.images;
    let staged = async {
        let base = images.get(&container.image).await?;
        let account = images.account(&base.details, container.user.as_deref()).await?;
        let image = match container.checkout {
            true => workshop.stager().await?.image_for(&base.details, account.owner, git).await?,
            false => base.details.id.clone(),
        };
        anyhow::Ok((base, account, image))
    };
    let tools = try_join_all(container.tools.iter().map(|(folder, image)| images.lend(image, folder)));
    let ((base, mut account, image), tools) = futures::try_join!(staged, tools)?;

    if let Some(home) =
        container.env.get("HOME").filter(|home| home.starts_with('/') && **home != account.home)
    {
        (account.home, account.needs_home) = (home.clone(), account.owner.uid != 0);
    }
    let start = if container.checkout { CHECKOUT } else { base.details.workdir.as_str() };
    let workdir = absolute(container.workdir.as_deref().unwrap_or(""), start, &account.home);
    let mut caches = Vec::new();
    for (name, path) in &container.cache {
        let key = Digest::new("cache 1")
            .add(&workshop.cache_realm)
            .add(name)
            .add(account.owner.uid.to_le_bytes())
            .finish();
        let volume = format!("ocdock-cache-{key}");
        workshop.engine.create_volume(&volume, workshop.engine.cache_labels("cache")).await?;
        let target = absolute(path, &workdir, &account.home);
        caches.push(Mount { source: MountSource::Volume(volume), target, read_only: false });
    }
    let command = match &container.action {
        Action::Script(script) => script.command(),
        Action::Args(_) => anyhow::bail!("`args` is not implemented yet"),
        Action::Command(words) => words.clone(),
        Action::ImageDefault => base.details.default_command.clone(),
    };
    ensure!(
        !command.is_empty(),
        "the image {} has no command of its own; give `run` or `command`",
        container.image
    );
    let command = [&command, args].concat();
    let lenders = try_join_all(container.tools.values().map(|name| images.get(name))).await?;
    let stale = lenders.iter().chain([&base]).any(|image| image.stale);
    Ok(Prepared { stale, image, account, workdir, command, tools, caches })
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
