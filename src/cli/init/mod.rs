//! `ocdock init`: a first pack for the checkout. `ocdock schema`: the schemas for its editors.

mod draft;
mod files;
mod node;
mod python;
mod rust;
mod versions;

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use clap::ValueEnum;

use super::console;
use super::flags::Flags;
use crate::error::UsageError;
use crate::pack::{Pack, PackFiles, SchemaKind, schema};
use crate::session::OWN_PACK;
use crate::{exit, subject};
use draft::Draft;
use files::Files;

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

    fn draft(self, files: &Files, draft: &mut Draft) -> Result<()> {
        match self {
            Self::Rust => rust::draft(files, draft),
            Self::Node => node::draft(files, draft),
            Self::Python => python::draft(files, draft),
        }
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
    // A pack of its own would otherwise hide the lanes that this checkout has now.
    let extends = Pack::load(PackFiles::built_in())?.recognises(checkout);
    let language = if language.is_none() && !extends { Some(detect(checkout)?) } else { language };
    let (mut draft, mut manifest) = (Draft::default(), String::new());
    if extends {
        manifest +=
            "# A file of the same name replaces the built-in pack's, and all others add.\nextends: builtin\n";
    }
    if let Some(language) = language {
        language.draft(&Files(checkout), &mut draft)?;
        manifest += &format!(
            "# Untracked paths that are never staged, besides those that git ignores.\nexcludes: [{}]\n",
            language.excludes()
        );
    }
    let Draft { mut files, origin, notes } = draft;
    files.extend([
        ("pack.yaml", manifest),
        ("recipe.schema.json", format!("{:#}\n", schema(SchemaKind::Recipe))),
    ]);
    write_whole(checkout, &pack, &files).with_context(|| format!("cannot write {}", pack.display()))?;
    if let Some(language) = language {
        console::say(format!("Wrote a pack for a {} project in {}", language.name(), pack.display()));
        origin.iter().for_each(|origin| console::say(format!("The versions are taken from {origin}.")));
        console::say(
            "Its recipe is recipes/test.yaml. `ocdock list` shows the jobs, and `ocdock all` runs them.",
        );
    }
    if extends {
        console::say(format!("{} adds to the built-in pack: put each new lane in recipes/.", pack.display()));
        console::say("No lane gets a login or a host variable until you run `ocdock trust`.");
    }
    notes.iter().for_each(|note| console::say(format!("note: {note}")));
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
