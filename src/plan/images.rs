//! Resolves the images that jobs name, each once.

use std::collections::{BTreeMap, BTreeSet};

use super::resolve::optional;
use super::{Build, BuildSource, Host, Image};
use crate::pack::{DEFAULT_DOCKERFILE, ImageSpec, Pack, Problem, Scope, in_order};

pub struct Images<'a> {
    pack: &'a Pack,
    host: &'a Host,
    pub resolved: BTreeMap<String, Image>,
    /// The host variables that each image and its parents read.
    read: BTreeMap<String, BTreeSet<String>>,
}

impl<'a> Images<'a> {
    pub fn new(pack: &'a Pack, host: &'a Host) -> Self {
        Self { pack, host, resolved: BTreeMap::new(), read: BTreeMap::new() }
    }

    /// Adds the image and its parents, and notes in `scope` the variables that they read.
    pub fn add(&mut self, name: &str, scope: &Scope) -> Result<(), Problem> {
        if !self.read.contains_key(name) {
            let own = self.host.scope();
            // A variable can close a cycle of parents that the pack's own check could not see.
            in_order([name.to_owned()], "`parent`", |name| {
                let spec = self.pack.image(&name, self.host.mode());
                let image = match spec {
                    Some(spec) => resolve(&name, spec, &own)?,
                    None => Image::Reference(name.clone()),
                };
                let parent = match &image {
                    Image::Build(build) => build.parent.clone(),
                    Image::Reference(_) => None,
                };
                self.resolved.insert(name, image);
                Ok(parent.zip(spec.and_then(|spec| Some(spec.parent.as_ref()?.place))).into_iter().collect())
            })?;
            self.read.insert(name.into(), own.read.into_inner());
        }
        scope.read.borrow_mut().extend(self.read[name].iter().cloned());
        Ok(())
    }
}

fn resolve(name: &str, spec: &ImageSpec, scope: &Scope) -> Result<Image, Problem> {
    if let Some(reference) = optional(spec.r#override.as_ref(), scope)? {
        return Ok(Image::Reference(reference));
    }
    let args = spec.args.iter().map(|(name, value)| (name.text.clone(), value.text(scope)));
    let (own_folder, context) = (format!("images/{name}"), optional(spec.context.as_ref(), scope)?);
    Ok(Image::Build(Build {
        dockerfile_folder: (context.is_some() && spec.has_dockerfile_in_pack()).then(|| own_folder.clone()),
        context: context.map_or(BuildSource::Pack(own_folder), BuildSource::Checkout),
        dockerfile: optional(spec.dockerfile.as_ref(), scope)?.unwrap_or_else(|| DEFAULT_DOCKERFILE.into()),
        target: optional(spec.target.as_ref(), scope)?,
        args: args.filter(|(_, value)| !value.is_empty()).collect(),
        parent: optional(spec.parent.as_ref(), scope)?,
        inputs: spec.inputs.iter().map(|input| input.text.clone()).collect(),
    }))
}
