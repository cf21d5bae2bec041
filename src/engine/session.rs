//! A BuildKit session: the connection over which a build asks for its files and registry logins.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use bollard::health::health_check_response::ServingStatus;
use bollard::health::health_server::{Health, HealthServer};
use bollard::moby::buildkit::v1::BytesMessage;
use bollard::moby::buildkit::v1::control_client::ControlClient;
use bollard::moby::filesync::v1::auth_server::{Auth, AuthServer};
use bollard::moby::filesync::v1::file_sync_server::FileSyncServer;
use bollard::{health, moby::filesync::v1 as auth};
use futures::future::ready;
use futures::stream::{self, BoxStream, StreamExt};
use tokio::io::{AsyncWriteExt, DuplexStream};
use tokio_util::io::ReaderStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use super::file_sync::BuildFiles;
use super::registry::RegistryLogins;
use crate::digest::random_hex;

const MESSAGE_BYTES: usize = 256 * 1024;

/// Ends when dropped.
pub struct BuildSession {
    pub id: String,
    _serving: DropGuard,
}

struct Services {
    logins: RegistryLogins,
}

impl BuildSession {
    pub async fn open(
        control: &mut ControlClient<Channel>,
        files: BuildFiles,
        logins: RegistryLogins,
    ) -> Result<Self> {
        let (id, ended) = (random_hex(16), CancellationToken::new());
        let connection = tunnel(control, &id, &ended).await.context("cannot open a build session")?;
        let services = Arc::new(Services { logins });
        let connections = stream::iter([io::Result::Ok(connection)]).chain(stream::pending());
        let server = tonic::transport::Server::builder()
            // BuildKit asks for every file at once, and h2 hangs up unless the window has room for that.
            .initial_connection_window_size(1 << 30)
            .add_service(HealthServer::from_arc(Arc::clone(&services)))
            .add_service(AuthServer::from_arc(services))
            .add_service(FileSyncServer::new(files));
        tokio::spawn(server.serve_with_incoming_shutdown(connections, ended.clone().cancelled_owned()));
        Ok(Self { id, _serving: ended.drop_guard() })
    }
}

/// A connection on which the engine is the client. Its bytes travel as the messages of one long call.
async fn tunnel(
    control: &mut ControlClient<Channel>,
    id: &str,
    ended: &CancellationToken,
) -> Result<DuplexStream> {
    let (connection, far_end) = tokio::io::duplex(MESSAGE_BYTES);
    let (outgoing, mut incoming) = tokio::io::split(far_end);
    let messages = ReaderStream::with_capacity(outgoing, MESSAGE_BYTES)
        .filter_map(|bytes| ready(bytes.ok().map(|bytes| BytesMessage { data: bytes.into() })));
    let mut request = Request::new(messages);
    for (name, value) in [
        ("x-docker-expose-session-uuid", id),
        // Sessions with one shared key share their files, of which BuildKit compares only sizes and times.
        ("x-docker-expose-session-sharedkey", id),
        ("x-docker-expose-session-grpc-method", "/moby.filesync.v1.FileSync/DiffCopy"),
        ("x-docker-expose-session-grpc-method", "/moby.filesync.v1.Auth/Credentials"),
    ] {
        request.metadata_mut().append(name, value.parse()?);
    }
    let mut answers = control.session(request).await?.into_inner();
    let ended = ended.clone();
    tokio::spawn(async move {
        let relay = async {
            while let Some(message) = answers.message().await? {
                incoming.write_all(&message.data).await?;
            }
            anyhow::Ok(())
        };
        ended.run_until_cancelled(relay).await;
        incoming.shutdown().await
    });
    Ok(connection)
}

type Answer<T> = Result<Response<T>, Status>;

fn not_offered<T>() -> Answer<T> {
    Err(Status::unimplemented("not offered"))
}

/// Offered only logins, the engine fetches a registry's tokens itself.
#[tonic::async_trait]
impl Auth for Services {
    async fn credentials(
        &self,
        asked: Request<auth::CredentialsRequest>,
    ) -> Answer<auth::CredentialsResponse> {
        let login = self.logins.for_host(&asked.get_ref().host).await.unwrap_or_default();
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
