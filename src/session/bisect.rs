//! Finds the first commit or release on which a job fails.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Result, bail};

use super::{Project, RunOptions, Session};
use crate::digest::Digest;
use crate::error::{Fixable, UsageError};
use crate::event::Verdict;
use crate::image::Policy;
use crate::report::text;
use crate::run::Signals;
use crate::subject::tarball::{self, Package};
use crate::subject::{Finding, Lineage, Search};

pub struct Bisection {
    pub project: Project,
    pub options: RunOptions,
    pub of_releases: bool,
}

impl Bisection {
    /// The first bad commit or release, or all that may be it.
    pub async fn search(&self, good: &str, bad: &str, signals: &mut Signals) -> Result<Vec<String>> {
        let mut lineage = match self.of_releases {
            true => Lineage::of_releases(self.project.package()?)?,
            false => Lineage::Commits(self.project.checkout.clone()),
        };
        let mut files = HashMap::new();
        let mut resolve = |name: &str| {
            if !tarball::is_file_name(name) {
                return lineage.resolve(name);
            }
            let path = std::path::absolute(name)?;
            let package = self.project.store_package(&path)?;
            let id = format!("{}@{}", package.tarball.file, text::short(&package.tarball.sha256));
            if files.values().any(|(_, other): &(_, Package)| other.tarball.sha256 == package.tarball.sha256)
            {
                bail!(UsageError::new("--good and --bad are the same package").hint("name two that differ"));
            }
            lineage.add_unpublished(&id, &package.version);
            files.insert(id.clone(), (path, package));
            Ok(id)
        };
        let (good, bad) = (resolve(good)?, resolve(bad)?);
        let mut search = Search::between(lineage, &good, &bad)?;
        let folder = self.results_folder()?;
        let options = |subject: &str| self.options_for(subject, files.get(subject), folder.join(subject));
        for (end, flag, expected) in [(&bad, "--bad", Finding::Bad), (&good, "--good", Finding::Good)] {
            let found = self.test(end, &format!("the {flag} end"), options(end), signals).await?;
            if found != expected {
                bail!(Fixable::new(
                    format!("{flag} {end} is {}, so there is nothing to bisect", found.describe()),
                    format!("choose another, or look at {}", folder.join(end).display())
                ));
            }
        }
        while let Some((next, suspects)) = search.next()? {
            let found =
                self.test(&next, &format!("one of {suspects} suspects"), options(&next), signals).await?;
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

    fn options_for(&self, subject: &str, file: Option<&(PathBuf, Package)>, out: PathBuf) -> RunOptions {
        let options = RunOptions {
            release: self.of_releases.then(|| subject.to_owned()),
            release_file: file.map(|(path, _)| path.clone()),
            packed: self.options.packed && !self.of_releases,
            git_ref: (!self.of_releases).then(|| subject.to_owned()),
            out: Some(out),
            json: false,
            ..self.options.clone()
        };
        match file {
            Some((_, package)) => options.testing(package.clone()),
            None => options,
        }
    }

    async fn test(
        &self,
        subject: &str,
        role: &str,
        options: RunOptions,
        signals: &mut Signals,
    ) -> Result<Finding> {
        self.project.say(format!("{:>12} {}, {role}", "Bisecting", text::short(subject)));
        let found = match Session::packing_first(self.project.clone(), options, None, signals).await? {
            Ok(session) => judge(session, signals).await?,
            Err(_not_packed) => Finding::Untestable,
        };
        self.project.say(format!("{:>12} {} is {}\n", "Bisecting", text::short(subject), found.describe()));
        Ok(found)
    }
}

async fn judge(session: Session, signals: &mut Signals) -> Result<Finding> {
    if session.build_policy() == Policy::NeverBuild {
        let hint = "drop --no-build, or the variable that stands for it";
        bail!(UsageError::new("a bisection must build each step's images").hint(hint));
    }
    let mut outcome = session.run(None, signals).await?.unless_cut_short()?;
    // A job that the one in question needs, such as a build, decides nothing by failing.
    let goals = session.plan.goals();
    outcome.results.retain(|result| goals.iter().any(|goal| goal.id == result.id));
    let verdicts = || outcome.results.iter().map(|result| result.verdict);
    Ok(if verdicts().any(|verdict| matches!(verdict, Verdict::Failed | Verdict::TimedOut)) {
        Finding::Bad
    } else if verdicts().all(Verdict::is_pass) {
        Finding::Good
    } else {
        Finding::Untestable
    })
}
