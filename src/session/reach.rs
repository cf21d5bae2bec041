//! The flags that reach the host: what they cannot go with, and when one seems to be missing.

use anyhow::{Result, bail};

use super::{PackSource, RunOptions, Session};
use crate::error::UsageError;
use crate::event::Sender;
use crate::worker::copy_back::CopyBack;
use crate::worker::localhost;

pub(super) fn check(options: &RunOptions) -> Result<(), UsageError> {
    if options.mock && !options.host_ports.is_empty() {
        let message = "--host-port is a way out, and under --mock jobs have none";
        return Err(UsageError::new(message).hint("drop one of the two flags"));
    }
    Ok(())
}

impl Session {
    pub(super) fn host_ports(&self) -> Vec<u16> {
        std::collections::BTreeSet::from_iter(self.options.host_ports.iter().copied()).into_iter().collect()
    }

    pub(super) fn copy_back(&self) -> Result<Option<CopyBack>> {
        let options = &self.options;
        if options.copy_back.is_empty() {
            return Ok(None);
        }
        let is_repro = matches!(self.project.source, PackSource::Repro(_));
        if options.git_ref.is_some() || options.release.is_some() || is_repro {
            let message = "--copy-back writes the checkout, and this run tests other files";
            bail!(UsageError::new(message).hint("check those out, or get the files as `artifacts`"));
        }
        let selected: Vec<_> = self.plan.jobs.iter().filter(|job| job.selected).collect();
        let [job] = selected[..] else {
            let message =
                format!("--copy-back takes the files of one job, and {} are selected", selected.len());
            let first = selected.first().map_or("ID", |job| &job.id);
            let command = crate::report::text::command(["ocdock", "run", first]);
            bail!(UsageError::new(message).hint(format!("select one, as in `{command}`, without --repeat")));
        };
        if !job.containers().any(|container| container.checkout) {
            let message = format!("--copy-back has nothing to copy, as {} has no checkout", job.id);
            bail!(UsageError::new(message).hint("set `checkout: true` in its recipe, or use `artifacts`"));
        }
        CopyBack::new(job, &options.copy_back, &self.project.checkout).map(Some)
    }

    /// Only for what comes from the user. A recipe that spells such a URL out means its own container.
    pub(super) fn mention_localhost(&self, events: &Sender) {
        let (variables, ports) = (&self.variables, self.host_ports());
        let advice = |what: &str, value: &str| localhost::advice(what, value, &ports);
        let is_url = |value: &&String| advice("", value).is_some();
        let from_user: Vec<_> =
            variables.readable.values().chain(variables.given.values()).filter(is_url).collect();
        let containers = self.plan.jobs.iter().flat_map(|job| job.containers());
        let handed = (containers.flat_map(|container| &container.env))
            .filter(|(_, value)| from_user.iter().any(|url| value.contains(*url)))
            .filter_map(|(name, value)| advice(name, value));
        let args = self.options.args.iter().filter_map(|arg| advice("an argument", arg));
        handed.chain(args).for_each(|text| events.notice(text));
    }
}
