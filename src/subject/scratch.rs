//! Temporary folders and repositories for unit tests.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::git;

pub struct Scratch {
    root: PathBuf,
    _folder: tempfile::TempDir,
}

impl Scratch {
    pub fn folder() -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { root: folder.path().canonicalize().unwrap(), _folder: folder }
    }

    pub fn repository() -> Self {
        let scratch = Self::folder();
        scratch.git(&["init", "--initial-branch=main", "--template="]);
        scratch
    }

    pub fn path(&self) -> &Path {
        &self.root
    }

    pub fn join(&self, path: impl AsRef<Path>) -> PathBuf {
        self.root.join(path)
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.join(path)).unwrap()
    }

    pub fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> &Self {
        fs::write(self.with_parents(path), content).unwrap();
        self
    }

    pub fn link(&self, path: &str, target: impl AsRef<Path>) -> &Self {
        symlink(target, self.with_parents(path)).unwrap();
        self
    }

    pub fn chmod(&self, path: &str, mode: u32) -> &Self {
        fs::set_permissions(self.join(path), Permissions::from_mode(mode)).unwrap();
        self
    }

    pub fn remove(&self, path: &str) -> &Self {
        fs::remove_file(self.join(path)).or_else(|_| fs::remove_dir_all(self.join(path))).unwrap();
        self
    }

    pub fn git(&self, args: &[&str]) -> String {
        let mut command = git::command(&self.root);
        command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
        command.args(["-c", "user.name=test", "-c", "user.email=test@localhost"]);
        git::output(command.args(["-c", "protocol.file.allow=always"]).args(args)).unwrap()
    }

    pub fn add_submodule(&self, path: &str, source: &Self) -> &Self {
        self.git(&["submodule", "add", source.root.to_str().unwrap(), path]);
        self
    }

    /// Commits all that is not ignored, and gives the commit's id.
    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message=commit"]);
        self.git(&["rev-parse", "HEAD"])
    }

    fn with_parents(&self, path: impl AsRef<Path>) -> PathBuf {
        let path = self.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }
}
