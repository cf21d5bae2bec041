//! `--watch`: a round of the selection after each change. Rounds stay out of the history.

mod changes;
mod keys;
mod services;
mod trigger;
mod worker;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use anyhow::{Result, bail};
use futures::FutureExt;
use tokio::task::JoinHandle;
use tokio_util::task::TaskTracker;

use super::{Caller, Project, Results, RunOptions, Session};
use crate::error::{Unreachable, UsageError};
use crate::event::{self, Event, Receiver, Sender};
use crate::report::{self, text};
use crate::run::Signals;
use crate::worker::Worker;
use changes::FileEvents;
use services::NextServices;
use trigger::{Cause, RoundInput, Trigger};
use worker::{Ongoing, RoundWorker};

/// How long a round has the machine to itself before the next one's services start.
const HEAD_START: Duration = Duration::from_secs(2);

type Next = (Cause, Result<RoundInput>);

struct Watch {
    caller: Caller,
    /// Every round's results replace those of the one before.
    folder: PathBuf,
    sender: Sender,
    events: Receiver,
    trigger: Trigger,
    ongoing: Arc<Ongoing>,
    services: NextServices,
    /// For each earlier round its tasks, and the one that tidies up after them.
    earlier: Vec<(TaskTracker, JoinHandle<()>)>,
}

/// Ends only with a signal, or with an error that no edit can mend.
pub async fn watch(caller: Caller, options: RunOptions, signals: &mut Signals) -> Result<u8> {
    refuse_conflicts(&options)?;
    let own = caller.state.begin_run()?;
    let out = options.out.clone().unwrap_or_else(|| own.folder().join("results"));
    let options = RunOptions { reuse: true, out: Some(out), ..options };
    let session = Session::new(Project::open(caller.clone(), &options)?, options)?;
    let folder = session.results_folder(&own.id)?;
    if session.project.checkout.starts_with(&folder) {
        bail!(
            UsageError::new("under --watch, --out cannot hold the checkout")
                .hint("give it a folder of its own")
        );
    }
    let changes =
        FileEvents::watch(&session.project.checkout, session.project.source.path(), folder.clone())?;
    let first = signals.interrupt(RoundInput::of(session)).await?;
    let ((sender, events), trigger) = (event::channel(), Trigger::after(&first, changes)?);
    let (ongoing, services, earlier) = Default::default();
    let mut watch = Watch { caller, folder, sender, events, trigger, ongoing, services, earlier };

    let mut next = (Cause::Start, Ok(first));
    let ended = loop {
        next = match watch.step(next, signals).await {
            Ok(next) => next,
            Err(error) => break error,
        };
    };
    // A second signal means "now": the watchdogs and the next sweep do the rest.
    if !ended.is::<Unreachable>() {
        signals.interrupt(watch.end().map(Ok)).await?;
    }
    Err(ended)
}

fn refuse_conflicts(options: &RunOptions) -> Result<()> {
    let conflicts = [
        (options.git_ref.is_some(), "--ref", "a commit does not change, so check it out instead"),
        (
            options.packed,
            "--packed",
            "each save would pack and install it all again; watch the checkout itself",
        ),
        (!options.copy_back.is_empty(), "--copy-back", "what it writes would start the next round"),
        (options.shell_on_failure, "--shell-on-failure", "open `ocdock shell JOB` in another terminal"),
    ];
    match conflicts.into_iter().find(|(is_given, ..)| *is_given) {
        Some((_, flag, hint)) => {
            bail!(UsageError::new(format!("--watch does not go with {flag}")).hint(hint))
        }
        None => Ok(()),
    }
}

impl Watch {
    /// Runs a round, and returns what starts the next.
    async fn step(&mut self, (cause, reading): Next, signals: &mut Signals) -> Result<Next> {
        self.announce(&cause);
        match reading {
            Ok(reading) => {
                if let Some(next) = self.round(&cause, reading, signals).await? {
                    return Ok(next);
                }
            }
            Err(error) => {
                (self.caller.say)(&format!("error: {error:#}"));
                signals.interrupt(self.ongoing.cancel_all().map(Ok)).await?;
                // They are not about the files that are there now.
                report::clear_folder(&self.folder)?;
            }
        }
        signals.interrupt(self.ongoing.cancel_all().map(Ok)).await?;
        (self.caller.say)(&format!(
            "{:>12} for changes. Enter runs what has not passed, and Ctrl-C ends.",
            "Watching"
        ));
        loop {
            let wait = async {
                tokio::select! {
                    next = self.trigger.next() => next.map(Ok),
                    Some(event) = self.events.next() => Ok(Err(event)),
                }
            };
            match signals.interrupt(wait).await? {
                Ok(next) => return Ok(next),
                Err(event) => self.between_rounds(event),
            }
        }
    }

    /// Returns the next round's cause if that cuts this one short.
    async fn round(
        &mut self,
        cause: &Cause,
        reading: RoundInput,
        signals: &mut Signals,
    ) -> Result<Option<Next>> {
        let (started_at, RoundInput { session, beginning, .. }) = (SystemTime::now(), reading);
        let start = async {
            let started = session.start_on(Results::Kept, beginning, self.sender.for_new_run()).await?;
            started.worker.services_ahead.get_or_init(|| self.services.ahead.clone());
            let worker = Arc::new(RoundWorker {
                inner: Arc::new(session.reusing(started.worker.clone())?),
                ongoing: self.ongoing.clone(),
                tasks: TaskTracker::new(),
                may_use_logins: !matches!(cause, Cause::Change(_)),
            });
            self.ongoing.cancel(&worker.outdated(&session.plan.jobs).await).await;
            self.let_ended_rounds_go().await;
            report::clear_folder_but_for(&self.folder, &self.ongoing.ids())?;
            Ok((started, worker))
        };
        let (started, worker) = signals.interrupt(start).await?;
        self.events.pending().into_iter().for_each(|event| self.between_rounds(event));

        let info = session.describe(&started, started_at);
        let slots = info.parallel;
        let mut reporter = session.reporter(&*started.worker, None, &self.events)?;
        let start_services = || self.services.start_ahead(&session, &started.worker, slots);
        let start_services_soon = async {
            tokio::time::sleep(HEAD_START).await;
            start_services().await;
            std::future::pending().await
        };
        let ended = tokio::select! {
            never = start_services_soon => never,
            outcome = session.dispatch(worker.clone(), info, &mut self.events, &mut reporter, signals) => Ok(outcome),
            next = self.trigger.next() => Err(next),
        };
        let (inner, tasks) = (worker.inner.clone(), worker.tasks.clone());
        tasks.close();
        let tidy_up = async move {
            tasks.wait().await;
            inner.tidy_up().await
        };
        self.earlier.push((worker.tasks.clone(), tokio::spawn(tidy_up)));
        match ended {
            Ok(outcome) => {
                super::run::publish(reporter, &outcome, signals).await?;
                outcome.unless_cut_short()?;
                signals.interrupt(start_services().map(|()| Ok(None))).await
            }
            Err(next) => {
                signals.interrupt(reporter.abandon()).await?;
                next.map(Some)
            }
        }
    }

    /// A round keeps its `cache` volumes until it has tidied up, and the next would get spare ones.
    async fn let_ended_rounds_go(&mut self) {
        let ended: Vec<_> = self.earlier.extract_if(.., |(tasks, _)| tasks.is_empty()).collect();
        futures::future::join_all(ended.into_iter().map(|(_, tidy_up)| tidy_up)).await;
    }

    async fn end(&mut self) {
        tokio::join!(self.ongoing.cancel_all(), self.services.end());
        futures::future::join_all(self.earlier.drain(..).map(|(_, tidy_up)| tidy_up)).await;
        self.events.pending().into_iter().for_each(|event| self.between_rounds(event));
    }

    fn between_rounds(&self, event: Event) {
        self.events.backlog().dealt_with(&event);
        if let Event::Notice { message } = event {
            (self.caller.say)(&format!("{:>12} {message}", "Note"));
        }
    }

    fn announce(&self, cause: &Cause) {
        let what = match cause {
            Cause::Start => return,
            Cause::Enter => "nothing, but Enter was pressed".to_owned(),
            Cause::Change(files) if files.is_empty() => "the pack or the git history".to_owned(),
            Cause::Change(files) => text::some_of(files),
        };
        report::start_new_page();
        (self.caller.say)(&format!("{:>12} {what}", "Changed"));
    }
}
