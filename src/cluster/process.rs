//! A process in a pod, over a WebSocket. The first byte of each message names one of its streams.
//!
//! kube has a client for this too, which ends the output in the same way whether or not the connection broke.

use std::pin::Pin;
use std::time::Duration;

use anyhow::{Result, anyhow, bail, ensure};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{SinkExt, StreamExt, TryStreamExt};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};
use tokio::io::AsyncWrite;
use tokio::sync::mpsc;
use tokio_util::io::ReaderStream;
use tokio_util::task::AbortOnDropHandle;

use super::pod::MAIN;
use super::request::Doing;
use super::{PODS, Pod, list, text};
use crate::engine::Chunk;

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const STATUS: u8 = 3;
const RESIZE: u8 = 4;
const CLOSE: u8 = 255;

const INPUT_BYTES: usize = 32 << 10;
/// Load balancers cut a connection that is silent for about a minute.
const KEEP_ALIVE: Duration = Duration::from_secs(25);

/// The connection lasts until `output` is dropped.
pub struct Process {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    pub output: BoxStream<'static, Result<Frame>>,
    pub resizer: Resizer,
}

pub enum Frame {
    Output(Chunk),
    /// The API server also reports 0 when it loses its connection to the node.
    Exit(i64),
}

pub struct Resizer(mpsc::UnboundedSender<(u16, u16)>);

impl Resizer {
    pub fn resize(&self, columns_and_rows: (u16, u16)) {
        // It fails only when the process has already ended.
        let _ = self.0.send(columns_and_rows);
    }
}

impl Pod {
    /// Connects to the first process. Its input ends with the connection, and with any output that is asked
    /// for. So stderr is not, which the process may then close.
    pub async fn attach(&self) -> Result<Process> {
        self.connect("attach", "stderr=false").await
    }

    /// `command` is in the request's URL, and so in audit logs. `terminal` gives it a TTY of that size.
    pub async fn exec(&self, command: &[String], terminal: Option<(u16, u16)>) -> Result<Process> {
        let mut query = if terminal.is_some() { "tty=true" } else { "stderr=true" }.to_owned();
        query.extend(
            command.iter().map(|it| format!("&command={}", utf8_percent_encode(it, NON_ALPHANUMERIC))),
        );
        let process = self.connect("exec", &query).await?;
        terminal.into_iter().for_each(|size| process.resizer.resize(size));
        Ok(process)
    }

    pub(super) fn path(&self, subresource: &str) -> String {
        format!("{}/{}/{subresource}", self.cluster.path(PODS), self.name)
    }

    async fn connect(&self, how: &str, query: &str) -> Result<Process> {
        let path = format!("{}?container={MAIN}&stdin=true&stdout=true&{query}", self.path(how));
        let connection = self.cluster.open(&path).await.doing("connect to a pod")?;
        ensure!(
            connection.supports_stream_close(),
            "the cluster cannot end a process's input; it needs Kubernetes 1.30 or later"
        );
        let (mut outgoing, incoming) = connection.into_stream().split();
        let (input, typed) = tokio::io::duplex(INPUT_BYTES);
        let (resizer, mut sizes) = mpsc::unbounded_channel();
        let sending = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut typed = (ReaderStream::with_capacity(typed, INPUT_BYTES))
                .map(|bytes| [&[STDIN], &bytes.unwrap_or_default()[..]].concat())
                .chain(stream::iter([vec![CLOSE, STDIN]]));
            loop {
                let message = tokio::select! {
                    biased;
                    Some((columns, rows)) = sizes.recv() => {
                        [&[RESIZE], json!({ "Width": columns, "Height": rows }).to_string().as_bytes()].concat()
                    }
                    Some(message) = typed.next() => message,
                    () = tokio::time::sleep(KEEP_ALIVE) => Vec::new(),
                };
                if outgoing.send(message.into()).await.is_err() {
                    break;
                }
            }
        }));
        let output = incoming.map_err(|error| anyhow!("the connection to its pod broke: {error}"));
        let output = output.try_filter_map(move |message| {
            let _kept = &sending;
            std::future::ready(if message.is_binary() { decode(message.into_data()) } else { Ok(None) })
        });
        Ok(Process { input: Box::pin(input), output: output.boxed(), resizer: Resizer(resizer) })
    }
}

fn decode(message: Bytes) -> Result<Option<Frame>> {
    Ok(match message[..] {
        [stream @ (STDOUT | STDERR), _, ..] => {
            Some(Frame::Output(Chunk { bytes: message.slice(1..), is_stderr: stream == STDERR }))
        }
        [STATUS, _, ..] => Some(Frame::Exit(exit_code(&serde_json::from_slice(&message[1..])?)?)),
        _ => None,
    })
}

fn exit_code(status: &Value) -> Result<i64> {
    match list(&status["details"]["causes"]).iter().find(|cause| cause["reason"] == "ExitCode") {
        Some(cause) => Ok(text(&cause["message"]).parse()?),
        None if status["status"] == "Success" => Ok(0),
        None => bail!("cannot run a command in its pod: {}", text(&status["message"])),
    }
}
