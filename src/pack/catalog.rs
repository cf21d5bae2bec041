//! Every job that a pack can run in one mode, and the patterns that name them.

use std::collections::BTreeMap;

use super::matcher::JobMatcher;
use super::matrix::Cell;
use super::problem::{quoted, unknown};
use super::recipe::Recipe;
use super::{Mode, Pack};
use crate::error::UsageError;

pub struct Catalog<'a> {
    /// By recipe, and then in the matrix's order.
    pub jobs: Vec<Listed<'a>>,
    by_id: BTreeMap<String, usize>,
}

pub struct Listed<'a> {
    pub id: String,
    pub name: &'a str,
    pub recipe: &'a Recipe,
    pub cell: Cell<'a>,
}

impl Listed<'_> {
    pub fn is_manual(&self) -> bool {
        self.recipe.manual || self.cell.iter().any(|(_, value)| value.manual)
    }
}

impl<'a> Catalog<'a> {
    pub fn new(pack: &'a Pack, mode: Mode) -> Self {
        let mut jobs = Vec::new();
        for (name, variants) in &pack.recipes {
            let recipe = variants.get(mode);
            for cell in recipe.matrix.cells() {
                let id = cell.iter().fold(name.clone(), |id, (_, value)| id + ":" + &value.name.text);
                jobs.push(Listed { id, name, recipe, cell });
            }
        }
        Self::of(jobs)
    }

    pub fn of(jobs: Vec<Listed<'a>>) -> Self {
        let by_id = jobs.iter().enumerate().map(|(index, job)| (job.id.clone(), index)).collect();
        Self { jobs, by_id }
    }

    pub fn with_id(&self, id: &str) -> Result<usize, UsageError> {
        let ids = self.by_id.keys().map(String::as_str);
        self.by_id
            .get(id)
            .copied()
            .ok_or_else(|| unknown(format!("the pack has no job {}", quoted(id)), id, ids))
    }

    /// The job with this id, or those whose ids go on from it: `test` and `test:a` give `test:a:b`.
    pub fn starting_with(&self, start: &str) -> Vec<usize> {
        if let Some(exact) = self.by_id.get(start) {
            return vec![*exact];
        }
        // `;` follows `:` in the order of characters.
        let longer = self.by_id.range(format!("{start}:")..format!("{start};"));
        let mut found: Vec<_> = longer.map(|(_, index)| *index).collect();
        found.sort_unstable();
        found
    }

    /// The jobs that an id, the start of one or a glob matches, manual or not. Never none.
    pub fn matching(&self, pattern: &str) -> Result<Vec<usize>, UsageError> {
        // The index is quicker than the matcher, which counts when each of many jobs needs another.
        let mut found = self.starting_with(pattern);
        if found.is_empty() {
            let matcher = JobMatcher::new(pattern);
            found = matcher.positions(self.jobs.iter().map(|job| job.id.as_str()));
            matcher.mistake().map_or(Ok(()), Err)?;
        }
        if found.is_empty() {
            let message = format!("no job matches {}", quoted(pattern));
            let recipe = pattern.split(':').next().unwrap_or_default();
            let same_recipe = self.starting_with(recipe);
            return Err(match same_recipe.is_empty() {
                true => unknown(message, recipe, self.recipe_names()),
                false => unknown(message, pattern, same_recipe.iter().map(|job| self.jobs[*job].id.as_str())),
            });
        }
        Ok(found)
    }

    pub fn recipe_names(&self) -> Vec<&'a str> {
        let mut names: Vec<_> = self.jobs.iter().map(|job| job.name).collect();
        names.dedup();
        names
    }
}
