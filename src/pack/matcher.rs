//! Which jobs a pattern names, wherever one is typed: `run`, `needs`, `--require`, `logs`, `history`.

use globset::{Glob, GlobSet};

use super::forms::{Form, IdGlob};
use super::problem::quoted;
use crate::error::UsageError;
use crate::event::without_repeat;

/// A job's id, the first parts of ids, or a glob over ids and the names of recipes.
pub struct JobMatcher<'a> {
    pattern: &'a str,
    /// An id such as `t:[a` is not a glob, and still names its job.
    glob: Result<GlobSet, UsageError>,
}

impl<'a> JobMatcher<'a> {
    pub fn new(pattern: &'a str) -> Self {
        let glob = IdGlob::parse(pattern).and_then(|_| {
            Glob::new(pattern)
                .and_then(|glob| GlobSet::new([glob]))
                .map_err(|_| UsageError::new(format!("{} is too complex a glob", quoted(pattern))))
        });
        Self { pattern, glob }
    }

    pub fn matches(&self, id: &str) -> bool {
        self.spells(id) || self.matches_as_glob(id)
    }

    /// The positions of the ids that it names. It counts as a glob only if it spells out none of them.
    pub fn positions<'i>(&self, ids: impl Iterator<Item = &'i str> + Clone) -> Vec<usize> {
        let those = |test: fn(&Self, &str) -> bool| -> Vec<_> {
            ids.clone().enumerate().filter(|(_, id)| test(self, id)).map(|(position, _)| position).collect()
        };
        Some(those(Self::spells))
            .filter(|found| !found.is_empty())
            .unwrap_or_else(|| those(Self::matches_as_glob))
    }

    /// Why it cannot be read as a glob.
    pub fn mistake(self) -> Option<UsageError> {
        self.glob.err()
    }

    fn spells(&self, id: &str) -> bool {
        id.strip_prefix(self.pattern).is_some_and(|rest| rest.is_empty() || rest.starts_with([':', '#']))
    }

    fn matches_as_glob(&self, id: &str) -> bool {
        let names = [id, without_repeat(id), id.split([':', '#']).next().unwrap_or(id)];
        self.glob.as_ref().is_ok_and(|glob| names.iter().any(|name| glob.is_match(name)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pack::testing::pack;
    use crate::pack::{Catalog, Mode};

    #[test]
    fn a_pattern_names_the_same_jobs_in_a_pack_and_in_a_run() {
        let two = "run: x\nmatrix: { a: [x, xy, '{x,xy}', '[x'], b: [1, 2] }";
        let pack = pack(&[("two", two), ("two-more", "run: x")]);
        let catalog = Catalog::new(&pack, Mode::default());
        let ids = || catalog.jobs.iter().map(|job| job.id.as_str());
        for (pattern, count) in [
            ("two", 8),
            ("two:x", 2),
            ("two:x:1", 1),
            ("two:*:2", 4),
            ("t?o", 8),
            ("two:{x,xy}", 2),
            ("two:[x", 2),
            ("tw", 0),
            ("two:", 0),
        ] {
            let found = JobMatcher::new(pattern).positions(ids());
            assert_eq!(found.len(), count, "{pattern}");
            assert_eq!(found, catalog.matching(pattern).unwrap_or_default(), "{pattern}");
        }
        assert!(
            ["two", "two:x", "*:1", "two:x:1#2"].iter().all(|it| JobMatcher::new(it).matches("two:x:1#2"))
        );
    }
}
