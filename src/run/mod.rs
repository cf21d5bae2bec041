//! Schedules a plan's jobs and drives each one's life. It emits events and never prints.

mod artifacts;
mod attempt;
mod boot;
mod dispatch;
mod launch;
mod loans;
mod logins;
mod prepare;
mod queue;
mod ready;
mod remask;
mod services;
mod shell;
mod signals;
mod sweep;
mod upload;
mod verdict;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;
use tokio::sync::OnceCell;

use crate::auth::Vault;
use crate::engine::Engine;
use crate::event::Sender;
use crate::image::{Images, LazySnapshot};
use crate::pack::PackFiles;
use crate::stage::Stager;
use crate::state::{LiveRun, State};
pub use dispatch::{Dispatcher, Rules};
pub use shell::{Terminal, open_shell};
pub use signals::Signals;
pub use sweep::sweep;

/// What all the jobs of a run share.
pub struct Workshop {
    pub engine: Engine,
    pub state: State,
    pub live: Arc<LiveRun>,
    pub events: Sender,
    pub images: Images,
    pub snapshot: LazySnapshot,
    pub stager: OnceCell<Stager>,
    pub vault: Arc<Vault>,
    pub pack: PackFiles,
    /// The run's folder of results.
    pub folder: PathBuf,
    /// Locks of one name are shared among the runs of one scope: a checkout.
    pub scope: String,
    /// Caches are shared only within a part of it, so that code kept from logins cannot prepare a trap.
    pub cache_realm: String,
    /// A killed run was swept at the start, and the engine may not have finished its last requests by then.
    pub follows_a_death: bool,
    pub mock: bool,
    pub verbose: bool,
    pub log_limit: u64,
    /// Present under `--shell-on-failure`.
    pub terminal: Option<Terminal>,
}

impl Workshop {
    fn loans(&self) -> loans::Loans<'_> {
        let events = self.events.clone();
        loans::Loans {
            engine: &self.engine,
            state: &self.state,
            notice: Box::new(move |text| events.notice(text)),
        }
    }

    async fn stager(&self) -> Result<&Stager> {
        let snapshot = self.snapshot.clone().await?;
        let stager =
            async || Stager::new(self.engine.clone(), snapshot, self.state.clone(), self.events.clone());
        Ok(self.stager.get_or_init(stager).await)
    }

    /// Waits until the run's containers and networks are gone, then trims the caches.
    pub async fn tidy_up(&self) {
        // An interrupted shell leaves its loans open.
        if let Err(error) = self.loans().redeem_abandoned().await {
            self.events.notice(format!("{error:#}"));
        }
        for failure in self.engine.settle().await {
            self.events.notice(format!("{failure}; the next run or `ocdock clean` tries again"));
        }
        if self.follows_a_death
            && let Err(error) = sweep(&self.engine, &self.state, |text| self.events.notice(text)).await
        {
            self.events.notice(format!("cannot remove all that dead runs left: {error:#}"));
        }
        if let Some(stager) = self.stager.get() {
            stager.evict().await;
        }
        if let Err(error) = self.images.evict().await {
            self.events.notice(format!("older images stay for now: {error:#}"));
        }
    }
}
