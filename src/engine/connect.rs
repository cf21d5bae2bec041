//! Connects to an endpoint, agrees on an API version, and learns what the engine is.

use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use anyhow::Result;
use bollard::errors::Error as ApiError;
use bollard::models::{SystemInfo, SystemVersion};
use bollard::{API_DEFAULT_VERSION, Docker};

use super::{Connection, Endpoint, Engine, Identity, cause_of, ssh};
use crate::clock;
use crate::error::Unreachable;

type ApiVersion = (usize, usize);

const OLDEST_API: ApiVersion = (1, 41);
const NEWEST_API: ApiVersion = (API_DEFAULT_VERSION.major_version, API_DEFAULT_VERSION.minor_version);
/// Creating or removing a container can queue behind many others on a loaded engine.
const REQUEST_SECONDS: u64 = 600;
const GREETING_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, Clone)]
pub struct Facts {
    /// Such as `Docker 20.10.24`.
    pub product: String,
    pub api: String,
    /// Such as `linux/amd64`.
    pub platform: String,
    pub cpus: usize,
    pub memory: u64,
    pub buildkit: bool,
    pub is_podman: bool,
    /// It keeps images in containerd, as new installs do.
    pub containerd_store: bool,
    /// A rootless engine may have no way to, and then ignores a limit without a word.
    pub limits_memory: bool,
    /// Without the cgroup controller for it, an engine refuses a container that has a limit.
    pub limits_cpus: bool,
    /// A bind mount of a private folder of the host may work.
    pub may_bind_host: bool,
    pub data_folder: Option<String>,
}

impl Facts {
    pub(super) fn speaks(&self, api: ApiVersion) -> bool {
        major_and_minor(&self.api) >= Some(api)
    }

    /// Such as `(20, 10)`. `None` for Podman, and for a development build.
    pub fn docker_version(&self) -> Option<(usize, usize)> {
        major_and_minor(self.product.strip_prefix("Docker ")?)
    }
}

fn major_and_minor(version: &str) -> Option<(usize, usize)> {
    let mut parts = version.split('.');
    Some((parts.next()?.parse().ok()?, parts.next()?.parse().ok()?))
}

impl Engine {
    pub async fn connect(endpoint: Endpoint, identity: Identity) -> Result<Self> {
        let greeting = clock::timeout(GREETING_PATIENCE, greet(&endpoint)).await;
        let (docker, facts) =
            greeting.unwrap_or_else(|| Err(unreachable(&endpoint, "it does not answer")))?;
        Ok(Self(Arc::new(Connection {
            docker,
            endpoint,
            facts,
            identity,
            health: Default::default(),
            chores: Default::default(),
            failed_removals: Default::default(),
            names_given: Default::default(),
        })))
    }
}

async fn greet(endpoint: &Endpoint) -> Result<(Docker, Facts), Unreachable> {
    let failed = |error: ApiError| unreachable(endpoint, &cause_of(error));
    let docker = open(endpoint).map_err(failed)?;
    let version = docker.version().await.map_err(failed)?;
    let api = negotiate(&version)?;
    let docker = pin_version(docker, spelled(api), str::to_owned);
    let info = docker.info().await.map_err(failed)?;
    Ok((docker, facts(endpoint, api, version, info)))
}

fn open(endpoint: &Endpoint) -> Result<Docker, ApiError> {
    let (host, version) = (endpoint.host.as_str(), API_DEFAULT_VERSION);
    match (host.split_once("://"), &endpoint.certificates) {
        (Some(("unix", _)), _) => Docker::connect_with_unix(host, REQUEST_SECONDS, version),
        (Some(("ssh", _)), _) => ssh::open(host, REQUEST_SECONDS),
        (Some(("tcp", _)), Some(folder)) => {
            let [key, cert, ca] = ["key.pem", "cert.pem", "ca.pem"].map(|name| folder.join(name));
            // bollard would go on without a client certificate, and the engine would only hang up.
            for path in [&key, &cert, &ca] {
                fs::File::open(path)
                    .map_err(|error| io::Error::other(format!("{}: {error}", path.display())))?;
            }
            Docker::connect_with_ssl(host, &key, &cert, &ca, REQUEST_SECONDS, version)
        }
        (Some(("tcp", _)), None) => Docker::connect_with_http(host, REQUEST_SECONDS, version),
        _ => Err(ApiError::UnsupportedURISchemeError { uri: host.to_owned() }),
    }
}

fn negotiate(version: &SystemVersion) -> Result<ApiVersion, Unreachable> {
    let parse = |text: &Option<String>| major_and_minor(text.as_deref()?);
    let newest: ApiVersion =
        parse(&version.api_version).ok_or_else(|| Unreachable::new("the engine names no API version"))?;
    let oldest = parse(&version.min_api_version).unwrap_or((1, 0));
    let agreed = newest.min(NEWEST_API);
    if agreed >= oldest.max(OLDEST_API) {
        return Ok(agreed);
    }
    let [from, to, our_from, our_to] = [oldest, newest, OLDEST_API, NEWEST_API].map(spelled);
    let older = if newest < OLDEST_API { "the engine" } else { "ocdock" };
    let message = format!("the engine speaks API {from} to {to}, and ocdock {our_from} to {our_to}");
    Err(Unreachable::new(message).hint(format!("update {older}")))
}

fn spelled((major, minor): ApiVersion) -> String {
    format!("{major}.{minor}")
}

/// bollard 0.21 leaves the version out of its paths, which means "your newest" to an engine.
/// `edit` has its say on each path and query.
pub(super) fn pin_version(
    docker: Docker,
    api: String,
    edit: impl Fn(&str) -> String + Send + Sync + 'static,
) -> Docker {
    docker.with_request_modifier(move |mut request| {
        let uri = request.uri();
        if let (Some(scheme), Some(authority), Some(path)) =
            (uri.scheme(), uri.authority(), uri.path_and_query())
            && let Ok(pinned) = format!("{scheme}://{authority}/v{api}{}", edit(path.as_str())).parse()
        {
            *request.uri_mut() = pinned;
        }
        request
    })
}

fn facts(endpoint: &Endpoint, api: ApiVersion, version: SystemVersion, info: SystemInfo) -> Facts {
    let podman = version.components.iter().flatten().any(|component| component.name.contains("Podman"));
    let confined = (info.security_options.iter().flatten())
        .any(|option| option.contains("selinux") || option.contains("userns"));
    let containerd_store = (info.driver_status.iter().flatten().flatten())
        .any(|detail| detail.starts_with("io.containerd.snapshotter"));
    Facts {
        product: format!(
            "{} {}",
            if podman { "Podman" } else { "Docker" },
            version.version.unwrap_or_default()
        ),
        api: spelled(api),
        platform: format!("{}/{}", version.os.unwrap_or_default(), version.arch.unwrap_or_default()),
        cpus: info.ncpu.unwrap_or(1).max(1) as usize,
        memory: info.mem_total.unwrap_or(0).max(0) as u64,
        buildkit: !podman,
        is_podman: podman,
        containerd_store,
        limits_memory: info.memory_limit != Some(false),
        // Podman denies it under cgroup v2, where it can.
        limits_cpus: podman || info.cpu_cfs_quota != Some(false),
        // Elsewhere than on Linux the engine is in a VM, which may show its own folder instead of ours.
        may_bind_host: endpoint.is_local() && cfg!(target_os = "linux") && !confined,
        data_folder: info.docker_root_dir,
    }
}

fn unreachable(endpoint: &Endpoint, cause: &str) -> Unreachable {
    let hint = if endpoint.host.starts_with("ssh://") {
        &format!("check that `ssh {} docker version` works and asks nothing", endpoint.host)
    } else if endpoint.certificates.is_some() {
        "check the address, and ca.pem, cert.pem and key.pem in DOCKER_CERT_PATH or the context"
    } else if cause.contains("ermission denied") {
        "add your user to the `docker` group, or use a rootless engine"
    } else {
        "start Docker, or name another engine with DOCKER_HOST or --context"
    };
    Unreachable::new(format!("cannot reach the engine at {}: {cause}", endpoint.host)).hint(hint)
}
