//! The flags as resolved: which checkout, which pack, what is under test, and on what terms.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};

use super::console;
use super::flags::Flags;
use crate::auth::{self, Access, Vault};
use crate::error::UsageError;
use crate::pack::{Pack, PackFiles};
use crate::plan::{self, Host, Plan, Request, Selection};
use crate::state::State;
use crate::subject::{self, Change, git, npm};

/// Where a checkout keeps a pack of its own.
pub const OWN_PACK: &str = ".ocdock";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PackSource {
    BuiltIn,
    /// Named by `--pack`.
    Chosen(PathBuf),
    /// Found in the checkout, and so somebody's code.
    Found(PathBuf),
    /// Out of this repro file, and so somebody's code too.
    Repro(PathBuf),
}

impl PackSource {
    pub fn path(&self) -> Option<&Path> {
        match self {
            Self::BuiltIn => None,
            Self::Chosen(path) | Self::Found(path) | Self::Repro(path) => Some(path),
        }
    }
}

#[derive(Clone)]
pub struct Project {
    /// After [`Self::plan`], `release` is a version and `git_ref` a commit.
    pub flags: Flags,
    pub state: State,
    pub checkout: PathBuf,
    pub pack: Pack,
    pub source: PackSource,
    pub trusted: bool,
    /// The host's variables; after [`Self::plan`], with the shell profile's if a job needs logins.
    pub env: BTreeMap<String, String>,
    /// Under `--mock`, the logins' variables: no recipe reads them, but their values are still masked.
    pub kept_back: BTreeMap<String, String>,
    /// A repro's uncommitted changes, to lay over `git_ref`.
    pub changes: Vec<Change>,
}

pub fn host_env() -> BTreeMap<String, String> {
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect()
}

impl Project {
    pub fn open(flags: Flags) -> Result<Self> {
        let state = State::of_user()?;
        let checkout = subject::find_checkout(flags.checkout.as_deref())?;
        let source = match (&flags.pack, checkout.join(OWN_PACK)) {
            (Some(folder), _) => PackSource::Chosen(folder.canonicalize().unwrap_or_else(|_| folder.clone())),
            (None, own) if own.is_symlink() => {
                bail!(
                    UsageError::new(format!("{} is a link", own.display()))
                        .hint("name the pack with --pack if you mean to use it")
                )
            }
            (None, own) if own.exists() => PackSource::Found(own),
            (None, _) => PackSource::BuiltIn,
        };
        let pack = Pack::load(source.path().map_or_else(|| Ok(PackFiles::built_in()), PackFiles::read)?)?;
        let trusted = match &source {
            PackSource::Found(folder) => auth::trust::is_trusted(&state, folder, &pack.content()?),
            _ => true,
        };
        Ok(Self {
            flags,
            state,
            checkout,
            pack,
            source,
            trusted,
            env: host_env(),
            kept_back: BTreeMap::new(),
            changes: Vec::new(),
        })
    }

    /// `all`, a recipe and its values, or ids and globs: whichever the words are.
    pub fn selection(&self, words: &[String]) -> Selection {
        let is_recipe = |word: &str| self.pack.recipes().any(|recipe| recipe.name == word);
        let is_pattern = |word: &String| is_recipe(word) || word.contains([':', '*', '?', '[']);
        match words {
            [] => Selection::All,
            [word] if word == "all" => Selection::All,
            [word, rest @ ..] if word == "run" && !rest.is_empty() => Selection::Patterns(rest.to_vec()),
            [name, values @ ..] if is_recipe(name) && !values.iter().any(is_pattern) => {
                Selection::Recipe { name: name.clone(), values: values.to_vec() }
            }
            _ => Selection::Patterns(words.to_vec()),
        }
    }

    pub fn plan(&mut self, selection: Selection, args: Vec<String>) -> Result<Plan> {
        let request = self.request(selection, args)?;
        self.settle_subject(&request)?;
        if self.flags.mock {
            self.keep_back_login_variables()?;
        }
        let mut plan = plan::plan(&self.pack, &request, &self.host())?;
        if self.hands_over_logins(&plan)? {
            self.require_consent()?;
            if self.source_profile()? {
                plan = plan::plan(&self.pack, &request, &self.host())?;
            }
        }
        self.keep_secrets_out_of_images(&plan)?;
        if !self.trusted {
            self.mention_withheld_variables(&plan);
        }
        Ok(plan)
    }

    pub fn host(&self) -> Host {
        let env = if self.trusted { self.env.clone() } else { BTreeMap::new() };
        Host { env, release: self.flags.release.clone(), mock: self.flags.mock }
    }

    pub fn vault(&self) -> Result<Vault> {
        let mut env = self.host().env;
        env.extend(self.kept_back.clone().into_iter().filter(|_| self.trusted));
        env.extend(self.extra_env()?);
        let access = Access {
            home: dirs::home_dir().context("cannot find the home folder: set HOME")?,
            env,
            mock: self.flags.mock,
            trusted: self.trusted,
            refresh: self.flags.refresh.unwrap_or_default(),
            only: self.flags.logins.clone().or_else(|| self.stand_in(&self.pack.manifest.flags.logins)),
        };
        Vault::new(self.pack.logins.clone(), access)
    }

    pub fn never_builds(&self) -> bool {
        let variable = self.stand_in(&self.pack.manifest.flags.no_build);
        let asked =
            variable.is_some_and(|value| !["0", "false", "no"].contains(&value.to_lowercase().as_str()));
        self.flags.no_build || (asked && !self.flags.rebuild)
    }

    /// Adds the variables of the pack's shell profile, and says whether it has one.
    pub fn source_profile(&mut self) -> Result<bool> {
        let Some(path) = plan::profile_path(&self.pack, &self.host()).filter(|_| self.trusted) else {
            return Ok(false);
        };
        let path = match path.strip_prefix("~/") {
            Some(rest) => dirs::home_dir().unwrap_or_default().join(rest),
            None => PathBuf::from(path),
        };
        let home = dirs::home_dir().unwrap_or_default();
        let in_checkout =
            path.is_relative() || (path.starts_with(&self.checkout) && !home.starts_with(&self.checkout));
        if in_checkout && matches!(self.source, PackSource::Found(_) | PackSource::Repro(_)) {
            bail!(
                UsageError::new(format!(
                    "the profile {} could change without ending the pack's trust",
                    path.display()
                ))
                .hint("set `profile` in pack.yaml to a file outside the checkout, such as ~/.profile")
            );
        }
        self.env = auth::source_profile(&path, &self.env)?;
        Ok(true)
    }

    pub fn package(&self) -> Result<&str> {
        let refusal = || {
            UsageError::new(format!("{} has no releases", self.source.path().unwrap_or(&self.checkout).display()))
                .hint("set `package` in its pack.yaml to an npm package; for the built-in pack, name another folder with -C")
        };
        Ok(self.pack.manifest.package.as_deref().ok_or_else(refusal)?)
    }

    pub fn request(&self, selection: Selection, args: Vec<String>) -> Result<Request> {
        let Flags { timeout, retries, shard, repeat, .. } = self.flags;
        let repeat = repeat.map_or(1, |times| times.get());
        Ok(Request { selection, args, extra_env: self.extra_env()?, timeout, retries, shard, repeat })
    }

    fn extra_env(&self) -> Result<BTreeMap<String, String>> {
        let resolve = |(name, value): &(String, Option<String>)| match value.as_ref().or(self.env.get(name)) {
            Some(value) => Ok((name.clone(), value.clone())),
            None => bail!(
                UsageError::new(format!("-e {name}: that variable is not set"))
                    .hint(format!("export it, or write -e {name}=VALUE"))
            ),
        };
        self.flags.env.iter().map(resolve).collect()
    }

    /// The value of a variable that the pack lets stand for a flag.
    fn stand_in(&self, variable: &Option<String>) -> Option<String> {
        self.env.get(variable.as_ref().filter(|_| self.trusted)?).filter(|value| !value.is_empty()).cloned()
    }

    /// Turns moving names into a version or a commit.
    fn settle_subject(&mut self, request: &Request) -> Result<()> {
        if let Some(name) = &self.flags.git_ref {
            self.flags.git_ref = Some(git::resolve_ref(&self.checkout, name)?);
        }
        let unrecognised = self.flags.release.is_none() && !self.pack.recognises(&self.checkout);
        let project = self.pack.manifest.name.as_deref().unwrap_or("this pack's project");
        let mismatch = format!("{} is no checkout of {project}", self.checkout.display());
        if unrecognised && (self.pack.manifest.package.is_none() || self.flags.git_ref.is_some()) {
            bail!(
                UsageError::new(mismatch)
                    .hint("name the checkout with -C, or write a pack for this one with `ocdock init`")
            );
        }
        let Some(wanted) = self.flags.release.clone().or_else(|| unrecognised.then(|| "latest".to_owned()))
        else {
            return Ok(());
        };
        let package = self.package()?;
        if semver::Version::parse(&wanted).is_err() {
            // A mistyped recipe should not have to wait for npm.
            plan::plan(&self.pack, request, &Host { release: Some("0.0.0".to_owned()), ..self.host() })?;
        }
        let version = npm::resolve(package, &wanted)?;
        if unrecognised {
            console::say(format!("{mismatch}, so its latest release is tested: {version}"));
        }
        self.flags.release = Some(version);
        Ok(())
    }
}
