//! Images in a registry. The engine speaks to it, with the certificates and proxies that its pulls use.

use anyhow::{Context, Result};
use bollard::query_parameters::{PushImageOptions, TagImageOptions};

use super::{Doing, Engine, RegistryLogins, follow};

impl Engine {
    /// The digest of the manifest that `reference` names in its registry.
    pub async fn digest_in_registry(&self, reference: &str, logins: &RegistryLogins) -> Result<String> {
        let answer = self.docker().inspect_registry_image(reference, logins.for_image(reference).await).await;
        answer
            .doing(&format!("look up {reference}"))?
            .descriptor
            .digest
            .context("the registry gave no digest")
    }

    /// Pushes the engine's `image` as `repository:tag`. The engine keeps that name too.
    pub async fn push(
        &self,
        image: &str,
        repository: &str,
        tag: &str,
        logins: &RegistryLogins,
    ) -> Result<()> {
        let name = TagImageOptions { repo: Some(repository.to_owned()), tag: Some(tag.to_owned()) };
        self.docker().tag_image(image, Some(name)).await.doing(&format!("name an image {repository}"))?;
        let options = PushImageOptions { tag: Some(tag.to_owned()), ..Default::default() };
        // Older engines refuse a push that comes without a login, though they take an empty one.
        let login = logins.for_image(repository).await.unwrap_or_default();
        let steps = self.patient_docker().push_image(repository, Some(options), Some(login));
        follow(steps, drop).await.doing(&format!("push to {repository}"))
    }
}
