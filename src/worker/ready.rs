//! Waits until a service is ready, and keeps the evidence in case it never is.

use std::fmt;
use std::time::Duration;

use anyhow::{Result, bail};
use tokio::sync::Notify;

use super::container::Container;
use super::inside::Inside;
use super::lend;
use crate::clock;
use crate::engine::HealthCheck;
use crate::image::Images;
use crate::plan::{Ready, ReadyCheck};

const SCRIPT: &str = include_str!("ready.sh");
/// How the script ends if the image has nothing that speaks HTTP.
const NO_CLIENT: i64 = 127;
/// How the script ends when the service does.
const KILLED: i64 = 137;
const LONGEST_HEALTH_WAIT: Duration = Duration::from_secs(60);
const HEALTH_PAUSE: Duration = Duration::from_millis(500);

/// A check that should have gone on until it passed.
#[derive(Debug)]
pub struct CheckEnded {
    pub code: i64,
    pub last_line: String,
}

impl CheckEnded {
    pub fn was_killed(&self) -> bool {
        self.code == KILLED
    }
}

impl fmt::Display for CheckEnded {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "its readiness check ended with exit {}: {}", self.code, self.last_line)
    }
}

/// `seen` is notified when the service prints the line of `ready.log`, or ends as `ready.exit` says.
pub async fn wait_until_ready(
    service: &Inside<impl Container>,
    ready: &Ready,
    seen: &Notify,
    images: &Images,
) -> Result<()> {
    let (check, awaited) = match &ready.check {
        ReadyCheck::Log(pattern) => (None, format!("no line matched /{pattern}/")),
        ReadyCheck::Exit(_) => (None, "it has not ended".to_owned()),
        ReadyCheck::Tcp(port) => (
            Some(vec!["tcp".to_owned(), format!("{port:04X}")]),
            format!("nothing listens on port {port} beyond loopback"),
        ),
        ReadyCheck::Http { url, .. } => {
            (Some(vec!["http".to_owned(), url.clone()]), format!("{url} does not answer well"))
        }
        ReadyCheck::Run(script) => (
            Some([vec!["script".to_owned()], script.command()].concat()),
            "its check does not pass".to_owned(),
        ),
    };
    let mut last_line = String::new();
    // One process loops inside the container, as starting one for each try would cost more than the check.
    let mut passes = async |check: &Option<Vec<String>>| {
        let passed = clock::timeout(ready.timeout, async {
            match check {
                Some(check) => service.run(SCRIPT, check, &mut last_line).await,
                None => {
                    seen.notified().await;
                    Ok(0)
                }
            }
        });
        passed.await.transpose()
    };
    let mut code = passes(&check).await?;
    if let (Some(NO_CLIENT), ReadyCheck::Http { url, .. }) = (code, &ready.check) {
        // Outside the time limit, as the helper image may have to be pulled.
        service.container.lend_busybox(images).await?;
        code = passes(&Some(["lent_http", url, lend::FOLDER].map(str::to_owned).to_vec())).await?;
    }
    match code {
        Some(0) => Ok(()),
        Some(code) => bail!(CheckEnded { code, last_line }),
        None => {
            let limit = humantime::format_duration(ready.timeout);
            bail!("not ready after {limit}: {awaited}{}", in_brackets(&last_line))
        }
    }
}

/// Runs the image's `HEALTHCHECK` until it passes, and otherwise says that it did not. The engine cannot run
/// it, as it does not know the service's variables, and would keep the output.
pub async fn wait_until_healthy(
    service: &Inside<impl Container>,
    check: &HealthCheck,
) -> Result<Option<String>> {
    let mut last_line = String::new();
    let passes = async {
        loop {
            let one_try = service.run("ocdock_exec \"$@\"", &check.command, &mut last_line);
            if clock::timeout(check.timeout, one_try).await.transpose()? == Some(0) {
                return anyhow::Ok(());
            }
            tokio::time::sleep(HEALTH_PAUSE).await;
        }
    };
    let limit = patience(check);
    let passed = clock::timeout(limit, passes).await.transpose()?;
    Ok(passed.is_none().then(|| {
        let limit = humantime::format_duration(limit);
        format!("its HEALTHCHECK had not passed after {limit}{}", in_brackets(&last_line))
    }))
}

/// The longest that the engine could take to call the container unhealthy, within reason.
fn patience(check: &HealthCheck) -> Duration {
    check.start_period
        + (check.interval + check.timeout).saturating_mul(check.retries).min(LONGEST_HEALTH_WAIT)
}

fn in_brackets(line: &str) -> String {
    if line.is_empty() { String::new() } else { format!(" ({line})") }
}
