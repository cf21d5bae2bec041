//! Tells a short outage of the API server from its loss.

use std::time::Duration;

use http::Method;

use super::Cluster;
use super::request::request_once;
use crate::clock;

const LONGEST_OUTAGE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(1);

impl Cluster {
    /// Waits until the API server is ready. If that takes too long it is lost, and [`Self::lost`] returns.
    pub async fn check(&self) -> bool {
        let ready = async {
            // A refusal comes from a server that works. One that has just started answers 500.
            while request_once(&self.0.client, Method::GET, "/readyz", None)
                .await
                .is_err_and(|failure| failure.status.is_none_or(|status| status >= 500))
            {
                tokio::time::sleep(PAUSE).await;
            }
        };
        let lost = &self.0.lost;
        if lost.run_until_cancelled(clock::timeout(LONGEST_OUTAGE, ready)).await.flatten().is_none() {
            lost.cancel();
        }
        !lost.is_cancelled()
    }

    /// The lease is renewed every few seconds, so a loss is noticed even while no job asks for anything.
    pub async fn lost(&self) {
        self.0.lost.cancelled().await
    }
}
