//! Decides which of the host's credentials a container gets, and in what form.

mod credential;
mod expiry;
mod finding;
mod grant;
mod host_files;
mod index;
mod known_secrets;
mod left_out;
mod pointer;
mod profile;
mod program;
mod rotation;
mod secrets;
mod sqlite;
#[cfg(test)]
mod tests;
pub mod trust;
mod vault;

use std::collections::BTreeMap;
use std::path::PathBuf;

pub use self::grant::{Grant, GrantedFile};
pub use self::index::LoginIndex;
pub use self::profile::source_profile;
pub use self::rotation::{Returned, WriteBack};
pub use self::vault::{LoginStatus, Vault};

/// What becomes of refresh tokens.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, clap::ValueEnum, serde::Serialize, serde::Deserialize,
)]
#[serde(rename_all = "kebab-case")]
pub enum Refresh {
    /// Put a dummy in their place
    #[default]
    Withhold,
    /// Hand them over; a job that refreshes may log the host out
    Copy,
    /// Hand them to one job at a time, and save a rotated token to the host
    WriteBack,
}

/// Where logins are looked for, and on what terms.
#[derive(Clone, Default)]
pub struct Access {
    pub home: PathBuf,
    pub env: BTreeMap<String, String>,
    pub mock: bool,
    pub trusted: bool,
    pub refresh: Refresh,
    /// `--logins`: whose files may be read.
    pub only: Option<String>,
}

/// Why a container does not get what it asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Denial {
    /// The login is not there.
    Skip(String),
    /// The request or the login is broken.
    Error(String),
}

impl Denial {
    pub fn reason(&self) -> &str {
        let (Self::Skip(reason) | Self::Error(reason)) = self;
        reason
    }
}
