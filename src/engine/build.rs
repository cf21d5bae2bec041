//! Builds an image with BuildKit, or with the classic builder on an engine that has no other.

use std::collections::{BTreeMap, HashSet};
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use bollard::Docker;
use bollard::models::{BuildInfo, BuildInfoAux};
use bollard::query_parameters::{BuildImageOptions, BuilderVersion};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};

use super::archive::{first_cause, produce};
use super::connect::pin_version;
use super::file_sync::{BuildFiles, DOCKERFILE};
use super::session::Session;
use super::{Doing, Engine, Labels, follow, hijack, registry};
use crate::digest::random_hex;

#[derive(Clone)]
pub struct BuildSpec {
    pub tag: String,
    /// Its path in the context.
    pub dockerfile: String,
    /// It is in the archive only so that the builder can read it.
    pub dockerfile_is_ignored: bool,
    /// Searched for the registries whose logins the build needs.
    pub dockerfile_text: String,
    pub target: Option<String>,
    pub args: BTreeMap<String, String>,
    pub labels: Labels,
    pub network: Option<String>,
    pub without_cache: bool,
    /// A folder with room for a copy of the context.
    pub scratch: PathBuf,
}

impl Engine {
    /// `write_context` writes the context as a tar; `output` gets the build's output as it comes.
    pub async fn build(
        &self,
        spec: BuildSpec,
        write_context: impl FnOnce(&mut dyn Write) -> Result<()> + Send + 'static,
        mut output: impl FnMut(&[u8]),
    ) -> Result<()> {
        let mentions =
            spec.args.values().fold(spec.dockerfile_text.clone(), |text, value| text + "\n" + value);
        let logins = registry::logins_mentioned(self.endpoint(), mentions).await?;
        let mut options = self.build_options(spec.clone());
        let mut announced = HashSet::new();
        let narrate = |step| narrate(step, &mut announced, &mut output);
        let docker = self.patient_docker();
        if !(self.facts().buildkit && hijack::is_possible(self.endpoint())) {
            let docker = if self.facts().is_podman { self.excluding(&spec) } else { docker };
            let (context, writer) = produce(write_context);
            let steps = docker.build_image(options, Some(logins), Some(bollard::body_try_stream(context)));
            return first_cause(writer, follow(steps, narrate).await.doing("build")).await;
        }

        let files = tokio::task::spawn_blocking(move || BuildFiles::spool(&spec, write_context)).await??;
        let session = Session::open(self.endpoint(), files, logins.clone()).await?;
        options.session = Some(session.id.clone());
        options.remote = Some("client-session".to_owned());
        options.dockerfile = DOCKERFILE.to_owned();
        // If bollard knew that this is BuildKit, it would open a session of its own.
        options.version = BuilderVersion::BuilderV1;
        // The containerd store would gzip each layer, only to unpack it again at once.
        let exporter = r#"[{"Type":"moby","Attrs":{"compression":"uncompressed"}}]"#;
        let outputs = match self.facts().containerd_store {
            true => format!("&outputs={}", utf8_percent_encode(exporter, NON_ALPHANUMERIC)),
            false => String::new(),
        };
        let as_buildkit = move |path: &str| path.replace("version=1", "version=2") + &outputs;
        let docker = pin_version(docker, self.facts().api.clone(), as_buildkit);
        let steps = docker.build_image(options, Some(logins), Some(bollard::body_full(Default::default())));
        follow(steps, narrate).await.doing("build")
    }

    /// Podman filters a context once more by its own reading of the ignore files, unless it is given a list.
    fn excluding(&self, spec: &BuildSpec) -> Docker {
        // No staged name starts with `.wh.`, so that list leaves nothing out.
        let pattern = if spec.dockerfile_is_ignored { spec.dockerfile.as_str() } else { ".wh." };
        let list = serde_json::json!([pattern]).to_string();
        let query = format!("&excludes={}", utf8_percent_encode(&list, NON_ALPHANUMERIC));
        pin_version(self.patient_docker(), self.facts().api.clone(), move |path| format!("{path}{query}"))
    }

    fn build_options(&self, spec: BuildSpec) -> BuildImageOptions {
        let buildkit = self.facts().buildkit;
        BuildImageOptions {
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
            version: if buildkit { BuilderVersion::BuilderBuildKit } else { BuilderVersion::BuilderV1 },
            session: buildkit.then(|| random_hex(16)),
            ..Default::default()
        }
    }
}

fn narrate(step: BuildInfo, announced: &mut HashSet<String>, output: &mut impl FnMut(&[u8])) {
    if let Some(text) = step.stream {
        output(text.as_bytes());
    }
    let Some(BuildInfoAux::BuildKit(status)) = step.aux else { return };
    for vertex in status.vertexes {
        if (vertex.started.is_some() || vertex.cached) && announced.insert(vertex.digest) {
            let cached = if vertex.cached { " (cached)" } else { "" };
            output(format!("=> {}{cached}\n", vertex.name).as_bytes());
        }
    }
    for log in status.logs {
        output(&log.msg);
    }
}
