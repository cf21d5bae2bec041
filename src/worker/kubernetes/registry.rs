//! The repository from which the nodes pull. An image's tag is a hash of what it holds.

use std::io::Write;

use anyhow::Result;

use crate::engine::{Engine, ImageDetails, RegistryLogins};
use crate::event::Sender;
use crate::stage;
use crate::state::State;

/// The kind of the images that the engine has only while it pushes them.
pub const PUSHED: &str = "pushed";

pub struct Registry {
    engine: Engine,
    state: State,
    logins: RegistryLogins,
    pub repository: String,
    /// The Secret with which the nodes log in.
    pub pull_secret: Option<String>,
}

impl Registry {
    /// `prefix` is that of `--registry`.
    pub fn new(
        engine: Engine,
        state: State,
        events: Sender,
        prefix: &str,
        pull_secret: Option<String>,
    ) -> Self {
        let logins = engine.endpoint().registry_logins(move |warning| events.notice(warning));
        Self { engine, state, logins, repository: format!("{prefix}/ocdock"), pull_secret }
    }

    /// The reference by digest. Engines do not tell a missing image from other failures; a push explains those.
    pub async fn find(&self, key: &str) -> Option<String> {
        self.reference(key).await.ok()
    }

    /// Pushes `below` with the layer that `write` produces, and returns the reference by digest.
    pub async fn push(
        &self,
        key: &str,
        below: &ImageDetails,
        write: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
    ) -> Result<String> {
        let (engine, name) = (&self.engine, format!("{}:{PUSHED}-{key}", stage::REPOSITORY));
        let _turn = self.state.lock(&name).await?;
        stage::add_layer((engine, &self.state), below, &name, engine.cache_labels(PUSHED), write).await?;
        let pushed = engine.push(&name, &self.repository, key, &self.logins).await;
        for name in [&format!("{}:{key}", self.repository), &name] {
            // If this fails, `ocdock clean` removes it.
            let _ = engine.remove_image(name).await;
        }
        pushed?;
        self.reference(key).await
    }

    async fn reference(&self, key: &str) -> Result<String> {
        let digest =
            self.engine.digest_in_registry(&format!("{}:{key}", self.repository), &self.logins).await?;
        Ok(format!("{}@{digest}", self.repository))
    }
}
