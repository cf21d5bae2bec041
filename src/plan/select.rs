//! Which jobs a selection takes, and which they need.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use super::{Host, Selection};
use crate::error::UsageError;
use crate::event::without_repeat;
use crate::pack::{Catalog, Listed, Place, Problem, Scope, in_order, limits, quoted, unknown};
use crate::report::text;

/// A job of the plan, before its values are resolved.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Slot {
    pub id: String,
    /// Its index in the catalog.
    pub listed: usize,
    pub needs: Vec<String>,
    /// False when it is there only because another needs it.
    pub selected: bool,
}

/// The values asked for, by axis. An axis that is absent gives those that are not manual.
type Named<'a> = BTreeMap<&'a str, BTreeSet<String>>;

pub struct Selector<'a> {
    catalog: &'a Catalog<'a>,
    host: &'a Host,
    /// What each pattern took, since all the cells of a matrix tend to need the same.
    taken: HashMap<String, Vec<usize>>,
}

impl<'a> Selector<'a> {
    pub fn new(catalog: &'a Catalog<'a>, host: &'a Host) -> Self {
        Self { catalog, host, taken: HashMap::new() }
    }

    /// Each job follows those it needs.
    pub fn slots(mut self, selection: &Selection) -> Result<Vec<Slot>, Problem> {
        let jobs = &self.catalog.jobs;
        let selected = self.select(selection)?;
        let needed = match selection {
            Selection::Exact { needed, .. } => self.exactly(needed)?,
            _ => Vec::new(),
        };
        let (mut needs, mut pairs) = (HashMap::new(), 0);
        let order = in_order(selected.iter().copied().chain(needed), "`needs`", |index| {
            let needed = self.needs(&jobs[index])?;
            pairs += needed.len();
            if let Some(place) = needed.values().next().filter(|_| pairs > limits::NEEDS) {
                let message = format!("`needs` links more than {} pairs of jobs", limits::NEEDS);
                return Err(place.refuse(message, "let one job between the two matrices need the first"));
            }
            needs.insert(index, needed.keys().map(|need| jobs[*need].id.clone()).collect());
            Ok(needed.into_iter().collect())
        })?;
        let selected: HashSet<_> = selected.into_iter().collect();
        let slot = |listed: usize| Slot {
            id: jobs[listed].id.clone(),
            listed,
            needs: needs.remove(&listed).unwrap_or_default(),
            selected: selected.contains(&listed),
        };
        Ok(order.into_iter().map(slot).collect())
    }

    fn select(&mut self, selection: &Selection) -> Result<Vec<usize>, Problem> {
        let jobs = &self.catalog.jobs;
        if jobs.is_empty() {
            return Err(UsageError::new("the pack has no recipe")
                .hint("add `recipes/NAME.yaml` to it")
                .into());
        }
        match selection {
            Selection::Everything | Selection::DefaultImage => {
                let every: Vec<_> = (0..jobs.len()).collect();
                // Only to refuse a `select` that names an unknown value.
                self.narrow(&every, |_| Named::new(), true)?;
                Ok(every)
            }
            Selection::All => {
                let automatic: Vec<_> = (0..jobs.len()).filter(|job| !jobs[*job].recipe.manual).collect();
                let taken = self.narrow(&automatic, |_| Named::new(), true)?;
                self.or_refuse(taken, "`all`", &[0])
            }
            Selection::Recipe { name, values } if values.is_empty() && name.contains(':') => {
                self.pattern(name)
            }
            Selection::Recipe { name, values } => self.recipe(name, values),
            Selection::Exact { selected, .. } => self.exactly(selected),
            Selection::Patterns(patterns) => {
                let taken: Result<Vec<_>, _> = patterns.iter().map(|pattern| self.pattern(pattern)).collect();
                self.or_refuse(taken?.concat(), "the selection", &[0])
            }
        }
    }

    fn exactly(&self, ids: &[String]) -> Result<Vec<usize>, Problem> {
        ids.iter().map(|id| Ok(self.catalog.with_id(without_repeat(id))?)).collect()
    }

    fn needs(&mut self, job: &Listed) -> Result<BTreeMap<usize, Place>, Problem> {
        let mut needed = BTreeMap::new();
        for need in &job.recipe.needs {
            if let Some(pattern) = need.value(&Scope { cell: &job.cell, ..Scope::default() })? {
                let taken = self.pattern(&pattern).map_err(|problem| problem.or_at(need.place))?;
                needed.extend(taken.into_iter().map(|index| (index, need.place)));
            }
        }
        Ok(needed)
    }

    fn recipe(&self, name: &str, values: &[String]) -> Result<Vec<usize>, Problem> {
        let cells = self.catalog.starting_with(name);
        let Some(first) = cells.first().map(|job| &self.catalog.jobs[*job]).filter(|job| job.name == name)
        else {
            let message = format!("no recipe is named {}", quoted(name));
            return Err(unknown(message, name, self.catalog.recipe_names()).into());
        };
        let named = name_values(first, values)?;
        let taken = self.narrow(&cells, |_| named.clone(), true)?;
        self.or_refuse(taken, &quoted(format!("{name} {}", values.join(" ")).trim_end()), &cells)
    }

    /// A pattern takes a manual recipe or value only by spelling it out.
    fn pattern(&mut self, pattern: &str) -> Result<Vec<usize>, Problem> {
        if let Some(taken) = self.taken.get(pattern) {
            return Ok(taken.clone());
        }
        let jobs = &self.catalog.jobs;
        let matched = self.catalog.matching(pattern)?;
        let (recipe, values) = pattern.split_once(':').unwrap_or((pattern, ""));
        let taken = if self.catalog.starting_with(pattern).is_empty() {
            let wanted = |job: &usize| !jobs[*job].recipe.manual || jobs[*job].name == recipe;
            let candidates: Vec<_> = matched.iter().copied().filter(wanted).collect();
            self.narrow(&candidates, |_| Named::new(), matches!(values, "" | "*"))?
        } else {
            let spelled = |job: &Listed<'a>| {
                let axes = job.cell.iter().map(|(axis, _)| *axis);
                axes.zip(pattern.split(':').skip(1).map(|value| BTreeSet::from([value.to_owned()]))).collect()
            };
            self.narrow(&matched, spelled, true)?
        };
        let taken = self.or_refuse(taken, &quoted(pattern), &matched)?;
        self.taken.insert(pattern.into(), taken.clone());
        Ok(taken)
    }

    /// Keeps the cells whose values are asked for: by `named`, or else by the recipe's `select`.
    fn narrow(
        &self,
        candidates: &[usize],
        named: impl Fn(&Listed<'a>) -> Named<'a>,
        obey_select: bool,
    ) -> Result<Vec<usize>, Problem> {
        let jobs = &self.catalog.jobs;
        let mut taken = Vec::new();
        for cells in candidates.chunk_by(|a, b| jobs[*a].name == jobs[*b].name) {
            let first = &jobs[cells[0]];
            let mut named = named(first);
            for (axis, list) in &first.recipe.select {
                if !obey_select || named.contains_key(axis.text.as_str()) {
                    continue;
                }
                let values = list.value(&self.host.scope())?.unwrap_or_default();
                let known = first.recipe.matrix.axis(&axis.text, axis.place)?;
                values.iter().try_for_each(|value| known.check_has(value, list.place))?;
                named
                    .extend((!values.is_empty()).then(|| (axis.text.as_str(), values.into_iter().collect())));
            }
            taken.extend(cells.iter().filter(|job| {
                jobs[**job].cell.iter().all(|(axis, value)| match named.get(axis) {
                    Some(values) => values.contains(&value.name.text),
                    None => !value.manual,
                })
            }));
        }
        Ok(taken)
    }

    fn or_refuse(&self, taken: Vec<usize>, what: &str, near: &[usize]) -> Result<Vec<usize>, Problem> {
        if taken.is_empty() {
            let example = text::command([&self.catalog.jobs[near[0]].id]);
            let message = format!("{what} takes no job: each is manual, excluded or left out by `select`");
            return Err(UsageError::new(message)
                .hint(format!("name one in full: `ocdock run {example}`"))
                .into());
        }
        Ok(taken)
    }
}

/// A value that several axes have goes to the first of them that has none yet.
fn name_values<'a>(job: &Listed<'a>, values: &[String]) -> Result<Named<'a>, UsageError> {
    let axes = &job.recipe.matrix.axes;
    let mut named = Named::new();
    for typed in values {
        let mut readings = Vec::new();
        for axis in axes {
            let name = axis.name.text.as_str();
            let explicit = typed.strip_prefix(name).and_then(|rest| rest.strip_prefix('='));
            let value = axis.names().find(|value| value == typed || Some(*value) == explicit);
            readings.extend(value.map(|value| (name, value)));
        }
        let free = readings.iter().find(|(axis, _)| !named.contains_key(axis));
        let Some((axis, value)) = free.or(readings.first()) else {
            let message = format!("the recipe {} has no value {}", quoted(job.name), quoted(typed));
            return Err(match axes.is_empty() {
                true => UsageError::new(message).hint(
                    "it has no matrix; use `ocdock run A B` for several recipes, and `--` before arguments",
                ),
                false => unknown(message, typed, axes.iter().flat_map(|axis| axis.names())),
            });
        };
        named.entry(axis).or_default().insert((*value).to_owned());
    }
    Ok(named)
}
