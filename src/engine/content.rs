//! Reads small blobs of the containerd store, such as manifests, through the content API that BuildKit serves.

use anyhow::{Context, Result, ensure};
use bytes::{Buf, BufMut, Bytes};
use tonic::Status;
use tonic::client::Grpc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::Channel;

use super::Engine;

const READ: &str = "/containerd.services.content.v1.Content/Read";
/// Registries refuse a larger manifest.
const LARGEST_BLOB: usize = 4 << 20;
/// In Protocol Buffers: field 1 as a number, field 1 as bytes, and field 2 as bytes.
const OFFSET: u8 = 0x08;
const DIGEST: u8 = 0x0a;
const DATA: u8 = 0x12;

pub struct ContentStore(Grpc<Channel>);

impl Engine {
    pub async fn content_store(&self) -> Result<ContentStore> {
        Ok(ContentStore(Grpc::new(self.connect_to_buildkit().await?)))
    }
}

impl ContentStore {
    pub async fn read(&mut self, digest: &str) -> Result<Vec<u8>> {
        ensure!(digest.len() < 0x80, "{digest} is not a digest");
        self.0.ready().await?;
        let request = tonic::Request::new(digest.to_owned());
        let mut parts = self.0.server_streaming(request, READ.parse()?, ReadCodec).await?.into_inner();
        let mut blob = Vec::new();
        while let Some(part) = parts.message().await? {
            blob.extend_from_slice(data_of(&part).context("cannot read the engine's answer")?);
            ensure!(blob.len() <= LARGEST_BLOB, "{digest} is too large");
        }
        Ok(blob)
    }
}

/// An answer has an offset, unless that is zero, and then the data.
fn data_of(mut answer: &[u8]) -> Option<&[u8]> {
    loop {
        let field = *answer.split_off_first()?;
        let digits = answer.split_off(..=answer.iter().position(|byte| *byte < 0x80)?)?;
        let number = digits.iter().rev().fold(0, |number, digit| number << 7 | usize::from(digit & 0x7f));
        match field {
            OFFSET => {}
            DATA => return answer.get(..number),
            _ => return None,
        }
    }
}

/// bollard has no types for this call, whose two messages are too small to be worth generating.
#[derive(Clone, Copy)]
struct ReadCodec;

impl Codec for ReadCodec {
    type Encode = String;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for ReadCodec {
    type Item = String;
    type Error = Status;

    fn encode(&mut self, digest: String, out: &mut EncodeBuf<'_>) -> Result<(), Status> {
        out.put_slice(&[&[DIGEST, digest.len() as u8], digest.as_bytes()].concat());
        Ok(())
    }
}

impl Decoder for ReadCodec {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, message: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(message.copy_to_bytes(message.remaining())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_data_follows_an_optional_offset() {
        assert_eq!(data_of(b"\x12\x02{}"), Some(&b"{}"[..]));
        let long = [b"\x08\x80\x80\x40\x12\xac\x02".as_slice(), &[7; 300]].concat();
        assert_eq!(data_of(&long), Some(&[7; 300][..]));
        assert_eq!(data_of(&long[..100]), None);
    }
}
