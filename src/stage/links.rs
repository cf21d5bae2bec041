//! Finds the links that work on the host and lead nowhere in a job.

use std::fs;
use std::os::unix::ffi::OsStrExt;

use super::dockerignore::clean;
use super::entry::{self, Entry, Kind};
use super::snapshot::Snapshot;
use crate::subject::notes;

pub fn note(staged: &Snapshot) -> Option<String> {
    let root = staged.disk.locate(b"").canonicalize().ok()?;
    let loses_target = |link: &&Entry| {
        let path = staged.disk.locate(&link.path);
        let (Ok(target), Ok(real)) = (fs::read_link(&path), path.canonicalize()) else { return false };
        let in_checkout = clean(&format!("{}/../{}", String::from_utf8_lossy(&link.path), target.display()));
        let is_staged = real.strip_prefix(&root).is_ok_and(|real| {
            real.as_os_str().is_empty() || entry::find(&staged.entries, real.as_os_str().as_bytes()).is_some()
        });
        target.is_absolute() || in_checkout.starts_with("../") || !is_staged
    };
    let links = staged.entries.iter().filter(|entry| entry.content.kind == Kind::Link).filter(loses_target);
    notes::naming("staged as a link, without what it leads to on the host", links.map(|link| &link.path))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stage::testing::scan;
    use crate::subject::scratch::Scratch;

    #[test]
    fn a_link_is_named_only_if_staging_breaks_it() {
        let folder = Scratch::folder();
        folder.write("outside", "").write("app/.gitignore", "ignored\n").write("app/ignored", "");
        folder.write("app/dir/file", "").link("app/dir/top", "..").link("app/fine", "dir/file");
        let note = || note(&scan(&folder.join("app"), &[]));
        folder.link("app/dangling", "missing");
        assert_eq!(note(), None);
        let absolute = folder.join("app/dir/file").display().to_string();
        for target in ["ignored", "../outside", "../app/fine", &absolute] {
            folder.link("app/link", target);
            assert!(note().is_some_and(|note| note.ends_with(": \"link\"")), "{target}");
            folder.remove("app/link");
        }
    }
}
