//! `ocdock bisect`: finds the first commit or release on which a job fails.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::json;

use super::project::Project;
use super::session::Interrupted;
use super::{console, run};
use crate::digest::Digest;
use crate::engine::Unreachable;
use crate::error::UsageError;
use crate::event::{CancelCause, Verdict};
use crate::exit;
use crate::plan::Selection;
use crate::report::text;
use crate::run::Signals;
use crate::state::State;
use crate::subject::{Finding, Lineage, Search};

#[derive(Debug, clap::Args)]
pub struct BisectArgs {
    /// A job's id, or a recipe and its values
    #[arg(required = true)]
    pub job: Vec<String>,
    /// A commit or version on which the job passes
    #[arg(long, value_name = "A")]
    good: String,
    /// A later one on which it fails
    #[arg(long, value_name = "B")]
    bad: String,
    /// Bisect published versions instead of commits
    #[arg(long, num_args = 0, default_missing_value = "latest")]
    release: Option<String>,
}

struct Trial {
    project: Project,
    selection: Selection,
    args: Vec<String>,
    of_releases: bool,
    /// Each step's results go to a folder in here, and stay out of the history.
    folder: PathBuf,
    signals: Signals,
}

pub async fn bisect(project: Project, bisect: &BisectArgs, args: Vec<String>) -> Result<u8> {
    let of_releases = project.flags.release.is_some() || bisect.release.is_some();
    let lineage = match of_releases {
        true => Lineage::of_releases(project.package()?)?,
        false => Lineage::Commits(project.checkout.clone()),
    };
    let (good, bad) = (lineage.resolve(&bisect.good)?, lineage.resolve(&bisect.bad)?);
    let mut search = Search::between(lineage, &good, &bad)?;
    let (selection, folder) = (project.selection(&bisect.job), results_folder(&project)?);
    let mut trial = Trial { project, selection, args, of_releases, folder, signals: Signals::listen()? };

    for (end, flag, expected) in [(&bad, "--bad", Finding::Bad), (&good, "--good", Finding::Good)] {
        let found = trial.test(end, &format!("the {flag} end")).await?;
        if found != expected {
            bail!(
                "{flag} {end} is {}, so there is nothing to bisect\nhint: choose another, or look at {}",
                found.describe(),
                trial.folder.join(end).display()
            );
        }
    }
    while let Some((next, suspects)) = search.next()? {
        let found = trial.test(&next, &format!("one of {suspects} suspects")).await?;
        search.record(next, found);
    }

    let suspects = search.suspects()?;
    let noun = if of_releases { "release" } else { "commit" };
    let first_bad = if let [only] = suspects.as_slice() { Some(only) } else { None };
    console::say(match first_bad {
        Some(_) => format!("The first bad {noun} is:"),
        None => format!(
            "Only a range can be named, as some {noun}s cannot be tested. The first bad one is among:"
        ),
    });
    match trial.project.flags.json {
        true => console::print_json(&json!({ "first_bad": first_bad, "suspects": suspects })),
        false => console::print(suspects.join("\n")),
    }
    Ok(if first_bad.is_some() { exit::OK } else { exit::FAILED })
}

fn results_folder(project: &Project) -> Result<PathBuf> {
    if let Some(out) = &project.flags.out {
        return Ok(out.clone());
    }
    let name = Digest::of_path("checkout", &project.checkout);
    // Only a checkout's last bisection is kept.
    let folder = project.state.folder(&format!("bisect/{}", &name[..10]))?;
    fs::remove_dir_all(&folder)?;
    Ok(folder)
}

impl Trial {
    async fn test(&mut self, subject: &str, role: &str) -> Result<Finding> {
        console::say(format!("{:>12} {}, {role}", "Bisecting", text::short(subject)));
        let mut project = self.project.clone();
        let flags = &mut project.flags;
        (flags.release, flags.git_ref) = (None, None);
        *(if self.of_releases { &mut flags.release } else { &mut flags.git_ref }) = Some(subject.to_owned());
        (flags.out, flags.json) = (Some(self.folder.join(Path::new(subject))), false);
        if project.never_builds() {
            bail!(
                UsageError::new("a bisection must build each step's images")
                    .hint("drop --no-build, or the variable that stands for it")
            );
        }
        // A job that the one in question needs, such as a build, decides nothing by failing.
        let plan = project.plan(self.selection.clone(), Vec::new())?;
        let no_history = project.state.begin_run()?;
        let history = State::at(no_history.folder().to_owned());
        let (code, mut results) =
            run::run(project, self.selection.clone(), self.args.clone(), history, &mut self.signals).await?;
        let signals = [CancelCause::Hangup, CancelCause::Interrupt, CancelCause::Terminate];
        if let Some(cause) = signals.into_iter().find(|&cause| exit::for_cause(cause) == code) {
            bail!(Interrupted(cause));
        }
        if code == exit::NO_ENGINE {
            bail!(Unreachable("the engine was lost".to_owned()));
        }
        let goals = plan.goals();
        results.retain(|result| goals.iter().any(|goal| goal.id == result.id));
        let found = if results.iter().any(|job| matches!(job.verdict, Verdict::Failed | Verdict::TimedOut)) {
            Finding::Bad
        } else if results.iter().all(|job| job.verdict.is_pass()) {
            Finding::Good
        } else {
            Finding::Untestable
        };
        console::say(format!("{:>12} {} is {}\n", "Bisecting", text::short(subject), found.describe()));
        Ok(found)
    }
}
