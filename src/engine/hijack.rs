//! Connections of our own to the engine, for the protocols that bollard does not carry.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpStream, UnixStream};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::crypto::ring;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore};

use super::{Endpoint, ssh};

/// A request after whose answer the connection carries bytes of another kind.
/// `headers` are whole lines, one of which is `Upgrade`.
pub async fn post(endpoint: &Endpoint, path: &str, headers: &str, body: &str) -> Result<UnixStream> {
    let mut connection = match endpoint.host.starts_with("ssh://") {
        true => ssh::dial(&endpoint.host).await?,
        false => dial(endpoint, "http/1.1").await?,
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

/// A connection on which nothing has been sent yet. `protocol` is the name that TLS announces.
pub async fn dial(endpoint: &Endpoint, protocol: &str) -> Result<UnixStream> {
    let address = match endpoint.host.split_once("://").context("the engine's address has no scheme")? {
        ("unix", socket) => return Ok(UnixStream::connect(socket).await?),
        ("ssh", _) => return Ok(ssh::start(&endpoint.host)?.0),
        (_, address) => address.trim_end_matches('/'),
    };
    let connection = TcpStream::connect(address).await?;
    connection.set_nodelay(true)?;
    let Some(certificates) = &endpoint.certificates else { return relay(connection) };
    let host = address.rsplit_once(':').map_or(address, |(host, _)| host).trim_matches(['[', ']']);
    relay(tls(certificates, protocol)?.connect(ServerName::try_from(host.to_owned())?, connection).await?)
}

#[allow(deprecated, reason = "ring is the provider of bollard's own connections")]
fn tls(folder: &Path, protocol: &str) -> Result<TlsConnector> {
    let read = |name| CertificateDer::pem_file_iter(folder.join(name))?.collect::<Result<Vec<_>, _>>();
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(read("ca.pem")?);
    let key = PrivateKeyDer::from_pem_file(folder.join("key.pem"))?;
    let mut config = ClientConfig::builder_with_provider(ring::default_provider().into())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_client_auth_cert(read("cert.pem")?, key)?;
    config.alpn_protocols = vec![protocol.into()];
    Ok(Arc::new(config).into())
}

/// Gives every kind of connection the same type.
fn relay(mut far: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) -> Result<UnixStream> {
    let (ours, mut near) = UnixStream::pair()?;
    tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
    Ok(ours)
}

/// Reads an answer's head, and gives its first line. Byte by byte, as what follows is another reader's.
pub async fn read_status(connection: &mut UnixStream) -> std::io::Result<String> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(connection.read_u8().await?);
    }
    Ok(String::from_utf8_lossy(&head).lines().next().unwrap_or_default().to_owned())
}
