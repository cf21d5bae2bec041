//! What counts as a secret. Trust and `--logins` decide what a job gets, and never what is masked.

use anyhow::{Result, bail};

use super::{Project, RunOptions, Variables};
use crate::error::UsageError;
use crate::mask::Secrets;
use crate::plan::{Image, Plan};

/// The values of all logins' variables, which a recipe or `-e` may pass on under any name.
pub fn add_variables(project: &Project, variables: &Variables) {
    let sources = [&variables.on_host, &variables.given];
    project
        .caller
        .secrets
        .add(sources.into_iter().flat_map(|source| variables.logins.secrets_in_variables(source)));
}

/// The secrets in all logins' files. Nothing that is read here goes anywhere but to the masker.
pub fn add_files(project: &Project, variables: &Variables) {
    let env = variables.on_host.clone().into_iter().chain(variables.given.clone()).collect();
    let home = dirs::home_dir().unwrap_or_default();
    project.caller.secrets.add(variables.logins.secrets_in_files(home, env));
}

/// `--mock` leaves the logins' files unread, unless the user typed something that could come from one.
pub fn may_read_files(options: &RunOptions) -> bool {
    !options.mock || !options.args.is_empty() || !options.env.is_empty()
}

/// An image keeps its build arguments, and so do the builder's cache and log.
pub fn keep_out_of_images(secrets: &Secrets, plan: &Plan) -> Result<()> {
    for (name, image) in &plan.images {
        if let Image::Build(build) = image
            && let Some((arg, _)) = build.args.iter().find(|(_, value)| secrets.are_in(value))
        {
            bail!(
                UsageError::new(format!("images/{name}: the build argument {arg} holds a login's secret"))
                    .hint("give the login to a job with `auth` instead; an image would keep it")
            );
        }
    }
    Ok(())
}
