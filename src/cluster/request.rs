//! Requests to the API server, and what becomes of their failures.

use std::time::Duration;

use anyhow::{Result, anyhow};
use http::{Method, Request};
use kube::Client;
use kube::client::AuthError;
use serde_json::Value;

use super::Cluster;
use crate::clock;
use crate::error::Fixable;

/// A busy server answers within this.
const ANSWER_WITHIN: Duration = Duration::from_secs(30);
const RETRIES: u32 = 5;
const FIRST_PAUSE: Duration = Duration::from_millis(200);

#[derive(Debug)]
pub(super) struct Failure {
    /// `None` if the server gave no answer.
    pub status: Option<u16>,
    pub message: String,
}

impl Failure {
    pub fn already_exists(&self) -> bool {
        self.status == Some(409) && self.message.ends_with("already exists")
    }

    /// Whether the server may take the same request a moment later.
    fn may_pass(&self) -> bool {
        !self.already_exists() && self.status.is_none_or(|status| matches!(status, 409 | 429 | 500..))
    }
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self { status: Some(status.code), message: status.message },
            other => Self { status: None, message: cause_of(&other) },
        }
    }
}

impl Cluster {
    pub(super) async fn request(
        &self,
        method: Method,
        path: &str,
        body: Option<&Value>,
    ) -> Result<Value, Failure> {
        self.with_retries(|| request_once(&self.0.client, method.clone(), path, body)).await
    }

    /// Asks again after an outage, and after a refusal that may pass.
    async fn with_retries<T, F>(&self, ask: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        for retry in 0..RETRIES {
            match ask().await {
                Err(failure) if !failure.may_pass() => return Err(failure),
                Err(failure) if !self.check().await => return Err(failure),
                Err(_) => tokio::time::sleep(FIRST_PAUSE * 2_u32.pow(retry)).await,
                answer => return answer,
            }
        }
        ask().await
    }

    /// Opens a WebSocket. It is not tried again, as that could start a process twice.
    pub(super) async fn open(&self, path: &str) -> Result<kube::client::Connection, Failure> {
        in_time(self.0.client.connect(build(Method::GET, path, None)?)).await
    }
}

/// An answer that is not JSON gives `null`.
pub(super) async fn request_once(
    client: &Client,
    method: Method,
    path: &str,
    body: Option<&Value>,
) -> Result<Value, Failure> {
    let answer = in_time(client.request_text(build(method, path, body)?)).await?;
    Ok(serde_json::from_str(&answer).unwrap_or_default())
}

pub(super) fn build(method: Method, path: &str, body: Option<&Value>) -> Result<Request<Vec<u8>>, Failure> {
    let content_type =
        if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
    let request = Request::builder().method(method).uri(path).header("Content-Type", content_type);
    let body = body.map(Value::to_string).unwrap_or_default();
    Ok(request.body(body.into_bytes()).map_err(kube::Error::HttpError)?)
}

async fn in_time<T>(answer: impl Future<Output = kube::Result<T>>) -> Result<T, Failure> {
    let silence = || Failure { status: None, message: "the API server does not answer".to_owned() };
    Ok(clock::timeout(ANSWER_WITHIN, answer).await.ok_or_else(silence)??)
}

/// kube's own words would hold an exec plugin's variables and output, and so perhaps a token.
pub(super) fn cause_of(error: &kube::Error) -> String {
    let mut cause: &dyn std::error::Error = error;
    loop {
        match cause.downcast_ref() {
            Some(AuthError::AuthExecRun { out, .. }) => {
                return format!("the kubeconfig's exec plugin failed ({})", out.status);
            }
            Some(AuthError::AuthExecParse(_)) => {
                return "the kubeconfig's exec plugin gave no ExecCredential".to_owned();
            }
            Some(AuthError::AuthExecStart(error)) => {
                return format!("cannot run the kubeconfig's exec plugin: {error}");
            }
            _ => {}
        }
        match cause.source() {
            Some(source) => cause = source,
            None => return cause.to_string(),
        }
    }
}

/// Rewords a failure by the operation that failed.
pub(super) trait Doing<T> {
    fn doing(self, operation: &str) -> Result<T>;
}

impl<T> Doing<T> for Result<T, Failure> {
    fn doing(self, operation: &str) -> Result<T> {
        self.map_err(|Failure { status, message }| {
            let lacks_a_right = status == Some(403) && message.contains(" cannot ");
            let message = format!("cannot {operation}: {message}");
            match lacks_a_right {
                true => {
                    Fixable::new(message, "`ocdock doctor --kube` lists the rights that are missing").into()
                }
                false => anyhow!(message),
            }
        })
    }
}
