//! `ocdock list` and `ocdock check`.

use anyhow::Result;
use clap::CommandFactory;
use serde_json::json;

use super::args::Cli;
use super::console;
use crate::exit;
use crate::pack::{Catalog, Listed, Mode};
use crate::plan::{self, Selection};
use crate::report::text;
use crate::session::{Project, RunOptions, Session};

pub fn list(project: &Project, options: &RunOptions) -> Result<u8> {
    let jobs = every_job(project, options);
    let recipes: Vec<_> = project.pack.recipes().collect();
    let jobs_of = |recipe: &str| jobs.iter().filter(|job| job.name == recipe).collect::<Vec<_>>();
    if options.json {
        let recipes = recipes.iter().map(|recipe| {
            let jobs: Vec<_> = jobs_of(&recipe.name).iter().map(|job| json!({ "id": job.id, "manual": job.is_manual() })).collect();
            json!({ "name": recipe.name, "description": recipe.description, "manual": recipe.manual, "jobs": jobs })
        });
        console::print_json(&json!({ "recipes": recipes.collect::<Vec<_>>() }));
        return Ok(exit::OK);
    }
    let width = recipes.iter().map(|recipe| recipe.name.len()).max().unwrap_or(0);
    let mark = |manual| if manual { " (manual)" } else { "" };
    for recipe in &recipes {
        console::print(
            format!("{:width$}  {}{}", recipe.name, recipe.description, mark(recipe.manual)).trim_end(),
        );
        for job in jobs_of(&recipe.name).into_iter().filter(|job| !job.cell.is_empty()) {
            console::print(format!("  {}{}", job.id, mark(job.is_manual() && !recipe.manual)));
        }
    }
    Ok(exit::OK)
}

/// Opening the project has already refused whatever is wrong with the pack as written, and
/// planning adds what is wrong with this host's variables.
pub fn check(project: Project, options: RunOptions) -> Result<u8> {
    let session = Session::check(project, RunOptions { selection: Selection::Everything, ..options })?;
    session.check_build_files()?;
    let Session { project, options, plan, .. } = session;
    let jobs = plan.jobs.len();
    let recipes = project.pack.recipes().count();
    if options.json {
        console::print_json(&json!({ "recipes": recipes, "jobs": jobs }));
    }
    for warning in plan::warnings(&project.pack) {
        console::say(format!("warning: {warning}"));
    }
    let commands = Cli::command();
    for name in project.pack.recipes().map(|recipe| recipe.name) {
        if name == "help" || commands.find_subcommand(&name).is_some() {
            console::say(format!("`{name}` is also a command, so this recipe runs as `ocdock run {name}`"));
        }
    }
    console::say(format!(
        "The pack is valid: {}, {}",
        text::count(recipes as u64, "recipe"),
        text::count(jobs as u64, "job")
    ));
    Ok(exit::OK)
}

/// Nothing is resolved, so a recipe that needs a variable is listed without it.
pub fn every_job<'a>(project: &'a Project, options: &RunOptions) -> Vec<Listed<'a>> {
    let release = options.asks_for_a_release() || !project.pack.recognises(&project.checkout);
    Catalog::new(&project.pack, Mode { release, mock: options.mock }).jobs
}
