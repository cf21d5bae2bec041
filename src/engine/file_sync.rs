//! Serves a build's Dockerfile and context over BuildKit's file protocol, as two folders.
//!
//! A context sent as one archive has to hold the Dockerfile, even where `.dockerignore` leaves it out.

use std::fs::File;
use std::io::{BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result};
use bollard::fsutil::types::packet::PacketType;
use bollard::fsutil::types::{Packet, Stat};
use bollard::moby::filesync::v1::file_sync_server::FileSync;
use futures::future::ready;
use futures::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tar::EntryType;
use tonic::{Request, Response, Status, Streaming};

use super::BuildSpec;

/// Its name in its own folder.
pub const DOCKERFILE: &str = "Dockerfile";
const CHUNK_BYTES: usize = 256 * 1024;
// Go's bits for these kinds of file.
const FOLDER: u32 = 1 << 31;
const LINK: u32 = 1 << 27;

type Packets = BoxStream<'static, Result<Packet, Status>>;

pub struct BuildFiles {
    /// BuildKit asks for the files in an order of its own.
    archive: Arc<File>,
    dockerfile: Arc<[Member]>,
    context: Arc<[Member]>,
}

#[derive(Clone)]
struct Member {
    stat: Stat,
    /// Where its bytes start in the archive.
    offset: u64,
}

impl BuildFiles {
    pub fn spool(spec: &BuildSpec, write_context: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<Self> {
        let mut out = BufWriter::new(tempfile::tempfile_in(&spec.scratch)?);
        write_context(&mut out)?;
        let mut archive = out.into_inner()?;
        archive.rewind()?;
        let mut context = members(&archive)?;

        let is_dockerfile = |member: &Member| member.stat.path == spec.dockerfile;
        let mut dockerfile = context.iter().find(|it| is_dockerfile(it)).context("no Dockerfile")?.clone();
        dockerfile.stat.path = DOCKERFILE.to_owned();
        // The context is filtered already. With an ignore file here, BuildKit does not fetch it once more
        // to look for one there.
        let offset = archive.metadata()?.len();
        archive.write_all_at(b"#", offset)?;
        let stat = Stat { path: format!("{DOCKERFILE}.dockerignore"), size: 1, ..dockerfile.stat.clone() };

        context.retain(|member| !(spec.dockerfile_is_ignored && is_dockerfile(member)));
        context.sort_by(|a, b| Path::new(&a.stat.path).cmp(Path::new(&b.stat.path)));
        let dockerfile = [dockerfile, Member { stat, offset }].into();
        Ok(Self { archive: Arc::new(archive), dockerfile, context: context.into() })
    }
}

fn members(archive: &File) -> Result<Vec<Member>> {
    let text = |bytes: &[u8]| {
        let name = str::from_utf8(bytes).map(str::to_owned);
        name.with_context(|| format!("rename or ignore `{}`, for BuildKit's sake", bytes.escape_ascii()))
    };
    let member = |entry: std::io::Result<tar::Entry<&File>>| {
        let entry = entry?;
        let kind = match entry.header().entry_type() {
            EntryType::Directory => FOLDER,
            EntryType::Symlink => LINK,
            _ => 0,
        };
        let stat = Stat {
            path: text(&entry.path_bytes())?.trim_end_matches('/').to_owned(),
            mode: kind | entry.header().mode()?,
            size: entry.size() as i64,
            mod_time: entry.header().mtime()? as i64 * 1_000_000_000,
            linkname: text(&entry.link_name_bytes().unwrap_or_default())?,
            ..Default::default()
        };
        Ok(Member { stat, offset: entry.raw_file_position() })
    };
    tar::Archive::new(archive).entries_with_seek()?.map(member).collect()
}

#[tonic::async_trait]
impl FileSync for BuildFiles {
    type DiffCopyStream = Packets;
    type TarStreamStream = Packets;

    /// Lists a folder, then sends each file that is asked for by its place in the list.
    async fn diff_copy(&self, request: Request<Streaming<Packet>>) -> Result<Response<Packets>, Status> {
        let members = match request.metadata().get("dir-name") {
            Some(name) if name == "dockerfile" => Arc::clone(&self.dockerfile),
            Some(name) if name == "context" => Arc::clone(&self.context),
            _ => return Err(Status::not_found("no such folder")),
        };
        let (listed, archive) = (Arc::clone(&members), Arc::clone(&self.archive));
        let listing = stream::iter(0..=members.len()).map(move |index| {
            let stat = listed.get(index).map(|member| member.stat.clone());
            Ok(Packet { stat, ..packet(PacketType::PacketStat) })
        });
        let contents = (request.into_inner())
            .try_take_while(|asked| ready(Ok(asked.r#type() == PacketType::PacketReq)))
            .and_then(move |Packet { id, .. }| {
                let member = members.get(id as usize).ok_or_else(|| Status::not_found("no such file"));
                ready(member.map(|member| content(Arc::clone(&archive), member, id)))
            })
            .try_flatten();
        let end = stream::iter([Ok(packet(PacketType::PacketFin))]);
        Ok(Response::new(listing.chain(contents).chain(end).boxed()))
    }

    async fn tar_stream(&self, _: Request<Streaming<Packet>>) -> Result<Response<Packets>, Status> {
        Err(Status::unimplemented("not offered"))
    }
}

/// An empty chunk ends a file.
fn content(archive: Arc<File>, member: &Member, id: u32) -> Packets {
    let end = member.offset + member.stat.size as u64;
    let chunks = (member.offset..end).step_by(CHUNK_BYTES).chain([end]).map(move |start| {
        let mut data = vec![0; CHUNK_BYTES.min((end - start) as usize)];
        archive.read_exact_at(&mut data, start)?;
        Ok(Packet { id, data, ..packet(PacketType::PacketData) })
    });
    stream::iter(chunks).boxed()
}

fn packet(kind: PacketType) -> Packet {
    Packet { r#type: kind.into(), ..Default::default() }
}
