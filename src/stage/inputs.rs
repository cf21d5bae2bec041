//! The `inputs` of an image, a job or a setup.

use anyhow::Result;
use globset::{GlobBuilder, GlobSet};

use super::dockerignore::clean;
use super::entry::as_path;
use crate::error::UsageError;

/// The last glob that matches a file, or a folder above it, decides. Without globs, no file is an input.
pub struct Inputs {
    globs: GlobSet,
    includes: Vec<bool>,
}

impl Inputs {
    pub fn new(patterns: &[String]) -> Result<Self> {
        let (mut globs, mut includes) = (GlobSet::builder(), Vec::new());
        for pattern in patterns {
            let negated = pattern.strip_prefix('!');
            let glob = clean(negated.unwrap_or(pattern));
            for glob in [clean(&format!("{glob}/**")), glob] {
                globs.add(GlobBuilder::new(&glob).literal_separator(true).build().map_err(|error| {
                    UsageError::new(format!("bad glob `{pattern}` in `inputs`: {}", error.kind()))
                        .hint("write it like `src/**` or `!**/*.md`")
                })?);
                includes.push(negated.is_none());
            }
        }
        Ok(Self { globs: globs.build()?, includes })
    }

    pub fn cover(&self, path: &[u8]) -> bool {
        match self.globs.matches(as_path(path)).last() {
            Some(index) => self.includes[*index],
            // A list that starts by leaving something out starts from everything.
            None => self.includes.first() == Some(&false),
        }
    }
}
