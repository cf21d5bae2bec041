//! A further process in a running container.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bollard::container::LogOutput;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use futures::TryStreamExt;
use tokio_util::io::ReaderStream;

use super::{Container, Doing, Engine, Stdio, hijack};

pub struct Exec {
    engine: Engine,
    id: String,
}

impl Container {
    /// `terminal` gives the process a TTY of that many columns and rows.
    pub async fn exec(&self, command: Vec<String>, terminal: Option<(u16, u16)>) -> Result<(Exec, Stdio)> {
        let docker = self.engine.docker();
        let config = ExecConfig {
            cmd: Some(command),
            tty: Some(terminal.is_some()),
            attach_stdin: Some(true),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            // The default, Ctrl-P Ctrl-Q, would hold back the shell's "previous command" key.
            detach_keys: Some("ctrl-^,ctrl-^,ctrl-^,ctrl-_".to_owned()),
            ..Default::default()
        };
        let id = docker.create_exec(&self.id, config).await.doing("run a command in a container")?.id;
        let exec = Exec { engine: self.engine.clone(), id };
        let stdio = match terminal.is_some() && self.engine.facts().is_podman {
            true => exec.start_unframed().await?,
            false => exec.start().await?,
        };
        if let Some(size) = terminal {
            exec.resize(size).await;
        }
        Ok((exec, stdio))
    }
}

impl Exec {
    async fn start(&self) -> Result<Stdio> {
        // Here `tty` only turns the output's frames off, and without them bollard mistakes a NUL for one.
        let options = StartExecOptions { detach: false, tty: false, output_capacity: None };
        let started = self.engine.docker().start_exec(&self.id, Some(options)).await;
        match started.doing("run a command in a container")? {
            StartExecResults::Attached { input, output } => Ok(Stdio::new(input, output)),
            StartExecResults::Detached => bail!("the engine ran a command without attaching to it"),
        }
    }

    /// Podman never frames a terminal's output.
    async fn start_unframed(&self) -> Result<Stdio> {
        let path = format!("/v{}/exec/{}/start", self.engine.facts().api, self.id);
        let headers = "Upgrade: tcp\r\nContent-Type: application/json\r\n";
        let started = hijack::post(self.engine.endpoint(), &path, headers, r#"{"Tty":true}"#).await;
        let (output, input) = started.context("cannot run a command in a container")?.into_split();
        let output = ReaderStream::new(output).map_ok(|message| LogOutput::Console { message });
        Ok(Stdio::new(Box::pin(input), output.err_into()))
    }

    pub async fn resize(&self, (columns, rows): (u16, u16)) {
        let options = ResizeExecOptions { w: columns.into(), h: rows.into() };
        // It fails only when the process has already ended.
        let _ = self.engine.docker().resize_exec(&self.id, options).await;
    }

    pub async fn wait(&self) -> Result<i64> {
        loop {
            let details = self.engine.docker().inspect_exec(&self.id).await;
            match details.found("wait for a command")? {
                None => bail!("the container was removed from outside ocdock"),
                Some(details) => match (details.running, details.exit_code) {
                    (Some(false), Some(code)) => return Ok(code),
                    _ => tokio::time::sleep(Duration::from_millis(20)).await,
                },
            }
        }
    }
}
