//! `ocdock list` and `ocdock check`.

use anyhow::Result;
use serde_json::json;

use super::console;
use super::project::Project;
use crate::exit;
use crate::plan::{self, Host, Job, Request, Selection};
use crate::report::text;

pub fn list(project: &Project) -> Result<u8> {
    let jobs = every_job(project)?;
    let recipes: Vec<_> = project.pack.recipes().collect();
    let jobs_of = |recipe: &str| jobs.iter().filter(|job| job.recipe == recipe).collect::<Vec<_>>();
    if project.flags.json {
        let recipes = recipes.iter().map(|recipe| {
            let jobs: Vec<_> = jobs_of(&recipe.name).iter().map(|job| json!({ "id": job.id, "manual": job.manual })).collect();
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
            console::print(format!("  {}{}", job.id, mark(job.manual && !recipe.manual)));
        }
    }
    Ok(exit::OK)
}

/// Opening the project has already refused whatever is wrong with the pack as written.
pub fn check(project: &Project) -> Result<u8> {
    let (recipes, jobs) = (project.pack.recipes().count(), every_job(project)?.len());
    if project.flags.json {
        console::print_json(&json!({ "recipes": recipes, "jobs": jobs }));
    }
    console::say(format!(
        "The pack is valid: {}, {}",
        text::count(recipes as u64, "recipe"),
        text::count(jobs as u64, "job")
    ));
    Ok(exit::OK)
}

pub fn every_job(project: &Project) -> Result<Vec<Job>> {
    let host = project.host();
    // No version is looked up for this, but the release overlay must be seen if it would apply.
    let release = host
        .release
        .clone()
        .or_else(|| (!project.pack.recognises(&project.checkout)).then(|| "latest".to_owned()));
    let request = Request { selection: Selection::Everything, ..Default::default() };
    Ok(plan::plan(&project.pack, &request, &Host { release, ..host })?.jobs)
}
