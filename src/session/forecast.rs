//! What a run with `--reuse` would build, reuse and run. It asks the engine, and makes nothing.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;
use serde::Serialize;

use super::Session;
use crate::plan::{Image, Job};
use crate::reuse::{Conditions, Part, Pass, Passes, SavedFile, file_sets};
use crate::worker::Inspect;
use crate::worker::docker::DockerWorker;

#[derive(Default, Serialize)]
pub struct Forecast {
    /// The run whose pass would be taken.
    pub reused: Option<String>,
    /// Why not.
    pub reason: Option<String>,
    pub builds: Vec<String>,
    pub pulls: Vec<String>,
    /// `job`, or the names of services, whose `setup` would run.
    pub setups: Vec<String>,
    /// What differs from the job's last pass.
    pub changed: Vec<String>,
    pub changed_files: Vec<String>,
}

struct Forecaster<'a> {
    session: &'a Session,
    conditions: Conditions<DockerWorker>,
    passes: Passes,
    /// What each job would hand over, as far as that is known without running it.
    artifacts: BTreeMap<&'a str, Vec<SavedFile>>,
}

impl Session {
    /// One for each job of the plan.
    pub async fn forecast(&self) -> Result<Vec<Forecast>> {
        let (worker, _) = self.start().await?;
        let passes = Passes::open(&worker.context().state, &worker.context().trust_domain)?;
        let conditions = Conditions::new(worker, self.reach());
        let mut forecaster = Forecaster { session: self, conditions, passes, artifacts: BTreeMap::new() };
        let mut forecasts = Vec::new();
        for job in &self.plan.jobs {
            forecasts.push(forecaster.next(job).await?);
        }
        Ok(forecasts)
    }
}

impl<'a> Forecaster<'a> {
    async fn next(&mut self, job: &'a Job) -> Result<Forecast> {
        let mut forecast = Forecast::default();
        if job.artifacts.is_empty() {
            self.artifacts.insert(&job.id, Vec::new());
        }
        // The plan says elsewhere why it will not run.
        let Ok(has_real_login) = self.conditions.has_real_login(job).await else { return Ok(forecast) };
        self.add_missing_images(job, &mut forecast).await?;
        let key = self.conditions.key_as_things_are(job).await?;
        let reason = match key {
            _ if has_real_login => "it has a real login".to_owned(),
            _ if !self.session.may_reuse() => "--rebuild, --repeat and --copy-back reuse nothing".to_owned(),
            None if forecast.builds.is_empty() && forecast.pulls.is_empty() => {
                "its image is stale".to_owned()
            }
            None => "it needs a new image".to_owned(),
            Some(key) => match (self.passes.find(&job.id, &key), self.passes.latest(&job.id)) {
                (Some(pass), _) => match self.doubt_about_needs(job, &pass) {
                    Some(doubt) => doubt,
                    None => {
                        self.artifacts.insert(&job.id, pass.artifacts);
                        return Ok(Forecast { reused: Some(pass.run), ..forecast });
                    }
                },
                (None, Some(last)) => {
                    let changes = key.changes_since(&last.key);
                    if changes.contains(&Part::Files) {
                        forecast.changed_files = self.changed_files(job, &last).await?;
                    }
                    forecast.changed = changes.iter().map(Part::to_string).collect();
                    format!("it differs from its pass in run {}", last.run)
                }
                (None, None) => "no pass of it is kept".to_owned(),
            },
        };
        Ok(Forecast { reason: Some(reason), setups: self.missing_setups(job).await?, ..forecast })
    }

    async fn missing_setups(&self, job: &Job) -> Result<Vec<String>> {
        let (worker, mut missing) = (&self.conditions.worker, Vec::new());
        let names = ["job"].into_iter().chain(job.services.iter().map(|service| service.name.as_str()));
        for (name, container) in names.zip(job.containers()).filter(|(_, it)| it.setup.is_some()) {
            let found = match worker.images().existing(&container.image).await? {
                Some(base) => worker.look_up_setup(job, container, &base).await?.and_then(|(_, image)| image),
                None => None,
            };
            missing.extend(found.is_none().then(|| name.to_owned()));
        }
        Ok(missing)
    }

    async fn add_missing_images(&self, job: &Job, forecast: &mut Forecast) -> Result<()> {
        let mut names: Vec<_> = job.images().into_iter().collect();
        let mut seen = BTreeSet::new();
        while let Some(name) = names.pop() {
            if !seen.insert(name) || self.conditions.worker.images().existing(name).await?.is_some() {
                continue;
            }
            match &self.session.plan.images[name] {
                Image::Reference(_) => forecast.pulls.push(name.clone()),
                Image::Build(build) => {
                    forecast.builds.insert(0, name.clone());
                    names.extend(&build.parent);
                }
            }
        }
        Ok(())
    }

    fn doubt_about_needs(&self, job: &Job, pass: &Pass) -> Option<String> {
        let mut received = Vec::new();
        for need in &job.needs {
            let Some(artifacts) = self.artifacts.get(need.as_str()) else {
                return Some(format!("unless {need} hands over the same artifacts again"));
            };
            received.extend(artifacts.iter().cloned());
        }
        received.sort();
        (received != pass.received).then(|| "its needs hand over other artifacts".to_owned())
    }

    async fn changed_files(&self, job: &Job, last: &Pass) -> Result<Vec<String>> {
        let mut changed = BTreeSet::new();
        for inputs in file_sets(job) {
            let now = self.conditions.worker.snapshot().await?;
            let Some(then) = self.passes.files_of(last, &now) else { break };
            changed.extend(match inputs {
                Some(inputs) => now.subset(inputs)?.changes_since(&then.subset(inputs)?),
                None => now.changes_since(&then),
            });
        }
        Ok(changed.iter().map(|path| path.display().to_string()).collect())
    }
}
