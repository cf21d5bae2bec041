//! A helper container that carries TCP connections through the engine's API, one process for each.
//! Nothing is published, so it works wherever the engine is, and on a network with no way out.

use std::pin::Pin;

use anyhow::{Context, Result, bail};
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use tokio::io::{AsyncBufReadExt, AsyncWrite, AsyncWriteExt, Lines};
use tokio::net::TcpStream;
use tokio::sync::Mutex;
use tokio_util::io::StreamReader;

use super::DockerWorker;
use crate::engine::{Attachment, Container, ContainerSpec, Stdio};

const SCRIPT: &str = include_str!("relay.sh");
const SAVE_AND_RUN: &str = r#"printf %s "$0" >/dev/shm/relay && . /dev/shm/relay"#;

pub struct Relay {
    container: Container,
    /// Takes the numbers of the processes to end. The container ends with it.
    input: Mutex<Pin<Box<dyn AsyncWrite + Send>>>,
    /// On its network, if it has one.
    pub address: Option<String>,
}

/// The connections that containers make to a relay's ports.
pub struct Arrivals(Lines<StreamReader<BoxStream<'static, std::io::Result<bytes::Bytes>>, bytes::Bytes>>);

/// A connection that waits in the relay.
pub struct Arrival {
    pub port: u16,
    process: u32,
}

impl Relay {
    /// Returns once it listens on `ports`.
    pub async fn start(
        worker: &DockerWorker,
        purpose: String,
        network: Attachment,
        ports: &[u16],
    ) -> Result<(Self, Arrivals)> {
        let image = worker.images.helper().await?.details.id.clone();
        let command = ["/bin/busybox", "sh", "-c", SAVE_AND_RUN, SCRIPT, "serve"].map(str::to_owned);
        let command = command.into_iter().chain(ports.iter().map(u16::to_string)).collect();
        let user = Some("0".to_owned());
        let spec = ContainerSpec { purpose, image, user, command, network, ..Default::default() };
        let container = worker.engine.create(spec).await?;
        let Stdio { input, output } = container.start().await.context("the helper image cannot relay")?;
        let output = output.map_ok(|chunk| chunk.bytes).map_err(std::io::Error::other).boxed();
        let (mut lines, mut last_words) = (StreamReader::new(output).lines(), "it ended".to_owned());
        while let Some(line) = lines.next_line().await? {
            if let Some(addresses) = line.strip_prefix("ready ") {
                let address = addresses.split(' ').find(|it| it.contains('.')).map(str::to_owned);
                return Ok((Self { container, input: Mutex::new(input), address }, Arrivals(lines)));
            }
            last_words = line;
        }
        bail!("the helper image cannot relay: {last_words}")
    }

    /// Joins `near` to `port` in the relay's network until both have finished. False if nothing listens there.
    pub async fn dial(&self, near: TcpStream, port: u16) -> Result<bool> {
        self.carry(near, "dial", port.into()).await
    }

    /// Joins `near` to a connection that has arrived, until both have finished.
    pub async fn answer(&self, near: TcpStream, arrival: Arrival) -> Result<()> {
        let carried = self.carry(near, "attach", arrival.process).await;
        if carried.is_err() {
            self.refuse(arrival).await;
        }
        carried.map(drop)
    }

    pub async fn refuse(&self, arrival: Arrival) {
        self.end(arrival.process).await;
    }

    async fn carry(&self, mut near: TcpStream, function: &str, argument: u32) -> Result<bool> {
        // It fails only on a connection that has ended, which the first read finds out.
        let _ = near.set_nodelay(true);
        let command = ["/bin/busybox", "sh", "/dev/shm/relay", function, &argument.to_string()];
        let (_, Stdio { mut input, mut output }) =
            self.container.exec(command.map(str::to_owned).to_vec(), None).await?;
        let (mut from_near, mut to_near) = near.split();
        let sending = async {
            // However either side ends, the receiving half learns of it.
            let _ = tokio::io::copy(&mut from_near, &mut input).await;
            let _ = input.shutdown().await;
            std::future::pending().await
        };
        let mut far = Progress::default();
        let receiving = async {
            let (mut received, mut is_open, mut is_gone) = (0, true, false);
            while let Some(chunk) = output.try_next().await? {
                if chunk.is_stderr {
                    far.read(&chunk.bytes);
                } else {
                    received += chunk.bytes.len() as u64;
                    is_gone = is_gone || to_near.write_all(&chunk.bytes).await.is_err();
                }
                if is_open && far.sent == Some(received) {
                    is_open = false;
                    let _ = to_near.shutdown().await;
                }
                if far.process.is_some() && (is_gone || far.is_done && !is_open) {
                    break;
                }
            }
            anyhow::Ok(())
        };
        let outcome = tokio::select! {
            outcome = receiving => outcome,
            never = sending => never,
        };
        if let Some(process) = far.process {
            self.end(process).await;
        }
        outcome.map(|()| !far.was_refused)
    }

    async fn end(&self, process: u32) {
        let mut input = self.input.lock().await;
        // If this fails the container has ended, and the process with it.
        let _ = input.write_all(format!("{process}\n").as_bytes()).await.and(input.flush().await);
    }
}

impl Arrivals {
    /// `None` once the relay has ended.
    pub async fn next(&mut self) -> Option<Arrival> {
        let parse = |line: &str| {
            let (port, process) = line.strip_prefix("accepted ")?.split_once(' ')?;
            Some(Arrival { port: port.parse().ok()?, process: process.parse().ok()? })
        };
        loop {
            if let Some(arrival) = parse(&self.0.next_line().await.ok()??) {
                return Some(arrival);
            }
        }
    }
}

/// What a connection's process has said on stderr.
#[derive(Default)]
struct Progress {
    unfinished_line: String,
    process: Option<u32>,
    /// How many bytes its output has in all.
    sent: Option<u64>,
    /// Both directions have ended.
    is_done: bool,
    was_refused: bool,
}

impl Progress {
    fn read(&mut self, bytes: &[u8]) {
        self.unfinished_line += &String::from_utf8_lossy(bytes);
        while let Some(end) = self.unfinished_line.find('\n') {
            let line: String = self.unfinished_line.drain(..=end).collect();
            match line.split_whitespace().collect::<Vec<_>>()[..] {
                ["process", number] => self.process = number.parse().ok(),
                ["sent", bytes] => self.sent = bytes.parse().ok(),
                ["done"] => self.is_done = true,
                ["refused"] => self.was_refused = true,
                _ => {}
            }
        }
    }
}
