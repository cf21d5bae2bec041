//! Finds the engine as the docker CLI does: `--context`, `DOCKER_HOST`, `DOCKER_CONTEXT`, the current
//! context, the default socket.

use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use secrecy::SecretString;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};

use super::registry::StoredLogin;
use crate::error::UsageError;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

#[derive(Debug, Clone)]
pub struct Endpoint {
    pub host: String,
    /// A folder with `ca.pem`, `cert.pem` and `key.pem`.
    pub certificates: Option<PathBuf>,
    /// The docker CLI's folder, which also holds the registry logins.
    pub config_folder: PathBuf,
    /// `DOCKER_AUTH_CONFIG`.
    pub(super) auth_config: Option<SecretString>,
}

/// The parts of the docker CLI's `config.json` that ocdock reads.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct CliConfig {
    current_context: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    pub auths: BTreeMap<String, StoredLogin>,
    #[serde(deserialize_with = "null_as_default")]
    pub creds_store: String,
    #[serde(deserialize_with = "null_as_default")]
    pub cred_helpers: HashMap<String, String>,
    /// By the engine's address, then by a key such as `httpProxy`.
    #[serde(deserialize_with = "null_as_default")]
    pub proxies: HashMap<String, BTreeMap<String, Option<String>>>,
}

fn null_as_default<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(from: D) -> Result<T, D::Error> {
    Option::deserialize(from).map(Option::unwrap_or_default)
}

impl CliConfig {
    pub fn read(config_folder: &Path) -> Result<Self> {
        let path = config_folder.join("config.json");
        if path.exists() { read_json(&path) } else { Ok(Self::default()) }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ContextFile {
    name: String,
    endpoints: HashMap<String, ContextEndpoint>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct ContextEndpoint {
    host: Option<String>,
}

impl Endpoint {
    pub fn find(context: Option<&str>, env: &BTreeMap<String, String>) -> Result<Self> {
        let variable = |name: &str| env.get(name).filter(|value| !value.is_empty()).cloned();
        let config_folder = variable("DOCKER_CONFIG")
            .map_or_else(|| dirs::home_dir().unwrap_or_default().join(".docker"), PathBuf::from);
        let context = match (context, variable("DOCKER_HOST"), variable("DOCKER_CONTEXT")) {
            (Some(flag), _, _) => Some(flag.to_owned()),
            (None, Some(_), _) => None,
            (None, None, Some(name)) => Some(name),
            (None, None, None) => CliConfig::read(&config_folder)?.current_context,
        };
        let auth_config = variable("DOCKER_AUTH_CONFIG").map(SecretString::from);
        if let Some(name) = context.filter(|name| !name.is_empty() && name != "default") {
            return Ok(Self { auth_config, ..Self::of_context(&name, config_folder)? });
        }
        let certificates = variable("DOCKER_TLS_VERIFY")
            .or_else(|| variable("DOCKER_TLS"))
            .map(|_| variable("DOCKER_CERT_PATH").map_or_else(|| config_folder.clone(), PathBuf::from));
        let host = variable("DOCKER_HOST").unwrap_or_else(|| DEFAULT_HOST.to_owned());
        Ok(Self { host, certificates, config_folder, auth_config })
    }

    fn of_context(name: &str, config_folder: PathBuf) -> Result<Self> {
        let store = config_folder.join("contexts");
        let mut known = Vec::new();
        for entry in fs::read_dir(store.join("meta")).into_iter().flatten().flatten() {
            let Ok(mut context) = read_json::<ContextFile>(&entry.path().join("meta.json")) else { continue };
            if context.name == name
                && let Some(host) = context.endpoints.remove("docker").and_then(|endpoint| endpoint.host)
            {
                let certificates = store.join("tls").join(entry.file_name()).join("docker");
                let certificates = certificates.is_dir().then_some(certificates);
                return Ok(Self { host, certificates, config_folder, auth_config: None });
            }
            known.push(context.name);
        }
        let refusal = UsageError::new(format!("there is no docker context `{name}` in {}", store.display()));
        Err(refusal.suggest(name, known.iter().map(String::as_str), "`docker context ls` lists them").into())
    }

    pub fn is_local(&self) -> bool {
        self.host.starts_with("unix://")
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> Result<T> {
    let text = fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    parse_json(&path.display().to_string(), &text)
}

pub(super) fn parse_json<T: DeserializeOwned>(source: &str, text: &str) -> Result<T> {
    let text = text.trim_start_matches('\u{feff}').trim();
    serde_json::from_str(if text.is_empty() { "{}" } else { text }).map_err(|error| {
        // The parser would quote a value of the wrong type, which may be a password.
        let cause = match error.is_data() {
            true => format!("a value is missing or has the wrong type at line {}", error.line()),
            false => error.to_string(),
        };
        UsageError::new(format!("{source} is not valid: {cause}")).hint("repair or remove it").into()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host(context: Option<&str>, variables: &[(&str, &str)]) -> Result<String> {
        let config = tempfile::tempdir().unwrap();
        fs::write(config.path().join("config.json"), r#"{"currentContext":"current"}"#).unwrap();
        for name in ["current", "variable", "flag"] {
            let folder = config.path().join("contexts/meta").join(name);
            fs::create_dir_all(&folder).unwrap();
            let meta = format!(r#"{{"Name":"{name}","Endpoints":{{"docker":{{"Host":"unix:///{name}"}}}}}}"#);
            fs::write(folder.join("meta.json"), meta).unwrap();
        }
        let mut env: BTreeMap<_, _> = variables.iter().map(|(k, v)| (k.to_string(), v.to_string())).collect();
        env.insert("DOCKER_CONFIG".into(), config.path().display().to_string());
        Endpoint::find(context, &env).map(|endpoint| endpoint.host)
    }

    #[test]
    fn the_order_is_the_docker_clients() {
        let both = [("DOCKER_HOST", "unix:///host"), ("DOCKER_CONTEXT", "variable")];
        assert_eq!(host(Some("flag"), &both).unwrap(), "unix:///flag");
        assert_eq!(host(None, &both).unwrap(), "unix:///host");
        assert_eq!(host(None, &both[1..]).unwrap(), "unix:///variable");
        assert_eq!(host(None, &[]).unwrap(), "unix:///current");
        assert_eq!(host(Some("default"), &[]).unwrap(), DEFAULT_HOST);
    }

    #[test]
    fn an_unknown_context_is_no_fall_back() {
        let message = host(Some("flga"), &[]).unwrap_err().to_string();
        assert!(message.contains("`flga`") && message.contains("did you mean `flag`"), "{message}");
    }
}
