//! Reads the files by which a project says how it is built.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use serde_json::Value;

use crate::error::UsageError;
use crate::stage::Listing;

const LARGEST_MIB: u64 = 8;
const HINT: &str = "correct it and run `ocdock init` again";

pub struct Files<'a>(pub &'a Path);

impl Files<'_> {
    pub fn has(&self, path: &str) -> bool {
        self.0.join(path).is_file()
    }

    pub fn existing(&self, paths: &[&str]) -> Vec<String> {
        paths.iter().filter(|path| self.0.join(path).exists()).map(|path| path.to_string()).collect()
    }

    /// The paths of the files of this name that git does not ignore, in any folder.
    pub fn named(&self, name: &str) -> Result<Vec<String>> {
        let listing = Listing::of_checkout(self.0, &["node_modules".into(), ".venv".into()])?;
        let paths = listing.files.iter().filter_map(|path| str::from_utf8(path).ok());
        let mut paths: Vec<_> = paths.filter(|path| path.rsplit('/').next() == Some(name)).collect();
        paths.sort();
        Ok(paths.into_iter().map(str::to_owned).collect())
    }

    /// Without a BOM or CRLF, and empty if there is no such file.
    pub fn text(&self, path: &str) -> Result<String> {
        let file = self.0.join(path);
        let Some(found) = file.metadata().ok().filter(|it| it.is_file()) else { return Ok(String::new()) };
        if found.len() > LARGEST_MIB << 20 {
            bail!(UsageError::new(format!("{path} is larger than {LARGEST_MIB} MiB")).hint(HINT));
        }
        let bytes = fs::read(&file).with_context(|| format!("cannot read {}", file.display()))?;
        if bytes.contains(&0) {
            bail!(UsageError::new(format!("{path} is not UTF-8")).hint("save it as UTF-8"));
        }
        Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    /// Without comments and blank lines.
    pub fn lines(&self, path: &str) -> Result<Vec<String>> {
        let text = self.text(path)?;
        let lines = text.lines().map(|line| line.split('#').next().unwrap_or_default().trim());
        Ok(lines.filter(|line| !line.is_empty()).map(str::to_owned).collect())
    }

    /// Null for a file that is missing or blank.
    pub fn json(&self, path: &str) -> Result<Value> {
        let text = self.text(path)?;
        if text.trim().is_empty() {
            return Ok(Value::Null);
        }
        let refusal = |error| UsageError::new(format!("{path} is not valid JSON: {error}")).hint(HINT);
        Ok(serde_json::from_str(&text).map_err(refusal)?)
    }

    pub fn toml(&self, path: &str) -> Result<Value> {
        let text = self.text(path)?;
        Ok(toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|byte| *byte == b'\n').count() + 1;
            UsageError::new(format!("{path}:{line} is not valid TOML: {}", error.message())).hint(HINT)
        })?)
    }
}

/// A string, or those of a list.
pub fn strings(value: &Value) -> Vec<String> {
    let items = value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice);
    items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
}
