//! Tells when the engine is lost: it no longer answers, or it has been restarted.

use std::time::Duration;

use bollard::query_parameters::{EventsOptions, InspectNetworkOptions};
use futures::StreamExt;
use tokio::sync::OnceCell;
use tokio::time::sleep;
use tokio_util::sync::CancellationToken;

use super::{Engine, status_of};
use crate::clock;

/// A busy engine answers within this; one that does not is taken for lost.
const PATIENCE: Duration = Duration::from_secs(60);
const CHECK_EVERY: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Health {
    lost: CancellationToken,
    /// The id of the default network, which Docker makes anew at each start. Podman and some set-ups have none.
    first_bridge: OnceCell<Option<String>>,
}

impl Engine {
    /// Asks the engine whether it is still the one that the run began with. If not, [`Self::lost`] returns.
    pub async fn check(&self) -> bool {
        let Health { lost, first_bridge } = &self.0.health;
        let answer = self.docker().inspect_network("bridge", None::<InspectNetworkOptions>);
        let bridge = match clock::timeout(PATIENCE, answer).await {
            Some(Ok(network)) => Some(network.id),
            Some(Err(refusal)) if status_of(&refusal).is_some_and(|status| status < 500) => Some(None),
            // A loaded engine may be slow with that request, and never with a ping.
            _ if self.answers_a_ping().await => return !lost.is_cancelled(),
            _ => None,
        };
        match bridge {
            Some(bridge) if *first_bridge.get_or_init(async || bridge.clone()).await == bridge => {}
            _ => lost.cancel(),
        }
        !lost.is_cancelled()
    }

    pub async fn lost(&self) {
        let regularly = async {
            while self.check().await {
                sleep(CHECK_EVERY).await;
            }
        };
        // A restart closes this stream at once. So does a proxy that finds it idle, hence the check.
        let on_hang_up = async {
            loop {
                sleep(Duration::from_secs(1)).await;
                self.event_stream_ends().await;
                self.check().await;
            }
        };
        self.0.health.lost.run_until_cancelled(futures::future::join(regularly, on_hang_up)).await;
    }

    async fn answers_a_ping(&self) -> bool {
        matches!(clock::timeout(PATIENCE, self.docker().ping()).await, Some(Ok(_)))
    }

    async fn event_stream_ends(&self) {
        let filters = Some([("type".to_owned(), vec!["daemon".to_owned()])].into());
        self.patient_docker().events(Some(EventsOptions { filters, ..Default::default() })).count().await;
    }
}
