//! Runs a container's `setup` in a container of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use futures::{FutureExt, TryStreamExt};

use super::DockerWorker;
use super::launch::{self, Placement};
use crate::auth::Grant;
use crate::clock;
use crate::digest::Digest;
use crate::engine::{Attachment, Container, ImageDetails};
use crate::error::JobError;
use crate::image::{ReadyImage, RunScript, SetupSpec};
use crate::log::{self, Log};
use crate::plan::{self, Action, Job, Setup};
use crate::report::text;
use crate::worker::inside::Inside;
use crate::worker::launch::{Launch, Started};
use crate::worker::prepared::{PreparedContainer, on_its_image};

/// A job's `timeout` is for its tests, which may be far quicker than an install.
const LEAST_TIMEOUT: Duration = Duration::from_secs(3600);

impl DockerWorker {
    /// The key of the container's setup on `base`, and the image that a run would take for it without
    /// running the script. It makes nothing.
    pub async fn look_up_setup(
        &self,
        job: &Job,
        container: &plan::Container,
        base: &ReadyImage,
    ) -> Result<Option<(String, Option<ReadyImage>)>> {
        let Some(setup) = &container.setup else { return Ok(None) };
        let spec = self.setup_spec(job, container, setup, base).await?;
        Ok(Some((spec.key(), self.images.existing_setup(&spec).await?)))
    }

    /// Makes the setups of the job's containers ready, and nothing that comes after them.
    pub async fn make_setups(&self, job: &Job) -> Result<()> {
        let setups = setups_of(job).map(|(container, setup)| self.setup(job, container, setup));
        try_join_all(Vec::from_iter(setups)).await.map(drop)
    }

    /// The container's image `base`, with all that its `setup` wrote if it has one.
    pub(in crate::worker) async fn with_setup(
        &self,
        job: &Job,
        container: &plan::Container,
        base: &Arc<ReadyImage>,
    ) -> Result<Arc<ReadyImage>> {
        match &container.setup {
            Some(setup) => self.setup(job, container, setup).boxed().await,
            None => Ok(Arc::clone(base)),
        }
    }

    async fn setup(&self, job: &Job, container: &plan::Container, setup: &Setup) -> Result<Arc<ReadyImage>> {
        // It has to fill the home in which the job will look.
        let home = container.env.get_key_value("HOME").map(|(name, home)| (name.clone(), home.clone()));
        let planned = plan::Container {
            image: container.image.clone(),
            user: container.user.clone(),
            action: Action::Script(setup.script.clone()),
            env: home.into_iter().chain(setup.env.clone()).collect(),
            checkout: container.checkout,
            workdir: container.workdir.clone(),
            ..Default::default()
        };
        let mut bare = on_its_image(&self.images, &planned, &[]).await?;
        bare.command = with_volume_folders(&bare.base.details, bare.command);
        let (base, owner) = (Arc::clone(&bare.base), bare.account.owner);
        let spec = self.setup_spec(job, container, setup, &base).await?;
        let (name, timeout) = (spec.name.clone(), job.timeout.max(LEAST_TIMEOUT));
        let run: RunScript = Box::new(move |image, log| {
            self.run_script(name, planned, PreparedContainer { image, ..bare }, timeout, log).boxed()
        });
        self.images.setup(&spec, owner, run).await
    }

    async fn setup_spec<'a>(
        &self,
        job: &'a Job,
        container: &'a plan::Container,
        setup: &'a Setup,
        base: &'a ReadyImage,
    ) -> Result<SetupSpec<'a>> {
        let files = match container.checkout {
            true => Some(self.stager().await?.setup_inputs(&setup.inputs).await?),
            false => None,
        };
        let place = (job.recipe.as_str(), service_of(job, container).unwrap_or_default());
        Ok(SetupSpec { name: name_of(job, container), place, container, setup, base, files })
    }

    async fn run_script(
        &self,
        name: String,
        planned: plan::Container,
        prepared: PreparedContainer,
        timeout: Duration,
        mut log: Log,
    ) -> Result<Arc<Container>> {
        let launch = Launch {
            position: 0,
            name: &name,
            planned: &planned,
            prepared: &prepared,
            grant: &Grant::default(),
            random: &BTreeMap::new(),
            direct_hosts: Some(Vec::new()),
            headers: None,
            idle: false,
            is_first_process: false,
            lend_shell: false,
            extra_file: None,
            hidden_variables: &[],
        };
        let network = self.images.build_network().map_or(Attachment::EngineDefault, Attachment::Named);
        let placement =
            Placement { purpose: name.clone(), network, extra_hosts: Vec::new(), has_engine: false };
        let filled = launch::fill(self, &launch, &placement).await?;
        let Started { inside: Inside { container, .. }, mut stdio, .. } =
            launch::start(self, &launch, &placement, filled).await?;
        let to_the_end = async {
            while let Some(chunk) = stdio.output.try_next().await? {
                log.write(&chunk.bytes)?;
                self.context.events.let_reporter_catch_up().await;
            }
            container.wait().await
        };
        let code = clock::timeout(timeout, to_the_end).await.transpose()?;
        log.finish()?;
        let reason = match code {
            None => format!("it did not end within {}", text::duration(timeout.as_secs_f64())),
            // A pipe can lose the status of a process that was killed.
            _ if container.ran_out_of_memory().await? => "it ran out of memory".to_owned(),
            Some(0) => return Ok(container),
            Some(code) => format!("it ended with exit {code}"),
        };
        Err(JobError { reason, tail: log.tail(), log: Some(log::image_log(&name)) }.into())
    }

    /// Says so, once in a run, if a cache at `folder` hides files of the setup `image`.
    pub(super) async fn note_hidden_files(&self, image: &ImageDetails, folder: &str) -> Result<()> {
        let key = Digest::new("hidden 1").add(&image.id).add(folder).finish();
        let remembered = self.context.state.folder("cache/hidden")?.join(&key);
        let note = async {
            let hides = match fs::read_to_string(&remembered).ok().and_then(|it| it.parse().ok()) {
                Some(hides) => hides,
                None => {
                    let files = self.engine.create_scratch(&image.id, Vec::new()).await?;
                    let hides = files.download(folder, holds_a_file).await?.unwrap_or(false);
                    // If this fails, the next run looks again.
                    let _ = fs::write(&remembered, hides.to_string());
                    hides
                }
            };
            if hides {
                let fix = "drop that `cache`, or give it another path";
                self.context.events.notice(format!("a cache hides what `setup` left at {folder}; {fix}"));
            }
            anyhow::Ok(())
        };
        self.checked_cache_paths.get(key, note).await
    }
}

/// A setup runs without the image's volumes, so the engine does not make their folders.
fn with_volume_folders(image: &ImageDetails, command: Vec<String>) -> Vec<String> {
    let volumes = image.config.settings["config"]["Volumes"].as_object().filter(|it| !it.is_empty());
    let Some(volumes) = volumes else { return command };
    let script = format!("mkdir -p -- {} 2>/dev/null; exec \"$@\"", shell_words::join(volumes.keys()));
    ["sh", "-c", &script, "sh"].map(str::to_owned).into_iter().chain(command).collect()
}

fn holds_a_file(archive: &mut dyn Read) -> Result<bool> {
    Ok(tar::Archive::new(archive).entries()?.flatten().any(|entry| !entry.header().entry_type().is_dir()))
}

fn setups_of(job: &Job) -> impl Iterator<Item = (&plan::Container, &Setup)> {
    job.containers().filter_map(|container| Some((container, container.setup.as_ref()?)))
}

fn service_of<'a>(job: &'a Job, container: &plan::Container) -> Option<&'a str> {
    let service = job.services.iter().find(|service| std::ptr::eq(&service.container, container));
    service.map(|service| service.name.as_str())
}

fn name_of(job: &Job, container: &plan::Container) -> String {
    Vec::from_iter(["setup", &job.id].into_iter().chain(service_of(job, container))).join(":")
}
