//! A TCP connection to a pod's loopback, through the API server.

use anyhow::{Result, bail};
use futures::{SinkExt, StreamExt, TryStreamExt};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_util::io::ReaderStream;

use super::Pod;
use super::request::Doing;

const DATA: u8 = 0;
const ERROR: u8 = 1;

impl Pod {
    /// Joins `near` to that port until the far side ends. False if nothing listens there.
    pub async fn dial(&self, mut near: TcpStream, port: u16) -> Result<bool> {
        let path = format!("{}?ports={port}", self.path("portforward"));
        let connection = self.cluster.open(&path).await.doing("connect to a pod")?;
        let (mut outgoing, incoming) = connection.into_stream().split();
        let (from_near, mut to_near) = near.split();
        let sending = async {
            let mut bytes = ReaderStream::new(from_near);
            while let Some(bytes) = bytes.try_next().await? {
                outgoing.send([&[DATA], &bytes[..]].concat().into()).await?;
            }
            // The protocol cannot end one direction alone, and an answer may be on its way.
            std::future::pending().await
        };
        let receiving = async {
            // Each of the two streams begins with a message that holds the port's number.
            let mut messages = incoming.try_filter(|it| std::future::ready(it.is_binary())).skip(2);
            while let Some(Ok(message)) = messages.next().await {
                match message.into_data().split_first() {
                    Some((&DATA, bytes)) => to_near.write_all(bytes).await?,
                    Some((&ERROR, words)) => match String::from_utf8_lossy(words) {
                        words if words.contains("connection refused") => return Ok(false),
                        words => bail!("{words}"),
                    },
                    _ => {}
                }
            }
            Ok(true)
        };
        tokio::select! {
            failure = sending => failure,
            end = receiving => end,
        }
    }
}
