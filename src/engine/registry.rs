//! The user's registry logins, which a client must hand to each pull and build.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;

use anyhow::Result;
use bollard::auth::DockerCredentials;
use docker_credential::DockerCredential;

use super::Endpoint;
use super::endpoint::CliConfig;

/// The name under which the docker CLI files the default registry's login.
const DEFAULT_REGISTRY: &str = "index.docker.io";

/// The login for the registry that `reference` names.
pub async fn login_for(endpoint: &Endpoint, reference: &str) -> Result<Option<DockerCredentials>> {
    let wanted = host_of_reference(reference).to_owned();
    Ok(logins(endpoint, move |host| host == wanted).await?.into_values().next())
}

/// The logins for the default registry and for any other that `text` mentions, by host.
pub async fn logins_mentioned(
    endpoint: &Endpoint,
    text: String,
) -> Result<HashMap<String, DockerCredentials>> {
    let mut logins = logins(endpoint, move |host| host == DEFAULT_REGISTRY || text.contains(host)).await?;
    if let Some(login) = logins.get(DEFAULT_REGISTRY).cloned() {
        // BuildKit asks for it by the name of the host that serves it.
        logins.insert(DEFAULT_REGISTRY.replace("index", "registry-1"), login);
    }
    Ok(logins)
}

async fn logins(
    endpoint: &Endpoint,
    wanted: impl Fn(&str) -> bool + Send + 'static,
) -> Result<HashMap<String, DockerCredentials>> {
    let folder = endpoint.config_folder.clone();
    // Credential helpers are programs, and may wait for the user.
    tokio::task::spawn_blocking(move || {
        let config = CliConfig::read(&folder)?;
        let servers = config.auths.keys().chain(config.cred_helpers.keys());
        Ok(servers
            .filter(|server| wanted(host_of_server(server)))
            .filter_map(|server| Some((host_of_server(server).to_owned(), read_login(&folder, server)?)))
            .collect())
    })
    .await?
}

/// A login that cannot be read is none: the pull goes on without, and the registry has the last word.
fn read_login(config_folder: &Path, server: &str) -> Option<DockerCredentials> {
    let config = File::open(config_folder.join("config.json")).ok()?;
    let login = DockerCredentials { serveraddress: Some(server.to_owned()), ..Default::default() };
    Some(match docker_credential::get_credential_from_reader(config, server).ok()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token), ..login },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user), password: Some(password), ..login }
        }
    })
}

fn host_of_server(server: &str) -> &str {
    let address = server.split_once("://").map_or(server, |(_, address)| address);
    address.split('/').next().unwrap_or(address)
}

fn host_of_reference(reference: &str) -> &str {
    match reference.split_once('/') {
        Some((host, _)) if DEFAULT_REGISTRY.strip_prefix("index.") == Some(host) => DEFAULT_REGISTRY,
        Some((host, _)) if host.contains(['.', ':']) || host == "localhost" => host,
        _ => DEFAULT_REGISTRY,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_dotted_or_ported_first_part_is_a_host() {
        assert_eq!(host_of_reference("postgres:17"), DEFAULT_REGISTRY);
        assert_eq!(host_of_reference("team/app"), DEFAULT_REGISTRY);
        assert_eq!(host_of_reference("localhost:5000/app"), "localhost:5000");
        assert_eq!(host_of_reference("images.example.com/team/app"), "images.example.com");
        assert_eq!(host_of_server("https://images.example.com/v1/"), "images.example.com");
    }
}
