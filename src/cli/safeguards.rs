//! The rules that keep a project's logins and variables from what should not have them.

use anyhow::{Result, bail};

use super::console;
use super::project::Project;
use crate::error::UsageError;
use crate::mask::Masker;
use crate::plan::{Image, Plan};
use crate::subject::git;

impl Project {
    /// So that no recipe passes a real key on by itself. `-e` still can.
    pub(super) fn keep_back_login_variables(&mut self) -> Result<()> {
        let vault = self.vault()?;
        let is_kept_back = |name: &String| vault.is_login_variable(name) && !self.flags.sets_variable(name);
        self.kept_back.extend(self.env.extract_if(.., |name, _| is_kept_back(name)));
        Ok(())
    }

    pub(super) fn hands_over_logins(&self, plan: &Plan) -> Result<bool> {
        if !self.trusted || self.flags.mock {
            return Ok(false);
        }
        let vault = self.vault()?;
        let is_set = |name: &String| vault.is_login_variable(name) && self.env.contains_key(name);
        Ok(plan.jobs.iter().any(|job| {
            job.reads_env.iter().any(is_set)
                || job
                    .containers()
                    .any(|container| !container.auth.is_empty() || container.env.keys().any(is_set))
        }))
    }

    /// An image keeps its build arguments, and so do the builder's cache and log.
    pub(super) fn keep_secrets_out_of_images(&self, plan: &Plan) -> Result<()> {
        let masker = Masker::new(self.vault()?.secrets_in_variables());
        for (name, image) in &plan.images {
            if let Image::Build(build) = image
                && let Some((arg, _)) = build.args.iter().find(|(_, value)| masker.mask_str(value) != **value)
            {
                bail!(
                    UsageError::new(format!(
                        "images/{name}: the build argument {arg} holds a login's secret"
                    ))
                    .hint("give the login to a job with `auth` instead; an image would keep it")
                );
            }
        }
        Ok(())
    }

    /// The code under test can read the logins that it is given.
    pub(super) fn require_consent(&self) -> Result<()> {
        match &self.flags.git_ref {
            Some(commit) if !self.flags.trust_ref && !git::on_local_branch(&self.checkout, commit)? => bail!(
                UsageError::new(format!(
                    "no local branch contains {commit}, and its code could read your logins"
                ))
                .hint("add --mock, or --trust-ref once you have read it")
            ),
            _ => Ok(()),
        }
    }

    pub(super) fn mention_withheld_variables(&self, plan: &Plan) {
        let is_read = |name: &&String| {
            plan.jobs.iter().flat_map(|job| &job.reads_env).any(|read| {
                read == *name
                    || (read.contains('*')
                        && globset::Glob::new(read).is_ok_and(|glob| glob.compile_matcher().is_match(name)))
            })
        };
        let withheld: Vec<_> = self
            .env
            .keys()
            .filter(is_read)
            .filter(|name| !self.flags.sets_variable(name))
            .map(String::as_str)
            .collect();
        if !withheld.is_empty() {
            console::say(format!(
                "{} is not trusted, so it does not get {}; read it, then run `ocdock trust`",
                self.source.path().unwrap_or(&self.checkout).display(),
                withheld.join(", ")
            ));
        }
    }
}
