//! An image's tag: a hash of all that goes into it.

use crate::digest::Digest;
use crate::plan::Build;

/// `context` is a digest of the input files, and `parent` the parent's id. Each `owner` has tags of their own,
/// since no lock can keep one user's eviction from another's run; the builder's cache shares the layers.
pub fn tag(name: &str, build: &Build, context: &str, parent: &str, platform: &str, owner: &str) -> String {
    let mut digest = Digest::new("image 1");
    digest.add(context).add(parent).add(platform).add(owner).add(&build.dockerfile);
    digest.add(build.target.as_deref().unwrap_or_default());
    for (name, value) in &build.args {
        digest.add(name).add(value);
    }
    let words: Vec<_> =
        name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
    format!(
        "{}:{}",
        [super::REPOSITORY].into_iter().chain(words).collect::<Vec<_>>().join("-"),
        digest.finish()
    )
    .to_ascii_lowercase()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::plan::BuildSource;

    #[test]
    fn every_input_changes_the_tag() {
        let base = Build {
            context: BuildSource::Pack("images/app".into()),
            dockerfile: "Dockerfile".into(),
            dockerfile_folder: None,
            target: None,
            args: [("A".into(), "bc".into())].into(),
            parent: None,
            inputs: vec![],
        };
        let of = |build: Build| tag("app", &build, "files", "parent", "linux/amd64", "me");
        let mut tags = vec![
            of(base.clone()),
            of(Build { dockerfile: "Other".into(), ..base.clone() }),
            of(Build { target: Some("build".into()), ..base.clone() }),
            of(Build { args: [("Ab".into(), "c".into())].into(), ..base.clone() }),
            tag("app", &base, "edited", "parent", "linux/amd64", "me"),
            tag("app", &base, "files", "rebuilt", "linux/amd64", "me"),
            tag("app", &base, "files", "parent", "linux/arm64", "me"),
            tag("app", &base, "files", "parent", "linux/amd64", "you"),
        ];
        assert_eq!(tags[0], of(base.clone()));
        assert!(tag("My_App", &base, "", "", "", "").starts_with("ocdock/image-my-app:"));
        tags.sort();
        tags.dedup();
        assert_eq!(tags.len(), 8);
    }
}
