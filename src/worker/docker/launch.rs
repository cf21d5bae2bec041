//! Creates one container of a job, fills it, starts it, and hands it its variables.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, anyhow};
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use secrecy::ExposeSecret;
use tokio::io::AsyncWriteExt;

use super::write_back::WRITE_BACK_LABEL;
use super::{DockerWorker, PreparedContainer, nested};
use crate::auth::Grant;
use crate::engine::{
    Attachment, Chunk, Container, ContainerSpec, ImageDetails, Mount, MountSource, Proxies, Stdio,
};
use crate::error::JobError;
use crate::pack::PackFile;
use crate::plan;
use crate::worker::boot::{self, Boot};
use crate::worker::inside::Inside;
use crate::worker::lend;
use crate::worker::logins::{self, HOST_AUTH, LoginFolder};
use crate::worker::upload::Upload;

pub struct Launch<'a> {
    pub purpose: String,
    pub planned: &'a plan::Container,
    pub prepared: &'a PreparedContainer,
    pub grant: &'a Grant,
    pub random: &'a BTreeMap<String, String>,
    pub network: Attachment,
    /// The names of the job's containers, which it reaches without a proxy. `None` if it has no way out.
    pub direct_hosts: Option<Vec<&'a str>>,
    /// The headers of a service's `ready.http`.
    pub headers: Option<&'a BTreeMap<String, String>>,
    /// Starts nothing in it: the job or a shell is run from outside.
    pub idle: bool,
    /// Its command is the first process, as under `docker run`.
    pub is_first_process: bool,
    /// Its image has no `sh`.
    pub lend_shell: bool,
    /// It is to share folders with an engine of its own.
    pub has_engine: bool,
    /// Entries for `/etc/hosts`, each `NAME:ADDRESS`.
    pub extra_hosts: Vec<String>,
    pub extra_file: Option<PackFile>,
}

/// A started container. It ends by itself if `stdio` is dropped.
pub struct Started {
    pub inside: Inside,
    pub stdio: Stdio,
    pub login_folder: Option<LoginFolder>,
}

impl Launch<'_> {
    pub async fn start(self, worker: &DockerWorker) -> Result<Started> {
        Ok(self.start_after(worker, async |_| Ok(())).await?.0)
    }

    /// `last_step` gets the container when it is filled, and before anything has run in it.
    pub async fn start_after<T>(
        self,
        worker: &DockerWorker,
        last_step: impl AsyncFnOnce(&Container) -> Result<T>,
    ) -> Result<(Started, T)> {
        let caches: Vec<_> = self.prepared.caches.iter().map(|cache| cache.target.as_str()).collect();
        logins::keep_out_of_caches(self.grant, &self.prepared.account.home, &caches)?;
        let login_folder = LoginFolder::write(&worker.context, self.grant)?;
        let tools = self.planned.tools.iter().map(|(folder, image)| worker.images.tools(image, folder));
        let tools = try_join_all(tools).await?;
        let (mut container, mounted) = self.create(worker, &tools, login_folder.as_ref()).await?;
        worker.images.check_tools(&tools).await?;
        for warning in &container.warnings {
            worker.context.events.notice(format!("the engine says: {warning}"));
        }
        let mut files: Vec<_> = self.extra_file.iter().cloned().collect();
        for path in &self.planned.files {
            files.extend(worker.context.pack.under(path)?);
        }
        let mut upload = Upload::for_container(self.prepared, files);
        upload.logins = login_folder.as_ref().filter(|_| !mounted).map(LoginFolder::path);
        let image = worker.images.get(&self.planned.image).await?;
        let settings = self.settings(&image.details, &worker.context.proxies, upload.logins.is_some());
        if !upload.is_empty() {
            container.upload(move |out| upload.write_tar(out)).await?;
        }
        if self.lend_shell {
            lend::busybox(&worker.images, &container).await?;
        }
        let outcome = last_step(&container).await?;
        for write_back in self.grant.write_backs() {
            worker.write_backs().record(&mut container, &self.prepared.account.home, write_back)?;
        }
        if self.is_first_process || self.has_engine {
            container.reap_if_killed()?;
        }
        let stdio = start_booting(&container, &settings).await.map_err(|error| self.explain(error))?;
        let inside = Inside { container: Arc::new(container), shell: self.shell().to_owned() };
        Ok((Started { inside, stdio, login_folder }, outcome))
    }

    /// Also says whether the folder of logins is mounted.
    async fn create(
        &self,
        worker: &DockerWorker,
        tools: &[Mount],
        login_folder: Option<&LoginFolder>,
    ) -> Result<(Container, bool)> {
        let engine = &worker.engine;
        let mut mounts = [tools, &self.prepared.caches].concat();
        for folder in self.has_engine.then(|| nested::shared_folders(self.planned)).into_iter().flatten() {
            if !mounts.iter().any(|mount| mount.target == folder) {
                let source = MountSource::AnonymousVolume;
                mounts.push(Mount { source, target: folder.to_owned(), read_only: false });
            }
        }
        let spec = ContainerSpec {
            purpose: self.purpose.clone(),
            image: self.prepared.image.clone(),
            user: self.planned.user.clone(),
            command: [self.shell(), "-c", boot::SCRIPT].map(str::to_owned).to_vec(),
            network: self.network.clone(),
            mounts,
            memory: self.planned.memory,
            // More than the engine has would be refused, and is no limit anyway.
            cpus: self.planned.cpus.map(|cpus| cpus.min(engine.facts().cpus as f64)),
            labels: self
                .grant
                .write_backs()
                .map(|_| (WRITE_BACK_LABEL.to_owned(), "yes".to_owned()))
                .collect(),
            shm: self.planned.shm,
            extra_hosts: self.extra_hosts.clone(),
            ..Default::default()
        };
        // A token that is to be written back outlives the folder, and no file can be read from a container whose mount is gone.
        let may_mount = engine.facts().may_bind_host && self.grant.write_backs().next().is_none();
        if let Some(login_folder) = login_folder.filter(|_| may_mount) {
            let mut spec = spec.clone();
            let source = MountSource::HostFolder(login_folder.path());
            spec.mounts.push(Mount { source, target: HOST_AUTH.to_owned(), read_only: true });
            // An engine that cannot see the folder refuses, and gets an upload instead.
            if let Ok(container) = engine.create(spec).await {
                return Ok((container, true));
            }
        }
        Ok((engine.create(spec).await?, false))
    }

    fn shell(&self) -> &'static str {
        if self.lend_shell { lend::SHELL } else { "sh" }
    }

    fn settings(&self, image: &ImageDetails, proxies: &Proxies, logins_uploaded: bool) -> String {
        let home = &self.prepared.account.home;
        // The shell that starts the command may drop these, so they are set again.
        let dotted = image.variables().filter(|(name, _)| !boot::is_shell_name(name));
        let mut env: BTreeMap<_, _> =
            dotted.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        env.extend(self.has_engine.then(nested::variables).into_iter().flatten());
        env.extend(self.random.clone());
        env.extend(
            self.grant.env.iter().map(|(name, value)| (name.clone(), value.expose_secret().to_owned())),
        );
        env.extend(self.planned.env.clone());
        if let Some(hosts) = &self.direct_hosts {
            proxies.add_to_job(&mut env, hosts);
        }
        env.insert("HOME".to_owned(), home.clone());
        let headers: String = (self.headers.into_iter().flatten())
            .map(|(name, value)| format!("{name}: {}\n", with_variables(value, &env)))
            .collect();
        Boot {
            home,
            workdir: &self.prepared.workdir,
            env,
            headers: &headers,
            has_logins: !self.grant.files.is_empty(),
            wipe: &logins::files_to_wipe(self.grant, home, logins_uploaded),
            command: if self.idle { &[] } else { &self.prepared.command },
            is_first_process: self.is_first_process,
            lent: self.lend_shell.then_some(lend::FOLDER),
        }
        .settings()
    }

    fn explain(&self, error: anyhow::Error) -> anyhow::Error {
        let message = error.to_string();
        if ["\"sh\"", "`sh`"].iter().any(|name| message.contains(name)) && message.contains("not found") {
            return anyhow!(
                "the image {} has no `sh`, which ocdock needs; use one with a shell",
                self.planned.image
            );
        }
        error
    }
}

fn with_variables(text: &str, env: &BTreeMap<String, String>) -> String {
    let variable = regex::Regex::new(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)\}?").expect("a valid pattern");
    let value = |found: &regex::Captures| env.get(&found[1]).cloned().unwrap_or_else(|| found[0].to_owned());
    variable.replace_all(text, value).into_owned()
}

/// Starts a container whose command is the boot script, and hands it the [`Boot::settings`].
pub async fn start_booting(container: &Container, settings: &str) -> Result<Stdio> {
    let mut stdio = container.start().await?;
    // If this fails the container has ended, and its output says why.
    let _ = stdio.input.write_all(settings.as_bytes()).await.and(stdio.input.flush().await);
    wait_for_boot(stdio).await
}

/// Takes the boot script's own output off the front of the stream.
async fn wait_for_boot(Stdio { input, mut output }: Stdio) -> Result<Stdio> {
    let mut seen = Vec::new();
    while let Some(chunk) = output.try_next().await? {
        seen.extend_from_slice(&chunk.bytes);
        if let Some(at) = seen.windows(boot::READY_LINE.len()).position(|line| line == boot::READY_LINE) {
            let rest = Chunk { bytes: seen.split_off(at + boot::READY_LINE.len()).into(), is_stderr: false };
            return Ok(Stdio { input, output: stream::iter([Ok(rest)]).chain(output).boxed() });
        }
    }
    let tail: Vec<_> = String::from_utf8_lossy(&seen).lines().take(20).map(str::to_owned).collect();
    let reason = match tail.last() {
        Some(line) if line.contains("exec format error") => {
            "the engine cannot run this image's architecture; install an emulator (binfmt) or drop --platform"
                .to_owned()
        }
        Some(line) => format!("cannot set up the container: {line}"),
        None => "the container ended before its job could start".to_owned(),
    };
    Err(JobError { reason, tail, log: None }.into())
}
