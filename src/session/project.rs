//! Which checkout, which pack, whether it is trusted, and what is under test.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail, ensure};

use super::{Caller, RunOptions, Variables};
use crate::auth;
use crate::error::UsageError;
use crate::pack::{Pack, PackFiles};
use crate::plan::{self, Host, Selection};
use crate::subject::tarball::{self, Package};
use crate::subject::{self, Change, git, npm};

/// Where a checkout keeps a pack of its own.
pub const OWN_PACK: &str = ".ocdock";
/// For a plan that is made before the version is known.
const UNKNOWN_VERSION: &str = "0.0.0";

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum PackSource {
    BuiltIn,
    /// Named by `--pack`.
    Chosen(PathBuf),
    /// Found in the checkout, so it is untrusted until the user says otherwise.
    Found(PathBuf),
    /// From this repro file, which can run any command, so it is untrusted too.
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
    pub caller: Caller,
    pub checkout: PathBuf,
    pub pack: Pack,
    pub source: PackSource,
    pub trusted: bool,
    /// A repro's uncommitted changes, to lay over the commit under test.
    pub changes: Vec<Change>,
}

impl Project {
    pub fn open(caller: Caller, options: &RunOptions) -> Result<Self> {
        let checkout = subject::find_checkout(options.checkout.as_deref())?;
        let source = match (&options.pack, checkout.join(OWN_PACK)) {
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
            PackSource::Found(folder) => {
                auth::trust::is_trusted(&caller.state, folder, &pack.own_files.all())
            }
            _ => true,
        };
        Ok(Self { caller, checkout, pack, source, trusted, changes: Vec::new() })
    }

    pub fn say(&self, message: impl AsRef<str>) {
        (self.caller.say)(message.as_ref());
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

    pub fn package(&self) -> Result<&str> {
        let refusal = || {
            UsageError::new(format!("{} has no releases", self.source.path().unwrap_or(&self.checkout).display()))
                .hint("set `package` in its pack.yaml to an npm package; for the built-in pack, name another folder with -C")
        };
        Ok(self.pack.manifest.package.as_deref().ok_or_else(refusal)?)
    }

    pub(super) fn packing_job(&self) -> Result<&str> {
        let refusal = || {
            UsageError::new("--packed needs a job that packs the checkout, and the pack names none")
                .hint("set `packing` in pack.yaml to a job whose one artifact is the .tgz file")
        };
        Ok(self.pack.manifest.packing.as_ref().map(|job| job.text.as_str()).ok_or_else(refusal)?)
    }

    pub(super) fn store_package(&self, file: &Path) -> Result<Package> {
        tarball::store(&self.caller.state, file, self.package()?)
    }

    /// Turns a moving name, such as a branch, `latest` or a path, into a commit, a version or a hash.
    pub(super) fn pin_subject(&self, options: RunOptions) -> Result<RunOptions> {
        let options = self.pin_ref(options)?;
        let Some(wanted) = self.wanted_release(&options)? else { return Ok(options) };
        if let Some(file) = options.release_file.as_ref().filter(|_| options.tarball.is_none()) {
            let package = self.store_package(file)?;
            return Ok(options.testing(package));
        }
        let version = npm::resolve(self.package()?, &wanted).or_else(|error| {
            // A mistyped recipe is the likelier mistake, so it is named first.
            let variables = Variables::new(self, &options)?;
            let host = Host { release: Some(UNKNOWN_VERSION.to_owned()), ..variables.host(&options) };
            plan::plan(&self.pack, &super::request(&options, &variables), &host)?;
            Err(error)
        })?;
        if !options.asks_for_a_release() {
            self.say(format!("{}, so its latest release is tested: {version}", self.mismatch()));
        }
        Ok(RunOptions { release: Some(version), ..options })
    }

    pub(super) fn pin_ref(&self, options: RunOptions) -> Result<RunOptions> {
        let commit = options.git_ref.as_ref().map(|name| git::resolve_ref(&self.checkout, name));
        Ok(RunOptions { git_ref: commit.transpose()?, ..options })
    }

    /// A folder that the pack does not recognise stands for its latest release.
    pub(super) fn wanted_release(&self, options: &RunOptions) -> Result<Option<String>> {
        if options.asks_for_a_release() {
            self.package()?;
            self.check_unpublished(options)?;
            return Ok(Some(options.release.clone().unwrap_or_else(|| UNKNOWN_VERSION.to_owned())));
        }
        if self.pack.recognises(&self.checkout) {
            return Ok(None);
        }
        if self.pack.manifest.package.is_none() || options.git_ref.is_some() {
            bail!(self.not_recognised());
        }
        Ok(Some("latest".to_owned()))
    }

    fn check_unpublished(&self, options: &RunOptions) -> Result<()> {
        if options.packed {
            self.packing_job()?;
            ensure!(self.pack.recognises(&self.checkout), self.not_recognised());
        }
        // Its jobs would otherwise fetch the published package of that version, and pass in the file's name.
        let is_unpublished = options.packed || options.release_file.is_some() || options.tarball.is_some();
        ensure!(
            !is_unpublished || self.pack.takes_a_tarball(),
            UsageError::new("no image of the pack takes a package that is not published")
                .hint("give the image that installs it the argument `TARBALL: ${{ tarball }}`")
        );
        Ok(())
    }

    fn not_recognised(&self) -> UsageError {
        UsageError::new(self.mismatch())
            .hint("name the checkout with -C, or write a pack for this one with `ocdock init`")
    }

    fn mismatch(&self) -> String {
        let project = self.pack.manifest.name.as_deref().unwrap_or("this pack's project");
        format!("{} is not a checkout of {project}", self.checkout.display())
    }
}
