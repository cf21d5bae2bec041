//! What an image sets for its containers: an entrypoint, variables and a health check.

use std::time::Duration;

use anyhow::Result;
use bollard::models::HealthConfig;

use super::{ContainerSpec, Doing, Engine, ImageDetails};

/// An image's `HEALTHCHECK`, with the engine's defaults filled in.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct HealthCheck {
    pub command: Vec<String>,
    pub interval: Duration,
    /// For one try.
    pub timeout: Duration,
    pub start_period: Duration,
    pub retries: u32,
}

impl Engine {
    pub async fn health_check(&self, image: &ImageDetails) -> Result<Option<HealthCheck>> {
        let mut check = serde_json::from_value(image.config.settings["config"]["Healthcheck"].clone())?;
        // Podman leaves it out of an image's details, but not out of a container's.
        if self.facts().is_podman {
            let (purpose, image, command) = ("scratch".to_owned(), image.id.clone(), vec!["sh".to_owned()]);
            let spec =
                ContainerSpec { purpose, image, command, keeps_health_check: true, ..Default::default() };
            let unstarted = self.create(spec).await?;
            let details =
                self.docker().inspect_container(&unstarted.id, None).await.doing("inspect a container")?;
            check = details.config.and_then(|config| config.healthcheck);
        }
        Ok(check.and_then(|check| image.complete(check)))
    }
}

impl ImageDetails {
    pub fn entrypoint(&self) -> Vec<String> {
        self.words("Entrypoint").map(str::to_owned).collect()
    }

    /// The names and values of its `ENV`.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.words("Env").filter_map(|pair| pair.split_once('='))
    }

    fn complete(&self, check: HealthConfig) -> Option<HealthCheck> {
        let mut command: Vec<_> = match check.test.as_deref()? {
            [form, _, ..] if form == "CMD" => Vec::new(),
            [form, _, ..] if form == "CMD-SHELL" => match self.words("Shell").next() {
                Some(_) => self.words("Shell").map(str::to_owned).collect(),
                None => vec!["sh".to_owned(), "-c".to_owned()],
            },
            _ => return None,
        };
        command.extend(check.test?.into_iter().skip(1));
        let time = |nanoseconds: Option<i64>, default| match nanoseconds {
            Some(nanoseconds @ 1..) => Duration::from_nanos(nanoseconds as u64),
            _ => Duration::from_secs(default),
        };
        Some(HealthCheck {
            command,
            interval: time(check.interval, 30),
            timeout: time(check.timeout, 30),
            start_period: time(check.start_period, 0),
            retries: check
                .retries
                .and_then(|count| count.try_into().ok())
                .filter(|count| *count > 0)
                .unwrap_or(3),
        })
    }

    fn words(&self, key: &str) -> impl Iterator<Item = &str> + use<'_> {
        self.config.settings["config"][key].as_array().into_iter().flatten().filter_map(|word| word.as_str())
    }
}
