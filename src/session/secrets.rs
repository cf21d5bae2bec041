//! What counts as a secret. Trust and `--logins` decide what a job gets, and never what is masked.

use anyhow::{Result, bail};

use super::{Project, RunOptions, Variables};
use crate::engine::{Endpoint, Proxies};
use crate::error::UsageError;
use crate::mask::Secrets;
use crate::plan::{Image, Plan};

/// The values of all logins' variables and the passwords in proxies', which a recipe or `-e` may pass on
/// under any name.
pub fn add_variables(project: &Project, variables: &Variables) {
    let secrets_in = |source| {
        [variables.logins.secrets_in_variables(source), Proxies::in_variables(source).secrets()].concat()
    };
    project.caller.secrets.add([&variables.on_host, &variables.given].into_iter().flat_map(secrets_in));
}

/// The passwords of the docker client's proxies. Its settings are reported as broken where they are used.
pub fn add_client_proxies(project: &Project, options: &RunOptions) {
    let endpoint = Endpoint::find(options.context.as_deref(), &project.caller.env);
    project.caller.secrets.add(endpoint.and_then(|it| it.proxies()).unwrap_or_default().secrets());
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
pub fn keep_out_of_images(secrets: &Secrets, variables: &Variables, plan: &Plan) -> Result<()> {
    // Builders keep a proxy's address out of the image.
    let is_kept = |arg: &str| !Proxies::is_variable(arg) || variables.logins.has_variable(arg);
    for (name, image) in &plan.images {
        if let Image::Build(build) = image
            && let Some((arg, _)) =
                build.args.iter().find(|(arg, value)| is_kept(arg) && secrets.are_in(value))
        {
            bail!(
                UsageError::new(format!("images/{name}: the build argument {arg} holds a login's secret"))
                    .hint("give the login to a job with `auth` instead; an image would keep it")
            );
        }
    }
    for job in &plan.jobs {
        let setups = job.containers().flat_map(|container| &container.setup);
        if setups
            .flat_map(|setup| setup.env.values().chain([&setup.script.text]))
            .any(|it| secrets.are_in(it))
        {
            bail!(
                UsageError::new(format!("{}: the script or `env` of `setup` holds a login's secret", job.id))
                    .hint("give the login to the job with `auth` instead; what a setup writes is kept in an image")
            );
        }
    }
    Ok(())
}
