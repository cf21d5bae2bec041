//! A build context from the checkout: the staged files less `.dockerignore`.

use std::io::Write;
use std::sync::Arc;

use anyhow::{Result, bail};

use super::archive::{Archive, read_unchanged};
use super::dockerignore::{Dockerignore, clean};
use super::entry::{self, Entry, Kind};
use super::inputs::Inputs;
use super::snapshot::Snapshot;
use crate::digest::Digest;
use crate::error::UsageError;

const LARGEST_DOCKERIGNORE: u64 = 1 << 20;
const MOST_LINKS_FOLLOWED: usize = 40;
/// A name that leaves the context's own Dockerfile in place.
const PACK_DOCKERFILE: &str = ".ocdock-pack.Dockerfile";

pub struct BuildContext {
    snapshot: Arc<Snapshot>,
    /// The context's folder in the checkout: empty, or ending in a slash.
    prefix: String,
    members: Vec<Member>,
    dockerfile: Dockerfile,
    pub dockerfile_is_ignored: bool,
}

struct Member {
    index: usize,
    is_input: bool,
}

struct Dockerfile {
    name_in_tar: String,
    snapshot: Arc<Snapshot>,
    index: usize,
}

impl Dockerfile {
    fn entry(&self) -> &Entry {
        &self.snapshot.entries[self.index]
    }
}

impl BuildContext {
    /// `context` is a folder of the checkout; `dockerfile` and the `inputs` globs are relative to it.
    pub fn of(snapshot: &Arc<Snapshot>, context: &str, dockerfile: &str, inputs: &[String]) -> Result<Self> {
        let (prefix, name) = (prefix_of(context), clean(dockerfile));
        if name.starts_with("../") {
            let message = format!("the Dockerfile `{dockerfile}` is outside its context `{context}`");
            bail!(UsageError::new(message).hint("set `context` to a folder that holds it"));
        }
        let path = format!("{prefix}{name}");
        let Some(index) = find_file(snapshot, path.clone())? else {
            let hint = "check `context` and `dockerfile` in image.yaml, and that git does not ignore it; \
                        `dockerfile_in: pack` serves commits that have none";
            bail!(UsageError::new(format!("{path} is not among the checkout's files")).hint(hint));
        };
        let dockerignore = read_dockerignore([(snapshot, &path), (snapshot, &prefix)])?;
        let is_ignored = dockerignore.ignores(name.as_bytes());
        let dockerfile = Dockerfile { name_in_tar: name, snapshot: Arc::clone(snapshot), index };
        Self::new(snapshot, prefix, dockerfile, is_ignored, &dockerignore, inputs)
    }

    /// The same with the Dockerfile at `path` of `pack`. No `COPY` sees it.
    pub fn with_dockerfile_from(
        snapshot: &Arc<Snapshot>,
        context: &str,
        pack: &Arc<Snapshot>,
        path: &str,
        inputs: &[String],
    ) -> Result<Self> {
        let (prefix, path) = (prefix_of(context), clean(path));
        let Some(index) = find_file(pack, path.clone())? else {
            bail!(
                UsageError::new(format!("the pack has no file {path}"))
                    .hint("check `dockerfile` in image.yaml")
            );
        };
        if !prefix.is_empty() && !snapshot.entries.iter().any(|it| it.path.starts_with(prefix.as_bytes())) {
            let message = format!("{prefix} is not among the checkout's files");
            bail!(
                UsageError::new(message)
                    .hint("check `context` in image.yaml, and that git does not ignore it")
            );
        }
        let dockerignore = read_dockerignore([(pack, &path), (snapshot, &prefix)])?;
        let dockerfile =
            Dockerfile { name_in_tar: PACK_DOCKERFILE.into(), snapshot: Arc::clone(pack), index };
        Self::new(snapshot, prefix, dockerfile, true, &dockerignore, inputs)
    }

    fn new(
        snapshot: &Arc<Snapshot>,
        prefix: String,
        dockerfile: Dockerfile,
        dockerfile_is_ignored: bool,
        dockerignore: &Dockerignore,
        inputs: &[String],
    ) -> Result<Self> {
        let (entries, name) = (&snapshot.entries, &dockerfile.name_in_tar);
        let inputs = (!inputs.is_empty()).then(|| Inputs::new(inputs)).transpose()?;
        let is_covered = |path| inputs.as_ref().is_none_or(|inputs| inputs.cover(path));
        let mut chosen: Vec<_> = (entries.iter())
            .map(|entry| {
                entry.path.strip_prefix(prefix.as_bytes()).is_some_and(|it| !dockerignore.ignores(it))
            })
            .collect();
        entry::choose_folders_above(entries, &mut chosen);
        // Were all folders inputs, a new folder of files that are not would change the digest.
        let mut is_input: Vec<_> = (entries.iter().zip(&chosen))
            .map(|(entry, chosen)| *chosen && !entry.is_folder() && is_covered(&entry.path[prefix.len()..]))
            .collect();
        entry::choose_folders_above(entries, &mut is_input);
        let members =
            entries.iter().enumerate().filter(|(index, _)| chosen[*index]).filter_map(|(index, entry)| {
                entry.path.strip_prefix(prefix.as_bytes()).filter(|path| *path != name.as_bytes())?;
                Some(Member { index, is_input: is_input[index] })
            });
        let members = members.collect();
        Ok(Self { snapshot: Arc::clone(snapshot), prefix, members, dockerfile, dockerfile_is_ignored })
    }

    /// Of the Dockerfile and the inputs.
    pub fn digest(&self) -> String {
        let entries = &self.snapshot.entries;
        let mut digest = Digest::new("context 1");
        digest.add(&self.prefix).add(self.dockerfile_name()).add(self.dockerfile.entry().content.hash);
        digest.add([u8::from(self.dockerfile_is_ignored)]);
        for member in self.members.iter().filter(|member| member.is_input) {
            entries[member.index].add_to(&mut digest);
        }
        digest.finish()
    }

    pub fn dockerfile_name(&self) -> &str {
        &self.dockerfile.name_in_tar
    }

    pub fn dockerfile_text(&self) -> Result<String> {
        let bytes = read_unchanged(&self.dockerfile.snapshot.disk, self.dockerfile.entry())?;
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Fails, with the tar unfinished, if a file in the digest has since changed.
    pub fn write_tar(&self, out: &mut dyn Write) -> Result<()> {
        let Snapshot { disk, entries, .. } = &*self.snapshot;
        let mut archive = Archive::new(out, 0, 0);
        for Member { index, is_input } in &self.members {
            let entry = &entries[*index];
            let name = &entry.path[self.prefix.len()..];
            if *is_input {
                archive.add_unchanged(disk, name, entry)?;
            } else {
                archive.add(disk, name, entry)?;
            }
        }
        let Dockerfile { name_in_tar, snapshot, .. } = &self.dockerfile;
        archive.add_unchanged(&snapshot.disk, name_in_tar.as_bytes(), self.dockerfile.entry())?;
        archive.finish()
    }
}

fn prefix_of(context: &str) -> String {
    Some(clean(context)).filter(|it| !it.is_empty()).map_or(String::new(), |it| it + "/")
}

/// The staged file at `path`, or the one that a link there leads to.
fn find_file(snapshot: &Snapshot, mut path: String) -> Result<Option<usize>> {
    for _ in 0..MOST_LINKS_FOLLOWED {
        let Some(index) = entry::find(&snapshot.entries, path.as_bytes()) else { break };
        let entry = &snapshot.entries[index];
        match entry.content.kind {
            Kind::File => return Ok(Some(index)),
            Kind::Folder => break,
            Kind::Link => {
                let target = read_unchanged(&snapshot.disk, entry)?;
                if target.starts_with(b"/") {
                    break;
                }
                path = clean(&format!("{path}/../{}", String::from_utf8_lossy(&target)));
            }
        }
    }
    Ok(None)
}

/// The first that exists: the Dockerfile's own, then the context's. As in Docker, it counts even if git
/// ignores it.
fn read_dockerignore(stems: [(&Arc<Snapshot>, &String); 2]) -> Result<Dockerignore> {
    for (snapshot, stem) in stems {
        let name = format!("{stem}.dockerignore");
        let path = snapshot.disk.locate(name.as_bytes());
        let Some(size) = path.metadata().ok().filter(|it| it.is_file()).map(|it| it.len()) else { continue };
        if size > LARGEST_DOCKERIGNORE {
            bail!(UsageError::new(format!("{name} is larger than 1 MiB")).hint("use fewer patterns"));
        }
        let bytes = std::fs::read(path).map_err(|error| snapshot.disk.unreadable(name.as_bytes(), error))?;
        return Ok(Dockerignore::parse(&name, &String::from_utf8_lossy(&bytes))?);
    }
    Ok(Dockerignore::default())
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::stage::testing::{read_tar, scan};
    use crate::subject::scratch::Scratch;

    fn context(folder: &Scratch, context: &str, dockerfile: &str) -> Result<BuildContext> {
        let inputs = ["**", "!docs", "!**/*.{test,spec}.c", "docs/api.md"].map(str::to_owned);
        BuildContext::of(&scan(folder.path(), &[]), context, dockerfile, &inputs)
    }

    fn names(context: &BuildContext) -> Result<Vec<String>> {
        let mut tar = Vec::new();
        context.write_tar(&mut tar)?;
        Ok(read_tar(&tar).into_iter().map(|(name, _)| name).collect())
    }

    #[test]
    fn the_context_is_a_folder_less_its_dockerignore() {
        let folder = Scratch::folder();
        folder
            .write("app/.dockerignore", "*\n!src/**/*.c\n")
            .write("app/Dockerfile", "")
            .write("app2/x.c", "");
        folder.write("app/src/a/x.c", "").write("app/src/n.txt", "");
        let sent = || names(&context(&folder, "./app/", "Dockerfile").unwrap()).unwrap();
        assert_eq!(sent(), ["src", "src/a", "src/a/x.c", "Dockerfile"]);
        folder.write("app/Dockerfile.dockerignore", "*\n");
        assert_eq!(sent(), ["Dockerfile"]);
    }

    #[test]
    fn only_the_dockerfile_and_the_inputs_change_the_digest() {
        let folder = Scratch::folder();
        folder.write("real", "1").link("Dockerfile", "real").write(".dockerignore", "real\nignored\n");
        let digest = |folder| context(folder, ".", "Dockerfile").unwrap().digest();
        let digests = [
            digest(&folder),
            digest(folder.write("real", "2")),
            digest(folder.write("src/a.c", "")),
            digest(folder.chmod("src/a.c", 0o700)),
            digest(folder.chmod("src", 0o700)),
            digest(folder.write("docs/api.md", "")),
        ];
        assert_eq!(digests.iter().collect::<HashSet<_>>().len(), digests.len());
        folder.write("ignored", "").write("docs/guide.md", "").write("new/a.test.c", "");
        assert_eq!(digest(&folder), digests[5]);
    }

    #[test]
    fn an_input_that_changes_after_the_scan_is_not_sent() {
        for (path, is_sent) in [("docs/guide.md", true), ("a.c", false), ("Dockerfile", false)] {
            let folder = Scratch::folder();
            let context =
                context(folder.write("Dockerfile", "1").write(path, "1"), ".", "Dockerfile").unwrap();
            folder.write(path, "2");
            assert_eq!(names(&context).is_ok(), is_sent, "{path}");
        }
    }

    #[test]
    fn a_dockerfile_that_is_not_staged_is_refused() {
        let folder = Scratch::folder();
        folder.write(".gitignore", "ignored\n").write("app/ignored", "").write("outside", "");
        folder.link("app/loop", "loop").link("app/absolute", folder.join("outside"));
        for dockerfile in ["missing", "ignored", "../outside", "loop", "absolute", "."] {
            assert!(
                context(&folder, "app", dockerfile).is_err_and(|error| error.is::<UsageError>()),
                "{dockerfile}"
            );
        }
    }
}
