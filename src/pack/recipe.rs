//! `recipes/NAME.yaml`, as written. The comments on the keys are what editors show.

use std::borrow::Cow;

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use super::command::Command;
use super::de::Placed;
use super::field::{Field, Fixed};
use super::forms::{
    self, CommaList, ImageRef, Line, Name, Pattern, Script, ServiceName, Text, Timeout, Variable,
};
use super::graph::in_order;
use super::matrix::Matrix;
use super::problem::{Place, Problem, quoted, unknown};
use super::short_form::{FromList, ListOr, SwitchOr};

/// Declares a struct with the keys that a job and a service share, and then its own.
/// `#[serde(flatten)]` would lose the places, and could not refuse unknown keys.
macro_rules! with_container_keys {
    ($(#[$meta:meta])* pub struct $name:ident { $($own:tt)* }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
        #[serde(default, deny_unknown_fields)]
        pub struct $name {
            /// A folder of `images/`, or any image reference.
            image: Option<Field<ImageRef>>,
            /// `NAME`, `UID` or `UID:GID`. The default is the image's user.
            user: Option<Field<forms::User>>,
            /// A script for `sh -e`, or for the program on its `#!` line. Values reach it as variables.
            run: Option<Fixed<Script>>,
            /// `bash` runs this container's scripts under `bash -eo pipefail`.
            shell: Option<Shell>,
            /// A program and its arguments, run without a shell.
            #[schemars(with = "Option<Vec<String>>")]
            command: Option<Command>,
            /// Arguments for the image's entrypoint, in place of its `CMD`.
            #[schemars(with = "Option<Vec<String>>")]
            args: Option<Command>,
            /// A script whose result is kept, so that dependencies are installed only once.
            #[schemars(with = "Option<Setup>")]
            setup: Option<Placed<Setup>>,
            /// Variables to set.
            env: IndexMap<Fixed<forms::EnvName>, Field<Text>>,
            /// Host variables (`NAME` or `PREFIX_*`) to pass on when set. They win over `env`.
            pass_env: Vec<Fixed<forms::VariablePattern>>,
            /// The logins or providers needed.
            auth: ListOr<AuthKeys>,
            /// Whether the checkout is staged at `/checkout`.
            checkout: Option<bool>,
            /// The working directory: absolute, starting with `~/`, or relative to the checkout.
            workdir: Option<Field<forms::Workdir>>,
            /// Files or folders of the pack, to appear under `/ocdock`.
            files: Vec<Fixed<forms::InnerPath>>,
            /// Folders lent by other images, read-only: `/folder: image`.
            tools: IndexMap<Fixed<forms::AbsolutePath>, Field<ImageRef>>,
            /// Volumes that outlive the job: `name: path`.
            cache: IndexMap<Field<Name>, Field<forms::CachePath>>,
            /// A limit such as `2g`.
            memory: Option<Field<forms::Memory>>,
            /// A limit such as `1.5`.
            cpus: Option<Field<forms::Cpus>>,
            /// The size of `/dev/shm`, such as `1g`.
            shm: Option<Field<forms::Memory>>,
            $($own)*
        }

        impl $name {
            pub fn container(&self) -> ContainerKeys<'_> {
                ContainerKeys {
                    image: self.image.as_ref(),
                    user: self.user.as_ref(),
                    run: self.run.as_ref(),
                    command: self.command.as_ref(),
                    args: self.args.as_ref(),
                    shell: self.shell.unwrap_or_default(),
                    setup: self.setup.as_ref(),
                    env: &self.env,
                    pass_env: &self.pass_env,
                    auth: &self.auth.0,
                    checkout: self.checkout,
                    workdir: self.workdir.as_ref(),
                    files: &self.files,
                    tools: &self.tools,
                    cache: &self.cache,
                    memory: self.memory.as_ref(),
                    cpus: self.cpus.as_ref(),
                    shm: self.shm.as_ref(),
                }
            }
        }
    };
}

/// The keys that a job and a service share.
pub struct ContainerKeys<'a> {
    pub image: Option<&'a Field<ImageRef>>,
    pub user: Option<&'a Field<forms::User>>,
    pub run: Option<&'a Fixed<Script>>,
    pub command: Option<&'a Command>,
    pub args: Option<&'a Command>,
    pub shell: Shell,
    pub setup: Option<&'a Placed<Setup>>,
    pub env: &'a IndexMap<Fixed<forms::EnvName>, Field<Text>>,
    pub pass_env: &'a [Fixed<forms::VariablePattern>],
    pub auth: &'a AuthKeys,
    pub checkout: Option<bool>,
    pub workdir: Option<&'a Field<forms::Workdir>>,
    pub files: &'a [Fixed<forms::InnerPath>],
    pub tools: &'a IndexMap<Fixed<forms::AbsolutePath>, Field<ImageRef>>,
    pub cache: &'a IndexMap<Field<Name>, Field<forms::CachePath>>,
    pub memory: Option<&'a Field<forms::Memory>>,
    pub cpus: Option<&'a Field<forms::Cpus>>,
    pub shm: Option<&'a Field<forms::Memory>>,
}

with_container_keys! {
    /// What to run, in which image, with which logins and services.
    pub struct Recipe {
        /// One line, for `ocdock list`.
        pub description: Option<Fixed<Text>>,
        /// Recipes or `_fragments` to start from, the last one winning.
        pub(super) extends: Vec<Fixed<Name>>,
        /// Leaves the recipe out of `ocdock all`.
        pub manual: bool,
        /// Axes and their values. Each cell is a job.
        pub matrix: Matrix,
        /// For an axis, a comma list that narrows it unless the command line does.
        pub select: IndexMap<Fixed<forms::AxisName>, Field<CommaList>>,
        /// Recipes, job ids or globs that must pass first.
        pub needs: Vec<Field<forms::IdGlob>>,
        /// Jobs that share one of these names take turns.
        pub locks: Vec<Field<Line>>,
        /// How many cores the job and its services keep busy. Without `-j`, it waits until they are free.
        pub cores: Option<Field<forms::Cpus>>,
        /// How long the job itself may take. The default is `30m`.
        pub timeout: Option<Field<Timeout>>,
        /// How many more times to try after a failure.
        pub retries: Option<Field<forms::Retries>>,
        /// Gives the job a terminal.
        pub tty: bool,
        /// `true` makes `/checkout` a repository with one commit, and `history` one with the real commits.
        pub git: Git,
        /// Globs of the only files of the checkout that the job gets. `!` leaves out.
        pub inputs: Vec<Field<forms::InputGlob>>,
        /// The JUnit XML files that the tests write.
        #[schemars(with = "Option<ListOr<Junit>>")]
        pub junit: Option<Placed<ListOr<Junit>>>,
        /// Gives the job a Docker engine of its own. It needs `--allow-privileged`.
        pub docker: SwitchOr<Docker>,
        /// `none` leaves the job no way out, though it still reaches its services.
        pub network: Option<Network>,
        /// Variables that get a fresh random value, the same in the job and its services.
        pub random: Vec<Fixed<Variable>>,
        /// Regular expressions over the lines of the job's output.
        pub output: Output,
        /// Globs of files to keep, relative to the working directory.
        pub artifacts: Vec<Field<forms::PathGlob>>,
        /// Containers that run beside the job, reachable by name.
        pub services: IndexMap<Fixed<ServiceName>, Service>,
        /// Laid over the recipe by `--release`.
        #[schemars(with = "Option<Recipe>")]
        pub(super) release: Option<Box<Placed<Recipe>>>,
        /// Laid over the recipe by `--mock`.
        #[schemars(with = "Option<Recipe>")]
        pub(super) mock: Option<Box<Placed<Recipe>>>,
        /// The start of the recipe's own file.
        #[serde(skip)]
        pub place: Place,
    }
}

with_container_keys! {
    /// A container that runs beside the job.
    pub struct Service {
        /// Services that must be ready before this one starts.
        pub needs: Vec<Fixed<ServiceName>>,
        /// How to tell that the service is ready.
        #[schemars(with = "Option<Ready>")]
        pub ready: Option<Placed<Ready>>,
    }
}

impl Recipe {
    pub fn containers(&self) -> impl Iterator<Item = ContainerKeys<'_>> {
        std::iter::once(self.container()).chain(self.services.values().map(Service::container))
    }

    /// Every script in it, with the shell that its container asks for.
    pub fn scripts(&self) -> impl Iterator<Item = (&Fixed<Script>, Shell)> {
        let ready = self.services.values().map(|service| service.ready.as_ref()?.value.run.as_ref());
        self.containers().zip([None].into_iter().chain(ready)).flat_map(|(keys, ready)| {
            let setup = keys.setup.and_then(|setup| setup.value.run.as_ref());
            [setup, keys.run, ready].into_iter().flatten().map(move |script| (script, keys.shell))
        })
    }

    /// The names of the services, each after those it needs.
    pub fn services_in_order(&self) -> Result<Vec<&str>, Problem> {
        let names = || self.services.keys().map(|name| name.text.as_str());
        in_order(names(), "the services' `needs`", |name| {
            let needs = &self.services[name].needs;
            if let Some(need) = needs.iter().find(|need| !self.services.contains_key(*need)) {
                let message = format!("no service is named {}", quoted(&need.text));
                return Err(need.place.blame(unknown(message, &need.text, names())));
            }
            Ok(needs.iter().map(|need| (need.text.as_str(), need.place)).collect())
        })
    }

    pub fn summary(&self) -> String {
        let words = self.description.iter().flat_map(|description| description.text.split_whitespace());
        words.collect::<Vec<_>>().join(" ").replace(char::is_control, "")
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Network {
    None,
    Default,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Output {
    /// The job is skipped unless each of these matches a line.
    pub proof: Vec<Field<Pattern>>,
    /// A job that exits 0 is skipped if one of these matches.
    pub skip: Vec<Field<Pattern>>,
    /// The job fails if one of these matches, whatever its exit code.
    pub fail: Vec<Field<Pattern>>,
    /// Lines that match are kept in the job's result.
    pub note: Vec<Field<Pattern>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Ready {
    /// A port that the service listens on.
    pub tcp: Option<Field<forms::Port>>,
    /// An address that answers with success, asked from inside the service.
    pub http: Option<Field<forms::Url>>,
    /// Sent with `http`. `$NAME` stands for the service's variable.
    pub headers: IndexMap<Fixed<forms::HeaderName>, Field<Line>>,
    /// A regular expression that a line of the service's output matches.
    pub log: Option<Field<Pattern>>,
    /// A script that exits 0 inside the service.
    pub run: Option<Fixed<Script>>,
    /// The service is meant to end, with this exit code.
    pub exit: Option<Field<forms::ExitCode>>,
    /// How long to wait. The default is `60s`.
    pub timeout: Option<Field<Timeout>>,
}

/// Names of logins or providers. Each item may be a comma list.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AuthKeys {
    /// Each of these is needed.
    pub all: Vec<Field<CommaList>>,
    /// Those that exist are taken, and one is needed. `all` stands for every login.
    pub any: Vec<Field<CommaList>>,
    /// These go along if they exist.
    pub optional: Vec<Field<CommaList>>,
    /// A name that `any` may hold, and the names that then join it there.
    pub alternatives: IndexMap<String, Vec<Field<CommaList>>>,
}

impl FromList for AuthKeys {
    type Item = Field<CommaList>;
    const EXPECTED: &str = "a list such as `[name]`, or a map with `all`, `any` or `optional`";

    fn from_list(all: Vec<Self::Item>) -> Self {
        Self { all, ..Self::default() }
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Shell {
    #[default]
    Sh,
    Bash,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    /// The script, which runs as the container's user and in its working directory.
    pub run: Option<Fixed<Script>>,
    /// Globs of the checkout's files that it sees. It runs again when one of them changes.
    pub inputs: Vec<Field<forms::InputGlob>>,
    /// Its variables. It gets none of the container's.
    pub env: IndexMap<Fixed<forms::EnvName>, Field<Text>>,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Junit {
    /// Globs of JUnit XML files, absolute or relative to the working directory.
    pub files: Vec<Field<forms::ResultsGlob>>,
    /// The job is skipped if more of its tests are: a count such as `3`, or a share such as `10%`.
    pub max_skipped: Option<Field<forms::MaxSkipped>>,
}

impl FromList for Junit {
    type Item = Field<forms::ResultsGlob>;
    const EXPECTED: &str = "a glob such as `reports/*.xml`, or a map with `files` and `max_skipped`";

    fn from_list(files: Vec<Self::Item>) -> Self {
        Self { files, max_skipped: None }
    }
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Docker {
    /// Folders of `images/`, or image references, that are loaded into the engine first.
    pub images: Vec<Field<ImageRef>>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Git {
    #[default]
    False,
    True,
    History,
}

impl JsonSchema for Git {
    fn schema_name() -> Cow<'static, str> {
        "Git".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "enum": [true, false, "history", null] })
    }
}
