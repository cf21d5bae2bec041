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
pub use matrix::axis_variable;
pub use problem::{Place, Problem, quoted, unknown};
pub use recipe::{ContainerKeys, Git, Network, Ready, Recipe, Shell};
pub use schema::{SchemaKind, schema};
pub use template::Scope;

use crate::error::UsageError;
use load::Loader;
use problem::Sources;

#[derive(Debug, Clone)]
pub struct Pack {
    pub files: PackFiles,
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
    /// Refuses every mistake that can be known without the host, in every mode.
    pub fn load(files: PackFiles) -> Result<Self> {
        let mut sources = Sources::default();
        let mut loader = Loader { files: &files, sources: &mut sources };
        let mut read = || Ok((loader.manifest()?, loader.logins()?, loader.images()?, loader.recipes()?));
        let (manifest, logins, images, recipes) = read().map_err(|problem| sources.explain(problem))?;
        let pack = Self { files, manifest, logins, recipes, images, sources };
        check::check(&pack).map_err(|problem| pack.explain(problem))?;
        Ok(pack)
    }

    pub fn recognises(&self, checkout: &Path) -> bool {
        self.manifest.recognise.as_ref().is_none_or(|rule| rule.accepts(checkout))
    }

    /// Every file that can affect a run, sorted by path.
    pub fn content(&self) -> Result<Vec<PackFile>> {
        let mut paths = BTreeSet::from(["pack.yaml", "pack.yml", "recipes", "images", "auth-mounts"]);
        for recipe in self.recipes.values().flat_map(|variants| &variants.0) {
            paths.extend(recipe.containers().flat_map(|keys| keys.files).map(|file| file.text.as_str()));
        }
        let mut content = BTreeMap::new();
        for path in paths {
            content.extend(self.files.under(path)?.into_iter().map(|file| (file.path.clone(), file)));
        }
        Ok(content.into_values().collect())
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

    /// Shows a problem with the line of the pack that it is about.
    pub fn explain(&self, problem: Problem) -> UsageError {
        self.sources.explain(problem)
    }
}
