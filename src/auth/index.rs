//! The names of a pack's logins, and what each name stands for.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::error::UsageError;
use crate::pack::Login;

/// In a list of names, this stands for every login.
pub const EVERY: &str = "all";

pub struct LoginIndex(BTreeMap<String, Login>);

impl LoginIndex {
    pub fn new(written: BTreeMap<String, Login>) -> Result<Self> {
        let mut logins = BTreeMap::new();
        for (file, login) in written {
            for (name, login) in expand(&file, login)? {
                if logins.insert(name.clone(), login).is_some() {
                    let twice =
                        UsageError::new(format!("auth-mounts/{file}.yaml defines `{name}` a second time"));
                    return Err(twice.hint("take it out of the list that has `per_provider`").into());
                }
            }
        }
        Ok(Self(logins))
    }

    pub fn logins(&self) -> impl Iterator<Item = (&str, &Login)> {
        self.0.iter().map(|(name, login)| (name.as_str(), login))
    }

    /// The login of that name and those that serve the provider of that name; those with files first.
    pub fn serving(&self, name: &str) -> Vec<(&str, &Login)> {
        let serves = |(own, login): &(&str, &Login)| {
            (name == EVERY && !login.only_by_name)
                || *own == name
                || login.providers.iter().any(|provider| provider == name)
        };
        let mut serving: Vec<_> = self.logins().filter(serves).collect();
        serving.sort_by_key(|(_, login)| login.files.is_empty());
        serving
    }

    /// The providers that need no credential.
    pub fn keyless(&self) -> impl Iterator<Item = &str> {
        self.0.values().flat_map(|login| &login.keyless).map(String::as_str)
    }

    pub fn unknown(&self, name: &str) -> UsageError {
        let providers = self.0.values().flat_map(|login| &login.providers);
        UsageError::new(format!("`{name}` is neither a login nor a provider")).suggest(
            name,
            self.0.keys().chain(providers).map(String::as_str),
            "logins are defined in the pack's auth-mounts/ folder",
        )
    }

    /// The logins whose files `--logins` lets through. An item is a name, or a folder such as `.tool`.
    pub fn readable(&self, list: Option<&str>) -> Result<BTreeSet<String>> {
        let list = list.map(str::trim).filter(|list| !list.is_empty()).unwrap_or(EVERY);
        let mut readable = BTreeSet::new();
        for item in list.split(',').map(str::trim).filter(|item| !["", "none"].contains(item)) {
            let name = bare(item);
            let mut logins = if name == EVERY { self.logins().collect() } else { self.serving(name) };
            logins.extend(self.logins().filter(|(_, login)| folders(login).any(|folder| folder == name)));
            if logins.is_empty() && name != EVERY {
                let with_files = self.logins().filter(|(_, login)| folders(login).next().is_some());
                let names: Vec<_> = with_files.map(|(name, _)| name).collect();
                let choices = format!("use `all`, `none`, or a comma list of: {}", names.join(", "));
                let unknown = UsageError::new(format!("--logins: `{item}` is no login of this pack"));
                return Err(unknown.suggest(name, names, choices).into());
            }
            readable.extend(logins.into_iter().map(|(name, _)| name.to_owned()));
        }
        Ok(readable)
    }
}

fn bare(folder: &str) -> &str {
    folder.strip_prefix('.').unwrap_or(folder).trim_end_matches('/')
}

/// The first part of each of the login's paths, without its dot, and the tool's part of an XDG path.
fn folders(login: &Login) -> impl Iterator<Item = &str> {
    let paths = login.files.iter().map(|file| &file.0.path).chain(&login.settings);
    let starts = ["", ".config/", ".local/share/"];
    let paths =
        paths.flat_map(move |path| starts.into_iter().filter_map(move |start| path.strip_prefix(start)));
    paths.filter_map(|path| path.split('/').next()).map(bare)
}

/// The logins that one file defines.
fn expand(file: &str, login: Login) -> Result<Vec<(String, Login)>> {
    let refuse = |cause: String| UsageError::new(format!("auth-mounts/{file}.yaml: {cause}"));
    if let Some(stray) = login.keyless.iter().find(|name| *name != file && !login.providers.contains(name)) {
        let unlisted = refuse(format!("`{stray}` in `keyless` is not among the providers"));
        return Err(unlisted.hint("add it to `providers`").into());
    }
    if !login.per_provider {
        if !login.provider_env.is_empty() || login.env.iter().any(|pattern| pattern.contains('{')) {
            let cause = "`provider_env` and `{PROVIDER}` need `per_provider: true`";
            return Err(refuse(cause.to_owned()).into());
        }
        return Ok(vec![(file.to_owned(), login)]);
    }
    if let Some(stray) = login.provider_env.keys().find(|name| !login.providers.contains(name)) {
        let providers = login.providers.iter().map(String::as_str);
        let unlisted = refuse(format!("`{stray}` in `provider_env` is not among the providers"));
        return Err(unlisted.suggest(stray, providers, "add it to `providers`").into());
    }
    let one = |provider: &String| {
        let upper = provider.to_ascii_uppercase().replace('-', "_");
        let env = (login.provider_env.get(provider).into_iter().flatten().chain(&login.env))
            .map(|pattern| pattern.replace("{PROVIDER}", &upper).try_into().map_err(refuse))
            .collect::<Result<_, _>>()?;
        let (providers, provider_env) = Default::default();
        let keyless = login.keyless.iter().filter(|name| *name == provider).cloned().collect();
        Ok((provider.clone(), Login { env, keyless, providers, provider_env, ..login.clone() }))
    };
    login.providers.iter().map(one).collect()
}
