//! Looking up, pulling, committing and removing images.

use std::collections::HashMap;

use anyhow::Result;
use bollard::Docker;
use bollard::errors::Error as ApiError;
use bollard::models::{ContainerConfig, ImageInspect};
use bollard::query_parameters::{
    CommitContainerOptions, CreateImageOptions, ListImagesOptions, RemoveImageOptions,
};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::connect::pin_version;
use super::registry::RegistryLogins;
use super::transfer::ImageConfig;
use super::{Container, Doing, Engine, Labels, follow, label_filter, status_of};

#[derive(Debug, Clone, Default)]
pub struct ImageDetails {
    /// On the containerd store, the variants of an image for several platforms share it.
    pub id: String,
    /// Tells those variants apart: for the key of whatever is made from the image.
    pub variant_id: String,
    /// Such as `linux/amd64`.
    pub platform: String,
    pub user: String,
    pub workdir: String,
    /// `HOME`, if the image sets it.
    pub home: Option<String>,
    /// The entrypoint followed by the command.
    pub default_command: Vec<String>,
    pub labels: Labels,
    pub config: ImageConfig,
}

#[derive(Debug, Clone)]
pub struct ImageListing {
    pub id: String,
    pub tags: Vec<String>,
    /// Seconds since 1970.
    pub created: i64,
    pub labels: Labels,
}

impl Engine {
    /// The variant for `--platform` if the engine has it, or else the one that the engine prefers.
    pub async fn image(&self, reference: &str) -> Result<Option<ImageDetails>> {
        let image = match self.inspect_asked_variant(reference).await? {
            Some(variant) => Some(variant),
            None => self.inspect(self.docker(), reference).await?,
        };
        let Some(image) = image else { return Ok(None) };
        let id = image.id.clone().unwrap_or_default();
        let inherited = ImageConfig::of(&image);
        let config = image.config.unwrap_or_default();
        let (architecture, variant) =
            (image.architecture.unwrap_or_default(), image.variant.unwrap_or_default());
        Ok(Some(ImageDetails {
            config: inherited,
            variant_id: format!("{id} {architecture} {variant}"),
            id,
            platform: format!("{}/{architecture}", image.os.unwrap_or_default()),
            user: config.user.unwrap_or_default(),
            workdir: config.working_dir.unwrap_or_default(),
            home: config.env.iter().flatten().find_map(|pair| Some(pair.strip_prefix("HOME=")?.to_owned())),
            default_command: config.entrypoint.into_iter().chain(config.cmd).flatten().collect(),
            labels: config.labels.unwrap_or_default(),
        }))
    }

    /// Whether [`Self::image`] can describe another variant than the one that the engine prefers.
    pub fn can_choose_a_variant(&self) -> bool {
        self.facts().containerd_store && self.facts().speaks((1, 49))
    }

    async fn inspect_asked_variant(&self, reference: &str) -> Result<Option<ImageInspect>> {
        let asked = &self.identity().platform;
        if asked.is_empty() || !self.can_choose_a_variant() {
            return Ok(None);
        }
        let parts: HashMap<_, _> =
            ["os", "architecture", "variant"].into_iter().zip(asked.split('/')).collect();
        let query = utf8_percent_encode(&serde_json::to_string(&parts)?, NON_ALPHANUMERIC).to_string();
        let with_platform = move |path: &str| format!("{path}?platform={query}");
        let docker = pin_version(self.docker().clone(), self.facts().api.clone(), with_platform);
        Ok(self.inspect(&docker, reference).await?.map(|variant| {
            // The engine finds nothing by the id that it gives a variant, so take that of the whole image.
            let whole = variant.repo_digests.iter().flatten().find_map(|name| name.split_once('@'));
            ImageInspect { id: Some(whole.map_or(reference, |(_, digest)| digest).to_owned()), ..variant }
        }))
    }

    async fn inspect(&self, docker: &Docker, reference: &str) -> Result<Option<ImageInspect>> {
        match docker.inspect_image(reference).await {
            // That store also describes a variant that was never pulled, and leaves out required fields.
            Err(ApiError::JsonDataError { .. }) if self.facts().containerd_store => Ok(None),
            answer => answer.found(&format!("look up {reference}")),
        }
    }

    /// The images that have each of `labels` (`key` or `key=value`), newest first.
    pub async fn images(&self, labels: &[String]) -> Result<Vec<ImageListing>> {
        let options = ListImagesOptions { all: true, filters: label_filter(labels), ..Default::default() };
        let mut tries_left = 5;
        let listed = loop {
            match self.docker().list_images(Some(options.clone())).await {
                // The containerd store gives up if an image is removed while it lists them.
                Err(error) if status_of(&error).is_some() && tries_left > 0 => tries_left -= 1,
                answer => break answer.doing("list images")?,
            }
        };
        let mut images: Vec<_> = (listed.into_iter())
            .map(|image| ImageListing {
                id: image.id,
                tags: (image.repo_tags.into_iter())
                    .filter(|tag| !tag.starts_with("<none>"))
                    // Podman puts a host in front of local names.
                    .map(|tag| {
                        let hosts = ["localhost/", "docker.io/library/", "docker.io/"];
                        hosts.iter().find_map(|host| tag.strip_prefix(host)).unwrap_or(&tag).to_owned()
                    })
                    .collect(),
                created: image.created,
                labels: image.labels,
            })
            .collect();
        images.sort_by_key(|image| std::cmp::Reverse(image.created));
        Ok(images)
    }

    /// Removes a tag or id. False if a container or another image still needs it.
    pub async fn remove_image(&self, reference: &str) -> Result<bool> {
        match self.docker().remove_image(reference, None::<RemoveImageOptions>, None).await {
            Err(error) if status_of(&error) == Some(409) => Ok(false),
            result => result.found(&format!("remove {reference}")).map(|_| true),
        }
    }

    pub async fn pull(
        &self,
        reference: &str,
        logins: &RegistryLogins,
        mut progress: impl FnMut(String),
    ) -> Result<()> {
        let credentials = logins.for_image(reference).await;
        // Without a tag, the engine would pull every tag.
        let has_version = reference.rsplit('/').next().is_some_and(|name| name.contains([':', '@']));
        let options = CreateImageOptions {
            from_image: Some(reference.to_owned()),
            tag: (!has_version).then(|| "latest".to_owned()),
            platform: self.identity().platform.clone(),
            ..Default::default()
        };
        let steps = self.docker().create_image(Some(options), None, credentials);
        let followed = follow(steps, |step| {
            let done = step.progress_detail.and_then(|detail| Some((detail.current?, detail.total?)));
            let percent = done.map(|(current, total)| format!("{}%", current * 100 / total.max(1)));
            progress([step.id, step.status, percent].into_iter().flatten().collect::<Vec<_>>().join(" "));
        });
        followed.await.doing(&format!("pull {reference}"))
    }
}

impl Container {
    /// Makes the image `name` of its files, with the settings of `base`. `labels` should start from
    /// `Engine::cache_labels`, which blanks the run that the image would otherwise inherit.
    pub async fn commit(&self, name: &str, base: &ImageDetails, labels: Labels) -> Result<()> {
        let (repository, tag) = name.split_once(':').unwrap_or((name, "latest"));
        let options = CommitContainerOptions {
            container: Some(self.id.clone()),
            repo: Some(repository.to_owned()),
            tag: Some(tag.to_owned()),
            pause: false,
            ..Default::default()
        };
        let mut config: ContainerConfig = serde_json::from_value(base.config.settings["config"].clone())?;
        config.labels.get_or_insert_default().extend(labels);
        // The engine fills what is missing with the container's own.
        config.entrypoint.get_or_insert_default();
        self.engine.patient_docker().commit_container(options, config).await.doing("save a layer").map(drop)
    }
}
