//! A recipe's matrix as a table: its last axis across, the others down.

use indexmap::{IndexMap, IndexSet};

use super::JobRow;

pub struct Grid<'a> {
    /// Empty for the grid that gathers the recipes without a matrix.
    pub recipe: &'a str,
    pub axes: Vec<&'a str>,
    pub columns: IndexSet<&'a str>,
    /// A cell is empty if it was excluded, and has several jobs if they were repeated.
    pub rows: IndexMap<String, Vec<Vec<&'a JobRow<'a>>>>,
}

pub fn of<'a>(jobs: &'a [JobRow<'a>]) -> Vec<Grid<'a>> {
    let mut recipes = IndexMap::<_, Vec<_>>::new();
    for entry in jobs {
        let plan = &entry.job.plan;
        recipes.entry(if plan.cell.is_empty() { "" } else { &plan.recipe }).or_default().push(entry);
    }
    let mut grids: Vec<_> = recipes.into_iter().map(|(recipe, jobs)| Grid::new(recipe, &jobs)).collect();
    grids.sort_by_key(|grid| grid.axes.len().min(2));
    grids
}

impl<'a> Grid<'a> {
    fn new(recipe: &'a str, jobs: &[&'a JobRow<'a>]) -> Self {
        let columns: IndexSet<_> = jobs.iter().map(|entry| place(entry).1).collect();
        let mut rows = IndexMap::new();
        for &entry in jobs {
            let (row, column) = place(entry);
            let cells = rows.entry(row).or_insert_with(|| vec![Vec::new(); columns.len()]);
            cells[columns.get_index_of(column).unwrap_or_default()].push(entry);
        }
        let axes = jobs[0].job.plan.cell.iter().map(|(axis, _)| axis.as_str()).collect();
        Self { recipe, axes, columns, rows }
    }
}

/// The job's row and column.
fn place<'a>(entry: &JobRow<'a>) -> (String, &'a str) {
    let plan = &entry.job.plan;
    match plan.cell.split_last() {
        Some(((_, last), others)) => {
            (others.iter().map(|(_, value)| value.as_str()).collect::<Vec<_>>().join(" · "), last)
        }
        None => (String::new(), &plan.recipe),
    }
}
