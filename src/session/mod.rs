//! From options to a run: the pack as it was read, trust and consent, one plan and one set of logins.

pub mod bisect;
mod checkout;
pub mod clean;
mod consent;
mod dockerfiles;
mod forecast;
pub mod kubernetes;
mod options;
mod packing;
mod past;
mod project;
mod reach;
pub mod repro;
pub mod rerun;
mod run;
mod secrets;
mod shell;
mod start;
mod variables;
mod watch;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;

use crate::auth::Vault;
use crate::mask::Secrets;
use crate::plan::{self, Plan, Request};
use crate::report;
use crate::run::Signals;
use crate::state::State;
pub use dockerfiles::dockerfiles;
pub use forecast::Forecast;
pub use options::RunOptions;
pub use past::Past;
pub use project::{OWN_PACK, PackSource, Project};
use start::{Beginning, Results, StartedRun};
pub use start::{connect, tidy_up};
pub use variables::Variables;

/// What a session has from the process that opens it.
#[derive(Clone)]
pub struct Caller {
    pub state: State,
    pub env: BTreeMap<String, String>,
    pub secrets: Secrets,
    /// Tells the user something outside a run.
    pub say: fn(&str),
}

/// A run that is planned and has not started.
pub struct Session {
    pub project: Project,
    /// Here `release` is a version and `git_ref` a commit.
    pub options: RunOptions,
    pub variables: Variables,
    pub plan: Plan,
    pub vault: Arc<Vault>,
}

/// What `ocdock run` and its like do: one run, which the history remembers, or the rounds of `--watch`.
pub async fn run(caller: Caller, options: RunOptions, signals: &mut Signals) -> Result<u8> {
    // First, so that a run that is refused leaves no earlier results to be taken for its own.
    options.out.as_deref().map_or(Ok(()), report::clear_folder)?;
    if options.watch {
        return watch::watch(caller, options, signals).await;
    }
    let history = Some(caller.state.clone());
    let session = Session::open(Project::open(caller, &options)?, options, signals).await?;
    Ok(session.run(history, signals).await?.exit_code)
}

impl Session {
    /// Under `--packed` it only plans; [`Self::open`] makes the package.
    pub fn new(project: Project, options: RunOptions) -> Result<Self> {
        let options = project.pin_subject(options)?;
        Self::of_pinned(project, options)
    }

    /// Refuses all that [`Self::new`] would, but asks npm nothing.
    pub fn check(project: Project, options: RunOptions) -> Result<Self> {
        let options = project.pin_ref(options)?;
        let release = project.wanted_release(&options)?;
        Self::of_pinned(project, RunOptions { release, ..options })
    }

    fn of_pinned(project: Project, options: RunOptions) -> Result<Self> {
        reach::check(&options)?;
        kubernetes::check(&options)?;
        let mut variables = Variables::new(&project, &options)?;
        secrets::add_variables(&project, &variables);
        secrets::add_client_proxies(&project, &options);
        let make_plan = |variables: &Variables| {
            plan::plan(&project.pack, &request(&options, variables), &variables.host(&options))
        };
        let mut plan = make_plan(&variables)?;
        // Only a plan tells whether the profile may run, and only a profile that sets something outdates it.
        if consent::hands_over_logins(&project, &options, &variables, &plan) {
            consent::require_for_ref(&project, &options)?;
            if variables.source_profile(&project)? {
                secrets::add_variables(&project, &variables);
                plan = make_plan(&variables)?;
            }
        }
        if secrets::may_read_files(&options) {
            secrets::add_files(&project, &variables);
        }
        secrets::keep_out_of_images(&project.caller.secrets, &variables, &plan)?;
        consent::mention_withheld_variables(&project, &variables, &plan);
        plan.check_required(&options.require)?;
        let vault = Arc::new(variables.vault(&project, &options)?);
        Ok(Self { project, options, variables, plan, vault })
    }
}

fn request(options: &RunOptions, variables: &Variables) -> Request {
    let RunOptions { timeout, retries, shard, repeat, .. } = *options;
    Request {
        selection: options.selection.clone(),
        args: options.args.clone(),
        extra_env: variables.given.clone(),
        timeout,
        retries,
        shard,
        repeat: repeat.map_or(1, |times| times.get()),
    }
}
