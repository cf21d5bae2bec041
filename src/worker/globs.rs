//! The globs of `artifacts` and `junit`, which are relative to the working directory.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use globset::{Glob, GlobBuilder, GlobSet};

pub struct Globs {
    texts: Vec<String>,
    /// Two for each text, as a folder's name stands for all that is in it.
    set: GlobSet,
}

impl Globs {
    pub fn new(globs: &[String]) -> Result<Self> {
        let texts: Vec<_> =
            globs.iter().map(|glob| glob.trim_start_matches("./").trim_end_matches('/').to_owned()).collect();
        let mut set = GlobSet::builder();
        for pattern in texts.iter().flat_map(|glob| [glob.clone(), format!("{glob}/**")]) {
            set.add(GlobBuilder::new(&pattern).literal_separator(true).build()?);
        }
        Ok(Self { texts, set: set.build()? })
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
        let is_inside_another =
            |start: &PathBuf| starts.iter().any(|other| other != start && start.starts_with(other));
        starts.iter().filter(|start| !is_inside_another(start)).cloned().collect()
    }

    /// Whether a glob spells `path` out, before any wildcard.
    pub fn names(&self, path: &Path) -> bool {
        self.literal_starts().any(|start| start.starts_with(path))
    }

    /// Whether a match could lie in `folder`. `**` leads into any folder but a linked one.
    pub fn reach(&self, folder: &Path, is_link: bool) -> bool {
        let reaches = |glob: &String| {
            for (part, name) in glob.split('/').zip(folder) {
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

    fn literal_starts(&self) -> impl Iterator<Item = PathBuf> {
        self.texts.iter().map(|glob| glob.split('/').take_while(|part| !part.contains(WILDCARDS)).collect())
    }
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
    }

    #[test]
    fn a_glob_reaches_the_folders_that_it_could_match_in() {
        let reaching = ["target/ci/*.xml", "*/reports/*.xml", "**/junit.xml", "*.xml", "out/*.xml"]
            .map(|glob| globs(&[glob]).reach(Path::new("target"), false));
        assert_eq!(reaching, [true, true, true, false, false]);
        assert!(!globs(&["**/junit.xml"]).reach(Path::new("target"), true));
    }
}
