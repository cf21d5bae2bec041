//! Who has to agree before code gets logins or variables.

use anyhow::{Result, bail};

use super::{Project, RunOptions, Variables};
use crate::error::UsageError;
use crate::plan::Plan;
use crate::subject::git;

pub fn hands_over_logins(
    project: &Project,
    options: &RunOptions,
    variables: &Variables,
    plan: &Plan,
) -> bool {
    let is_set = |name: &String| variables.on_host.contains_key(name) && variables.logins.has_variable(name);
    project.trusted
        && !options.mock
        && plan.jobs.iter().any(|job| {
            job.reads_env.iter().any(is_set)
                || job
                    .containers()
                    .any(|container| !container.auth.is_empty() || container.env.keys().any(is_set))
        })
}

/// The code under test can read the logins that it is given.
pub fn require_for_ref(project: &Project, options: &RunOptions) -> Result<()> {
    if let Some(commit) = &options.git_ref
        && !options.trust_ref
        && !git::on_local_branch(&project.checkout, commit)?
    {
        let message = format!("no local branch contains {commit}, and its code could read your logins");
        bail!(UsageError::new(message).hint("add --mock, or --trust-ref once you have read it"));
    }
    Ok(())
}

pub fn mention_withheld_variables(project: &Project, variables: &Variables, plan: &Plan) {
    if project.trusted {
        return;
    }
    let read: std::collections::BTreeSet<_> = plan.jobs.iter().flat_map(|job| &job.reads_env).collect();
    let read =
        globset::GlobSet::new(read.into_iter().flat_map(|name| globset::Glob::new(name))).unwrap_or_default();
    let is_withheld = |name: &&str| read.is_match(name) && !variables.given.contains_key(*name);
    let withheld: Vec<_> = variables.on_host.keys().map(String::as_str).filter(is_withheld).collect();
    if !withheld.is_empty() {
        project.say(format!(
            "{} is not trusted, so it does not get {}; read it, then run `ocdock trust`",
            project.source.path().unwrap_or(&project.checkout).display(),
            withheld.join(", ")
        ));
    }
}
