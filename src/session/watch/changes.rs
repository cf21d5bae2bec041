//! Hears that something in the checkout or the pack may have changed. Only a scan tells whether it has.

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use ignore::WalkBuilder;
use notify::event::{CreateKind, ModifyKind, RemoveKind};
use notify::{
    Config, ErrorKind, Event, EventKind, EventKindMask, RecommendedWatcher, RecursiveMode, Watcher,
};
use tokio::sync::Notify;
use tokio::time::{Instant, timeout};

use crate::error::Fixable;
use crate::stage::Snapshot;
use crate::subject::git;

/// An editor saves in several steps, and a branch switch writes many files.
const QUIET: Duration = Duration::from_millis(10);
const LONGEST_BURST: Duration = Duration::from_secs(1);
/// There one watch covers a tree. Linux needs one for each folder, and has a limited number.
const WATCHES_TREES: bool = cfg!(target_os = "macos");

pub struct FileEvents {
    watcher: RecommendedWatcher,
    root: PathBuf,
    watched: HashSet<PathBuf>,
    heard: Arc<Notify>,
    /// Set until a burst has ended, as the wait for that can be given up and begun again.
    is_in_burst: bool,
    /// Paths that came or went, and may be folders.
    moved: Arc<Mutex<HashSet<PathBuf>>>,
}

impl FileEvents {
    /// What happens under `results` is ocdock's own doing.
    pub fn watch(root: &Path, pack: Option<&Path>, results: PathBuf) -> Result<Self> {
        let (heard, moved) = (Arc::<Notify>::default(), Arc::<Mutex<HashSet<PathBuf>>>::default());
        let handle = {
            let (heard, moved, root) = (heard.clone(), moved.clone(), root.to_owned());
            move |event: notify::Result<Event>| {
                let mut moved = moved.lock().expect("no holder panics");
                match event {
                    Ok(event) if !event.need_rescan() => {
                        if event.paths.iter().all(|path| path.starts_with(&results)) {
                            return;
                        }
                        if let EventKind::Create(CreateKind::Folder)
                        | EventKind::Remove(RemoveKind::Folder)
                        | EventKind::Modify(ModifyKind::Name(_)) = event.kind
                        {
                            moved.extend(event.paths);
                        }
                    }
                    _ => _ = moved.insert(root.clone()),
                }
                heard.notify_one();
            }
        };
        let config = Config::default().with_event_kinds(EventKindMask::CORE).with_follow_symlinks(false);
        let watcher = RecommendedWatcher::new(handle, config).context("cannot watch for changes")?;
        let mut changes = Self {
            watcher,
            root: root.to_owned(),
            watched: HashSet::new(),
            heard,
            is_in_burst: false,
            moved,
        };
        if WATCHES_TREES {
            changes.add(root, RecursiveMode::Recursive)?;
        } else {
            changes.add_tree(root)?;
        }
        // For a commit, a tag, and a file that is added although it is ignored. Outside git there are none.
        let folders = git::output(git::command(root).args(["rev-parse", "--git-dir", "--git-common-dir"]));
        for folder in folders.unwrap_or_default().lines().map(|folder| root.join(folder)) {
            changes.add(&folder, RecursiveMode::NonRecursive)?;
            changes.add(&folder.join("refs"), RecursiveMode::Recursive)?;
        }
        // Git may ignore it.
        if let Some(pack) = pack.filter(|pack| *pack != root) {
            changes.add(pack, RecursiveMode::Recursive)?;
        }
        Ok(changes)
    }

    /// Waits for a burst of changes, and for its end.
    pub async fn next(&mut self) -> Result<()> {
        if !self.is_in_burst {
            self.heard.notified().await;
            self.is_in_burst = true;
        }
        let started = Instant::now();
        while started.elapsed() < LONGEST_BURST && timeout(QUIET, self.heard.notified()).await.is_ok() {}
        self.is_in_burst = false;
        let moved = std::mem::take(&mut *self.moved.lock().expect("no holder panics"));
        if moved.iter().any(|path| self.watched.contains(path)) {
            self.watched.retain(|folder| !folder.ancestors().any(|above| moved.contains(above)));
        }
        let is_new_folder = |path: &&PathBuf| path.starts_with(&self.root) && path.is_dir() && !WATCHES_TREES;
        let folders: Vec<_> = moved.iter().filter(is_new_folder).collect();
        folders.into_iter().try_for_each(|folder| self.add_tree(folder))
    }

    /// Makes the next wait end at once.
    fn look_again(&self) {
        self.heard.notify_one();
    }

    /// Adds the folders that are staged although an ignore file names them.
    pub fn cover(&mut self, snapshot: &Snapshot) -> Result<()> {
        for folder in snapshot.folders().filter(|_| !WATCHES_TREES) {
            let folder = self.root.join(folder);
            if !self.watched.contains(&folder) {
                self.add(&folder, RecursiveMode::NonRecursive)?;
                // It may have changed between the scan and now.
                self.look_again();
            }
        }
        Ok(())
    }

    /// Empty folders count too, as a file may be saved there later. Ignored ones do not.
    fn add_tree(&mut self, top: &Path) -> Result<()> {
        // A walk takes its first folder whatever the ignore files say, so it starts one above.
        let start = if top == self.root { top } else { top.parent().unwrap_or(top) };
        let top = top.to_owned();
        let mut walk = WalkBuilder::new(start);
        walk.hidden(false).ignore(false).require_git(false).filter_entry(move |entry| {
            entry.file_type().is_some_and(|kind| kind.is_dir())
                && entry.file_name() != ".git"
                && entry.path().starts_with(&top)
        });
        if start.strip_prefix(&self.root).is_ok_and(|path| path.iter().any(|name| name == ".git")) {
            return Ok(());
        }
        walk.build().flatten().try_for_each(|entry| self.add(entry.path(), RecursiveMode::NonRecursive))
    }

    fn add(&mut self, folder: &Path, mode: RecursiveMode) -> Result<()> {
        match self.watcher.watch(folder, mode) {
            Err(error) if matches!(error.kind, ErrorKind::MaxFilesWatch) => bail!(Fixable::new(
                format!("cannot watch {}: the system's limit of watches is reached", folder.display()),
                "raise fs.inotify.max_user_watches, or list large folders in .gitignore"
            )),
            // Another error means that it is gone or cannot be read, and the scan has its say on that.
            _ => self.watched.insert(folder.to_owned()),
        };
        Ok(())
    }
}
