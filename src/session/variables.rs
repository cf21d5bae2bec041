//! The host's variables, and which of them a pack may read.

use std::collections::BTreeMap;
use std::path::PathBuf;

use anyhow::{Context, Result, bail};

use super::{PackSource, Project, RunOptions};
use crate::auth::{self, Access, LoginIndex, Vault};
use crate::error::UsageError;
use crate::event::Tarball;
use crate::plan::{self, Host};

pub struct Variables {
    /// The host's, with the shell profile's once that has been sourced.
    pub on_host: BTreeMap<String, String>,
    /// Those that the pack may read: none if it is untrusted, and no login's under `--mock`.
    pub readable: BTreeMap<String, String>,
    /// From `-e`.
    pub given: BTreeMap<String, String>,
    /// Tells which of them are logins.
    pub(super) logins: LoginIndex,
}

impl Variables {
    pub fn new(project: &Project, options: &RunOptions) -> Result<Self> {
        let on_host = project.caller.env.clone();
        let resolve = |(name, value): (&String, &Option<String>)| match value.as_ref().or(on_host.get(name)) {
            Some(value) => Ok((name.clone(), value.clone())),
            None => Err(UsageError::new(format!("-e {name}: that variable is not set"))
                .hint(format!("export it, or write -e {name}=VALUE"))),
        };
        let given = options.env.iter().map(resolve).collect::<Result<_, _>>()?;
        let logins = LoginIndex::new(project.pack.logins.clone())?;
        let mut readable = on_host.clone();
        readable.retain(|name, _| project.trusted && !(options.mock && logins.has_variable(name)));
        Ok(Self { on_host, readable, given, logins })
    }

    pub fn host(&self, options: &RunOptions) -> Host {
        Host {
            env: self.readable.clone(),
            release: options.release.clone(),
            tarball: options.tarball.as_ref().map(Tarball::stored_name),
            mock: options.mock,
        }
    }

    pub fn vault(&self, project: &Project, options: &RunOptions) -> Result<Vault> {
        let access = Access {
            home: dirs::home_dir().context("cannot find the home folder: set HOME")?,
            env: self.readable.clone().into_iter().chain(self.given.clone()).collect(),
            mock: options.mock,
            trusted: project.trusted,
            refresh: options.refresh.unwrap_or_default(),
            only: options.logins.clone().or_else(|| self.flag(&project.pack.manifest.flags.logins).cloned()),
        };
        Vault::new(project.pack.logins.clone(), access)
    }

    /// The value of a variable that the pack lets stand for a flag.
    pub fn flag(&self, variable: &Option<String>) -> Option<&String> {
        self.readable.get(variable.as_ref()?).filter(|value| !value.is_empty())
    }

    /// Adds the variables of a trusted pack's shell profile, and says whether that changed any.
    pub fn source_profile(&mut self, project: &Project) -> Result<bool> {
        let host = Host { env: self.readable.clone(), ..Host::default() };
        let Some(path) = plan::profile_path(&project.pack, &host).filter(|_| project.trusted) else {
            return Ok(false);
        };
        let home = dirs::home_dir().unwrap_or_default();
        let path = path.strip_prefix("~/").map_or_else(|| PathBuf::from(&path), |rest| home.join(rest));
        let in_checkout = path.is_relative()
            || (path.starts_with(&project.checkout) && !home.starts_with(&project.checkout));
        if in_checkout && matches!(project.source, PackSource::Found(_) | PackSource::Repro(_)) {
            let message =
                format!("the profile {} could change without ending the pack's trust", path.display());
            let hint = "set `profile` in pack.yaml to a file outside the checkout, such as ~/.profile";
            bail!(UsageError::new(message).hint(hint));
        }
        let sourced = auth::source_profile(&path, &self.on_host)?;
        let has_changed = sourced != self.on_host;
        (self.on_host, self.readable) = (sourced.clone(), sourced);
        Ok(has_changed)
    }
}
