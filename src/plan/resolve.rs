//! Turns one cell of a recipe into a job.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use indexmap::IndexSet;
use regex::bytes::Regex;

use super::images::Images;
use super::select::Slot;
use super::{
    Action, AuthRequest, Container, Docker, Git, Host, Image, Job, Junit, OutputRules, Ready, ReadyCheck,
    Request, Script, Service, Setup,
};
use crate::pack::forms::{CommaList, Form, ImageRef, Pattern, Variable};
use crate::pack::{
    self, Command, ContainerKeys, Field, Listed, Network, Pack, Place, Problem, Scope, Shell, axis_variable,
};

const JOB_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const READY_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Resolver<'a> {
    pack: &'a Pack,
    request: &'a Request,
    host: &'a Host,
    images: Images<'a>,
    patterns: HashMap<String, Regex>,
}

impl<'a> Resolver<'a> {
    pub fn new(pack: &'a Pack, request: &'a Request, host: &'a Host) -> Self {
        Self { pack, request, host, images: Images::new(pack, host), patterns: HashMap::new() }
    }

    pub fn into_images(self) -> BTreeMap<String, Image> {
        self.images.resolved
    }

    pub fn job(&mut self, listed: &Listed, slot: Slot) -> Result<Job, Problem> {
        let recipe = listed.recipe;
        let scope = &Scope { cell: &listed.cell, ..self.host.scope() };
        let shared_env = self.shared_env(listed, &slot.id);

        let keys = recipe.container();
        let mut main = self.container(&keys, None, scope)?;
        main.env.extend(self.request.extra_env.clone().into_iter().chain(shared_env.clone()));

        let mut services = Vec::new();
        for name in recipe.services_in_order()? {
            let service = &recipe.services[name];
            let keys = service.container();
            let mut container = self.container(&keys, Some(&main.image), scope)?;
            container.env.extend(shared_env.clone());
            let ready =
                service.ready.as_ref().map(|ready| self.ready(&ready.value, ready.place, keys.shell, scope));
            let needs = unique(service.needs.iter().map(|need| need.text.clone()));
            services.push(Service { name: name.into(), container, needs, ready: ready.transpose()? });
        }

        let docker = recipe.docker.0.as_ref().map(|docker| values(&docker.images, scope).map(unique));
        let docker = docker.transpose()?.map(|images| Docker { images });
        docker.iter().flat_map(|docker| &docker.images).try_for_each(|name| self.images.add(name, scope))?;
        let mut junit = None;
        if let Some(keys) = recipe.junit.as_ref().map(|junit| &junit.value.0) {
            let (files, max_skipped) =
                (values(&keys.files, scope)?, optional(keys.max_skipped.as_ref(), scope)?);
            junit = (!files.is_empty()).then_some(Junit { files, max_skipped });
        }

        // Expanded for the variables that it reads.
        recipe.select.values().for_each(|list| drop(list.text(scope)));
        Ok(Job {
            id: slot.id,
            recipe: listed.name.into(),
            cell: listed.cell.iter().map(|(axis, value)| ((*axis).into(), value.name.text.clone())).collect(),
            selected: slot.selected,
            git: match recipe.git {
                pack::Git::True if main.checkout => Some(Git::OneCommit),
                pack::Git::History if main.checkout => Some(Git::History),
                _ => None,
            },
            inputs: values(&recipe.inputs, scope)?,
            junit,
            docker,
            main,
            services,
            args: if slot.selected { self.request.args.clone() } else { Vec::new() },
            needs: slot.needs,
            locks: unique(values(&recipe.locks, scope)?),
            cores: optional(recipe.cores.as_ref(), scope)?,
            timeout: self
                .request
                .timeout
                .or(optional(recipe.timeout.as_ref(), scope)?)
                .unwrap_or(JOB_TIMEOUT),
            retries: self.request.retries.or(optional(recipe.retries.as_ref(), scope)?).unwrap_or(0),
            tty: recipe.tty,
            offline: recipe.network == Some(Network::None),
            random: unique(recipe.random.iter().map(|name| name.text.clone())),
            artifacts: values(&recipe.artifacts, scope)?,
            output: OutputRules {
                proof: self.patterns(&recipe.output.proof, scope)?,
                skip: self.patterns(&recipe.output.skip, scope)?,
                fail: self.patterns(&recipe.output.fail, scope)?,
                note: self.patterns(&recipe.output.note, scope)?,
            },
            reads_env: scope.read.take().into_iter().collect(),
        })
    }

    /// What every container of the job is told about it.
    fn shared_env(&self, listed: &Listed, id: &str) -> Vec<(String, String)> {
        let cell = listed.cell.iter().map(|(axis, value)| (axis_variable(axis), value.name.text.clone()));
        cell.chain([("OCDOCK_JOB".into(), id.into())])
            .chain(self.host.mock.then(|| ("OCDOCK_MOCK".into(), "1".into())))
            .chain(self.host.release.clone().map(|version| ("OCDOCK_RELEASE".into(), version)))
            .collect()
    }

    fn container(
        &mut self,
        keys: &ContainerKeys,
        image_of_job: Option<&str>,
        scope: &Scope,
    ) -> Result<Container, Problem> {
        let image = self.image(keys.image, image_of_job, scope)?;
        let mut tools = BTreeMap::new();
        for (folder, lender) in keys.tools {
            tools.extend(lender.value(scope)?.map(|lender| (folder.text.clone(), lender)));
        }
        tools.values().chain([&image]).try_for_each(|name| self.images.add(name, scope))?;
        let mut cache = BTreeMap::new();
        for (name, path) in keys.cache {
            cache.extend(name.value(scope)?.zip(path.value(scope)?));
        }
        let names = |lists: &[Field<CommaList>]| {
            values(lists, scope).map(|lists| unique(lists.concat().into_iter().filter(|name| name != "none")))
        };
        let mut any = names(&keys.auth.any)?;
        for (name, others) in &keys.auth.alternatives {
            if any.contains(name) {
                any.extend(names(others)?);
            }
        }
        let checkout = keys.checkout.unwrap_or(image_of_job.is_none() && self.host.release.is_none());
        let words = |command: &Command| command.words.iter().map(|word| word.text(scope)).collect();
        Ok(Container {
            image,
            user: optional(keys.user, scope)?,
            action: match (keys.run, keys.command, keys.args) {
                (Some(script), ..) => Action::Script(Script::new(&script.text, keys.shell)),
                (_, Some(command), _) => Action::Command(words(command)),
                (.., Some(args)) => Action::Args(words(args)),
                (None, None, None) => Action::ImageDefault,
            },
            setup: setup(keys, checkout, scope)?,
            env: self.env(keys, scope),
            auth: AuthRequest {
                all: names(&keys.auth.all)?,
                any: unique(any),
                optional: names(&keys.auth.optional)?,
            },
            checkout,
            workdir: optional(keys.workdir, scope)?,
            files: unique(keys.files.iter().map(|file| file.text.clone())),
            tools,
            cache,
            memory: optional(keys.memory, scope)?,
            cpus: optional(keys.cpus, scope)?,
            shm: optional(keys.shm, scope)?,
        })
    }

    /// The container's own, or the pack's default, or for a service that of its job.
    fn image(
        &self,
        own: Option<&Field<ImageRef>>,
        image_of_job: Option<&str>,
        scope: &Scope,
    ) -> Result<String, Problem> {
        match (own.or(self.pack.manifest.image.as_ref()), image_of_job) {
            (Some(field), _) => field.value(scope)?.ok_or_else(|| empty("`image`", field.place)),
            (None, image) => Ok(image.expect("a checked pack gives each job an image").into()),
        }
    }

    fn env(&self, keys: &ContainerKeys, scope: &Scope) -> BTreeMap<String, String> {
        let mut env: BTreeMap<_, _> =
            keys.env.iter().map(|(name, value)| (name.text.clone(), value.text(scope))).collect();
        for pattern in keys.pass_env {
            let prefix = pattern.text.strip_suffix('*');
            let matches = |name: &str| prefix.map_or(name == pattern.text, |prefix| name.starts_with(prefix));
            let from = prefix.unwrap_or(&pattern.text).to_owned();
            let passed = self.host.env.range(from..).take_while(|(name, _)| matches(name));
            let passed = passed.filter(|(name, value)| !value.is_empty() && Variable::parse(name).is_ok());
            env.extend(passed.map(|(name, value)| (name.clone(), value.clone())));
            scope.read.borrow_mut().insert(pattern.text.clone());
        }
        env
    }

    fn ready(
        &mut self,
        ready: &pack::Ready,
        place: Place,
        shell: Shell,
        scope: &Scope,
    ) -> Result<Ready, Problem> {
        let mut headers = BTreeMap::new();
        for (name, value) in &ready.headers {
            headers.extend(value.value(scope)?.map(|value| (name.text.clone(), value)));
        }
        let checks = [
            optional(ready.tcp.as_ref(), scope)?.map(ReadyCheck::Tcp),
            optional(ready.http.as_ref(), scope)?.map(|url| ReadyCheck::Http { url, headers }),
            self.patterns(ready.log.as_slice(), scope)?.pop().map(ReadyCheck::Log),
            ready.run.as_ref().map(|script| ReadyCheck::Run(Script::new(&script.text, shell))),
            optional(ready.exit.as_ref(), scope)?.map(ReadyCheck::Exit),
        ];
        Ok(Ready {
            check: checks.into_iter().flatten().next().ok_or_else(|| empty("the check of `ready`", place))?,
            timeout: optional(ready.timeout.as_ref(), scope)?.unwrap_or(READY_TIMEOUT),
        })
    }

    /// Compiles each distinct pattern once for the whole plan.
    fn patterns(&mut self, fields: &[Field<Pattern>], scope: &Scope) -> Result<Vec<Regex>, Problem> {
        let mut compiled = Vec::new();
        for field in fields {
            let text = field.text(scope);
            if !self.patterns.contains_key(&text) {
                let Some(pattern) = field.value(scope)? else { continue };
                let regex = Regex::new(&pattern).map_err(|_| {
                    field.place.refuse("the regular expression is too large", "lower its repeat counts")
                })?;
                self.patterns.insert(pattern, regex);
            }
            compiled.push(self.patterns[&text].clone());
        }
        Ok(compiled)
    }
}

fn setup(keys: &ContainerKeys, checkout: bool, scope: &Scope) -> Result<Option<Setup>, Problem> {
    let Some(setup) = keys.setup.map(|setup| &setup.value) else { return Ok(None) };
    let script = setup.run.as_ref().expect("a checked setup has a script");
    Ok(Some(Setup {
        script: Script::new(&script.text, keys.shell),
        inputs: if checkout { values(&setup.inputs, scope)? } else { Vec::new() },
        env: setup.env.iter().map(|(name, value)| (name.text.clone(), value.text(scope))).collect(),
    }))
}

/// A value that comes out empty counts as not given.
pub fn optional<F: Form>(field: Option<&Field<F>>, scope: &Scope) -> Result<Option<F::Value>, Problem> {
    field.map_or(Ok(None), |field| field.value(scope))
}

fn values<F: Form>(fields: &[Field<F>], scope: &Scope) -> Result<Vec<F::Value>, Problem> {
    fields.iter().filter_map(|field| field.value(scope).transpose()).collect()
}

fn unique(names: impl IntoIterator<Item = String>) -> Vec<String> {
    names.into_iter().collect::<IndexSet<_>>().into_iter().collect()
}

fn empty(what: &str, place: Place) -> Problem {
    let hint = "set the variable that it reads, or add a default with `|| 'value'`; \
                a pack that is not trusted sees only variables given with -e";
    place.refuse(format!("{what} comes out empty"), hint)
}
