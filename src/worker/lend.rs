//! Lends the helper image's busybox to a container whose image lacks a shell or a tool.

use std::io::Write;
use std::path::Path;

use anyhow::Result;
use tar::{Builder, EntryType};

use super::upload::header;
use crate::engine::Owner;

pub const FOLDER: &str = "/.ocdock-bin";
pub const BUSYBOX: &str = "/.ocdock-bin/busybox";
pub const SHELL: &str = "/.ocdock-bin/sh";
/// What ocdock's own scripts use, and enough for a `ready.run` or a look around.
const PROGRAMS: &str = "sh cat cp env grep head ls mkdir nc ps rm sed sleep stty tail test wget";

pub fn shell(is_lent: bool) -> &'static str {
    if is_lent { SHELL } else { "sh" }
}

/// An archive of [`FOLDER`], to unpack at `/`.
pub fn write_tar(program: &[u8], out: &mut dyn Write) -> Result<()> {
    let (mut tar, root) = (Builder::new(out), Owner { uid: 0, gid: 0 });
    let folder = Path::new(FOLDER).strip_prefix("/")?;
    tar.append_data(&mut header(EntryType::Directory, root, 0o755, 0)?, folder, &[][..])?;
    let mut file = header(EntryType::Regular, root, 0o755, program.len() as u64)?;
    tar.append_data(&mut file, folder.join("busybox"), program)?;
    for name in PROGRAMS.split(' ') {
        tar.append_link(&mut header(EntryType::Symlink, root, 0o777, 0)?, folder.join(name), "busybox")?;
    }
    Ok(tar.finish()?)
}
