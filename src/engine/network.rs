//! A private network for a job and its services. Dropping the handle removes it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use bollard::errors::Error as ApiError;
use bollard::models::NetworkCreateRequest;

use super::{Doing, Engine, PendingRemoval};

pub struct Network {
    engine: Engine,
    pub(super) name: String,
    _removal: PendingRemoval,
}

impl Engine {
    /// `None` while the engine has no address range left: about 30 networks use up the default ones.
    pub async fn create_network(&self, purpose: &str, internal: bool) -> Result<Option<Arc<Network>>> {
        let (engine, name) = (self.clone(), self.unique_name(purpose));
        self.uninterrupted(async move {
            let request = NetworkCreateRequest {
                name: name.clone(),
                internal: Some(internal),
                labels: Some(engine.run_labels()),
                ..Default::default()
            };
            match engine.docker().create_network(request).await {
                Err(error) if is_out_of_addresses(&error) => Ok(None),
                result => result
                    .doing("create a network")
                    .map(|_| Some(Arc::new(Network { _removal: engine.expect_removal(), engine, name }))),
            }
        })
        .await
    }

    pub(super) async fn remove_network(&self, name: &str) -> Result<()> {
        let mut tries_left = 10;
        loop {
            match self.docker().remove_network(name).await {
                // A container's endpoint can outlast it by a moment.
                Err(error) if error.to_string().contains("active endpoints") && tries_left > 0 => {
                    tries_left -= 1
                }
                result => return result.found("remove a network").map(drop),
            }
            tokio::time::sleep(Duration::from_millis(300)).await;
        }
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        let (engine, name) = (self.engine.clone(), std::mem::take(&mut self.name));
        self.engine.remove_later(async move { engine.remove_network(&name).await });
    }
}

fn is_out_of_addresses(error: &ApiError) -> bool {
    let message = error.to_string();
    ["fully subnetted", "non-overlapping", "free subnet"].iter().any(|words| message.contains(words))
}
