//! Requests after whose answer the connection carries bytes of another kind, where bollard's way will not do.

use anyhow::{Result, ensure};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;

use super::{Endpoint, ssh};

/// It takes a connection of its own, and only bollard can make one over TCP.
pub fn is_possible(endpoint: &Endpoint) -> bool {
    !endpoint.host.starts_with("tcp://")
}

/// `headers` are whole lines, one of which is `Upgrade`.
pub async fn post(endpoint: &Endpoint, path: &str, headers: &str, body: &str) -> Result<UnixStream> {
    let mut connection = match endpoint.host.strip_prefix("unix://") {
        Some(socket) => UnixStream::connect(socket).await?,
        None => ssh::dial(&endpoint.host).await?,
    };
    let length = body.len();
    let request = format!(
        "POST {path} HTTP/1.1\r\nHost: docker\r\nContent-Length: {length}\r\n\
         Connection: Upgrade\r\n{headers}\r\n{body}"
    );
    connection.write_all(request.as_bytes()).await?;
    let status = read_status(&mut connection).await?;
    ensure!(status.split(' ').nth(1) == Some("101"), "the engine answers {status}");
    Ok(connection)
}

/// Reads an answer's head, and gives its first line. Byte by byte, as what follows is another reader's.
pub async fn read_status(connection: &mut UnixStream) -> std::io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(connection.read_u8().await?);
    }
    Ok(String::from_utf8_lossy(&head).lines().next().unwrap_or_default().to_owned())
}
