//! Finds the files that match globs in a container, and keeps account of whatever does not arrive.

use std::collections::{BTreeSet, HashSet, VecDeque};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use anyhow::Result;
use tar::{Entry, EntryType};

use super::container::Container;
use super::globs::{Globs, joined, stays_inside};
use crate::report::text::some_of;

/// How many links are worth a download of their own. This also ends a loop of links.
const MOST_FOLLOWED: usize = 200;

/// Where the files go. Their paths start as their globs do.
pub trait FileSink: Send + 'static {
    fn file(&mut self, path: &Path, entry: &mut Entry<&mut dyn Read>) -> Result<()>;

    /// `path` is a link to `original`, which has arrived.
    fn link(&mut self, _path: &Path, _original: &Path) -> Result<()> {
        Ok(())
    }

    /// `path` is a symbolic link that matches, or that a glob spells out.
    fn symbolic_link(&mut self, _path: &Path, _target: &Path) {}

    /// Whether to stop.
    fn is_full(&self) -> bool {
        false
    }
}

/// What a user might have expected among the files.
#[derive(Debug, Default)]
pub struct NotDownloaded {
    pub links: Vec<PathBuf>,
    pub special_files: Vec<PathBuf>,
    pub empty_folders: BTreeSet<PathBuf>,
    pub unmatched_globs: Vec<String>,
}

/// A link is followed if a glob spells its name out, or if it leads to another of the files.
pub async fn download<S: FileSink>(
    container: &impl Container,
    workdir: &str,
    globs: &[String],
    sink: S,
) -> Result<(S, NotDownloaded)> {
    let search = Arc::new(Mutex::new(Search::new(workdir, Globs::new(globs)?, sink)));
    loop {
        let Some(request) = search.lock().expect("no holder panics").next_request() else { break };
        let (source, search) = (request.source.to_string_lossy().into_owned(), search.clone());
        let read =
            move |archive: &mut dyn Read| search.lock().expect("no holder panics").read(&request, archive);
        container.download(&source, read).await?;
    }
    let search = Arc::into_inner(search).expect("every download has ended");
    let search = search.into_inner().expect("no holder panics");
    tokio::task::spawn_blocking(|| search.finish()).await?
}

/// Something to download, and the path that it goes by.
struct Request {
    source: PathBuf,
    path: PathBuf,
}

struct Search<S> {
    workdir: PathBuf,
    globs: Globs,
    sink: S,
    requests: VecDeque<Request>,
    followed: usize,
    arrived: HashSet<PathBuf>,
    matched_globs: HashSet<usize>,
    /// Each symbolic link that matches, with its target.
    links: Vec<(PathBuf, PathBuf)>,
    left_out: NotDownloaded,
}

impl<S: FileSink> Search<S> {
    fn new(workdir: &str, globs: Globs, sink: S) -> Self {
        let workdir = PathBuf::from(workdir);
        let roots = globs.roots().into_iter();
        let requests = roots.map(|path| Request { source: joined(&workdir, &path), path }).collect();
        let (followed, arrived, matched_globs, links, left_out) = Default::default();
        Self { workdir, globs, sink, requests, followed, arrived, matched_globs, links, left_out }
    }

    fn next_request(&mut self) -> Option<Request> {
        self.requests.pop_front().filter(|_| !self.sink.is_full())
    }

    fn read(&mut self, request: &Request, archive: &mut dyn Read) -> Result<()> {
        // The archive's top entry bears the name of what was asked for.
        let below_top = |name: &Path| name.components().skip(1).collect::<PathBuf>();
        for entry in tar::Archive::new(archive).entries()? {
            let mut entry = entry?;
            let rest = below_top(&entry.path()?);
            if !stays_inside(&rest) {
                continue;
            }
            let (path, source) = (joined(&request.path, &rest), joined(&request.source, &rest));
            let target = entry.link_name()?.unwrap_or_default().into_owned();
            let matching = self.globs.matching(&path);
            path.parent().map(|parent| self.left_out.empty_folders.remove(parent));
            if entry.header().entry_type().is_symlink() && (!matching.is_empty() || self.globs.names(&path)) {
                self.sink.symbolic_link(&path, &target);
            }
            match entry.header().entry_type() {
                _ if self.arrived.contains(&path) => {}
                EntryType::Symlink if self.globs.names(&path) => {
                    self.follow(joined(source.parent().unwrap_or(&source), &target), path);
                    continue;
                }
                EntryType::Symlink if matching.is_empty() && self.globs.reach(&path, true) => {
                    self.left_out.links.push(path);
                }
                _ if matching.is_empty() => {}
                EntryType::Symlink => {
                    let target = joined(&joined(&self.workdir, path.parent().unwrap_or(&path)), &target);
                    self.links.push((path, target));
                }
                EntryType::Directory => _ = self.left_out.empty_folders.insert(path),
                EntryType::Regular | EntryType::GNUSparse => {
                    self.sink.file(&path, &mut entry)?;
                    self.arrived.insert(path);
                }
                // An archive holds a file's content only under the first of its names.
                EntryType::Link => match self.arrived.get(&joined(&request.path, &below_top(&target))) {
                    Some(original) => {
                        self.sink.link(&path, original)?;
                        self.arrived.insert(path);
                    }
                    None => self.follow(source, path),
                },
                _ => self.left_out.special_files.push(path),
            }
            self.matched_globs.extend(matching);
            // Before the next entry is asked for, which would read all of this one.
            if self.sink.is_full() {
                break;
            }
        }
        Ok(())
    }

    fn follow(&mut self, source: PathBuf, path: PathBuf) {
        self.followed += 1;
        if self.followed <= MOST_FOLLOWED {
            self.requests.push_back(Request { source, path });
        } else {
            self.left_out.links.push(path);
        }
    }

    fn finish(mut self) -> Result<(S, NotDownloaded)> {
        // Round after round, as a link may lead to another.
        let mut waiting = usize::MAX;
        while self.links.len() < std::mem::replace(&mut waiting, self.links.len()) {
            for (path, target) in std::mem::take(&mut self.links) {
                let relative = target.strip_prefix(&self.workdir).unwrap_or(&target);
                match self.arrived.get(relative).or_else(|| self.arrived.get(&target)) {
                    Some(original) => {
                        self.sink.link(&path, original)?;
                        self.arrived.insert(path);
                    }
                    None => self.links.push((path, target)),
                }
            }
        }
        self.left_out.links.extend(self.links.into_iter().map(|(path, _)| path));
        let unmatched = (self.globs.texts().iter().enumerate())
            .filter(|(position, _)| !self.matched_globs.contains(position) && !self.sink.is_full());
        self.left_out.unmatched_globs = unmatched.map(|(_, glob)| glob.clone()).collect();
        Ok((self.sink, self.left_out))
    }
}

impl NotDownloaded {
    /// A note for each kind. `key` is the recipe's.
    pub fn notes(&self, key: &str) -> Vec<String> {
        let empty_folders: Vec<_> = self.empty_folders.iter().cloned().collect();
        let kinds = [
            ("links that were not followed", &self.links),
            ("left out, as they are not regular files", &self.special_files),
            ("left out, as they are empty folders", &empty_folders),
        ];
        let kinds = kinds.into_iter().filter(|(_, paths)| !paths.is_empty());
        let kinds = kinds.map(|(what, paths)| format!("{key}: {what}: {}", some_of(paths)));
        let unmatched = self.unmatched_globs.iter().map(|glob| format!("{key}: nothing matches `{glob}`"));
        kinds.chain(unmatched).collect()
    }
}
