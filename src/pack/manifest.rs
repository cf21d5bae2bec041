//! `pack.yaml`: what concerns the whole pack.

use std::io::Read;
use std::path::Path;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer};

use super::field::{Field, Fixed};
use super::forms::{Form, IgnoreLine, ImageRef, InnerPath, Line, Package, Pattern, Variable};

/// What concerns the whole pack.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Manifest {
    /// `builtin` lays this pack over the built-in one: a file of the same name replaces, and others add.
    pub extends: Option<BasePack>,
    /// The project's name, for messages.
    #[serde(deserialize_with = "optional::<Line, _>")]
    pub name: Option<String>,
    /// How to tell that a folder is this pack's checkout.
    pub(super) recognise: Option<Recognise>,
    /// The npm package whose versions are the releases.
    #[serde(deserialize_with = "optional::<Package, _>")]
    pub package: Option<String>,
    /// The job that `--packed` runs. Its one `.tgz` artifact is the package.
    pub packing: Option<Fixed<Line>>,
    /// Untracked paths that are never staged, written as in a gitignore file.
    #[serde(deserialize_with = "list::<IgnoreLine, _>")]
    pub excludes: Vec<String>,
    /// The image of a job or service that names none.
    pub image: Option<Field<ImageRef>>,
    /// A shell profile that is sourced on the host to find the variables of logins.
    pub profile: Option<Field<Line>>,
    /// Variables that stand for flags.
    pub flags: Flags,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum BasePack {
    Builtin,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Flags {
    /// The variable that stands for `--no-build`.
    #[serde(deserialize_with = "optional::<Variable, _>")]
    pub no_build: Option<String>,
    /// The variable that stands for `--logins`.
    #[serde(deserialize_with = "optional::<Variable, _>")]
    pub logins: Option<String>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Recognise {
    /// A file that the checkout has.
    file: Fixed<InnerPath>,
    /// A regular expression that its first MiB matches.
    matches: Option<Fixed<Pattern>>,
}

impl Recognise {
    pub(super) fn accepts(&self, checkout: &Path) -> bool {
        let path = checkout.join(&self.file.text);
        let matches = |pattern: &Fixed<Pattern>| {
            let mut start = Vec::new();
            std::fs::File::open(&path).and_then(|file| file.take(1 << 20).read_to_end(&mut start)).is_ok()
                && regex::bytes::Regex::new(&pattern.text).is_ok_and(|pattern| pattern.is_match(&start))
        };
        path.is_file() && self.matches.as_ref().is_none_or(matches)
    }
}

fn optional<'de, F: Form<Value = String>, D: Deserializer<'de>>(from: D) -> Result<Option<String>, D::Error> {
    Ok(Some(Fixed::<F>::deserialize(from)?.text))
}

fn list<'de, F: Form<Value = String>, D: Deserializer<'de>>(from: D) -> Result<Vec<String>, D::Error> {
    Ok(Vec::<Fixed<F>>::deserialize(from)?.into_iter().map(|item| item.text).collect())
}
