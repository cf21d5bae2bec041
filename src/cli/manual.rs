//! What ocdock says about itself to shells, editors and `man`.

use std::collections::BTreeSet;

use anyhow::{Context, Result};
use clap::CommandFactory;
use clap_complete::env::Shells;
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate};

use super::args::Cli;
use super::{console, list};
use crate::pack::RecipeSummary;
use crate::session::{Project, RunOptions};
use crate::{exit, stdout};

const COMPLETION_VARIABLE: &str = "OCDOCK_COMPLETE";

/// When a shell has called to complete a word, answers it and exits.
pub fn answer_completion_request() {
    let with_jobs = |command: clap::Command| {
        command.mut_args(|arg| match arg.get_id().as_str() {
            "recipe" => arg.add(ArgValueCandidates::new(recipe_words)),
            "jobs" | "job" | "selection" if arg.is_positional() => arg.add(ArgValueCandidates::new(job_ids)),
            _ => arg,
        })
    };
    CompleteEnv::with_factory(|| with_jobs(Cli::command()).mut_subcommands(with_jobs))
        .var(COMPLETION_VARIABLE)
        .complete();
}

pub fn completions(shell: &str) -> Result<u8> {
    let mut script = Vec::new();
    let shells = Shells::builtins();
    let completer = shells.completer(shell).context("no such shell")?;
    completer.write_registration(COMPLETION_VARIABLE, "ocdock", "ocdock", "ocdock", &mut script)?;
    stdout::write(&script)?;
    Ok(exit::OK)
}

pub fn man_page() -> Result<u8> {
    let mut page = Vec::new();
    clap_mangen::Man::new(Cli::command()).render(&mut page)?;
    stdout::write(&page)?;
    Ok(exit::OK)
}

/// The words typed so far, which the shell passes after `--`.
fn typed() -> Vec<String> {
    std::env::args().skip_while(|word| word != "--").skip(2).collect()
}

fn project() -> Option<Project> {
    let value_of =
        |flag: &str| typed().windows(2).find(|pair| pair[0] == flag).map(|pair| pair[1].clone().into());
    let options = RunOptions { pack: value_of("--pack"), checkout: value_of("-C"), ..Default::default() };
    Project::open(console::caller().ok()?, &options).ok()
}

/// Recipes; after one, the values of its matrix.
fn recipe_words() -> Vec<CompletionCandidate> {
    let Some(project) = project() else { return Vec::new() };
    let mut earlier = typed();
    earlier.pop();
    let jobs = list::every_job(&project, &RunOptions::default());
    let named: Vec<_> = jobs.iter().filter(|job| earlier.iter().any(|word| word == job.name)).collect();
    if named.is_empty() {
        let described = |recipe: RecipeSummary| {
            CompletionCandidate::new(recipe.name).help(Some(recipe.description.into()))
        };
        return project.pack.recipes().map(described).collect();
    }
    let values: BTreeSet<_> = named.iter().flat_map(|job| job.id.split(':').skip(1)).collect();
    values.into_iter().map(CompletionCandidate::new).collect()
}

fn job_ids() -> Vec<CompletionCandidate> {
    let Some(project) = project() else { return Vec::new() };
    list::every_job(&project, &RunOptions::default())
        .into_iter()
        .map(|job| CompletionCandidate::new(job.id))
        .collect()
}
