//! A BuildKit session: the connection over which a build asks for its files and registry logins.
//!
//! With the containerd image store, BuildKit cannot read a context sent as the request's body
//! (moby/moby#47717), and the session that bollard opens serves no files.

use std::collections::HashMap;
use std::io;
use std::sync::Arc;

use anyhow::{Context, Result};
use bollard::auth::DockerCredentials;
use bollard::health::health_check_response::ServingStatus;
use bollard::health::health_server::{Health, HealthServer};
use bollard::moby::filesync::v1::auth_server::{Auth, AuthServer};
use bollard::moby::filesync::v1::file_sync_server::FileSyncServer;
use bollard::{health, moby::filesync::v1 as auth};
use futures::stream::{self, BoxStream, StreamExt};
use tokio::net::UnixStream;
use tokio_util::sync::{CancellationToken, DropGuard};
use tonic::{Request, Response, Status};

use super::file_sync::BuildFiles;
use super::{Endpoint, hijack};
use crate::digest::random_hex;

/// Ends when dropped.
pub struct Session {
    pub id: String,
    _serving: DropGuard,
}

struct Services {
    /// By host.
    logins: HashMap<String, DockerCredentials>,
}

impl Session {
    pub async fn open(
        endpoint: &Endpoint,
        files: BuildFiles,
        logins: HashMap<String, DockerCredentials>,
    ) -> Result<Self> {
        let id = random_hex(16);
        let connection = hand_over(endpoint, &id).await.context("cannot open a build session")?;
        let services = Arc::new(Services { logins });
        let ended = CancellationToken::new();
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

/// A connection to the engine on which the engine is the client.
async fn hand_over(endpoint: &Endpoint, id: &str) -> Result<UnixStream> {
    // Sessions with one shared key share their files, of which BuildKit compares only sizes and times.
    let headers = format!(
        "Upgrade: h2c\r\n\
         X-Docker-Expose-Session-Uuid: {id}\r\n\
         X-Docker-Expose-Session-Sharedkey: {id}\r\n\
         X-Docker-Expose-Session-Grpc-Method: /moby.filesync.v1.FileSync/DiffCopy\r\n\
         X-Docker-Expose-Session-Grpc-Method: /moby.filesync.v1.Auth/Credentials\r\n"
    );
    hijack::post(endpoint, "/session", &headers, "").await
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
