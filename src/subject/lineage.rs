//! The commits or releases between a good one and a bad one, and which of them to test next.

use std::collections::HashSet;
use std::path::PathBuf;

use anyhow::{Result, bail};
use semver::Version;

use super::{git, npm};
use crate::error::UsageError;

pub enum Lineage {
    Commits(PathBuf),
    Releases { package: String, oldest_first: Vec<String> },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Finding {
    Good,
    Bad,
    Untestable,
}

impl Finding {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Good => "good",
            Self::Bad => "bad",
            Self::Untestable => "not testable",
        }
    }
}

impl Lineage {
    pub fn of_releases(package: &str) -> Result<Self> {
        Ok(Self::Releases { package: package.to_owned(), oldest_first: npm::versions(package)? })
    }

    pub fn resolve(&self, name: &str) -> Result<String> {
        match self {
            Self::Commits(root) => git::resolve_ref(root, name),
            Self::Releases { package, oldest_first } => {
                let version = npm::resolve(package, name)?;
                if !oldest_first.contains(&version) {
                    let known = oldest_first.iter().map(String::as_str);
                    let listing = format!("`npm view {package} versions` lists them");
                    bail!(
                        UsageError::new(format!("{package} has no release {version}"))
                            .suggest(&version, known, listing)
                    );
                }
                Ok(version)
            }
        }
    }

    /// Puts a tarball after the releases up to the version that it states.
    pub fn add_unpublished(&mut self, name: &str, version: &str) {
        if let (Self::Releases { oldest_first, .. }, Ok(version)) = (self, Version::parse(version)) {
            let is_later = |other: &String| Version::parse(other).is_ok_and(|other| other > version);
            let at = oldest_first.iter().position(is_later).unwrap_or(oldest_first.len());
            oldest_first.insert(at, name.to_owned());
        }
    }

    /// What leads to `bad` but to none of `good`, those that best halve the rest first.
    fn suspects(&self, good: &[String], bad: &str) -> Result<Vec<String>> {
        match self {
            Self::Commits(root) => {
                let listed = git::output(
                    git::command(root).args(["rev-list", "--bisect-all", bad, "--not"]).args(good).arg("--"),
                )?;
                Ok(listed.lines().filter_map(|line| Some(line.split(' ').next()?.to_owned())).collect())
            }
            Self::Releases { oldest_first, .. } => {
                let after = |wanted: &dyn Fn(&String) -> bool| {
                    oldest_first.iter().rposition(wanted).map_or(0, |at| at + 1)
                };
                let range = after(&|version| good.contains(version))..after(&|version| version == bad);
                // A pre-release is nobody's first bad version, unless it was named as the bad end.
                let mut suspects: Vec<_> = (oldest_first.get(range).unwrap_or_default().iter())
                    .filter(|version| *version == bad || !version.contains('-'))
                    .enumerate()
                    .collect();
                let middle = suspects.len().saturating_sub(1) / 2;
                suspects.sort_by_key(|(at, _)| at.abs_diff(middle));
                Ok(suspects.into_iter().map(|(_, version)| version.clone()).collect())
            }
        }
    }
}

pub struct Search {
    lineage: Lineage,
    good: Vec<String>,
    bad: String,
    untestable: HashSet<String>,
}

impl Search {
    pub fn between(lineage: Lineage, good: &str, bad: &str) -> Result<Self> {
        let precedes = good != bad && lineage.suspects(&[bad.to_owned()], good)?.is_empty();
        if !precedes {
            bail!(
                UsageError::new(format!("--good {good} does not come before --bad {bad}"))
                    .hint("--good must be an ancestor, or an earlier release")
            );
        }
        Ok(Self { lineage, good: vec![good.to_owned()], bad: bad.to_owned(), untestable: HashSet::new() })
    }

    pub fn suspects(&self) -> Result<Vec<String>> {
        self.lineage.suspects(&self.good, &self.bad)
    }

    /// What to test, and how many suspects there are; `None` when no test can tell more.
    pub fn next(&self) -> Result<Option<(String, usize)>> {
        let suspects = self.suspects()?;
        let next =
            suspects.iter().find(|suspect| **suspect != self.bad && !self.untestable.contains(*suspect));
        Ok(next.map(|next| (next.clone(), suspects.len())))
    }

    pub fn record(&mut self, subject: String, finding: Finding) {
        match finding {
            Finding::Good => self.good.push(subject),
            Finding::Bad => self.bad = subject,
            Finding::Untestable => _ = self.untestable.insert(subject),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_first_bad_release_is_never_ruled_out(first_bad in 1..40usize, broken in prop::collection::hash_set(1..39usize, 0..6)) {
            let oldest_first = (0..40).map(|number| number.to_string()).collect();
            let mut search = Search::between(Lineage::Releases { package: String::new(), oldest_first }, "0", "39").unwrap();
            let mut tests = 0;
            while let Some((next, _)) = search.next().unwrap() {
                let number: usize = next.parse().unwrap();
                let testable = if number >= first_bad { Finding::Bad } else { Finding::Good };
                search.record(next, if broken.contains(&number) { Finding::Untestable } else { testable });
                tests += 1;
            }
            let suspects = search.suspects().unwrap();
            prop_assert!(suspects.contains(&first_bad.to_string()));
            prop_assert_eq!(suspects.len() == 1, !broken.contains(&first_bad) && !broken.contains(&(first_bad - 1)));
            prop_assert!(tests <= 7 + broken.len());
        }
    }
}
