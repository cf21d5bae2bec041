//! What the jobs of a run share, whichever worker runs them.

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::SharedTerminal;
use crate::auth::Vault;
use crate::engine::Proxies;
use crate::event::{Event, Sender};
use crate::log::{self, Log};
use crate::mask::{Masker, Secrets};
use crate::pack::PackFiles;
use crate::state::{LiveRun, State};

pub struct RunContext {
    pub state: State,
    pub live: Arc<LiveRun>,
    pub events: Sender,
    pub vault: Arc<Vault>,
    pub secrets: Secrets,
    pub pack: PackFiles,
    /// The run's folder of results.
    pub folder: PathBuf,
    /// Names the checkout. Its runs share the recipes' locks.
    pub scope: String,
    /// Runs share caches only within one, so that untrusted code cannot poison a trusted cache.
    pub trust_domain: String,
    pub proxies: Proxies,
    pub mock: bool,
    /// Why no container may be privileged, as the end of a sentence.
    pub privileges_refused: Option<&'static str>,
    pub verbose: bool,
    pub log_limit: u64,
    /// Present under `--shell-on-failure`.
    pub terminal: Option<SharedTerminal>,
}

impl RunContext {
    /// The log of a job or of one of its services. Under `--verbose` its lines go to the reporter.
    pub fn open_log(&self, job: &str, service: Option<&str>, masker: &Masker) -> Result<Log> {
        let name = service.map_or_else(|| log::job_log(job), |service| log::service_log(job, service));
        let log = Log::create(&self.folder.join(name), self.log_limit, masker.clone())?;
        if !self.verbose {
            return Ok(log);
        }
        let events = self.events.clone();
        let (id, service, masker) = (job.to_owned(), service.map(str::to_owned), masker.clone());
        Ok(log.on_line(move |line| {
            let line = log::as_text(&masker, line);
            events.send(Event::JobOutput { id: id.clone(), service: service.clone(), line });
        }))
    }
}
