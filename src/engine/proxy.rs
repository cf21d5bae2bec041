//! The `proxies` of the docker CLI's `config.json`, which `docker build` and `docker run` pass on as variables.

use std::collections::BTreeMap;

use anyhow::Result;
use percent_encoding::percent_decode_str;
use regex::Regex;
use secrecy::{ExposeSecret, SecretString};

use super::Endpoint;
use super::endpoint::CliConfig;

/// `httpProxy` stands for `HTTP_PROXY` and `http_proxy`, and so on.
const KINDS: [&str; 5] = ["http", "https", "ftp", "all", "no"];
const LOOPBACK: [&str; 2] = ["localhost", "127.0.0.1"];

/// Values by the lower-case name of their variable.
#[derive(Clone, Default)]
pub struct Proxies(BTreeMap<String, SecretString>);

impl Endpoint {
    /// The entry for this engine, or else the one named `default`.
    pub fn proxies(&self) -> Result<Proxies> {
        let mut entries = CliConfig::read(&self.config_folder)?.proxies;
        let entry = entries.remove(&self.host).or_else(|| entries.remove("default")).unwrap_or_default();
        let variables = KINDS.into_iter().filter_map(|kind| {
            let (_, value) =
                entry.iter().find(|(key, _)| key.eq_ignore_ascii_case(&format!("{kind}Proxy")))?;
            Some((format!("{kind}_proxy"), value.clone().filter(|value| !value.is_empty())?.into()))
        });
        Ok(Proxies(variables.collect()))
    }
}

impl Proxies {
    pub fn is_empty(&self) -> bool {
        self.0.keys().all(|name| name == "no_proxy")
    }

    /// Whether programs take a proxy from the variable.
    pub fn is_variable(name: &str) -> bool {
        name.to_lowercase().strip_suffix("_proxy").is_some_and(|kind| KINDS.contains(&kind))
    }

    pub fn in_variables(variables: &BTreeMap<String, String>) -> Self {
        let proxies = variables.iter().filter(|(name, _)| Self::is_variable(name));
        Self(proxies.map(|(name, value)| (name.clone(), value.clone().into())).collect())
    }

    /// Each password, as written and as sent, alone and with its user.
    pub fn secrets(&self) -> Vec<SecretString> {
        let logins = self.0.values().filter_map(login_in);
        let written = logins.flat_map(|login| [login, login.split_once(':').map_or(login, |(_, it)| it)]);
        written
            .flat_map(|text| [text.into(), percent_decode_str(text).decode_utf8_lossy().as_ref().into()])
            .collect()
    }

    /// Drops the proxies that have a password, and says whether there were any.
    pub fn withhold_passwords(&mut self) -> bool {
        self.0.extract_if(.., |_, value| login_in(value).is_some()).count() > 0
    }

    /// Adds the variables that `env` lacks. The container reaches itself and `neighbours` directly.
    pub fn add_to_job(&self, env: &mut BTreeMap<String, String>, neighbours: &[&str]) {
        if self.is_empty() {
            return;
        }
        for (name, value) in self.missing_from(env) {
            env.extend(both_cases(name, value.expose_secret()));
        }
        let listed = env.get("no_proxy").or(env.get("NO_PROXY")).cloned().unwrap_or_default();
        // Programs honour `*` only when it stands alone.
        if listed != "*" {
            let mut hosts: Vec<_> = listed.split(',').filter(|host| !host.is_empty()).collect();
            let more: Vec<_> =
                LOOPBACK.iter().chain(neighbours).filter(|host| !hosts.contains(host)).collect();
            hosts.extend(more);
            env.extend(both_cases("no_proxy", &hosts.join(",")));
        }
    }

    /// Adds the arguments that `args` lacks. A builder hands them to each `RUN` step and keeps them out of
    /// the image, unless an `ARG` declares them. So a password goes only by a name that none can declare.
    pub(super) fn add_to_build(&self, args: &mut BTreeMap<String, String>, dockerfile: &str, buildkit: bool) {
        for (name, value) in self.missing_from(args) {
            let (text, has_password) = (value.expose_secret(), login_in(value).is_some());
            let mut names = Vec::from(both_cases(name, text));
            if buildkit && has_password {
                // BuildKit takes any spelling, such as `HTTP_proxy`, and gives each step the two usual ones.
                names = vec![(name.to_uppercase().replace("PROXY", "proxy"), text.to_owned())];
            }
            args.extend(
                names.into_iter().filter(|(name, _)| !(has_password && may_declare(dockerfile, name))),
            );
        }
    }

    fn missing_from(&self, given: &BTreeMap<String, String>) -> Vec<(&String, &SecretString)> {
        self.0.iter().filter(|(name, _)| !given.keys().any(|key| key.eq_ignore_ascii_case(name))).collect()
    }
}

/// Errs on the side of yes: an instruction can go on over lines, with either escape character.
fn may_declare(dockerfile: &str, name: &str) -> bool {
    let line_break = Regex::new(r"[\\`][ \t]*\r?\n([ \t]*(#.*)?\r?\n)*").expect("a valid pattern");
    let instructions = line_break.replace_all(dockerfile, "");
    instructions.lines().any(|line| line.contains(name) && line.to_uppercase().contains("ARG"))
}

fn both_cases(name: &str, value: &str) -> [(String, String); 2] {
    [name.to_owned(), name.to_uppercase()].map(|name| (name, value.to_owned()))
}

/// What stands before the `@` of an address: `user:password`, or a token.
fn login_in(address: &SecretString) -> Option<&str> {
    let (before, _) = address.expose_secret().rsplit_once('@')?;
    Some(before.split_once("://").map_or(before, |(_, login)| login))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_a_proxy_is_not_declaring_it() {
        assert!(!may_declare("ARG VERSION\nRUN echo $https_proxy", "https_proxy"));
        for dockerfile in
            ["arg https_proxy", "ARG A \\\r\n\r\n  # why\r\n  https_proxy=x", "ARG https_`\nproxy"]
        {
            assert!(may_declare(dockerfile, "https_proxy"), "{dockerfile}");
        }
    }
}
