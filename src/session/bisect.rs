//! Finds the first commit or release on which a job fails.

use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Project, RunOptions, Session};
use crate::digest::Digest;
use crate::error::{Fixable, Unreachable, UsageError};
use crate::event::{CancelCause, Verdict};
use crate::image::Policy;
use crate::report::text;
use crate::run::{Interrupted, Signals};
use crate::subject::{Finding, Lineage, Search};

pub struct Bisection {
    pub project: Project,
    pub options: RunOptions,
    pub of_releases: bool,
}

impl Bisection {
    /// The first bad commit or release, or all that may be it.
    pub async fn search(&self, good: &str, bad: &str, signals: &mut Signals) -> Result<Vec<String>> {
        let lineage = match self.of_releases {
            true => Lineage::of_releases(self.project.package()?)?,
            false => Lineage::Commits(self.project.checkout.clone()),
        };
        let (good, bad) = (lineage.resolve(good)?, lineage.resolve(bad)?);
        let mut search = Search::between(lineage, &good, &bad)?;
        let folder = self.results_folder()?;
        for (end, flag, expected) in [(&bad, "--bad", Finding::Bad), (&good, "--good", Finding::Good)] {
            let found = self.test(end, &format!("the {flag} end"), folder.join(end), signals).await?;
            if found != expected {
                bail!(Fixable::new(
                    format!("{flag} {end} is {}, so there is nothing to bisect", found.describe()),
                    format!("choose another, or look at {}", folder.join(end).display())
                ));
            }
        }
        while let Some((next, suspects)) = search.next()? {
            let found =
                self.test(&next, &format!("one of {suspects} suspects"), folder.join(&next), signals).await?;
            search.record(next, found);
        }
        search.suspects()
    }

    /// Each step's results go to a folder in it, and stay out of the history.
    fn results_folder(&self) -> Result<PathBuf> {
        if let Some(out) = &self.options.out {
            return Ok(out.clone());
        }
        let name = Digest::of_path("checkout", &self.project.checkout);
        // Only a checkout's last bisection is kept.
        let folder = self.project.caller.state.folder(&format!("bisect/{}", &name[..10]))?;
        fs::remove_dir_all(&folder)?;
        Ok(folder)
    }

    async fn test(&self, subject: &str, role: &str, out: PathBuf, signals: &mut Signals) -> Result<Finding> {
        self.project.say(format!("{:>12} {}, {role}", "Bisecting", text::short(subject)));
        let options = RunOptions {
            release: self.of_releases.then(|| subject.to_owned()),
            git_ref: (!self.of_releases).then(|| subject.to_owned()),
            out: Some(out),
            json: false,
            ..self.options.clone()
        };
        let session = Session::new(self.project.clone(), options)?;
        if session.build_policy() == Policy::NeverBuild {
            let hint = "drop --no-build, or the variable that stands for it";
            bail!(UsageError::new("a bisection must build each step's images").hint(hint));
        }
        let mut outcome = session.run(None, signals).await?;
        match outcome.cancelled {
            Some(cause) if cause.is_signal() => bail!(Interrupted(cause)),
            Some(cause @ CancelCause::EngineLost) => bail!(Unreachable::new(cause.describe())),
            _ => {}
        }
        // A job that the one in question needs, such as a build, decides nothing by failing.
        let goals = session.plan.goals();
        outcome.results.retain(|result| goals.iter().any(|goal| goal.id == result.id));
        let verdicts = || outcome.results.iter().map(|result| result.verdict);
        let found = if verdicts().any(|verdict| matches!(verdict, Verdict::Failed | Verdict::TimedOut)) {
            Finding::Bad
        } else if verdicts().all(Verdict::is_pass) {
            Finding::Good
        } else {
            Finding::Untestable
        };
        self.project.say(format!("{:>12} {} is {}\n", "Bisecting", text::short(subject), found.describe()));
        Ok(found)
    }
}
