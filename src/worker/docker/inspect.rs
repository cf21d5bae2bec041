//! What reuse needs to know of this worker.

use std::sync::atomic::Ordering;

use super::DockerWorker;
use crate::image::{Images, LazySnapshot};
use crate::worker::{Inspect, RunContext};

impl Inspect for DockerWorker {
    fn context(&self) -> &RunContext {
        &self.context
    }

    fn images(&self) -> &Images {
        &self.images
    }

    fn snapshot(&self) -> LazySnapshot {
        self.snapshot.clone()
    }

    fn has_drifted(&self) -> bool {
        self.images.setup_has_drifted.load(Ordering::Relaxed)
            || self.stager.get().is_some_and(|stager| stager.has_drifted())
    }
}
