//! Starts the next round's services. They get a worker of their own, as they outlive the round's.

use tokio_util::task::TaskTracker;

use crate::session::{Beginning, Results, Session};
use crate::worker::Inspect;
use crate::worker::docker::{DockerWorker, ServicesAhead};

#[derive(Default)]
pub struct NextServices {
    pub ahead: ServicesAhead,
    workers: TaskTracker,
}

impl NextServices {
    /// A failure is not told: the next round then starts its own services, and tells its own.
    pub async fn start_ahead(&self, session: &Session, round: &DockerWorker, most: usize) {
        let jobs = self.ahead.missing(round.context(), &session.plan.jobs, most);
        // The way to a host's port is an attempt's own.
        if jobs.is_empty() || !session.options.host_ports.is_empty() {
            return;
        }
        let Ok(beginning) = session.begin() else { return };
        let beginning = Beginning { snapshot: round.snapshot(), ..beginning };
        let (unheard, _) = crate::event::channel();
        if let Ok(started) = session.start_on(Results::Discarded, beginning, unheard).await {
            self.workers.spawn(self.ahead.start(started.worker, jobs));
        }
    }

    pub async fn end(&self) {
        self.ahead.end();
        self.workers.close();
        self.workers.wait().await
    }
}
