//! What has changed between two snapshots of one checkout.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;

use super::entry::{self, as_path};
use super::manifest::Manifest;
use super::snapshot::Snapshot;

impl Snapshot {
    pub fn save_list(&self, path: &Path) -> Result<()> {
        Ok(Manifest::write(path, &self.entries)?)
    }

    /// This checkout as it was when [`Self::save_list`] wrote `path`. It is only good for comparing.
    pub fn earlier(&self, path: &Path) -> Option<Self> {
        Self::of_manifest(&self.disk.locate(b""), &Manifest::read(path)?).ok()
    }

    /// The files that were added, edited or removed since `earlier`.
    pub fn changes_since(&self, earlier: &Self) -> BTreeSet<PathBuf> {
        let mut changes = BTreeSet::new();
        for (these, others) in [(&self.entries, &earlier.entries), (&earlier.entries, &self.entries)] {
            let differs = |it: &&entry::Entry| {
                entry::find(others, &it.path).is_none_or(|at| others[at].content != it.content)
            };
            let files = these.iter().filter(|it| !it.is_folder()).filter(differs);
            changes.extend(files.map(|it| as_path(&it.path).to_owned()));
        }
        changes
    }

    /// Relative to the checkout.
    pub fn folders(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter(|it| it.is_folder()).map(|it| as_path(&it.path))
    }
}
