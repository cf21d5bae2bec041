//! Reads a pack's YAML files, and applies `extends` and the overlays.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::de::DeserializeOwned;

use super::de::from_node;
use super::field::Fixed;
use super::files::{Kind, PackFile, PackFiles};
use super::forms::{Form, ImageName, Name};
use super::graph::in_order;
use super::image::{DEFAULT_DOCKERFILE, ImageSpec};
use super::merge::{Shape, merge};
use super::problem::{Place, Problem, Sources, quoted, unknown};
use super::recipe::Recipe;
use super::yaml::{self, Node};
use super::{Login, Manifest, Mode, Variants, limits};
use crate::error::UsageError;

const EXTENSIONS: [&str; 2] = [".yaml", ".yml"];

pub struct Loader<'a> {
    pub files: &'a PackFiles,
    /// Those of `files` that are not from the built-in pack.
    pub own: &'a PackFiles,
    pub sources: &'a mut Sources,
}

/// What a pack extends. Both parts are empty if it extends nothing.
#[derive(Default)]
pub struct Base {
    pub files: PackFiles,
    /// A `pack.yaml` that says what the two say together.
    pub merged_manifest: PackFiles,
}

/// A recipe's or fragment's own file.
struct Layer {
    tree: Node,
    extends: Vec<Fixed<Name>>,
}

impl<'a> Loader<'a> {
    pub fn new(files: &'a PackFiles, sources: &'a mut Sources) -> Self {
        Self { files, own: files, sources }
    }

    pub fn manifest(&mut self) -> Result<(Manifest, Base), Problem> {
        const WHAT: &str = "the pack's settings";
        let Some(mut own) = self.tree("pack")? else { return Ok(Default::default()) };
        let manifest: Manifest = from_node(&own, WHAT)?;
        if manifest.extends.is_none() {
            return Ok((manifest, Base::default()));
        }
        own.take("extends");
        let files = PackFiles::built_in();
        let mut built_in = Loader { files: &files, own: &PackFiles::default(), sources: self.sources };
        let mut tree = built_in.tree("pack")?.expect("the built-in pack has a pack.yaml");
        merge(&mut tree, &own, Shape::Manifest);
        // JSON is YAML too.
        let bytes = format!("{:#}\n", tree.to_json()).into_bytes();
        let merged = PackFile { path: "pack.yaml".into(), executable: false, bytes };
        let manifest = Manifest { extends: manifest.extends, ..from_node(&tree, WHAT)? };
        Ok((manifest, Base { files, merged_manifest: PackFiles::in_memory(vec![merged]) }))
    }

    pub fn logins(&mut self) -> Result<BTreeMap<String, Login>, Problem> {
        let trees = self.trees_in("auth-mounts")?.into_iter();
        trees.map(|(name, tree)| Ok((name, from_node(&tree, "a login")?))).collect()
    }

    pub fn images(&mut self) -> Result<BTreeMap<String, Variants<ImageSpec>>, Problem> {
        let mut images = BTreeMap::new();
        for name in self.names_in("images")? {
            let folder = format!("images/{name}");
            if self.files.names_in(&folder)?.is_empty() {
                continue;
            }
            ImageName::parse(&name).map_err(|refusal| in_path(&folder, refusal))?;
            let variants = match self.tree(&format!("{folder}/image"))? {
                Some(tree) => {
                    if let Some(nested) = from_node::<ImageSpec>(&tree, "an image")?
                        .release
                        .and_then(|release| release.value.release)
                    {
                        return Err(misplaced("release", nested.place));
                    }
                    variants(tree, "an image", Shape::Plain, |image: &mut ImageSpec, place| {
                        image.place = place
                    })?
                }
                None if self.files.kind(&format!("{folder}/{DEFAULT_DOCKERFILE}"))?.is_some() => {
                    Variants(Default::default())
                }
                None => {
                    let message = format!("{folder} has neither a `Dockerfile` nor an `image.yaml`");
                    return Err(UsageError::new(message).hint("add one, or remove the folder").into());
                }
            };
            images.insert(name, variants);
        }
        Ok(images)
    }

    pub fn recipes(&mut self) -> Result<BTreeMap<String, Variants<Recipe>>, Problem> {
        let mut layers = BTreeMap::new();
        for (name, mut tree) in self.trees_in("recipes")? {
            // On its own first, so that a mistake is found even where a later layer hides it.
            let recipe: Recipe = from_node(&tree, "a recipe")?;
            check_overlays(&recipe, &["release", "mock"])?;
            tree.take("extends");
            layers.insert(name, Layer { tree, extends: recipe.extends });
        }
        let parents = |name: &str| -> Result<Vec<(&str, Place)>, Problem> {
            let known = |parent: &Fixed<Name>| match layers.get_key_value(&parent.text) {
                Some((name, _)) => Ok((name.as_str(), parent.place)),
                None => {
                    let message = format!("no recipe or fragment is named {}", quoted(&parent.text));
                    Err(parent.place.blame(unknown(message, &parent.text, layers.keys().map(String::as_str))))
                }
            };
            layers[name].extends.iter().map(known).collect()
        };
        in_order(layers.keys().map(String::as_str), "`extends`", parents)?;

        let (mut recipes, mut expanded) = (BTreeMap::new(), 0);
        for (name, own) in layers.iter().filter(|(name, _)| !name.starts_with('_')) {
            let order = in_order([name.as_str()], "`extends`", parents)?;
            if order.len() > limits::EXTENDS + 1 {
                let message = format!("the recipe extends more than {} files", limits::EXTENDS);
                return Err(own.extends[0].place.refuse(message, "join some of the fragments"));
            }
            let mut tree = layers[order[0]].tree.clone();
            for layer in &order[1..] {
                merge(&mut tree, &layers[*layer].tree, Shape::Recipe);
            }
            tree.place = own.tree.place;
            let set_place = |recipe: &mut Recipe, place| recipe.place = place;
            let made = variants(tree.clone(), "a recipe", Shape::Recipe, set_place)?;
            expanded += expanded_weight(tree, made.0.iter().map(|it| it.matrix.size()).max().unwrap_or(1));
            if expanded > limits::EXPANDED_MIB << 20 {
                let message = format!("the pack's jobs come to more than {} MiB", limits::EXPANDED_MIB);
                return Err(own.tree.place.refuse(message, "move long texts into files of the pack"));
            }
            recipes.insert(name.clone(), made);
        }
        Ok(recipes)
    }

    /// Without hidden files, which editors leave behind.
    fn names_in(&self, folder: &str) -> Result<Vec<String>, UsageError> {
        let names: Vec<_> =
            self.files.names_in(folder)?.into_iter().filter(|name| !name.starts_with('.')).collect();
        if names.len() > limits::DEFINITIONS {
            let message = format!("{folder}/ holds more than {} entries", limits::DEFINITIONS);
            return Err(UsageError::new(message).hint("split the pack"));
        }
        Ok(names)
    }

    fn trees_in(&mut self, folder: &str) -> Result<BTreeMap<String, Node>, Problem> {
        let mut trees = BTreeMap::new();
        for file in self.names_in(folder)? {
            let Some(name) = EXTENSIONS.iter().find_map(|end| file.strip_suffix(end)) else { continue };
            Name::parse(name).map_err(|refusal| in_path(&format!("{folder}/{file}"), refusal))?;
            trees.extend(self.tree(&format!("{folder}/{name}"))?.map(|tree| (name.to_owned(), tree)));
        }
        Ok(trees)
    }

    /// Reads `STEM.yaml` or `STEM.yml`.
    fn tree(&mut self, stem: &str) -> Result<Option<Node>, Problem> {
        let mut found = Vec::new();
        for path in EXTENSIONS.map(|extension| format!("{stem}{extension}")) {
            if let Some(Kind::File { size }) = self.files.kind(&path)? {
                found.push((path, size));
            }
        }
        let refuse = |message: String, hint: &str| Problem::from(UsageError::new(message).hint(hint));
        let path = match &found[..] {
            [] => return Ok(None),
            [(path, size)] if *size <= limits::YAML_KIB << 10 => path,
            [(path, _)] => {
                let message = format!("{path} is larger than {} KiB", limits::YAML_KIB);
                return Err(refuse(
                    message,
                    "move long scripts into files of the pack, and list them in `files`",
                ));
            }
            _ => return Err(refuse(format!("there are both {stem}.yaml and {stem}.yml"), "remove one")),
        };
        let bytes = self.files.file(path)?.bytes;
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = bytes[..error.valid_up_to()].split(|byte| *byte == b'\n').count();
            refuse(format!("{path}:{line} is not UTF-8"), "save the file as UTF-8")
        })?;
        let is_own = self.own.kind(path)?.is_some();
        let shown = if is_own { path } else { &format!("builtin:{path}") };
        let (file, text) = self.sources.add(shown, text);
        yaml::parse(file, text).map(Some)
    }
}

/// At most about the bytes that a recipe's jobs take, once each value of the matrix is filled in.
fn expanded_weight(mut recipe: Node, cells: usize) -> usize {
    let longest = recipe.texts().into_iter().map(str::len).max().unwrap_or(0);
    let matrix = recipe.take("matrix");
    let value = matrix.as_ref().map_or(longest, |it| it.texts().into_iter().map(str::len).max().unwrap_or(0));
    let uses: usize = recipe.texts().iter().map(|text| text.matches("matrix.").count()).sum();
    // A matrix past its own limit is refused for that.
    let cells = if cells > limits::MATRIX_CELLS { 1 } else { cells };
    matrix.map_or(0, |it| it.weight()) + cells * (recipe.weight() + uses * value)
}

/// The tree in each mode: `release` is laid over it first, then `mock`, then `release.mock`.
fn variants<T: DeserializeOwned>(
    mut base: Node,
    what: &str,
    shape: Shape,
    set_place: impl Fn(&mut T, Place),
) -> Result<Variants<T>, Problem> {
    let mut release = base.take("release");
    let both = release.as_mut().and_then(|release| release.take("mock"));
    let mock = base.take("mock");
    let mut made: Vec<(Vec<&Node>, Arc<T>)> = Vec::new();
    for mode in Mode::ALL {
        let overlays = [(mode.release, &release), (mode.mock, &mock), (mode.release && mode.mock, &both)];
        let overlays: Vec<_> =
            overlays.iter().filter(|(on, _)| *on).filter_map(|(_, tree)| tree.as_ref()).collect();
        let same = |earlier: &[&Node]| {
            earlier.iter().map(|tree| tree.place).eq(overlays.iter().map(|tree| tree.place))
        };
        let variant = match made.iter().find(|(earlier, _)| same(earlier)) {
            Some((_, variant)) => variant.clone(),
            None => {
                let mut tree = base.clone();
                overlays.iter().for_each(|overlay| merge(&mut tree, overlay, shape));
                let mut variant = from_node(&tree, what)?;
                set_place(&mut variant, base.place);
                Arc::new(variant)
            }
        };
        made.push((overlays, variant));
    }
    Ok(Variants(std::array::from_fn(|mode| made[mode].1.clone())))
}

/// The only overlay inside another is `release.mock`, and no overlay extends.
fn check_overlays(recipe: &Recipe, allowed: &[&str]) -> Result<(), Problem> {
    for (key, overlay, inner) in [("release", &recipe.release, &["mock"][..]), ("mock", &recipe.mock, &[])] {
        let Some(overlay) = overlay else { continue };
        if !allowed.contains(&key) {
            return Err(misplaced(key, overlay.place));
        }
        if let Some(parent) = overlay.value.extends.first() {
            return Err(misplaced("extends", parent.place));
        }
        check_overlays(&overlay.value, inner)?;
    }
    Ok(())
}

fn misplaced(key: &str, place: Place) -> Problem {
    let hint = "move it to the top level; a recipe's `release.mock` applies when both flags are given";
    place.refuse(format!("`{key}` cannot stand inside this overlay"), hint)
}

fn in_path(path: &str, refusal: UsageError) -> UsageError {
    UsageError { message: format!("{}: {}", quoted(path), refusal.message), ..refusal }
}
