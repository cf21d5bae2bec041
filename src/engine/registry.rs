//! The user's registry logins, which a client must hand to each pull and build.
//!
//! They are looked up in the docker CLI's order: `DOCKER_AUTH_CONFIG`, the registry's entry in `credHelpers`
//! or else `credsStore`, then `auths`.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use base64::Engine as _;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use bollard::auth::DockerCredentials;
use secrecy::ExposeSecret;
use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;

use super::Endpoint;
use super::endpoint::{CliConfig, parse_json};
use crate::clock;
use crate::error::message_and_hint;

const DEFAULT_REGISTRY: &str = "index.docker.io";
/// Long enough for a person to unlock a keychain.
const HELPER_TIMEOUT: Duration = Duration::from_secs(120);

/// An entry of `auths`.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct StoredLogin {
    /// `user:password` in base64.
    auth: String,
    username: String,
    password: String,
    identitytoken: String,
    registrytoken: String,
}

/// What a credential helper prints.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct HelperAnswer {
    username: String,
    secret: String,
}

#[derive(Clone)]
pub struct RegistryLogins {
    endpoint: Endpoint,
    warn: Arc<dyn Fn(String) + Send + Sync>,
}

impl Endpoint {
    /// `warn` is told of a login that cannot be read. The work goes on without it, as the image may be public.
    pub fn registry_logins(&self, warn: impl Fn(String) + Send + Sync + 'static) -> RegistryLogins {
        RegistryLogins { endpoint: self.clone(), warn: Arc::new(warn) }
    }
}

impl RegistryLogins {
    pub(super) async fn for_image(&self, reference: &str) -> Option<DockerCredentials> {
        self.for_host(host_of_reference(reference).unwrap_or(DEFAULT_REGISTRY)).await
    }

    /// For a builder that cannot ask: the logins of the default registry and of each that `text` names.
    pub(super) async fn mentioned_in(&self, text: &str) -> HashMap<String, DockerCredentials> {
        let words = text.split(|c: char| c.is_whitespace() || "=,\"'".contains(c));
        let hosts: BTreeSet<_> = words
            .filter_map(|word| host_of_reference(word.rsplit(":-").next()?).or(as_host(word)))
            .chain([DEFAULT_REGISTRY])
            .collect();
        let mut logins = HashMap::new();
        for host in hosts {
            logins.extend(self.for_host(host).await.map(|login| (server_of(host), login)));
        }
        logins
    }

    pub(super) async fn for_host(&self, host: &str) -> Option<DockerCredentials> {
        let server = server_of(host);
        let or_warn = |found: Result<Option<DockerCredentials>>| {
            let warn = |error| {
                (self.warn)(format!("cannot read the login for {host}: {}", message_and_hint(&error).0))
            };
            found.map_err(warn).ok().flatten()
        };
        if let Some(login) = or_warn(self.in_variable(&server)) {
            return Some(login);
        }
        let config = match CliConfig::read(&self.endpoint.config_folder) {
            Ok(config) => config,
            Err(error) => return or_warn(Err(error)),
        };
        let helper = config.cred_helpers.get(&server).unwrap_or(&config.creds_store);
        if !helper.is_empty()
            && let Some(login) = or_warn(ask_helper(helper, &server).await)
        {
            return Some(login);
        }
        or_warn(in_auths(&config.auths, &server))
    }

    fn in_variable(&self, server: &str) -> Result<Option<DockerCredentials>> {
        let Some(json) = &self.endpoint.auth_config else { return Ok(None) };
        in_auths(&parse_json::<CliConfig>("DOCKER_AUTH_CONFIG", json.expose_secret())?.auths, server)
    }
}

/// The exact key, or else one that spells the same host as a URL.
fn in_auths(auths: &BTreeMap<String, StoredLogin>, server: &str) -> Result<Option<DockerCredentials>> {
    // A login through the browser adds `…/access-token` and `…/refresh-token`, which are not for pulls.
    let is_alike = |key: &str| host_of_server(key) == host_of_server(server) && !key.ends_with("-token");
    let alike = || auths.iter().find(|(key, _)| is_alike(key)).map(|(_, login)| login);
    auths.get(server).or_else(alike).map_or(Ok(None), |login| login.credentials(server))
}

async fn ask_helper(name: &str, server: &str) -> Result<Option<DockerCredentials>> {
    let program = format!("docker-credential-{name}");
    let mut command = Command::new(&program);
    command.arg("get").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut helper = command.kill_on_drop(true).spawn().with_context(|| format!("cannot run {program}"))?;
    // If it has ended without reading, its output says why.
    let _ = helper.stdin.take().context("no input")?.write_all(server.as_bytes()).await;
    let output = clock::timeout(HELPER_TIMEOUT, helper.wait_with_output()).await;
    let output = output.with_context(|| format!("{program} does not answer"))??;
    let printed = String::from_utf8_lossy(&output.stdout);
    if output.status.success() {
        let HelperAnswer { username, secret } = parse_json(&format!("the answer of {program}"), &printed)?;
        let login = match username.as_str() {
            "<token>" => StoredLogin { identitytoken: secret, ..Default::default() },
            _ => StoredLogin { username, password: secret, ..Default::default() },
        };
        return login.credentials(server);
    }
    // The protocol's own words for having none.
    if printed.trim() == "credentials not found in native keychain" {
        return Ok(None);
    }
    let complaint = printed + " " + String::from_utf8_lossy(&output.stderr);
    bail!("{program} failed ({}): {}", output.status, Vec::from_iter(complaint.split_whitespace()).join(" "))
}

impl StoredLogin {
    /// `None` for the empty entry that stands for a login in a helper.
    fn credentials(&self, server: &str) -> Result<Option<DockerCredentials>> {
        let (username, password) = match self.auth.trim().trim_end_matches('=') {
            "" => (self.username.clone(), self.password.clone()),
            auth => decode(auth).context("its `auth` is not `user:password` in base64")?,
        };
        let secrets = [password, self.identitytoken.clone(), self.registrytoken.clone()];
        if secrets.iter().all(String::is_empty) {
            return Ok(None);
        }
        let given = |text: String| Some(text).filter(|text| !text.is_empty());
        let [password, identitytoken, registrytoken] = secrets.map(given);
        let (username, serveraddress) = (given(username), Some(server.to_owned()));
        let none = DockerCredentials::default();
        Ok(Some(DockerCredentials {
            username,
            password,
            identitytoken,
            registrytoken,
            serveraddress,
            ..none
        }))
    }
}

fn decode(auth: &str) -> Option<(String, String)> {
    let text = String::from_utf8(STANDARD_NO_PAD.decode(auth).ok()?).ok()?;
    let (user, password) = text.split_once(':')?;
    Some((user.to_owned(), password.trim_matches('\0').to_owned()))
}

/// The key under which the docker CLI files a host's login.
fn server_of(host: &str) -> String {
    match host_of_server(host) {
        DEFAULT_REGISTRY => format!("https://{DEFAULT_REGISTRY}/v1/"),
        host => host.to_owned(),
    }
}

fn host_of_server(server: &str) -> &str {
    let address = server.split_once("://").map_or(server, |(_, address)| address);
    let host = address.split('/').next().unwrap_or(address);
    // The default registry has three names, which differ in their first part.
    let is_default = host.strip_prefix("registry-1.").unwrap_or(host) == &DEFAULT_REGISTRY["index.".len()..];
    if is_default { DEFAULT_REGISTRY } else { host }
}

fn host_of_reference(reference: &str) -> Option<&str> {
    as_host(reference.split_once('/')?.0)
}

fn as_host(word: &str) -> Option<&str> {
    let is_inner = |c: char| c.is_ascii_alphanumeric() || "[]".contains(c);
    let is_address = word.starts_with(is_inner)
        && word.ends_with(is_inner)
        && word.chars().all(|c| is_inner(c) || ".:-".contains(c));
    (is_address && (word.contains(['.', ':']) || word == "localhost")).then_some(word)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_dotted_or_ported_first_part_is_a_host() {
        assert_eq!(host_of_reference("postgres:17"), None);
        assert_eq!(host_of_reference("team/app"), None);
        assert_eq!(host_of_reference("localhost:5000/app"), Some("localhost:5000"));
        assert_eq!(host_of_reference("images.example.com/team/app"), Some("images.example.com"));
        assert_eq!(host_of_server("https://images.example.com/v1/"), "images.example.com");
    }

    #[test]
    fn a_browser_login_gives_its_password_and_never_its_other_tokens() {
        let key = server_of(DEFAULT_REGISTRY);
        let entry = |password: &str| json!({ "auth": STANDARD_NO_PAD.encode(format!("me:{password}")) });
        let mut auths = json!({
            format!("{key}access-token"): entry("access"),
            format!("{key}refresh-token"): entry("refresh"),
        });
        let password = |auths: &serde_json::Value, host: &str| {
            let auths = serde_json::from_value(auths.clone()).unwrap();
            in_auths(&auths, &server_of(host)).unwrap().and_then(|login| login.password)
        };
        assert_eq!(password(&auths, DEFAULT_REGISTRY), None);
        auths[&key] = entry("right:one");
        for first_part in ["index.", "registry-1.", ""] {
            let host = DEFAULT_REGISTRY.replace("index.", first_part);
            assert_eq!(password(&auths, &host).as_deref(), Some("right:one"));
        }
        assert_eq!(password(&auths, "images.example.com"), None);
    }
}
