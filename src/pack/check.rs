//! The checks that need more than one value: all that can be known without the host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::catalog::Catalog;
use super::de::Placed;
use super::field::{Field, Fixed};
use super::files::{Kind, PackFiles};
use super::forms::{Form, Line};
use super::graph::in_order;
use super::image::{DEFAULT_DOCKERFILE, ImageSpec};
use super::matrix::{Cell, Matrix};
use super::problem::{Place, Problem, quoted, unknown};
use super::recipe::{ContainerKeys, Ready, Recipe};
use super::short_form::ListOr;
use super::template::{Scope, Term};
use super::{Mode, Pack, limits};

/// `source` is where the pack was read from, as what recipes list in `files` has not been read yet.
pub fn check(pack: &Pack, source: &PackFiles) -> Result<(), Problem> {
    let no_matrix = Matrix::default();
    let outside = Checker { pack, source, matrix: &no_matrix, cells: no_matrix.cells() };
    outside.each(&pack.manifest.image)?;
    outside.each(&pack.manifest.profile)?;
    for (index, mode) in Mode::ALL.into_iter().enumerate() {
        let in_mode = |mut problem: Problem| {
            problem.refusal.message.push_str(mode.as_condition());
            problem
        };
        in_order(pack.images.keys().map(String::as_str), "`parent`", |name| {
            outside.image(name, pack.images[name].get(mode))
        })
        .map_err(in_mode)?;
        let mut jobs = 0;
        for variants in pack.recipes.values() {
            let recipe = &variants.0[index];
            recipe.matrix.check().map_err(in_mode)?;
            let checker = Checker { pack, source, matrix: &recipe.matrix, cells: recipe.matrix.cells() };
            jobs += checker.cells.len();
            if jobs > limits::JOBS {
                let message = format!("the pack has more than {} jobs", limits::JOBS);
                return Err(recipe.place.refuse(message, "make the matrices smaller, or split the pack"));
            }
            if !variants.0[..index].iter().any(|earlier| Arc::ptr_eq(earlier, recipe)) {
                checker.recipe(recipe).map_err(in_mode)?;
            }
        }
        if pack.recipes.values().any(|variants| !variants.get(mode).needs.is_empty()) {
            check_needs(&Catalog::new(pack, mode)).map_err(in_mode)?;
        }
    }
    pack.manifest.packing.as_ref().map_or(Ok(()), |job| check_packing(pack, job))
}

fn check_packing(pack: &Pack, job: &Fixed<Line>) -> Result<(), Problem> {
    let catalog = Catalog::new(pack, Mode::default());
    let ids = || catalog.jobs.iter().map(|job| job.id.as_str());
    match ids().any(|id| id == job.text) {
        true => Ok(()),
        false => {
            Err(job.place.blame(unknown(format!("no job is named {}", quoted(&job.text)), &job.text, ids())))
        }
    }
}

/// Cycles are looked for among recipes, so that no selection can meet one among jobs.
fn check_needs(catalog: &Catalog) -> Result<(), Problem> {
    let mut needed = BTreeMap::<&str, BTreeMap<&str, Place>>::new();
    let mut seen = BTreeSet::new();
    for job in &catalog.jobs {
        for need in &job.recipe.needs {
            let pattern = need.text(&Scope { cell: &job.cell, ..Scope::default() });
            if pattern.is_empty() || !seen.insert((job.name, pattern.clone())) {
                continue;
            }
            let matched = catalog.matching(&pattern).map_err(|refusal| need.place.blame(refusal))?;
            let recipes = matched.iter().map(|index| (catalog.jobs[*index].name, need.place));
            needed.entry(job.name).or_default().extend(recipes);
        }
    }
    let needs = |name| Ok(needed.get(name).into_iter().flatten().map(|(name, at)| (*name, *at)).collect());
    in_order(needed.keys().copied(), "`needs`", needs).map(drop)
}

struct Checker<'a> {
    pack: &'a Pack,
    source: &'a PackFiles,
    matrix: &'a Matrix,
    cells: Vec<Cell<'a>>,
}

impl<'a> Checker<'a> {
    /// The values that the field takes over the cells, where the host has no say or sets nothing.
    fn known<F: Form>(&self, field: &Field<F>) -> Result<Vec<F::Value>, Problem> {
        let mut cells = &self.cells[..1];
        for term in field.template.terms() {
            let Term::Matrix { axis, field: key } = term else { continue };
            cells = &self.cells;
            let values = &self.matrix.axis(axis, field.place)?.values;
            let keys =
                || values.iter().flat_map(|value| value.fields.keys().map(String::as_str)).chain(["name"]);
            if let Some(key) = key.as_deref().filter(|key| !keys().any(|known| known == *key)) {
                let message = format!("unknown field {} of the axis {}", quoted(key), quoted(axis));
                return Err(field.place.blame(unknown(message, key, keys().collect::<BTreeSet<_>>())));
            }
        }
        cells.iter().filter_map(|cell| field.value(&Scope { cell, ..Scope::default() }).transpose()).collect()
    }

    fn each<'f, F: Form + 'f>(&self, fields: impl IntoIterator<Item = &'f Field<F>>) -> Result<(), Problem> {
        // Other fields were checked when they were read.
        let reads_matrix = |term: &Term| matches!(term, Term::Matrix { .. });
        let mut fields = fields.into_iter().filter(|field| field.template.terms().any(reads_matrix));
        fields.try_for_each(|field| self.known(field).map(drop))
    }

    /// Returns the pack image that this one is built on.
    fn image(&self, name: &str, image: &ImageSpec) -> Result<Vec<(&'a str, Place)>, Problem> {
        self.each(&image.context)?;
        self.each(&image.dockerfile)?;
        self.each(&image.target)?;
        self.each(image.args.values())?;
        self.each(image.parent.iter().chain(&image.r#override))?;
        let dockerfile = image.dockerfile.as_ref().map(|field| field.text(&Scope::default()));
        let dockerfile = dockerfile.as_deref().unwrap_or(DEFAULT_DOCKERFILE);
        let path = format!("images/{name}/{dockerfile}");
        let overridden = image.r#override.as_ref().is_some_and(|by| !by.text(&Scope::default()).is_empty());
        let built_here = image.has_dockerfile_in_pack() && !overridden && !dockerfile.is_empty();
        if built_here && !matches!(self.pack.files.kind(&path)?, Some(Kind::File { .. })) {
            let place = image.dockerfile.as_ref().map_or(image.place, |field| field.place);
            let hint = match image.context {
                None => "add it, or set `context` to build from a folder of the checkout",
                Some(_) => "add it, or remove `dockerfile_in` to take the checkout's",
            };
            return Err(place.refuse(format!("the pack has no file {}", quoted(&path)), hint));
        }
        let parent = image.parent.as_ref().and_then(|parent| {
            let (name, _) = self.pack.images.get_key_value(&parent.text(&Scope::default()))?;
            Some((name.as_str(), parent.place))
        });
        Ok(parent.into_iter().collect())
    }

    fn recipe(&self, recipe: &Recipe) -> Result<(), Problem> {
        let main = recipe.container();
        if main.run.is_none() && main.command.is_none() && main.args.is_none() {
            let hint = "add one; if this file is only there to be extended, start its name with `_`";
            return Err(recipe.place.refuse("the recipe has neither `run` nor `command`", hint));
        }
        if main.image.is_none() && self.pack.manifest.image.is_none() {
            return Err(recipe.place.refuse("the recipe has no `image`", "add one here, or in pack.yaml"));
        }
        recipe.containers().try_for_each(|container| self.container(&container))?;
        for (axis, list) in &recipe.select {
            if list.template.terms().any(|term| matches!(term, Term::Matrix { .. })) {
                return Err(list.place.refuse("`matrix` cannot be read in `select`", "use `env.NAME`"));
            }
            let axis = self.matrix.axis(&axis.text, axis.place)?;
            self.known(list)?.iter().flatten().try_for_each(|value| axis.check_has(value, list.place))?;
        }
        for need in &recipe.needs {
            if need.template.terms().any(|term| matches!(term, Term::Env(_) | Term::Release | Term::Tarball))
            {
                return Err(need.place.refuse("`needs` can read only `matrix`", "name the jobs themselves"));
            }
        }
        self.each(&recipe.needs)?;
        self.each(&recipe.locks)?;
        self.each(&recipe.cores)?;
        self.each(&recipe.timeout)?;
        self.each(&recipe.retries)?;
        self.each(&recipe.artifacts)?;
        self.each(&recipe.inputs)?;
        self.each(recipe.docker.0.iter().flat_map(|docker| &docker.images))?;
        if let Some(Placed { value: ListOr(junit), place }) = &recipe.junit {
            if junit.files.is_empty() {
                return Err(
                    place.refuse("`junit` names no file", "give `files`, a glob such as `reports/*.xml`")
                );
            }
            self.each(&junit.files)?;
            self.each(&junit.max_skipped)?;
        }
        let output = &recipe.output;
        self.each([&output.proof, &output.skip, &output.fail, &output.note].into_iter().flatten())?;
        for (name, service) in &recipe.services {
            let keys = service.container();
            if keys.image.is_none() && keys.run.is_none() && keys.command.is_none() && keys.args.is_none() {
                let message =
                    format!("the service {} has no `image`, `run` or `command`", quoted(&name.text));
                return Err(name.place.refuse(message, "add one, or check the service's name"));
            }
            service.ready.iter().try_for_each(|ready| self.ready(&ready.value, ready.place))?;
        }
        recipe.services_in_order().map(drop)
    }

    fn container(&self, keys: &ContainerKeys) -> Result<(), Problem> {
        if let (Some(_), Some(command)) = (keys.run, keys.command) {
            return Err(command.place.refuse("there are both `run` and `command`", "keep one of the two"));
        }
        if let Some(args) = keys.args.filter(|_| keys.run.is_some() || keys.command.is_some()) {
            let hint = "keep one: `args` go to the image's entrypoint, which `run` and `command` replace";
            return Err(args.place.refuse("there is `args` beside `run` or `command`", hint));
        }
        if let Some(program) = keys.command.map(|command| &command.words[0])
            && let Some(option) = self.known(program)?.iter().find(|program| program.starts_with('-'))
        {
            let message = format!("`command` starts with {}, which is not a program", quoted(option));
            return Err(program.place.refuse(message, "use `args`, which go to the image's entrypoint"));
        }
        if let Some(Placed { value: setup, place }) = keys.setup {
            if setup.run.is_none() {
                return Err(
                    place.refuse("`setup` has no `run`", "add the script that installs the dependencies")
                );
            }
            self.each(&setup.inputs)?;
            self.each(setup.env.values())?;
        }
        self.each(keys.image.into_iter().chain(keys.tools.values()))?;
        self.each(keys.user)?;
        self.each(keys.command.into_iter().chain(keys.args).flat_map(|command| &command.words))?;
        self.each(keys.env.values())?;
        self.each(keys.workdir)?;
        self.each(keys.cache.keys())?;
        self.each(keys.cache.values())?;
        self.each(keys.memory.into_iter().chain(keys.shm))?;
        self.each(keys.cpus)?;
        for list in keys.auth.all.iter().chain(&keys.auth.any).chain(&keys.auth.optional) {
            let names: BTreeSet<_> = self.known(list)?.into_iter().flatten().collect();
            names.iter().try_for_each(|name| self.login(name, list.place))?;
        }
        for file in keys.files {
            let kind =
                |files: &PackFiles| files.kind(&file.text).map_err(|refusal| file.place.blame(refusal));
            if kind(self.source)?.is_none() && kind(&self.pack.files)?.is_none() {
                let message = format!("{} is not in the pack", quoted(&file.text));
                let hint = "paths in `files` start at the pack's folder, the one that holds `recipes/`";
                return Err(file.place.refuse(message, hint));
            }
        }
        Ok(())
    }

    fn login(&self, name: &str, place: Place) -> Result<(), Problem> {
        let logins = &self.pack.logins;
        let providers = logins.values().flat_map(|login| &login.providers);
        let known: BTreeSet<_> = logins.keys().chain(providers).map(String::as_str).collect();
        if known.contains(name) || matches!(name, "all" | "none") {
            return Ok(());
        }
        let message = format!("{} is neither a login in auth-mounts/ nor a provider of one", quoted(name));
        Err(place.blame(unknown(message, name, known)))
    }

    fn ready(&self, ready: &Ready, place: Place) -> Result<(), Problem> {
        let checks = [
            ready.tcp.is_some(),
            ready.http.is_some(),
            ready.log.is_some(),
            ready.run.is_some(),
            ready.exit.is_some(),
        ];
        if checks.into_iter().filter(|given| *given).count() != 1 {
            return Err(
                place.refuse("`ready` takes one check", "give one of `tcp`, `http`, `log`, `run` and `exit`")
            );
        }
        if let (None, Some((header, _))) = (&ready.http, ready.headers.first()) {
            return Err(header.place.refuse("`headers` go with `http` only", "remove them, or use `http`"));
        }
        self.each(&ready.tcp)?;
        self.each(&ready.http)?;
        self.each(ready.headers.values())?;
        self.each(&ready.log)?;
        self.each(&ready.exit)?;
        self.each(&ready.timeout)
    }
}
