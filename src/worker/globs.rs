//! The globs of `artifacts` and `junit`. A relative one starts at the working directory.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf};

use anyhow::Result;
use globset::{Glob, GlobBuilder, GlobSet};

pub struct Globs {
    texts: Vec<String>,
    /// Two for each text, as a folder's name stands for all that is in it.
    set: GlobSet,
}

impl Globs {
    /// They have no `.`, `..` or empty step, as the pack's forms see to that.
    pub fn new(globs: &[String]) -> Result<Self> {
        let mut set = GlobSet::builder();
        for pattern in globs.iter().flat_map(|glob| [glob.clone(), format!("{glob}/**")]) {
            set.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
        }
        Ok(Self { texts: globs.to_vec(), set: set.build()? })
    }

    pub fn texts(&self) -> &[String] {
        &self.texts
    }

    /// The positions of the globs that match.
    pub fn matching(&self, path: &Path) -> Vec<usize> {
        self.set.matches(path).into_iter().map(|position| position / 2).collect()
    }

    /// The fewest paths that hold every match.
    pub fn roots(&self) -> Vec<PathBuf> {
        let starts: BTreeSet<_> = self.literal_starts().collect();
        let is_inside_another = |start: &PathBuf| {
            starts.iter().any(|other| other != start && start.strip_prefix(other).is_ok_and(stays_inside))
        };
        starts.iter().filter(|start| !is_inside_another(start)).cloned().collect()
    }

    /// Whether a glob spells `path` out, before any wildcard.
    pub fn names(&self, path: &Path) -> bool {
        self.literal_starts().any(|start| start.starts_with(path))
    }

    /// Whether a match could lie in `folder`. `**` leads into any folder but a linked one.
    pub fn reach(&self, folder: &Path, is_link: bool) -> bool {
        let reaches = |glob: &String| {
            if glob.starts_with('/') != folder.is_absolute() {
                return false;
            }
            for (part, name) in Path::new(glob).iter().map(|part| part.to_string_lossy()).zip(folder) {
                let part = &*part;
                if part == "**" {
                    return !is_link;
                }
                let is_literal = !part.contains(WILDCARDS);
                // A part does not parse if it is half of `{a/b,c}`, which may well match.
                if is_literal && name != part
                    || !is_literal && Glob::new(part).is_ok_and(|part| !part.compile_matcher().is_match(name))
                {
                    return false;
                }
            }
            true
        };
        self.texts.iter().any(reaches)
    }

    /// The same for a folder's full path, with the globs seen from `workdir`.
    pub fn reach_from(&self, workdir: &Path, folder: &Path) -> bool {
        let workdir = PathBuf::from(globset::escape(&workdir.to_string_lossy()));
        let in_full = |glob: &String| joined(&workdir, Path::new(glob)).to_string_lossy().into_owned();
        Self { texts: self.texts.iter().map(in_full).collect(), set: GlobSet::empty() }.reach(folder, false)
    }

    fn literal_starts(&self) -> impl Iterator<Item = PathBuf> {
        let is_literal = |part: &Component| !part.as_os_str().to_string_lossy().contains(WILDCARDS);
        self.texts.iter().map(move |glob| Path::new(glob).components().take_while(is_literal).collect())
    }
}

pub fn stays_inside(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::Normal(_)))
}

/// `path` as seen from `folder`, with no `..` and no slash at its end.
pub fn joined(folder: &Path, path: &Path) -> PathBuf {
    let mut joined = folder.to_owned();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = joined.pop(),
            Component::CurDir => {}
            _ => joined.push(part),
        }
    }
    joined
}

const WILDCARDS: [char; 5] = ['*', '?', '[', '{', '\\'];

#[cfg(test)]
mod tests {
    use super::*;

    fn globs(texts: &[&str]) -> Globs {
        Globs::new(&texts.iter().map(|text| text.to_string()).collect::<Vec<_>>()).unwrap()
    }

    #[test]
    fn no_folder_is_downloaded_twice() {
        assert_eq!(
            globs(&["out/*", "out/deep/a.txt", "cov/**/x"]).roots(),
            [Path::new("cov"), Path::new("out")]
        );
        assert_eq!(globs(&["out/a", "*.xml"]).roots(), [Path::new("")]);
        assert_eq!(globs(&["*.xml", "/tmp/*.xml"]).roots(), ["", "/tmp"].map(Path::new));
    }

    #[test]
    fn a_glob_reaches_the_folders_that_it_could_match_in() {
        let reaching = ["target/ci/*.xml", "*/reports/*.xml", "**/junit.xml", "*.xml", "out/*.xml"]
            .map(|glob| globs(&[glob]).reach(Path::new("target"), false));
        assert_eq!(reaching, [true, true, true, false, false]);
        assert!(!globs(&["**/junit.xml"]).reach(Path::new("target"), true));

        let reaching = ["**/a.xml", "/checkout/out/a.xml", "/*/out/a.xml", "*.xml", "/tmp/a.xml"]
            .map(|glob| globs(&[glob]).reach_from(Path::new("/checkout"), Path::new("/checkout/out")));
        assert_eq!(reaching, [true, true, true, false, false]);
    }
}
