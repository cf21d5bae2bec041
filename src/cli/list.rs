//! `ocdock list` and `ocdock check`.

use anyhow::Result;
use clap::CommandFactory;
use serde_json::json;

use super::args::Cli;
use super::console;
use super::project::Project;
use crate::exit;
use crate::pack::{Catalog, Listed, Mode};
use crate::plan::{self, Host, Request, Selection};
use crate::report::text;

pub fn list(project: &Project) -> Result<u8> {
    let jobs = every_job(project);
    let recipes: Vec<_> = project.pack.recipes().collect();
    let jobs_of = |recipe: &str| jobs.iter().filter(|job| job.name == recipe).collect::<Vec<_>>();
    if project.flags.json {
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
pub fn check(project: &Project) -> Result<u8> {
    let host = project.host();
    // No version is looked up for this.
    let release = host.release.clone().or_else(|| mode(project).release.then(|| "latest".to_owned()));
    let request = Request { selection: Selection::Everything, ..Default::default() };
    let jobs = plan::plan(&project.pack, &request, &Host { release, ..host })?.jobs.len();
    let recipes = project.pack.recipes().count();
    if project.flags.json {
        console::print_json(&json!({ "recipes": recipes, "jobs": jobs }));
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
pub fn every_job(project: &Project) -> Vec<Listed<'_>> {
    Catalog::new(&project.pack, mode(project)).jobs
}

/// A folder that the pack does not recognise stands for its latest release.
fn mode(project: &Project) -> Mode {
    let release = project.flags.release.is_some() || !project.pack.recognises(&project.checkout);
    Mode { release, mock: project.flags.mock }
}
