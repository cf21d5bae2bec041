//! Makes the images, stage and volumes of a job's containers ready, before the job takes a slot.

use std::sync::Arc;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::try_join_all;

use super::{DockerJob, DockerWorker};
use crate::digest::Digest;
use crate::engine::{Mount, MountSource};
use crate::image::{Account, ReadyImage};
use crate::plan::{Action, Container, Job};
use crate::stage::StageSpec;
use crate::worker::logins::JobLogins;
use crate::worker::{PreparedJob, Stop};

const CHECKOUT: &str = "/checkout";

pub struct PreparedContainer {
    /// `--no-build` took its image, its setup or the image of a tool, although it is out of date.
    pub stale: bool,
    /// The image that the recipe names.
    pub base: Arc<ReadyImage>,
    /// The id of the base image, or of the setup or stage on top of it.
    pub image: String,
    pub account: Account,
    pub workdir: String,
    pub command: Vec<String>,
    pub caches: Vec<Mount>,
}

pub async fn prepare(worker: &DockerWorker, job: Arc<Job>) -> Result<DockerJob, Stop> {
    // Asked first, so that no image is built for a job that lacks its login.
    let login_limits = JobLogins::grant(&worker.context, &job).await?.limits();
    let containers = job.containers().enumerate().map(|(position, container)| {
        let args = if position == 0 { job.args.as_slice() } else { &[] };
        prepare_container(worker, &job, container, args)
    });
    let resources = try_join_all(containers).await?;
    Ok(PreparedJob { job, login_limits, resources })
}

async fn prepare_container(
    worker: &DockerWorker,
    job: &Job,
    container: &Container,
    args: &[String],
) -> Result<PreparedContainer> {
    let images = &worker.images;
    let tools = try_join_all(container.tools.iter().map(|(folder, image)| images.tools(image, folder)));
    let with_files = async {
        let bare = on_its_image(worker, container, args).await?;
        add_files(worker, job, container, bare).await
    };
    let (mut prepared, _) = futures::try_join!(with_files.boxed(), tools)?;
    let lenders = try_join_all(container.tools.values().map(|name| images.get(name))).await?;
    prepared.stale |= lenders.iter().any(|image| image.stale);
    Ok(prepared)
}

/// With nothing but the files of the image that it names.
pub(super) async fn on_its_image(
    worker: &DockerWorker,
    container: &Container,
    args: &[String],
) -> Result<PreparedContainer> {
    let base = worker.images.get(&container.image).await?;
    let mut account = worker.images.account(&base.details, container.user.as_deref()).await?;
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

/// Adds the setup, the caches and the checkout.
async fn add_files(
    worker: &DockerWorker,
    job: &Job,
    container: &Container,
    mut prepared: PreparedContainer,
) -> Result<PreparedContainer> {
    let below = match &container.setup {
        Some(setup) => worker.setup(job, container, setup).boxed().await?,
        None => Arc::clone(&prepared.base),
    };
    let (account, mut claims) = (&prepared.account, Vec::new());
    for (name, path) in &container.cache {
        let mut volume = cache_volume(&worker.context.trust_domain, name, account.owner.uid);
        // Every container of the job has to get the same one, with or without the checkout.
        if job.containers().any(|container| container.checkout) {
            let claim = worker.stager().await?.claim_cache(&volume).await?;
            volume.clone_from(&claim.volume);
            claims.push(claim);
        }
        let create = worker.engine.create_volume(&volume, worker.engine.cache_labels("cache"));
        worker.cache_volumes.get(volume.clone(), create).await?;
        let target = absolute(path, &prepared.workdir, &account.home);
        if container.setup.is_some() {
            worker.note_hidden_files(&below.details, &target).await?;
        }
        prepared.caches.push(Mount { source: MountSource::Volume(volume), target, read_only: false });
    }
    let spec = StageSpec {
        base: &below.details,
        owner: account.owner,
        git: job.git,
        inputs: (!job.inputs.is_empty()).then_some(&job.inputs),
        setup_inputs: container.setup.as_ref().map(|setup| setup.inputs.as_slice()),
        setup_is_stale: container.setup.is_some() && below.stale,
        caches: &claims,
    };
    prepared.image = match container.checkout {
        true => worker.stager().await?.stage(spec).await?,
        false => below.details.id.clone(),
    };
    prepared.stale |= below.stale;
    Ok(prepared)
}

/// Users have volumes of these names, so the key must not change.
fn cache_volume(trust_domain: &str, name: &str, uid: u32) -> String {
    let key = Digest::new("cache 1").add(trust_domain).add(name).add(uid.to_le_bytes()).finish();
    format!("ocdock-cache-{key}")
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
