//! Reads and validates a pack: recipes, images, logins and `pack.yaml`.

mod catalog;
mod check;
mod command;
mod de;
mod field;
mod files;
mod foreign;
pub mod forms;
mod graph;
mod image;
pub mod limits;
mod load;
pub mod login;
mod manifest;
mod matcher;
mod matrix;
mod merge;
mod problem;
mod recipe;
mod schema;
mod short_form;
mod template;
#[cfg(test)]
pub mod testing;
#[cfg(test)]
mod tests;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use anyhow::Result;

pub use catalog::{Catalog, Listed};
pub use command::Command;
pub use field::Field;
pub use files::{PackFile, PackFiles, write_files};
pub use graph::in_order;
pub use image::{DEFAULT_DOCKERFILE, ImageSpec};
pub use login::Login;
pub use manifest::Manifest;
pub use matcher::JobMatcher;
pub use matrix::axis_variable;
pub use problem::{Place, Problem, quoted, unknown};
pub use recipe::{ContainerKeys, Git, Network, Ready, Recipe, Shell};
pub use schema::{SchemaKind, schema};
pub use template::Scope;

use crate::error::UsageError;
use load::Loader;
use problem::Sources;

/// The paths that a pack is defined by. Recipes name the rest in `files`.
const DEFINITIONS: [&str; 5] = ["pack.yaml", "pack.yml", "recipes", "images", "auth-mounts"];

#[derive(Debug, Clone)]
pub struct Pack {
    /// Every file that can affect a run, as it was when the pack was read. With `extends` they include
    /// the built-in pack's, and make a pack that stands alone.
    pub files: PackFiles,
    /// Those that its author wrote, which are what a user trusts.
    pub own_files: PackFiles,
    pub manifest: Manifest,
    pub logins: BTreeMap<String, Login>,
    recipes: BTreeMap<String, Variants<Recipe>>,
    images: BTreeMap<String, Variants<ImageSpec>>,
    sources: Sources,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecipeSummary {
    pub name: String,
    pub description: String,
    pub manual: bool,
}

/// Which overlays apply.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mode {
    pub release: bool,
    pub mock: bool,
}

impl Mode {
    pub const ALL: [Self; 4] = [
        Self { release: false, mock: false },
        Self { release: false, mock: true },
        Self { release: true, mock: false },
        Self { release: true, mock: true },
    ];

    fn index(self) -> usize {
        usize::from(self.release) * 2 + usize::from(self.mock)
    }

    /// The end of a message about a mistake that shows only in this mode.
    fn as_condition(self) -> &'static str {
        ["", " (with --mock)", " (with --release)", " (with --release and --mock)"][self.index()]
    }
}

/// A definition in each of [`Mode::ALL`].
#[derive(Debug, Clone)]
struct Variants<T>([Arc<T>; 4]);

impl<T> Variants<T> {
    fn get(&self, mode: Mode) -> &T {
        &self.0[mode.index()]
    }
}

impl Pack {
    /// Refuses every mistake that can be known without the host, in every mode. Each file is read once,
    /// so that a later change on disk cannot reach a run that trusted the earlier content.
    pub fn load(source: PackFiles) -> Result<Self> {
        let definitions = source.copy_of(DEFINITIONS)?;
        let mut sources = Sources::default();
        let (manifest, base) =
            Loader::new(&definitions, &mut sources).manifest().map_err(|problem| sources.explain(problem))?;
        let files = definitions.over(&base.files);
        let mut loader = Loader { files: &files, ..Loader::new(&definitions, &mut sources) };
        let mut read = || Ok((loader.logins()?, loader.images()?, loader.recipes()?));
        let (logins, images, recipes) = read().map_err(|problem| sources.explain(problem))?;
        let mut pack = Self { files, own_files: definitions, manifest, logins, recipes, images, sources };
        check::check(&pack, &source).map_err(|problem| pack.explain(problem))?;

        let listed = pack.listed_paths();
        let unread = listed.iter().copied().filter(|path| matches!(pack.own_files.kind(path), Ok(None)));
        let own_files = pack.own_files.over(&source.copy_of(unread)?);
        let from_base = base.files.copy_of(DEFINITIONS.into_iter().chain(listed))?;
        pack.files = base.merged_manifest.over(&own_files.over(&from_base));
        pack.own_files = own_files;
        Ok(pack)
    }

    /// What the recipes name in `files`.
    fn listed_paths(&self) -> BTreeSet<&str> {
        let recipes = Mode::ALL.into_iter().flat_map(|mode| self.recipes_in(mode));
        let paths =
            recipes.flat_map(Recipe::containers).flat_map(|keys| keys.files).map(|file| file.text.as_str());
        paths.collect()
    }

    pub fn recognises(&self, checkout: &Path) -> bool {
        self.manifest.recognise.as_ref().is_none_or(|rule| rule.accepts(checkout))
    }

    /// Every file that can affect a run, sorted by path.
    pub fn content(&self) -> Result<Vec<PackFile>> {
        Ok(self.files.all())
    }

    pub fn recipes_in(&self, mode: Mode) -> impl Iterator<Item = &Recipe> {
        self.recipes.values().map(move |variants| variants.get(mode))
    }

    pub fn recipes(&self) -> impl Iterator<Item = RecipeSummary> {
        self.recipes.iter().map(|(name, variants)| {
            let recipe = variants.get(Mode::default());
            RecipeSummary { name: name.clone(), description: recipe.summary(), manual: recipe.manual }
        })
    }

    pub fn image(&self, name: &str, mode: Mode) -> Option<&ImageSpec> {
        self.images.get(name).map(|variants| variants.get(mode))
    }

    pub fn takes_a_tarball(&self) -> bool {
        let images = self.images.values().map(|variants| variants.get(Mode { release: true, mock: false }));
        let mut args = images.filter(|image| image.context.is_none()).flat_map(|image| image.args.values());
        args.any(|arg| arg.template.terms().any(|term| *term == template::Term::Tarball))
    }

    /// Shows a problem with the line of the pack that it is about.
    pub fn explain(&self, problem: Problem) -> UsageError {
        self.sources.explain(problem)
    }
}
