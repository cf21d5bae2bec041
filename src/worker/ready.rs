//! Waits until a service is ready, and keeps the evidence in case it never is.

use anyhow::{Result, bail};
use futures::TryStreamExt;
use tokio::sync::Notify;

use super::boot;
use crate::clock;
use crate::engine::Container;
use crate::plan::{Ready, ReadyCheck};

const SCRIPT: &str = include_str!("ready.sh");

/// `logged` is notified when the service prints the line that `ready.log` waits for.
pub async fn wait_until_ready(container: &Container, ready: &Ready, logged: &Notify) -> Result<()> {
    let mut last_words = String::new();
    let (check, awaited) = match &ready.check {
        ReadyCheck::Log(pattern) => (None, format!("no line matched /{pattern}/")),
        ReadyCheck::Tcp(port) => (
            Some(["tcp".to_owned(), format!("{port:04X}")]),
            format!("nothing listens on port {port} beyond loopback"),
        ),
        ReadyCheck::Http { url, .. } => {
            (Some(["http".to_owned(), url.clone()]), format!("{url} does not answer well"))
        }
        ReadyCheck::Run(script) => (
            Some(["script".to_owned(), shell_words::join(script.command())]),
            "its check does not pass".to_owned(),
        ),
        ReadyCheck::Exit(_) => bail!("`ready.exit` is not implemented yet"),
    };
    let passes = async {
        match check {
            Some(check) => repeat_inside(container, check, &mut last_words).await,
            None => {
                logged.notified().await;
                Ok(())
            }
        }
    };
    let Some(result) = clock::timeout(ready.timeout, passes).await else {
        let last_words = if last_words.is_empty() { last_words } else { format!(" ({last_words})") };
        bail!("not ready after {}: {awaited}{last_words}", humantime::format_duration(ready.timeout));
    };
    result
}

/// One process loops inside the container, as starting one for each try would cost more than the check.
async fn repeat_inside(container: &Container, check: [String; 2], last_words: &mut String) -> Result<()> {
    let (exec, mut stdio) =
        container.exec(boot::entering(&format!("exec </dev/null\n{SCRIPT}"), check), None).await?;
    while let Some(chunk) = stdio.output.try_next().await? {
        if let Some(line) =
            String::from_utf8_lossy(&chunk.bytes).lines().rfind(|line| !line.trim().is_empty())
        {
            *last_words = line.to_owned();
        }
    }
    match exec.wait().await? {
        0 => Ok(()),
        code => bail!("its readiness check ended with exit {code}: {last_words}"),
    }
}
