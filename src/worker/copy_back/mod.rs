//! `--copy-back`: the files that one job or shell changed go into the checkout, or else are kept aside.

mod changes;
mod checkout;

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};

use super::container::Container;
use super::globs::Globs;
use super::verdict::make_error;
use super::{RunContext, artifacts};
use crate::event::{JobResult, Verdict};
use crate::mask::Masker;
use crate::plan::Job;
use crate::report::text::count;
use crate::report::text::some_of;
use changes::Version;
pub use changes::{Changes, MatchingFiles};
use checkout::{Checkout, is_in_git};

/// Under the state folder: the files that were refused, and those that were replaced unseen.
pub const FOLDER: &str = "copy-back";

pub struct CopyBack {
    /// The id of the one job that it is for.
    job: String,
    globs: Vec<String>,
    checkout: Checkout,
}

/// A glob as typed, made plain. It is relative to the checkout's root.
pub fn parse_glob(text: &str) -> Result<String, String> {
    let parts: Vec<_> = text.split('/').filter(|part| !["", "."].contains(part)).collect();
    if text.is_empty() || text.starts_with(['/', '~', '!']) || parts.contains(&"..") {
        return Err(
            "write a path or a glob inside the checkout, from its root, such as 'test/**/*.snap'".into()
        );
    } else if is_in_git(Path::new(text)) {
        return Err("nothing is ever written into .git; name files of the work tree".into());
    }
    let glob = if parts.is_empty() { "**".to_owned() } else { parts.join("/") };
    globset::Glob::new(&glob).map_err(|error| format!("{}; a backslash makes a sign plain", error.kind()))?;
    Ok(glob)
}

/// Whether an exit code is that of a process that a signal ended.
pub(super) fn is_signal(code: i64) -> bool {
    (129..160).contains(&code)
}

impl CopyBack {
    /// To be called before the files are staged, as it notes how they are on the host.
    pub fn new(job: &Job, globs: &[String], checkout: &Path) -> Result<Self> {
        let checkout = Checkout::note(checkout, &Globs::new(globs)?);
        Ok(Self { job: job.id.clone(), globs: globs.to_vec(), checkout })
    }

    pub(super) fn of<'a>(context: &'a RunContext, job: &Job) -> Option<&'a Self> {
        context.copy_back.as_ref().filter(|copy_back| copy_back.job == job.id)
    }

    pub(super) async fn list(&self, container: &impl Container) -> Result<MatchingFiles> {
        MatchingFiles::of(container, &self.globs).await.context("--copy-back")
    }

    pub(super) async fn fetch(
        &self,
        context: &RunContext,
        container: &impl Container,
        before: MatchingFiles,
    ) -> Result<Changes> {
        Changes::since(before, container, &self.globs, context.live.folder()).await.context("--copy-back")
    }

    /// Applies the changes of a job's last attempt. A failure counts too, as a formatter fails when it mends.
    pub(super) fn conclude(
        &self,
        context: &RunContext,
        changes: &Changes,
        masker: &Masker,
        result: &mut JobResult,
    ) {
        let was_killed = result.verdict == Verdict::TimedOut || result.exit_code.is_some_and(is_signal);
        match self.apply(context, changes, masker, !was_killed) {
            Ok(written) if written.is_empty() => {}
            Ok(written) => result.notes.push(format!("copied back: {}", some_of(&written))),
            Err(error) => make_error(result, format!("{error:#}")),
        }
    }

    /// Writes and lists what it may, and returns that. It is an error if any file is refused.
    /// It does not yield, so that no signal comes between a file and its mention.
    pub(super) fn apply(
        &self,
        context: &RunContext,
        changes: &Changes,
        masker: &Masker,
        ended_well: bool,
    ) -> Result<Vec<String>> {
        let say = |text: String| context.events.notice(masker.mask_str(&text));
        let (mut written, mut refused) = (Vec::new(), 0);
        let aside = || context.state.folder(&format!("{FOLDER}/{}", context.live.id));
        tokio::task::block_in_place(|| {
            for (path, version) in changes.files().filter(|(path, _)| !is_in_git(path)) {
                let name = masker.mask_str(&path.to_string_lossy());
                let outcome = match ended_well && !changes.ran_out_of_memory {
                    true => self.write(context, changes, masker, path, version),
                    false => Err(anyhow::anyhow!("its writer was killed, so it may be half written")),
                };
                match outcome {
                    Ok(true) => {
                        say(format!("copied back {name}"));
                        written.push(name);
                    }
                    Ok(false) => say(format!("{name} is already as the job left it")),
                    Err(reason) => {
                        refused += 1;
                        say(format!("did not copy back {name}: {reason:#}"));
                        let shown = if name == path.to_string_lossy() { path } else { Path::new(&name) };
                        if let Err(error) =
                            aside().and_then(|it| keep(changes, version, &it.join(shown), masker))
                        {
                            say(format!("cannot keep {name} either: {error:#}"));
                        }
                    }
                }
            }
        });
        remarks(changes).into_iter().for_each(say);
        if refused > 0 {
            say(format!("what was not copied back is in {}", aside()?.display()));
            bail!("--copy-back refused {}", count(refused, "file"));
        }
        Ok(written)
    }

    fn write(
        &self,
        context: &RunContext,
        changes: &Changes,
        masker: &Masker,
        path: &Path,
        version: &Version,
    ) -> Result<bool> {
        if let Some(link) = path.ancestors().find(|it| changes.after.links.contains_key(*it)) {
            bail!("{} is a link", link.display());
        }
        let name = path.to_string_lossy();
        ensure!(masker.mask_str(&name) == name, "its name holds a secret");
        ensure!(
            !holds_secret(changes.open(version)?, masker)?,
            "it holds a secret, which is masked in the copy"
        );
        let versions = (changes.before.files.get(path), version);
        let keep_old = |old: &mut File| {
            let folder = context.state.folder(&format!("{FOLDER}/{}-replaced", context.live.id))?;
            artifacts::save(old, &folder.join(path), 0o600, &Masker::default())?;
            let folder = folder.display();
            context
                .events
                .notice(format!("the job never saw the host's {name}, so that is kept in {folder}"));
            Ok(())
        };
        self.checkout.write(path, versions, &mut changes.open(version)?, keep_old, &context.live)
    }
}

fn keep(changes: &Changes, version: &Version, target: &Path, masker: &Masker) -> Result<()> {
    let mode = if version.is_executable { 0o755 } else { 0o644 };
    // Masking can give two files one name.
    let mut target = target.as_os_str().to_owned();
    while Path::new(&target).exists() {
        target.push("~");
    }
    artifacts::save(&mut changes.open(version)?, Path::new(&target), mode, masker)?;
    Ok(())
}

/// A mask is shorter than any secret.
fn holds_secret(mut content: impl Read, masker: &Masker) -> io::Result<bool> {
    let (mut masking, mut buffer, mut masked) = (masker.stream(), vec![0; 64 * 1024], Vec::new());
    let (mut read, mut left) = (0, 0);
    while let length @ 1.. = content.read(&mut buffer)? {
        masking.push(&buffer[..length], &mut masked);
        (read, left) = (read + length, left + masked.len());
        masked.clear();
    }
    masking.finish(&mut masked);
    Ok(read != left + masked.len())
}

/// On the changes that are never copied.
fn remarks(changes: &Changes) -> Vec<String> {
    let Changes { before, after, left_out, .. } = changes;
    let is_gone = |path: &&PathBuf| !after.files.contains_key(*path) && !after.links.contains_key(*path);
    let new_links = after.links.iter().filter(|(path, target)| before.links.get(*path) != Some(target));
    let kinds: [(_, Vec<_>); 4] = [
        (
            "never written, as they are in .git",
            changes.files().map(|it| it.0).filter(|it| is_in_git(it)).collect(),
        ),
        ("deleted in the job, and kept on the host", before.files.keys().filter(is_gone).collect()),
        ("left out, as they are links", new_links.map(|it| it.0).collect()),
        ("left out, as they are not regular files", left_out.special_files.iter().collect()),
    ];
    let kinds = kinds.into_iter().filter(|(_, paths)| !paths.is_empty());
    let mut remarks: Vec<_> = kinds.map(|(what, paths)| format!("{what}: {}", some_of(&paths))).collect();
    let unmatched = left_out.unmatched_globs.iter();
    remarks.extend(
        unmatched.map(|glob| format!("nothing matches `{glob}`, which starts at the checkout's root")),
    );
    if remarks.is_empty() && changes.files().next().is_none() {
        remarks.push("no matching file was changed".to_owned());
    }
    remarks.into_iter().map(|remark| format!("--copy-back: {remark}")).collect()
}
