//! Builds an image unless its tag exists, with one process at it at a time.

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result};

use super::features::{MissingFeature, missing_feature};
use super::retry::Backoff;
use super::trust::{TrustDomain, is_trusted};
use super::{
    BUILT_AT_LABEL, FAMILY_LABEL, Images, NAME_LABEL, ORIGIN_LABEL, Policy, REPOSITORY, ReadyImage, tag::tag,
    turn_lock,
};
use crate::digest::{Digest, random_hex};
use crate::engine::{BuildSpec, ImageDetails, ImageListing, Labels};
use crate::error::JobError;
use crate::event::{Event, ImageAction, Tarball};
use crate::log::{self, Log};
use crate::plan::{Build, BuildSource};
use crate::stage::{BuildContext, Snapshot};
use crate::state::Lock;
use crate::{pack, subject};

impl Images {
    /// `None` if there is none, and building is not allowed.
    pub(super) async fn find_or_build(
        &self,
        name: &str,
        build: &Build,
        parent: Option<&ReadyImage>,
        may_build: bool,
    ) -> Result<Option<ReadyImage>> {
        let context = self.context_of(build).await?;
        let parent_id = parent.map_or("", |parent| &parent.details.id);
        let tag_in = |domain: &TrustDomain| {
            let owner = [self.owner(), domain.namespace().unwrap_or_default()].concat();
            tag(name, build, &context.digest(), parent_id, self.platform(), &owner)
        };
        // A tarball may have been packed from a stranger's commit, and its install scripts run.
        let reads_checkout =
            matches!(build.context, BuildSource::Checkout(_)) || self.tarball_in(build).is_some();
        let domains = self.trust_domains(reads_checkout, parent);
        let own_domain = domains.last().context("no trust domain")?;
        let stale_parent = parent.is_some_and(|parent| parent.stale);
        let ready = |reference, details: ImageDetails, built, stale| {
            let is_trusted = own_domain.is_trusted || is_trusted(&details.labels);
            Some(ReadyImage { reference, details, built, pulled: false, stale, is_trusted })
        };
        let policy = self.sources.policy;
        for domain in &domains {
            let tag = tag_in(domain);
            self.keep_from_eviction(&tag).await?;
            if let Some(details) = self.find(&tag, domain).await? {
                return Ok(ready(tag, details, false, stale_parent));
            }
        }
        if policy == Policy::NeverBuild {
            let members = self.family_members(&self.family(name, build)).await?;
            let newest =
                members.into_iter().find(|image| domains.iter().any(|domain| domain.made(&image.labels)));
            let Some(tag) = newest.and_then(|image| image.tags.into_iter().next()) else {
                return Ok(None);
            };
            self.keep_from_eviction(&tag).await?;
            let details = self.engine.image(&tag).await?.context("it was removed just now")?;
            return Ok(ready(tag, details, false, true));
        }
        if !may_build {
            return Ok(None);
        }

        let tag = tag_in(own_domain);
        let _turn = self.take_turn(name, &tag).await?;
        if let Some(details) = self.find(&tag, own_domain).await? {
            return Ok(ready(tag, details, false, stale_parent));
        }
        let _slot = self.slots.acquire().await?;
        self.build(name, build, parent, &tag, own_domain, context).await?;
        let details = self.engine.image(&tag).await?.context("the build ended without an image")?;
        Ok(ready(tag, details, true, stale_parent))
    }

    /// Waits while another process makes `tag`.
    pub(super) async fn take_turn(&self, name: &str, tag: &str) -> Result<Lock> {
        if let Some(lock) = self.state.try_lock(&turn_lock(tag))? {
            return Ok(lock);
        }
        self.events.send(Event::ImageStarted { name: name.to_owned(), action: ImageAction::Wait });
        self.state.lock(&turn_lock(tag)).await
    }

    /// Its lines also go to the reporter.
    pub(super) fn open_log(&self, name: &str) -> Result<Log> {
        let (events, name, masker) = (self.events.clone(), name.to_owned(), self.sources.secrets.masker());
        let path = self.sources.folder.join(log::image_log(&name));
        Ok(Log::create(&path, log::DEFAULT_LIMIT, masker.clone())?.on_line(move |line| {
            events.send(Event::ImageProgress { name: name.clone(), line: log::shown(&masker, line) })
        }))
    }

    pub(super) async fn find(&self, tag: &str, domain: &TrustDomain) -> Result<Option<ImageDetails>> {
        if self.sources.policy == Policy::AlwaysBuild {
            return Ok(None);
        }
        Ok(self.engine.image(tag).await?.filter(|image| domain.admits(&image.labels)))
    }

    async fn context_of(&self, build: &Build) -> Result<Arc<BuildContext>> {
        let Build { dockerfile, inputs, .. } = build.clone();
        let (snapshot, folder) = match &build.context {
            BuildSource::Checkout(folder) => (self.sources.snapshot.clone().await?, folder.clone()),
            BuildSource::Pack(folder) => {
                (self.snapshot_of_pack(folder, self.tarball_in(build))?, folder.clone())
            }
        };
        let from_pack = match &build.dockerfile_folder {
            Some(folder) => Some((self.snapshot_of_pack(folder, None)?, format!("{folder}/{dockerfile}"))),
            None => None,
        };
        let context = tokio::task::spawn_blocking(move || match from_pack {
            Some((pack, path)) => {
                BuildContext::with_dockerfile_from(&snapshot, &folder, &pack, &path, &inputs)
            }
            None => BuildContext::of(&snapshot, &folder, &dockerfile, &inputs),
        });
        Ok(Arc::new(context.await??))
    }

    /// The folder is written out, so that one code path reads every context, embedded ones too.
    fn snapshot_of_pack(&self, folder: &str, tarball: Option<&Tarball>) -> Result<Arc<Snapshot>> {
        let copy = self.sources.live.folder().join(format!("context-{}", random_hex(4)));
        pack::write_files(&self.sources.pack.under(folder)?, &copy)?;
        if let Some(tarball) = tarball {
            let stored = subject::tarball::stored(&self.state, tarball)?;
            let in_context = copy.join(folder).join(tarball.stored_name());
            fs::copy(&stored, &in_context).with_context(|| format!("cannot copy {}", stored.display()))?;
            // The stored one is private, and a build may read this one as any user.
            fs::set_permissions(&in_context, Permissions::from_mode(0o644))?;
        }
        Ok(Arc::new(Snapshot::scan_whole(&copy)?))
    }

    async fn build(
        &self,
        name: &str,
        build: &Build,
        parent: Option<&ReadyImage>,
        tag: &str,
        domain: &TrustDomain,
        context: Arc<BuildContext>,
    ) -> Result<()> {
        self.events.send(Event::ImageStarted { name: name.to_owned(), action: ImageAction::Build });
        let mut args = build.args.clone();
        args.extend(parent.map(|parent| ("PARENT".to_owned(), parent.reference.clone())));
        let events = self.events.clone();
        let spec = BuildSpec {
            tag: tag.to_owned(),
            dockerfile: context.dockerfile_name().to_owned(),
            dockerfile_is_ignored: context.dockerfile_is_ignored,
            dockerfile_text: context.dockerfile_text()?,
            target: build.target.clone(),
            args,
            labels: self.labels(name, build, domain),
            network: self.sources.build_network.clone(),
            without_cache: self.sources.policy == Policy::AlwaysBuild,
            cache_namespace: domain.namespace().map(str::to_owned),
            proxies: self.sources.proxies.clone(),
            logins: self.engine.endpoint().registry_logins(move |warning| events.notice(warning)),
            scratch: self.sources.live.folder().to_owned(),
        };
        let mut log = self.open_log(name)?;
        let mut logged = Ok(());
        let mut output =
            |bytes: &[u8]| logged = std::mem::replace(&mut logged, Ok(())).and_then(|()| log.write(bytes));
        let built = async {
            let mut backoff = Backoff::new(name, &self.events);
            loop {
                let context = Arc::clone(&context);
                let write_context = move |out: &mut dyn Write| context.write_tar(out);
                match self.engine.build(spec.clone(), write_context, &mut output).await {
                    Ok(()) => return anyhow::Ok(()),
                    Err(error) => backoff.pause_after(error).await?,
                }
            }
        };
        if let Err(error) = built.await {
            let mut reason = JobError::of(error).reason;
            let version = self.engine.facts().docker_version();
            if let Some(MissingFeature { cause, fix }) =
                version.and_then(|version| missing_feature(&spec.dockerfile_text, version))
            {
                reason = format!("{cause}: {fix}. {} says: {reason}", self.engine.facts().product);
            }
            let tail = log.finish().map(|()| log.tail())?;
            log.write(format!("{reason}\n").as_bytes())?;
            return Err(JobError {
                reason: log::shown(&self.sources.secrets.masker(), reason.as_bytes()),
                tail,
                log: Some(log::image_log(name)),
            }
            .into());
        }
        self.families_built.lock().expect("no holder panics").push(self.family(name, build));
        logged
    }

    fn labels(&self, name: &str, build: &Build, domain: &TrustDomain) -> Labels {
        let origin = match &build.context {
            BuildSource::Checkout(_) => self.sources.commit.clone(),
            BuildSource::Pack(_) => {
                self.tarball_in(build).map(|tarball| &tarball.sha256).or(self.release_in(build)).cloned()
            }
        };
        let mut labels = self.engine.cache_labels("image");
        labels.insert(NAME_LABEL.to_owned(), name.to_owned());
        labels.insert(FAMILY_LABEL.to_owned(), self.family(name, build));
        labels.extend(domain.labels());
        labels.insert(
            BUILT_AT_LABEL.to_owned(),
            humantime::format_rfc3339_millis(SystemTime::now()).to_string(),
        );
        // With none of its own, it inherits its parent's.
        labels.extend(origin.map(|origin| (ORIGIN_LABEL.to_owned(), origin)));
        labels
    }

    fn release_in(&self, build: &Build) -> Option<&String> {
        self.sources
            .release
            .as_ref()
            .filter(|release| build.args.values().any(|value| value.contains(*release)))
    }

    fn tarball_in(&self, build: &Build) -> Option<&Tarball> {
        let tarball = self.sources.tarball.as_ref()?;
        build.args.values().any(|value| value.contains(&tarball.stored_name())).then_some(tarball)
    }

    fn family(&self, name: &str, build: &Build) -> String {
        let kind = match build.context {
            BuildSource::Checkout(_) => "checkout",
            BuildSource::Pack(_) if self.tarball_in(build).is_some() => "tarball",
            BuildSource::Pack(_) if self.release_in(build).is_some() => "release",
            BuildSource::Pack(_) => "pack",
        };
        Digest::new("family 1")
            .add(self.owner())
            .add(&self.sources.pack_id)
            .add(name)
            .add(kind)
            .add(self.platform())
            .finish()
    }

    /// The tagged images of a family, newest first. A stage inherits the labels but not such a tag.
    pub(super) async fn family_members(&self, family: &str) -> Result<Vec<ImageListing>> {
        let mut members = self.engine.images(&[format!("{FAMILY_LABEL}={family}")]).await?;
        members.iter_mut().for_each(|image| image.tags.retain(|tag| tag.starts_with(REPOSITORY)));
        members.retain(|image| !image.tags.is_empty());
        members.sort_by_key(|image| std::cmp::Reverse(image.labels.get(BUILT_AT_LABEL).cloned()));
        Ok(members)
    }

    pub(super) fn owner(&self) -> &str {
        &self.engine.identity().owner
    }

    pub fn platform(&self) -> &str {
        let asked = &self.engine.identity().platform;
        if asked.is_empty() { &self.engine.facts().platform } else { asked }
    }
}
