//! Decides when there is a new round, and reads what it is to test.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use tokio::task::spawn_blocking;
use tokio::time::{Instant, sleep_until};

use super::changes::FileEvents;
use super::keys::Keys;
use crate::digest::Digest;
use crate::plan::Git;
use crate::session::{Beginning, Caller, Project, RunOptions, Session, connect};
use crate::stage::Snapshot;

/// After a scan that found nothing, the next waits this many times as long as that took. So an ignored
/// file that is written all the time costs a fifth of a core at most.
const REST: u32 = 4;
const LONGEST_REST: Duration = Duration::from_secs(2);

/// The pack and the files at one moment.
pub struct RoundInput {
    pub session: Session,
    pub beginning: Beginning,
    snapshot: Arc<Snapshot>,
    digest: String,
}

pub enum Cause {
    Start,
    Enter,
    /// These files; none if it was the pack or the git history.
    Change(Vec<String>),
}

pub struct Trigger {
    caller: Caller,
    options: RunOptions,
    changes: FileEvents,
    keys: Keys,
    /// The digest of the last reading, or its error.
    last: String,
    last_files: Arc<Snapshot>,
    rests_until: Instant,
    /// Set while a reading is under way, as the wait for one can be given up and begun again.
    is_reading: bool,
    has_heard_enter: bool,
}

impl RoundInput {
    pub async fn of(session: Session) -> Result<Self> {
        let mut beginning = session.begin()?;
        let engine = connect(&session.project.caller, &session.options, &beginning.live.id);
        let (snapshot, engine) = tokio::join!(beginning.snapshot.clone(), engine);
        // If it has failed, the round tries again and tells why.
        beginning.engine = engine.ok();
        let snapshot = snapshot?;
        let mut digest = Digest::new("reading");
        digest.add(snapshot.digest()).add([u8::from(session.project.trusted)]);
        session.project.pack.files.all().iter().for_each(|file| file.add_to(&mut digest));
        if session.plan.jobs.iter().any(|job| job.git == Some(Git::History)) {
            let snapshot = snapshot.clone();
            digest.add(spawn_blocking(move || snapshot.history_digest()).await??);
        }
        Ok(Self { session, beginning, snapshot, digest: digest.finish() })
    }
}

impl Trigger {
    /// `changes` has listened since before `first` was read.
    pub fn after(first: &RoundInput, mut changes: FileEvents) -> Result<Self> {
        changes.cover(&first.snapshot)?;
        Ok(Self {
            caller: first.session.project.caller.clone(),
            options: RunOptions { rebuild: false, ..first.session.options.clone() },
            changes,
            keys: Keys::listen(),
            last: first.digest.clone(),
            last_files: first.snapshot.clone(),
            rests_until: Instant::now(),
            is_reading: false,
            has_heard_enter: false,
        })
    }

    /// The inner error is that of a pack or checkout that is half edited, which the next save may mend.
    pub async fn next(&mut self) -> Result<(Cause, Result<RoundInput>)> {
        loop {
            if !self.is_reading {
                tokio::select! {
                    () = self.keys.enter() => self.has_heard_enter = true,
                    heard = self.changes.next() => heard?,
                }
                self.is_reading = true;
            }
            sleep_until(self.rests_until).await;
            let started = Instant::now();
            let (caller, options) = (self.caller.clone(), self.options.clone());
            let open = spawn_blocking(move || Session::new(Project::open(caller, &options)?, options));
            let reading = async { RoundInput::of(open.await??).await }.await;
            self.is_reading = false;

            let digest = reading.as_ref().map_or_else(|error| format!("{error:#}"), |it| it.digest.clone());
            let has_changed = std::mem::replace(&mut self.last, digest) != self.last;
            let mut changed = Vec::new();
            if let Ok(RoundInput { snapshot, .. }) = &reading {
                self.changes.cover(snapshot)?;
                let earlier = std::mem::replace(&mut self.last_files, snapshot.clone());
                if earlier.digest() != snapshot.digest() {
                    changed
                        .extend(snapshot.changes_since(&earlier).iter().map(|it| it.display().to_string()));
                }
            }
            if std::mem::take(&mut self.has_heard_enter) {
                return Ok((Cause::Enter, reading));
            }
            if has_changed {
                return Ok((Cause::Change(changed), reading));
            }
            self.rests_until = Instant::now() + (started.elapsed() * REST).min(LONGEST_REST);
        }
    }
}
