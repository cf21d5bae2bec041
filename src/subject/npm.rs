//! Asking the host's `npm` about releases, so that its registry settings and logins apply.

use std::io::ErrorKind;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use semver::Version;
use serde_json::Value;

use crate::error::UsageError;

/// The version that a tag such as `latest`, or a range, stands for. An exact version needs no npm.
pub fn resolve(package: &str, spec: &str) -> Result<String> {
    if let Ok(version) = Version::parse(spec.strip_prefix('v').unwrap_or(spec)) {
        return Ok(version.to_string());
    }
    view(&format!("{package}@{spec}"), "version")?.pop().ok_or_else(|| {
        let hint = format!("`npm view {package} versions dist-tags` lists the releases");
        UsageError::new(format!("npm knows no release `{spec}` of {package}")).hint(hint).into()
    })
}

/// Every published version, oldest first.
pub fn versions(package: &str) -> Result<Vec<String>> {
    let versions = view(package, "versions")?;
    if versions.is_empty() {
        bail!(
            UsageError::new(format!("npm knows no package {package}")).hint("check `package` in pack.yaml")
        );
    }
    Ok(versions)
}

fn view(spec: &str, field: &str) -> Result<Vec<String>> {
    let mut npm = Command::new("npm");
    // npm's own patience with a registry that does not answer runs to many minutes.
    npm.args(["view", "--json", "--fetch-retries=0", "--fetch-timeout=30000", "--no-update-notifier"]);
    // Away from the checkout, whose .npmrc could send the user's registry token elsewhere.
    npm.args(["--", spec, field]).current_dir("/").stdin(Stdio::null());
    let output = match npm.output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            UsageError::new(format!("cannot look up {spec}: the `npm` program is missing"))
                .hint("install npm, or give --release an exact version such as 1.2.3")
        ),
        output => output.context("cannot run npm")?,
    };
    let answer = serde_json::from_slice(&output.stdout).unwrap_or(Value::Null);
    if !output.status.success() && answer["error"]["code"] != "E404" {
        let stderr = String::from_utf8_lossy(&output.stderr);
        let cause = answer["error"]["summary"].as_str().unwrap_or(stderr.trim());
        bail!(
            UsageError::new(format!("npm cannot look up {spec}: {cause}"))
                .hint("check npm's registry settings, or give --release an exact version such as 1.2.3")
        );
    }
    Ok(sorted_versions(&answer))
}

/// npm answers with a string for one version and a list for several.
fn sorted_versions(answer: &Value) -> Vec<String> {
    let items = answer.as_array().map_or(std::slice::from_ref(answer), Vec::as_slice);
    let mut versions: Vec<_> = items.iter().filter_map(|item| Version::parse(item.as_str()?).ok()).collect();
    versions.sort();
    versions.iter().map(Version::to_string).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_exact_version_is_not_looked_up() {
        assert_eq!(resolve("no such package", "2026.4.8").unwrap(), "2026.4.8");
        assert_eq!(resolve("no such package", "v1.0.0-beta.2").unwrap(), "1.0.0-beta.2");
    }

    #[test]
    fn versions_are_ordered_by_number() {
        let answer = json!(["1.10.0", "1.9.0", "1.10.0-beta.1"]);
        assert_eq!(sorted_versions(&answer), ["1.9.0", "1.10.0-beta.1", "1.10.0"]);
        assert_eq!(sorted_versions(&json!("1.0.0")), ["1.0.0"]);
        assert!(sorted_versions(&json!({ "error": { "code": "E404" } })).is_empty());
    }
}
