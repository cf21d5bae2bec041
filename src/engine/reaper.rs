//! Ends a container from outside when ocdock is killed.
//!
//! Most containers stop by themselves then. But nothing inside one can kill its first process, and
//! none can remove its own volumes. For those a shell on the host waits for the end of a pipe, and then
//! runs ocdock again to do it.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::process::{ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use tokio::process::{Child, Command};

use super::{Endpoint, Engine, Identity};

const FLAG: &str = "--reap-container";
/// How long a container that is kept has to wipe its logins.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Serialize, Deserialize)]
struct Order {
    host: String,
    certificates: Option<OsString>,
    container: String,
    /// It holds a token that has to be written back, so it is only stopped.
    keep: bool,
}

/// Dropping it has the same effect as ocdock's death.
pub(super) struct Reaper(Child);

/// Linux adds a mark to the path of a program that has been replaced since it started.
fn program() -> Result<OsString> {
    let path = std::env::current_exe()?.into_os_string();
    Ok(OsStr::from_bytes(path.as_bytes().strip_suffix(b" (deleted)").unwrap_or(path.as_bytes())).to_owned())
}

impl Reaper {
    pub fn start(endpoint: &Endpoint, container: &str, keep: bool) -> Result<Self> {
        let certificates = endpoint.certificates.clone().map(Into::into);
        let order = Order { host: endpoint.host.clone(), certificates, container: container.into(), keep };
        let mut shell = Command::new("/bin/sh");
        shell.args(["-c", "read -r _; exec \"$@\"", "ocdock-reaper"]).arg(program()?);
        shell.arg(FLAG).arg(serde_json::to_string(&order)?);
        // In a group of its own, so that a signal for ocdock's does not end it too.
        shell.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        Ok(Self(shell.spawn().context("cannot start /bin/sh, which ends the container if ocdock is killed")?))
    }

    /// The container is gone.
    pub async fn dismiss(mut self) {
        let _ = self.0.kill().await;
    }
}

/// Does a reaper's work, if this process was started for that.
pub fn reap_if_asked() -> Option<ExitCode> {
    let mut args = std::env::args_os().skip(1);
    args.next().filter(|flag| flag == FLAG)?;
    let order = serde_json::from_slice(args.next()?.as_encoded_bytes()).ok()?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    Some(runtime.block_on(reap(order)).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS))
}

async fn reap(Order { host, certificates, container, keep }: Order) -> Result<()> {
    let certificates = certificates.map(Into::into);
    let endpoint = Endpoint { host, certificates, config_folder: Default::default(), auth_config: None };
    let nobody = Identity { run: String::new(), owner: String::new(), platform: String::new() };
    let engine = Engine::connect(endpoint, nobody).await?;
    if !keep {
        return engine.remove_container(&container).await;
    }
    let container = engine.existing(&container);
    let _ = tokio::time::timeout(GRACE, container.wait()).await;
    container.kill().await
}
