//! A BuildKit session: the connection over which a build asks for its context and registry logins.
//!
//! With the containerd image store, BuildKit cannot read a context sent as the request's body
//! (moby/moby#47717), and the session that bollard opens has no way to stream one.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, ensure};
use bollard::auth::DockerCredentials;
use bollard::health::health_check_response::ServingStatus;
use bollard::health::health_server::{Health, HealthServer};
use bollard::moby::filesync::v1::auth_server::{Auth, AuthServer};
use bollard::moby::upload::v1::BytesMessage;
use bollard::moby::upload::v1::upload_server::{Upload, UploadServer};
use bollard::{health, moby::filesync::v1 as auth};
use bytes::Bytes;
use futures::channel::mpsc;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Response, Status, Streaming};

use super::{Endpoint, ssh};
use crate::digest::random_hex;

/// Ends when dropped.
pub struct Session {
    pub id: String,
    services: Arc<Services>,
    _serving: DropGuard,
}

struct Services {
    /// Can be pulled once.
    context: Mutex<Option<mpsc::Receiver<io::Result<Bytes>>>>,
    /// By host.
    logins: HashMap<String, DockerCredentials>,
}

impl Session {
    /// It takes a connection of its own, and only bollard can make one over TCP.
    pub fn is_possible(endpoint: &Endpoint) -> bool {
        !endpoint.host.starts_with("tcp://")
    }

    pub async fn open(
        endpoint: &Endpoint,
        context: mpsc::Receiver<io::Result<Bytes>>,
        logins: HashMap<String, DockerCredentials>,
    ) -> Result<Self> {
        let id = random_hex(16);
        let connection = hand_over(&endpoint.host, &id).await.context("cannot open a build session")?;
        let services = Arc::new(Services { context: Mutex::new(Some(context)), logins });
        let ended = CancellationToken::new();
        let connections = stream::iter([io::Result::Ok(connection)]).chain(stream::pending());
        let server = tonic::transport::Server::builder()
            .add_service(HealthServer::from_arc(Arc::clone(&services)))
            .add_service(AuthServer::from_arc(Arc::clone(&services)))
            .add_service(UploadServer::from_arc(Arc::clone(&services)));
        tokio::spawn(server.serve_with_incoming_shutdown(connections, ended.clone().cancelled_owned()));
        Ok(Self { id, services, _serving: ended.drop_guard() })
    }

    /// The address that makes BuildKit ask this session for the context.
    pub fn context_url(&self) -> String {
        format!("http://buildkit-session/{}", self.id)
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Frees the writer of a context that was never asked for.
        self.services.take_context();
    }
}

/// A connection to the engine on which the engine is the client.
async fn hand_over(host: &str, id: &str) -> Result<UnixStream> {
    let mut connection = match host.strip_prefix("unix://") {
        Some(socket) => UnixStream::connect(socket).await?,
        None => ssh::dial(host).await?,
    };
    let request = format!(
        "POST /session HTTP/1.1\r\nHost: docker\r\nContent-Length: 0\r\n\
         Connection: Upgrade\r\nUpgrade: h2c\r\n\
         X-Docker-Expose-Session-Uuid: {id}\r\n\
         X-Docker-Expose-Session-Grpc-Method: /moby.upload.v1.Upload/Pull\r\n\
         X-Docker-Expose-Session-Grpc-Method: /moby.filesync.v1.Auth/Credentials\r\n\r\n"
    );
    connection.write_all(request.as_bytes()).await?;
    // Byte by byte, as what follows the head is already gRPC.
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        head.push(connection.read_u8().await?);
    }
    let head = String::from_utf8_lossy(&head);
    let status = head.lines().next().unwrap_or_default();
    ensure!(status.split(' ').nth(1) == Some("101"), "the engine answers {status}");
    Ok(connection)
}

impl Services {
    fn take_context(&self) -> Option<mpsc::Receiver<io::Result<Bytes>>> {
        self.context.lock().expect("no holder panics").take()
    }
}

type Answer<T> = Result<Response<T>, Status>;

fn not_offered<T>() -> Answer<T> {
    Err(Status::unimplemented("not offered"))
}

#[tonic::async_trait]
impl Upload for Services {
    type PullStream = BoxStream<'static, Result<BytesMessage, Status>>;

    async fn pull(&self, _: Request<Streaming<BytesMessage>>) -> Answer<Self::PullStream> {
        let chunks = self.take_context().ok_or_else(|| Status::not_found("the context was sent already"))?;
        let messages = chunks.map(|chunk| Ok(BytesMessage { data: chunk?.into() }));
        Ok(Response::new(messages.boxed()))
    }
}

/// Offered only logins, the engine fetches a registry's tokens itself.
#[tonic::async_trait]
impl Auth for Services {
    async fn credentials(
        &self,
        asked: Request<auth::CredentialsRequest>,
    ) -> Answer<auth::CredentialsResponse> {
        let login = self.logins.get(&asked.get_ref().host).cloned().unwrap_or_default();
        Ok(Response::new(auth::CredentialsResponse {
            username: login.username.unwrap_or_default(),
            secret: login.identitytoken.or(login.password).unwrap_or_default(),
        }))
    }

    async fn fetch_token(&self, _: Request<auth::FetchTokenRequest>) -> Answer<auth::FetchTokenResponse> {
        not_offered()
    }

    async fn get_token_authority(
        &self,
        _: Request<auth::GetTokenAuthorityRequest>,
    ) -> Answer<auth::GetTokenAuthorityResponse> {
        not_offered()
    }

    async fn verify_token_authority(
        &self,
        _: Request<auth::VerifyTokenAuthorityRequest>,
    ) -> Answer<auth::VerifyTokenAuthorityResponse> {
        not_offered()
    }
}

/// The engine closes a session that fails its checks.
#[tonic::async_trait]
impl Health for Services {
    type WatchStream = BoxStream<'static, Result<health::HealthCheckResponse, Status>>;

    async fn check(&self, _: Request<health::HealthCheckRequest>) -> Answer<health::HealthCheckResponse> {
        Ok(Response::new(health::HealthCheckResponse { status: ServingStatus::Serving.into() }))
    }

    async fn list(&self, _: Request<health::HealthListRequest>) -> Answer<health::HealthListResponse> {
        not_offered()
    }

    async fn watch(&self, _: Request<health::HealthCheckRequest>) -> Answer<Self::WatchStream> {
        not_offered()
    }
}
