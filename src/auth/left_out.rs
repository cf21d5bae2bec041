//! What a login's paths name but a job does not get, and the notes that say so.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use super::host_files::{Home, HostFile};

/// A note names no more paths than this, and counts the rest.
const MOST_NAMED: usize = 5;

pub struct LeftOut {
    on_host: PathBuf,
    why: Why,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Why {
    BrokenLink,
    Link,
    LinkToCredentials,
    Name,
    Packages,
    Special,
}

impl LeftOut {
    pub fn new(on_host: &Path, why: Why) -> Self {
        Self { on_host: on_host.to_owned(), why }
    }
}

impl Why {
    fn text(self) -> &'static str {
        match self {
            Self::BrokenLink => "a broken link",
            Self::Link => {
                "a link to a folder or out of its own folder; to follow it, add its path to the login"
            }
            Self::LinkToCredentials => "a link to a credentials file",
            Self::Name => "a name that is not UTF-8",
            Self::Packages => "installed packages; to bring them, add their path to the login",
            Self::Special => "not a regular file",
        }
    }
}

/// One line for each reason. What another of the login's paths brought is not missing.
pub fn describe(home: &Home<'_>, left_out: &[LeftOut], brought: &[HostFile]) -> Vec<String> {
    let mut by_reason: BTreeMap<Why, BTreeSet<String>> = BTreeMap::new();
    for LeftOut { on_host, why } in left_out {
        if !brought.iter().any(|file| file.on_host.starts_with(on_host)) {
            by_reason.entry(*why).or_default().insert(home.show(on_host));
        }
    }
    let line = |(why, paths): (Why, BTreeSet<String>)| {
        let rest = paths.len().saturating_sub(MOST_NAMED);
        let named: Vec<_> = paths.into_iter().take(MOST_NAMED).collect();
        let more = if rest > 0 { format!(" and {rest} more") } else { String::new() };
        format!("{}{more} ({})", named.join(", "), why.text())
    };
    by_reason.into_iter().map(line).collect()
}
