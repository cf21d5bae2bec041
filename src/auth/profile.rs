//! The variables that a shell profile sets.

use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result, ensure};

use super::program;

const LIMIT: Duration = Duration::from_secs(30);
/// The trap also covers a profile that calls `exit`.
const SCRIPT: &str = r#"exec 9>&1 >/dev/null; trap '/usr/bin/env -0 >&9' EXIT; set -a; . "$0""#;

/// `env`, and whatever else the profile sets. A profile that does not exist sets nothing.
pub fn source_profile(path: &Path, env: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let path = std::path::absolute(path)?;
    let mut merged =
        variables(&path, env).with_context(|| format!("cannot source the profile {}", path.display()))?;
    for (name, value) in env {
        if !value.is_empty() || !merged.contains_key(name) {
            merged.insert(name.clone(), value.clone());
        }
    }
    Ok(merged)
}

fn variables(path: &Path, env: &BTreeMap<String, String>) -> Result<BTreeMap<String, String>> {
    let text = match std::fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(BTreeMap::new()),
        read => String::from_utf8_lossy(&read?).into_owned(),
    };
    // Shells take a BOM or a carriage return for part of a word.
    let clean = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let mut copy = (clean != text).then(tempfile::NamedTempFile::new).transpose()?;
    if let Some(copy) = &mut copy {
        copy.write_all(clean.as_bytes())?;
    }
    let path = copy.as_ref().map_or(path, |copy| copy.path());

    // Many profiles are written for bash, whatever their name.
    let shell = if Path::new("/bin/bash").exists() { "/bin/bash" } else { "/bin/sh" };
    let (_, output) =
        program::output(Command::new(shell).args(["-c", SCRIPT]).arg(path).env_clear().envs(env), LIMIT)?;
    ensure!(
        !output.is_empty(),
        "it replaces the shell or its exit trap: move the keys to a file of their own"
    );
    let output = String::from_utf8_lossy(&output);
    let pairs = output.split('\0').filter_map(|entry| entry.split_once('='));
    Ok(pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sourced(profile: &str) -> Result<BTreeMap<String, String>> {
        let home = tempfile::tempdir()?;
        std::fs::write(home.path().join(".profile"), profile)?;
        let env = [("HOME", home.path().to_str().unwrap()), ("REAL", "real"), ("BLANK", "")];
        source_profile(
            &home.path().join(".profile"),
            &env.map(|(name, value)| (name.into(), value.into())).into(),
        )
    }

    #[test]
    fn the_real_environment_wins() {
        let env =
            sourced("echo NOISE=1; export REAL=no BLANK=filled\nNEW=\"$HOME\n2\"; PATH=; exit 3").unwrap();
        assert_eq!((&*env["REAL"], &*env["BLANK"]), ("real", "filled"));
        assert_eq!(env["NEW"], format!("{}\n2", env["HOME"]));
        assert!(!env.contains_key("NOISE"));
    }

    #[test]
    fn a_file_from_windows_works() {
        assert_eq!(sourced("\u{feff}if true; then\r\n\r\nexport A=1\r\nfi\r\n").unwrap()["A"], "1");
    }

    #[test]
    fn a_profile_that_replaces_the_shell_is_named() {
        assert!(format!("{:#}", sourced("exec /bin/sh").unwrap_err()).contains(".profile: it replaces"));
    }
}
