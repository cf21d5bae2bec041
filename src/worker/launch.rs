//! What one container of a job starts with, and how it is handed its variables.

use std::collections::BTreeMap;

use anyhow::Result;
use futures::{StreamExt, TryStreamExt, stream};
use secrecy::ExposeSecret;
use tokio::io::AsyncWriteExt;

use super::boot::{self, Boot};
use super::inside::Inside;
use super::logins::{self, LoginFolder};
use super::prepared::PreparedContainer;
use super::{RunContext, lend};
use crate::auth::Grant;
use crate::engine::{Chunk, Proxies, Stdio};
use crate::error::JobError;
use crate::pack::PackFile;
use crate::plan;

#[derive(Clone)]
pub struct Launch<'a> {
    /// Among [`plan::Job::containers`].
    pub position: usize,
    /// How the job's other containers reach it.
    pub name: &'a str,
    pub planned: &'a plan::Container,
    pub prepared: &'a PreparedContainer,
    pub grant: &'a Grant,
    pub random: &'a BTreeMap<String, String>,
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
    pub extra_file: Option<PackFile>,
    /// Variables that the system gives every container, and that a job is not to see.
    pub hidden_variables: &'a [&'a str],
}

/// A container that has its files, and waits for its settings.
pub struct Filled<C> {
    pub container: C,
    pub settings: String,
    /// Present for as long as the container may have it mounted.
    pub login_folder: Option<LoginFolder>,
}

/// A started container. Its command ends by itself if all of this is dropped.
pub struct Started<C> {
    pub inside: Inside<C>,
    pub stdio: Stdio,
    pub login_folder: Option<LoginFolder>,
}

impl Launch<'_> {
    pub fn shell(&self) -> &'static str {
        lend::shell(self.lend_shell)
    }

    pub fn write_logins(&self, context: &RunContext) -> Result<Option<LoginFolder>> {
        let caches: Vec<_> = self.prepared.caches.iter().map(|cache| cache.target.as_str()).collect();
        logins::keep_out_of_caches(self.grant, &self.prepared.account.home, &caches)?;
        LoginFolder::write(context, self.grant)
    }

    pub fn pack_files(&self, context: &RunContext) -> Result<Vec<PackFile>> {
        let mut files: Vec<_> = self.extra_file.iter().cloned().collect();
        for path in &self.planned.files {
            files.extend(context.pack.under(path)?);
        }
        Ok(files)
    }

    /// The line for the boot script. The job's variables go over `defaults`.
    pub fn settings(
        &self,
        proxies: &Proxies,
        defaults: BTreeMap<String, String>,
        logins_uploaded: bool,
    ) -> String {
        let home = &self.prepared.account.home;
        // The shell that starts the command may drop these, so they are set again.
        let dotted = self.prepared.base.details.variables().filter(|(name, _)| !boot::is_shell_name(name));
        let mut env: BTreeMap<_, _> =
            dotted.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        env.extend(defaults);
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
            unset: self.hidden_variables,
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
}

pub fn no_shell(image: &str) -> anyhow::Error {
    anyhow::anyhow!("the image {image} has no `sh`, which ocdock needs; use one with a shell")
}

fn with_variables(text: &str, env: &BTreeMap<String, String>) -> String {
    let variable = regex::Regex::new(r"\$\{?([A-Za-z_][A-Za-z0-9_]*)\}?").expect("a valid pattern");
    let value = |found: &regex::Captures| env.get(&found[1]).cloned().unwrap_or_else(|| found[0].to_owned());
    variable.replace_all(text, value).into_owned()
}

/// Hands the boot script its [`Boot::settings`], and takes its own output off the front of the stream.
pub async fn boot(Stdio { mut input, mut output }: Stdio, settings: &str) -> Result<Stdio> {
    // If this fails the container has ended, and its output says why.
    let _ = input.write_all(settings.as_bytes()).await.and(input.flush().await);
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
