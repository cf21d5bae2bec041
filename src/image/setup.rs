//! Finds or makes the image that a `setup` leaves, with one process at it at a time.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Instant;

use anyhow::{Context, Result, bail};
use futures::FutureExt;
use futures::future::BoxFuture;
use serde_json::json;

use super::setup_store::{self, DEFINITION_LABEL, FAMILY_LABEL, KIND};
use super::trust::TrustDomain;
use super::{Images, ORIGIN_LABEL, Policy, REVISION_LABEL, ReadyImage};
use crate::digest::Digest;
use crate::engine::{Container, Labels, Owner};
use crate::event::{Event, ImageAction};
use crate::log::Log;
use crate::plan::{self, Setup};
use crate::stage::{SetupInputs, Snapshot};

/// One container's setup.
pub struct SetupSpec<'a> {
    /// For people, such as `setup:unit:24`.
    pub name: String,
    /// The recipe, and the service if it is one's.
    pub place: (&'a str, &'a str),
    pub container: &'a plan::Container,
    pub setup: &'a Setup,
    pub base: &'a ReadyImage,
    /// Its inputs. `None` for a container without the checkout.
    pub files: Option<Arc<Snapshot>>,
}

/// Runs the script in the image of that id, and gives the stopped container if it passed.
pub type RunScript<'a> = Box<dyn FnOnce(String, Log) -> BoxFuture<'a, Result<Arc<Container>>> + Send + 'a>;

impl SetupSpec<'_> {
    /// A hash of all that goes into it.
    pub fn key(&self) -> String {
        self.key_with(self.files.as_ref().map_or("", |files| files.digest()))
    }

    fn key_with(&self, files_digest: &str) -> String {
        Digest::new("setup 1").add(self.definition()).add(files_digest).finish()
    }

    /// All but the content of its inputs.
    fn definition(&self) -> String {
        let (Self { container, setup, .. }, base) = (self, &self.base.details);
        let place = (&container.user, container.env.get("HOME"), &container.workdir, container.checkout);
        let mut digest = Digest::new("setup definition 1");
        digest.add(&base.variant_id).add(base.config.diff_ids.concat());
        digest.add(json!([setup.script.command(), setup.env, setup.inputs, place]).to_string()).finish()
    }
}

impl Images {
    /// The image that [`Self::setup`] would take. `None` if it would run the script, or refuse to.
    pub async fn existing_setup(&self, spec: &SetupSpec<'_>) -> Result<Option<ReadyImage>> {
        let domains = self.setup_domains(spec);
        for domain in &domains {
            if let Some(found) = self.find_setup(&self.setup_tag(&spec.key(), domain), domain).await? {
                return Ok(Some(found));
            }
        }
        if self.sources.policy != Policy::NeverBuild {
            return Ok(None);
        }
        let earlier = self.setups_with(&format!("{DEFINITION_LABEL}={}", spec.definition())).await?;
        for setup in earlier {
            if let Some(domain) = domains.iter().find(|domain| domain.made(&setup.labels))
                && let Some(found) = self.find_setup(&setup.tag, domain).await?
            {
                return Ok(Some(ReadyImage { stale: true, ..found }));
            }
        }
        Ok(None)
    }

    /// `owner` is who the script runs as.
    pub async fn setup(
        &self,
        spec: &SetupSpec<'_>,
        owner: Owner,
        run: RunScript<'_>,
    ) -> Result<Arc<ReadyImage>> {
        let domain = self.setup_domains(spec).pop().context("no trust domain")?;
        let tag = self.setup_tag(&spec.key(), &domain);
        let find_or_make = async {
            if let Some(found) = self.existing_setup(spec).await? {
                return Ok(found);
            }
            if self.sources.policy == Policy::NeverBuild {
                bail!(
                    "it has never run with this image and script, and --no-build is on; run `ocdock build` once"
                );
            }
            let _turn = self.take_turn(&spec.name, &tag).await?;
            match self.find_setup(&tag, &domain).await? {
                Some(found) => Ok(found),
                None => self.make_setup(spec, &tag, &domain, owner, run).boxed().await,
            }
        };
        let announced = async {
            let started = Instant::now();
            let image = self.announce(&spec.name, "setup", started, find_or_make.await)?;
            self.mark_setup_used(&image.reference)?;
            anyhow::Ok(image)
        };
        self.setups.get(tag.clone(), announced.boxed()).await
    }

    async fn find_setup(&self, tag: &str, domain: &TrustDomain) -> Result<Option<ReadyImage>> {
        self.keep_from_eviction(tag).await?;
        Ok(self.find(tag, domain).await?.map(|details| ReadyImage {
            reference: tag.to_owned(),
            details,
            built: false,
            pulled: false,
            stale: false,
            is_trusted: domain.is_trusted,
        }))
    }

    async fn make_setup(
        &self,
        spec: &SetupSpec<'_>,
        tag: &str,
        domain: &TrustDomain,
        owner: Owner,
        run: RunScript<'_>,
    ) -> Result<ReadyImage> {
        let _slot = self.slots.acquire().await?;
        self.events.send(Event::ImageStarted { name: spec.name.clone(), action: ImageAction::Build });
        let inputs = SetupInputs { base: &spec.base.details, files: spec.files.clone(), owner };
        let (name, labels) = (self.begin_setup(tag)?, self.engine.cache_labels(KIND));
        let (start, drifted) = inputs.load(&self.engine, &self.state, &name, labels).await?;
        // The tag comes from the bytes that were read, not from those that were scanned.
        let tag = match drifted {
            Some(digest) => {
                self.setup_has_drifted.store(true, Ordering::Relaxed);
                let note = "an input changed after the run began, and is taken as it is now";
                self.events.notice(format!("{}: {note}", spec.name));
                self.setup_tag(&spec.key_with(&digest), domain)
            }
            None => tag.to_owned(),
        };
        self.keep_from_eviction(&tag).await?;
        let container = run(start.id, self.open_log(&spec.name)?).await?;
        container.commit(&tag, &spec.base.details, self.setup_labels(spec, domain)).await?;
        let details = self.engine.image(&tag).await?.context("the engine lost the setup that it saved")?;
        let is_trusted = domain.is_trusted;
        Ok(ReadyImage { reference: tag, details, built: true, pulled: false, stale: false, is_trusted })
    }

    fn setup_domains(&self, spec: &SetupSpec) -> Vec<TrustDomain> {
        self.trust_domains(!spec.setup.inputs.is_empty(), Some(spec.base))
    }

    fn setup_tag(&self, key: &str, domain: &TrustDomain) -> String {
        let mut digest = Digest::new("setup tag 1");
        digest.add(key).add(self.owner()).add(domain.namespace().unwrap_or_default());
        format!("{}:{}", setup_store::REPOSITORY, digest.finish())
    }

    fn setup_labels(&self, spec: &SetupSpec, domain: &TrustDomain) -> Labels {
        let mut family = Digest::new("setup family 1");
        family.add(&self.sources.trust.checkout_domain).add(spec.place.0).add(spec.place.1);
        let mut labels = self.engine.cache_labels(KIND);
        labels.extend(domain.labels());
        labels.insert(DEFINITION_LABEL.to_owned(), spec.definition());
        labels.insert(FAMILY_LABEL.to_owned(), family.add(&spec.container.image).finish());
        // What its base was built from says nothing about it.
        labels.extend([ORIGIN_LABEL, REVISION_LABEL].map(|name| (name.to_owned(), String::new())));
        labels
    }
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;
    use crate::engine::ImageDetails;

    fn key(variant_id: &str, files: &str, change: fn(&mut plan::Container, &mut Setup)) -> String {
        let mut container = plan::Container::default();
        let mut setup = Setup { script: "make".into(), inputs: Vec::new(), env: Default::default() };
        change(&mut container, &mut setup);
        let base = &ReadyImage {
            reference: String::new(),
            details: ImageDetails { variant_id: variant_id.to_owned(), ..Default::default() },
            built: false,
            pulled: false,
            stale: false,
            is_trusted: true,
        };
        let (container, setup) = (&container, &setup);
        SetupSpec { name: String::new(), place: ("", ""), container, setup, base, files: None }
            .key_with(files)
    }

    #[test]
    fn all_that_a_setup_sees_changes_its_key_and_nothing_else_does() {
        let with = |change| key("image", "files", change);
        let keys = [
            with(|_, _| {}),
            key("other", "files", |_, _| {}),
            key("image", "edited", |_, _| {}),
            with(|_, setup| setup.script = "make all".into()),
            with(|_, setup| setup.script = plan::Script::new("make", crate::pack::Shell::Bash)),
            with(|_, setup| _ = setup.env.insert("A".into(), "1".into())),
            with(|_, setup| setup.inputs.push("lock".into())),
            with(|container, _| container.user = Some("app".into())),
            with(|container, _| container.workdir = Some("web".into())),
            with(|container, _| container.checkout = true),
            with(|container, _| _ = container.env.insert("HOME".into(), "/srv".into())),
        ];
        assert_eq!(keys.iter().collect::<HashSet<_>>().len(), keys.len());
        assert_eq!(with(|container, _| _ = container.env.insert("MATRIX_N".into(), "1".into())), keys[0]);
        assert_eq!(with(|container, _| container.memory = Some(1)), keys[0]);
    }
}
