//! Reaches an engine as the docker CLI does: each connection is an `ssh` running `docker system dial-stdio`.
//!
//! bollard's own ssh transport leaves a background `ssh` for each connection when its process is killed,
//! and accepts unknown host keys. These end with their sockets, and follow the user's ssh configuration.

use std::io;
use std::os::fd::OwnedFd;
use std::process::Stdio;
use std::sync::Arc;

use bollard::errors::Error as ApiError;
use bollard::{API_DEFAULT_VERSION, Docker};
use hyper_util::client::legacy::Client;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::process::{Child, Command};
use tokio::sync::Semaphore;

/// By default sshd starts dropping connections once ten are logging in.
const LOGINS_AT_ONCE: usize = 6;

/// `host` is `ssh://[USER@]HOST[:PORT]`.
pub fn open(host: &str, request_seconds: u64) -> Result<Docker, ApiError> {
    let (host, turns) = (host.to_owned(), Arc::new(Semaphore::new(LOGINS_AT_ONCE)));
    let connector = tower::service_fn(move |_| {
        let (host, turns) = (host.clone(), turns.clone());
        Box::pin(async move {
            let _turn = turns.acquire().await;
            dial(&host).await.map(TokioIo::new)
        })
    });
    let client = Client::builder(TokioExecutor::new()).build(connector);
    let transport = move |request| {
        let response = client.request(request);
        async move { Ok(response.await?) }
    };
    Docker::connect_with_custom_transport(
        transport,
        Some("http://docker"),
        request_seconds,
        API_DEFAULT_VERSION,
    )
}

/// A connection that may still be logging in, and the process that carries it.
pub fn start(host: &str) -> io::Result<(UnixStream, Child)> {
    let (ours, theirs) = UnixStream::pair()?;
    let theirs = OwnedFd::from(theirs.into_std()?);
    let ssh = Command::new("ssh")
        .args(["-T", "-o", "BatchMode=yes", "-o", "ServerAliveInterval=15", "--", host])
        .args(["docker", "system", "dial-stdio"])
        .stdin(theirs.try_clone()?)
        .stdout(theirs)
        .stderr(Stdio::piped())
        // Ctrl-C must leave the connections up, for the clean-up.
        .process_group(0)
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot run ssh: {error}")))?;
    Ok((ours, ssh))
}

/// A connection on which the engine has answered in HTTP/1, or else ssh's complaint.
pub async fn dial(host: &str) -> io::Result<UnixStream> {
    let (mut ours, ssh) = start(host)?;
    let ended = tokio::spawn(ssh.wait_with_output());
    if ping(&mut ours).await.is_ok() {
        return Ok(ours);
    }
    let output = ended.await??;
    let complaint = String::from_utf8_lossy(&output.stderr);
    let last_line = complaint.lines().rfind(|line| !line.trim().is_empty());
    Err(io::Error::other(last_line.map_or_else(|| format!("ssh ended with {}", output.status), String::from)))
}

/// Returns once the engine has answered, and so the login is over.
async fn ping(stream: &mut UnixStream) -> io::Result<()> {
    stream.write_all(b"HEAD /_ping HTTP/1.1\r\nHost: docker\r\n\r\n").await?;
    super::hijack::read_status(stream).await.map(drop)
}
