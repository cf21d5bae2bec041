//! The key of a pass: a hash of each thing that goes into a job. Pure.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::event::without_repeat;
use crate::pack::PackFile;
use crate::plan::Job;

/// All that decides a job's result, but for the artifacts of its needs, which exist only once those have run.
#[derive(Clone, Default)]
pub struct Ingredients {
    pub job: Job,
    /// Each image's id, by its name in the plan.
    pub images: BTreeMap<String, String>,
    /// A digest of each set of the checkout's files that the job or a setup gets.
    pub files: Vec<String>,
    pub history: Option<String>,
    pub pack_files: Vec<PackFile>,
    pub platform: String,
    pub host_ports: Vec<u16>,
    pub allow_privileged: bool,
    pub trust_domain: String,
    pub version: String,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Part {
    Recipe,
    Arguments,
    Image(String),
    Files,
    History,
    PackFiles,
    Platform,
    Flags,
    Trust,
    Version,
}

/// Its parts are hashed apart, so that `plan` can say which one has changed.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Key(Vec<(Part, String)>);

impl Key {
    pub fn of(ingredients: &Ingredients) -> Self {
        let Ingredients { job, images, files, history, pack_files, platform, .. } = ingredients;
        let Ingredients { host_ports, allow_privileged, trust_domain, version, .. } = ingredients;
        // As debug text, so that a new field of a job is in the key unless it is taken out here.
        let id = without_repeat(&job.id).to_owned();
        let recipe = format!("{:?}", Job { id, args: Vec::new(), selected: true, retries: 0, ..job.clone() });
        let mut of_pack = Digest::new("pack files");
        pack_files.iter().for_each(|file| file.add_to(&mut of_pack));
        let flags = format!("{host_ports:?} {}", *allow_privileged && job.docker.is_some());
        let mut parts = vec![
            (Part::Recipe, hash([recipe])),
            (Part::Arguments, hash(&job.args)),
            (Part::Files, hash(files)),
            (Part::History, hash(history)),
            (Part::PackFiles, of_pack.finish()),
            (Part::Platform, hash([platform])),
            (Part::Flags, hash([flags])),
            (Part::Trust, hash([trust_domain])),
            (Part::Version, hash([version])),
        ];
        parts.extend(images.iter().map(|(name, id)| (Part::Image(name.clone()), hash([name, id]))));
        Self(parts)
    }

    /// Fit for a file name.
    pub fn digest(&self) -> String {
        hash(self.0.iter().map(|(_, hash)| hash))
    }

    pub fn changes_since(&self, earlier: &Self) -> Vec<Part> {
        self.0.iter().filter(|part| !earlier.0.contains(part)).map(|(part, _)| part.clone()).collect()
    }
}

fn hash(fields: impl IntoIterator<Item = impl AsRef<[u8]>>) -> String {
    let mut digest = Digest::new("pass 1");
    fields.into_iter().for_each(|field| _ = digest.add(field));
    digest.finish()
}

impl fmt::Display for Part {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Recipe => "the recipe",
            Self::Arguments => "the arguments",
            Self::Image(name) => return write!(f, "the image {name}"),
            Self::Files => "the files",
            Self::History => "the git history",
            Self::PackFiles => "the pack's files",
            Self::Platform => "the platform",
            Self::Flags => "--host-port or --allow-privileged",
            Self::Trust => "the trust domain",
            Self::Version => "ocdock's version",
        })
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::plan::{Action, Container, Docker, Service};

    type Change = fn(&mut Ingredients);

    fn key_after(change: Change) -> Key {
        let mut ingredients = Ingredients {
            images: [("app".to_owned(), "sha256:1".to_owned())].into(),
            files: vec!["files".to_owned()],
            pack_files: vec![PackFile { path: "probe".to_owned(), executable: false, bytes: b"1".to_vec() }],
            ..Default::default()
        };
        ingredients.job.id = "unit".to_owned();
        ingredients.job.args = vec!["a".to_owned(), "bc".to_owned()];
        change(&mut ingredients);
        Key::of(&ingredients)
    }

    #[test]
    fn each_ingredient_changes_the_key_and_is_named() {
        let changes: [(Part, Change); 19] = [
            (Part::Recipe, |it| it.job.main.action = Action::Command(vec!["true".into()])),
            (Part::Recipe, |it| _ = it.job.main.env.insert("A".into(), "1".into())),
            (Part::Recipe, |it| it.job.main.user = Some("app".into())),
            (Part::Recipe, |it| it.job.timeout = Duration::from_secs(1)),
            (Part::Recipe, |it| it.job.output.fail.push(regex::bytes::Regex::new("x").unwrap())),
            (Part::Recipe, |it| {
                let (name, container) = ("db".into(), Container::default());
                it.job.services.push(Service { name, container, needs: vec![], ready: None })
            }),
            (Part::Arguments, |it| it.job.args = vec!["ab".into(), "c".into()]),
            (Part::Image("app".into()), |it| _ = it.images.insert("app".into(), "sha256:2".into())),
            (Part::Image("db".into()), |it| _ = it.images.insert("db".into(), "sha256:1".into())),
            (Part::Files, |it| it.files[0] = "edited".into()),
            (Part::Files, |it| it.files.push("a setup's".into())),
            (Part::History, |it| it.history = Some("tagged".into())),
            (Part::PackFiles, |it| it.pack_files[0].bytes = b"2".to_vec()),
            (Part::PackFiles, |it| it.pack_files[0].executable = true),
            (Part::PackFiles, |it| it.pack_files[0].path = "moved".into()),
            (Part::Platform, |it| it.platform = "linux/arm64".into()),
            (Part::Flags, |it| it.host_ports.push(11434)),
            (Part::Trust, |it| it.trust_domain = "a stranger's".into()),
            (Part::Version, |it| it.version = "2".into()),
        ];
        let before = key_after(|_| ());
        for (part, change) in changes {
            assert_ne!(key_after(change).digest(), before.digest(), "{part}");
            assert_eq!(key_after(change).changes_since(&before), [part]);
        }
    }

    #[test]
    fn consent_counts_only_for_a_job_that_needs_it() {
        assert_eq!(key_after(|it| it.allow_privileged = true), key_after(|_| ()));
        let refused = key_after(|it| it.job.docker = Some(Docker::default()));
        let allowed = key_after(|it| (it.job.docker, it.allow_privileged) = (Some(Docker::default()), true));
        assert_eq!(allowed.changes_since(&refused), [Part::Flags]);
    }

    #[test]
    fn why_and_how_often_a_job_is_run_does_not_count() {
        let changed =
            key_after(|it| (it.job.selected, it.job.retries, it.job.id) = (true, 2, "unit#2".into()));
        assert_eq!(changed, key_after(|_| ()));
    }
}
