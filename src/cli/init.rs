//! `ocdock init`: a first pack for the checkout. `ocdock schema`: the schemas for its editors.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use super::console;
use super::flags::Flags;
use crate::error::UsageError;
use crate::pack::{SchemaKind, schema};
use crate::session::OWN_PACK;
use crate::{exit, subject};

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Language {
    Rust,
    Node,
    Python,
}

impl Language {
    fn name(self) -> &'static str {
        match self {
            Self::Rust => "rust",
            Self::Node => "node",
            Self::Python => "python",
        }
    }

    fn telltale_files(self) -> &'static [&'static str] {
        match self {
            Self::Rust => &["Cargo.toml"],
            Self::Node => &["package.json"],
            Self::Python => &["pyproject.toml", "setup.py", "requirements.txt"],
        }
    }

    fn excludes(self) -> &'static str {
        match self {
            Self::Rust => "target",
            Self::Node => "node_modules",
            Self::Python => ".venv, __pycache__",
        }
    }

    /// The recipe, which installs dependencies in the way that the checkout's files call for.
    fn recipe(self, checkout: &Path) -> String {
        let has = |file| checkout.join(file).is_file();
        let (template, install) = match self {
            Self::Rust => return include_str!("../../templates/init/rust.yaml").into(),
            Self::Node => (
                include_str!("../../templates/init/node.yaml"),
                match () {
                    () if has("pnpm-lock.yaml") => "corepack enable\n  pnpm install --frozen-lockfile",
                    () if has("yarn.lock") => "corepack enable\n  yarn install",
                    () if has("package-lock.json") => "npm ci --no-audit",
                    () => "npm install --no-audit",
                },
            ),
            Self::Python => (
                include_str!("../../templates/init/python.yaml"),
                match () {
                    () if has("requirements.txt") => "python -m pip install pytest -r requirements.txt",
                    () if has("pyproject.toml") || has("setup.py") => "python -m pip install pytest -e .",
                    () => "python -m pip install pytest",
                },
            ),
        };
        template.replace("@INSTALL@", install)
    }
}

pub fn init(flags: &Flags, language: Option<Language>) -> Result<u8> {
    if flags.pack.is_some() {
        bail!(
            UsageError::new(format!("`init` writes {OWN_PACK}/ in the checkout, and takes no --pack"))
                .hint("name the checkout with -C")
        );
    }
    let checkout = &subject::find_checkout(flags.checkout.as_deref())?;
    let pack = checkout.join(OWN_PACK);
    if pack.symlink_metadata().is_ok() {
        bail!(
            UsageError::new(format!("{} is already there", pack.display()))
                .hint("`ocdock list` shows its jobs; remove the folder to start again")
        );
    }
    let language = language.map_or_else(|| detect(checkout), Ok)?;
    let manifest = format!(
        "# Untracked paths that are never staged, besides those that git ignores.\nexcludes: [{}]\n",
        language.excludes()
    );
    let files = [
        ("pack.yaml", manifest),
        ("recipes/test.yaml", language.recipe(checkout)),
        ("recipe.schema.json", format!("{:#}\n", schema(SchemaKind::Recipe))),
    ];
    write_whole(checkout, &pack, &files).with_context(|| format!("cannot write {}", pack.display()))?;
    console::say(format!("Wrote a pack for a {} project in {}", language.name(), pack.display()));
    console::say(
        "Its recipe is recipes/test.yaml. `ocdock list` shows the jobs, and `ocdock all` runs them.",
    );
    Ok(exit::OK)
}

pub fn print_schema(kind: SchemaKind) -> Result<u8> {
    console::print_json(&schema(kind));
    Ok(exit::OK)
}

fn detect(checkout: &Path) -> Result<Language, UsageError> {
    let is_used =
        |language: &&Language| language.telltale_files().iter().any(|file| checkout.join(file).is_file());
    let found: Vec<_> = Language::value_variants().iter().filter(is_used).collect();
    let cause = match found[..] {
        [language] => return Ok(*language),
        [] => "it has no Cargo.toml, package.json or pyproject.toml".to_owned(),
        _ => format!(
            "it has files of {}",
            found.iter().map(|each| each.name()).collect::<Vec<_>>().join(" and ")
        ),
    };
    Err(UsageError::new(format!("cannot tell the language of {}: {cause}", checkout.display()))
        .hint("name one: `ocdock init --language rust`, `node` or `python`"))
}

/// Half a pack would be refused by every later command, and by `init` too.
fn write_whole(checkout: &Path, pack: &Path, files: &[(&str, String)]) -> std::io::Result<()> {
    let draft = tempfile::Builder::new().prefix(".ocdock-").tempdir_in(checkout)?;
    fs::create_dir(draft.path().join("recipes"))?;
    files.iter().try_for_each(|(path, text)| fs::write(draft.path().join(path), text))?;
    fs::rename(draft.path(), pack)
}
