//! Finds the earlier run, and the jobs in it, that a command means.

use anyhow::{Result, bail};

use super::{Caller, RunOptions};
use crate::error::UsageError;
use crate::report::history::{self, PastRun};
use crate::state::State;
use crate::{exit, subject};

pub struct Past {
    pub state: State,
    pub checkout: String,
}

impl Past {
    pub fn open(caller: &Caller, options: &RunOptions) -> Result<Self> {
        let checkout = subject::find_checkout(options.checkout.as_deref())?.display().to_string();
        Ok(Self { state: caller.state.clone(), checkout })
    }

    /// The run whose id starts with `run`, or else this checkout's last that has the job. No `job` means all.
    pub fn find(&self, run: Option<&str>, job: &[String]) -> Result<(PastRun, Vec<String>)> {
        let mut runs = history::runs(&self.state);
        runs.retain(|past| {
            run.map_or(past.info.checkout == self.checkout, |id| past.info.run.starts_with(id))
        });
        if runs.is_empty() {
            bail!(match run {
                Some(id) => UsageError::new(format!("there is no run `{id}`"))
                    .hint("`ocdock history JOB` lists a job's runs"),
                None => UsageError::new(format!("there is no earlier run of {}", self.checkout))
                    .hint("start one with `ocdock all`"),
            });
        }
        let name = job.join(":");
        for past in &runs {
            let all = || past.info.jobs.iter().map(|job| job.id.clone());
            let ids: Vec<_> = match all().find(|id| *id == name) {
                Some(exact) => vec![exact],
                None => all().filter(|id| job.is_empty() || exit::names_job(&name, id)).collect(),
            };
            if job.is_empty() || !ids.is_empty() {
                return Ok((past.clone(), ids));
            }
        }
        let known = runs.iter().flat_map(|past| &past.info.jobs).map(|job| job.id.as_str());
        bail!(UsageError::new(format!("no earlier run has the job `{name}`")).suggest(
            &name,
            known,
            "`ocdock history` lists the jobs that have run"
        ))
    }

    pub fn is_running(&self, run: &str, job: &str) -> bool {
        let has_ended = |past: PastRun| past.results.iter().any(|result| result.id == job);
        self.state.is_live(run) && !history::read(&self.state.runs().join(run)).is_some_and(has_ended)
    }
}
