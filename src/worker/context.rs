//! What the jobs of a run share, whichever worker runs them.

use std::fs::File;
use std::io::Read;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::Result;

use super::SharedTerminal;
use super::copy_back::CopyBack;
use crate::auth::Vault;
use crate::engine::Proxies;
use crate::event::{Event, Sender};
use crate::log::{self, Lines, Log};
use crate::mask::{Masker, Secrets};
use crate::pack::PackFiles;
use crate::plan::Job;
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
    /// The ports of the host's loopback that jobs reach.
    pub host_ports: Vec<u16>,
    pub copy_back: Option<CopyBack>,
    pub mock: bool,
    /// Why no container may be privileged, as the end of a sentence.
    pub privileges_refused: Option<&'static str>,
    pub verbose: bool,
    pub log_limit: u64,
    /// Present under `--shell-on-failure`.
    pub terminal: Option<SharedTerminal>,
}

impl RunContext {
    /// Whether the job's containers are to reach nothing but each other.
    pub fn isolates(&self, job: &Job) -> bool {
        job.offline || self.mock
    }

    /// The log of a job or of one of its services. Under `--verbose` its lines go to the reporter.
    pub fn open_log(&self, job: &str, service: Option<&str>, masker: &Masker) -> Result<Log> {
        let log = self.open_quiet_log(job, service, masker)?;
        Ok(if self.verbose { log.on_line(self.line_sender(job, service, masker)) } else { log })
    }

    /// For a job that may print a token before ocdock knows it. [`Self::show_quiet_logs`] follows.
    pub fn open_quiet_log(&self, job: &str, service: Option<&str>, masker: &Masker) -> Result<Log> {
        Log::create(&self.log_path(job, service), self.log_limit, masker.clone())
    }

    /// Under `--verbose`, shows the logs once their new tokens are among the secrets.
    pub async fn show_quiet_logs(&self, job: &str, services: &[&str]) {
        for service in services.iter().copied().map(Some).chain([None]).filter(|_| self.verbose) {
            let Ok(mut file) = File::open(self.log_path(job, service)) else { continue };
            let mut send = self.line_sender(job, service, &self.secrets.masker());
            let (mut lines, mut buffer) = (Lines::default(), vec![0; 64 * 1024]);
            while let Ok(length @ 1..) = file.read(&mut buffer) {
                lines.push(&buffer[..length], &mut send);
                self.events.let_reporter_catch_up().await;
            }
            lines.finish(&mut send);
        }
    }

    fn log_path(&self, job: &str, service: Option<&str>) -> PathBuf {
        self.folder.join(service.map_or_else(|| log::job_log(job), |service| log::service_log(job, service)))
    }

    fn line_sender(
        &self,
        job: &str,
        service: Option<&str>,
        masker: &Masker,
    ) -> impl FnMut(&[u8]) + Send + use<> {
        let events = self.events.clone();
        let (id, service, masker) = (job.to_owned(), service.map(str::to_owned), masker.clone());
        move |line: &[u8]| {
            let line = log::as_text(&masker, line);
            events.send(Event::JobOutput { id: id.clone(), service: service.clone(), line });
        }
    }
}
