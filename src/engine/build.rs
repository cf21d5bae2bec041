//! Builds an image with BuildKit, or with the classic builder on Podman, which has no other.
//!
//! BuildKit is driven through its own API, as `docker build` does. The engine's `POST /build` would ask a
//! registry before it takes a local base image, and keep the build's arguments in the builder's history.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::Write;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use bollard::moby::buildkit::v1::control_client::ControlClient;
use bollard::moby::buildkit::v1::{
    Exporter, ListWorkersRequest, SolveRequest, StatusRequest, StatusResponse,
};
use bollard::query_parameters::BuildImageOptions;
use futures::FutureExt;
use futures::future::{Either, ready, select};
use hyper_util::rt::TokioIo;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use regex::Regex;
use tokio::net::UnixStream;
use tonic::transport::Channel;

use super::archive::{first_cause, produce};
use super::connect::pin_version;
use super::file_sync::{BuildFiles, DOCKERFILE};
use super::registry::RegistryLogins;
use super::session::BuildSession;
use super::{Doing, Engine, Labels, Proxies, follow, hijack};
use crate::clock;
use crate::error::Fixable;

/// How long the last of a build's output may come after its result.
const OUTPUT_TIMEOUT: Duration = Duration::from_secs(10);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// A first line that names a release of Docker's own frontend that keeps to `BUILDKIT_CACHE_MOUNT_NS`.
const OFFICIAL_SYNTAX: &str =
    r"\A# *syntax *= *docker/dockerfile:1(\.([2-9]|[1-9]\d)(\.\d+)?)?(-labs)? *\r?\n";

#[derive(Clone)]
pub struct BuildSpec {
    pub tag: String,
    /// Its path in the context.
    pub dockerfile: String,
    /// It is in the archive only so that the builder can read it.
    pub dockerfile_is_ignored: bool,
    pub dockerfile_text: String,
    pub target: Option<String>,
    pub args: BTreeMap<String, String>,
    pub labels: Labels,
    pub network: Option<String>,
    pub without_cache: bool,
    /// For untrusted code: the build shares the builder's cache only with builds that give the same name.
    pub cache_namespace: Option<String>,
    pub logins: RegistryLogins,
    pub proxies: Proxies,
    /// A folder with room for a copy of the context.
    pub scratch: PathBuf,
}

impl Engine {
    /// `write_context` writes the context as a tar; `output` gets the build's output as it comes.
    pub async fn build(
        &self,
        mut spec: BuildSpec,
        write_context: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
        mut output: impl FnMut(&[u8]),
    ) -> Result<()> {
        spec.proxies.add_to_build(&mut spec.args, &spec.dockerfile_text, self.facts().buildkit);
        if !self.facts().buildkit {
            return self.build_classic(spec, write_context, output).await;
        }
        let spooled = spec.clone();
        let files = tokio::task::spawn_blocking(move || BuildFiles::spool(&spooled, write_context)).await??;
        let channel = self.connect_to_buildkit().await.context("cannot reach the engine's builder")?;
        let mut control = ControlClient::new(channel).max_decoding_message_size(usize::MAX);
        let session = BuildSession::open(&mut control, files, spec.logins.clone()).await?;

        let mut watcher = control.clone();
        let narrated = async {
            let mut updates = watcher.status(StatusRequest { r#ref: session.id.clone() }).await?.into_inner();
            let mut announced = HashSet::new();
            while let Some(update) = updates.message().await? {
                narrate(update, &mut announced, &mut output);
            }
            anyhow::Ok(())
        };
        let solved = control.solve(self.solve_request(spec, &session.id)).boxed();
        let solved = match select(solved, pin!(narrated)).await {
            Either::Left((solved, narrated)) => {
                clock::timeout(OUTPUT_TIMEOUT, narrated).await;
                solved
            }
            Either::Right((_, solved)) => solved.await,
        };
        solved.map(drop).map_err(|status| anyhow!("cannot build: {}", status.message()))
    }

    /// From API 1.53 on, the engine speaks gRPC on its socket and `POST /grpc` is deprecated. That stays
    /// the way to older engines, and through proxies that speak only HTTP/1.
    pub(super) async fn connect_to_buildkit(&self) -> Result<Channel> {
        let direct = async {
            let channel = channel_over(hijack::dial(self.endpoint(), "h2").await?).await?;
            ControlClient::new(channel.clone()).list_workers(ListWorkersRequest::default()).await?;
            anyhow::Ok(channel)
        };
        if self.facts().speaks((1, 53))
            && let Some(Ok(channel)) = clock::timeout(HANDSHAKE_TIMEOUT, direct).await
        {
            return Ok(channel);
        }
        channel_over(hijack::post(self.endpoint(), "/grpc", "Upgrade: h2c\r\n", "").await?).await
    }

    fn solve_request(&self, spec: BuildSpec, session: &str) -> SolveRequest {
        let mut exporter = HashMap::from([("name".to_owned(), spec.tag.clone())]);
        if self.facts().containerd_store {
            // That store would gzip each layer, only to unpack it again at once.
            exporter.insert("compression".to_owned(), "uncompressed".to_owned());
        }
        let on_host_network = spec.network.as_deref() == Some("host");
        SolveRequest {
            r#ref: session.to_owned(),
            session: session.to_owned(),
            frontend: "dockerfile.v0".to_owned(),
            frontend_attrs: frontend_options(spec, &self.identity().platform),
            cache: Some(Default::default()),
            entitlements: Vec::from_iter(on_host_network.then(|| "network.host".to_owned())),
            // Keeps the build out of the history, where its arguments and output would stay unmasked.
            internal: true,
            exporters: vec![Exporter { r#type: "moby".to_owned(), attrs: exporter.clone() }],
            // Engines before Docker 26 read these instead.
            exporter_deprecated: "moby".to_owned(),
            exporter_attrs_deprecated: exporter,
            ..Default::default()
        }
    }

    async fn build_classic(
        &self,
        spec: BuildSpec,
        write_context: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
        mut output: impl FnMut(&[u8]),
    ) -> Result<()> {
        ensure!(
            spec.cache_namespace.is_none() || !may_mount_a_cache(&spec.dockerfile_text),
            Fixable::new(
                "Podman cannot keep an untrusted build's cache mounts apart from those of trusted builds",
                "use Docker, or `ocdock trust` or --trust-ref once you have read the code",
            )
        );
        let text = spec.args.values().fold(spec.dockerfile_text, |text, value| text + "\n" + value);
        let logins = spec.logins.mentioned_in(&text).await;
        // Podman filters a context once more by its own reading of the ignore files, unless it is given
        // a list. No staged name starts with `.wh.`, so that list leaves nothing out.
        let excluded = if spec.dockerfile_is_ignored { spec.dockerfile.as_str() } else { ".wh." };
        let list = serde_json::json!([excluded]).to_string();
        let query = format!("&excludes={}", utf8_percent_encode(&list, NON_ALPHANUMERIC));
        let api = self.facts().api.clone();
        let docker = pin_version(self.patient_docker(), api, move |path| format!("{path}{query}"));
        let options = BuildImageOptions {
            t: Some(spec.tag),
            dockerfile: spec.dockerfile,
            target: spec.target.unwrap_or_default(),
            buildargs: Some(spec.args.into_iter().collect()),
            labels: Some(spec.labels),
            networkmode: spec.network,
            nocache: spec.without_cache,
            platform: self.identity().platform.clone(),
            rm: true,
            forcerm: true,
            ..Default::default()
        };
        let (context, writer) = produce(write_context);
        let steps = docker.build_image(options, Some(logins), Some(bollard::body_try_stream(context)));
        let followed = follow(steps, |step| output(step.stream.unwrap_or_default().as_bytes()));
        first_cause(writer, followed.await.doing("build")).await
    }
}

async fn channel_over(connection: UnixStream) -> Result<Channel> {
    let mut connection = Some(TokioIo::new(connection));
    let once = tower::service_fn(move |_| ready(connection.take().context("the connection has ended")));
    Ok(Channel::from_static("http://docker").connect_with_connector(once).await?)
}

fn frontend_options(spec: BuildSpec, platform: &str) -> HashMap<String, String> {
    let mut options = HashMap::new();
    options.extend(spec.args.into_iter().map(|(name, value)| (format!("build-arg:{name}"), value)));
    options.extend(spec.labels.into_iter().map(|(name, value)| (format!("label:{name}"), value)));
    let mut set = |name: &str, value: &str| options.insert(name.to_owned(), value.to_owned());
    set("filename", DOCKERFILE);
    // The tag holds the id of the local parent, so that is the one to build on.
    set("image-resolve-mode", "local");
    if let Some(target) = &spec.target {
        set("target", target);
    }
    if !platform.is_empty() {
        set("platform", platform);
    }
    if let Some(network) = spec.network.filter(|network| network != "default") {
        set("force-network-mode", &network);
    }
    if spec.without_cache {
        set("no-cache", "");
    }
    if let Some(namespace) = &spec.cache_namespace {
        set("build-arg:BUILDKIT_CACHE_MOUNT_NS", namespace);
        // The key of a cached step leaves out which cache mount it read, but holds the extra host names.
        set("add-hosts", &format!("{namespace}.invalid=127.0.0.1"));
        if !Regex::new(OFFICIAL_SYNTAX).expect("a valid pattern").is_match(&spec.dockerfile_text) {
            // Any other frontend could ignore both. With this option, the engine uses its own.
            set("cmdline", "");
        }
        options.remove("build-arg:BUILDKIT_SYNTAX");
    }
    options
}

/// Errs on the side of yes: the type may be quoted, split over lines, or come from a variable.
fn may_mount_a_cache(dockerfile: &str) -> bool {
    let mount = Regex::new(r#"(?i)--mount\S*(cache|[$"'\\`])"#).expect("a valid pattern");
    mount.is_match(dockerfile)
}

fn narrate(update: StatusResponse, announced: &mut HashSet<String>, output: &mut impl FnMut(&[u8])) {
    for vertex in update.vertexes {
        if (vertex.started.is_some() || vertex.cached) && announced.insert(vertex.digest) {
            let cached = if vertex.cached { " (cached)" } else { "" };
            output(format!("=> {}{cached}\n", vertex.name).as_bytes());
        }
    }
    for log in update.logs {
        output(&log.msg);
    }
}
