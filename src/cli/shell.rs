//! `ocdock shell`.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};

use super::console;
use super::narration::{narrate, showing_events};
use crate::error::UsageError;
use crate::event::Event;
use crate::plan::{Action, Job, Plan};
use crate::report::text;
use crate::run::Signals;
use crate::session::{self, Project, Results, RunOptions, Session, Started};
use crate::worker::SharedTerminal;

pub async fn shell((project, options): (Project, RunOptions)) -> Result<u8> {
    let session = Session::new(project, options)?;
    // Here what follows `--` is the command, and not for the job's script.
    let command = session.options.args.clone();
    let mut job = Job { args: Vec::new(), ..only_job(&session.plan)?.clone() };
    if job.main.action == Action::ImageDefault {
        job.main.action = Action::Script("echo 'this shell was opened without a job'".into());
    }
    if command.is_empty() && !(io::stdin().is_terminal() && io::stdout().is_terminal()) {
        bail!(
            UsageError::new("a shell needs a terminal")
                .hint("run one command instead: ocdock shell JOB -- COMMAND")
        );
    }
    let signals = &mut Signals::listen()?;
    let Started { worker, mut events, .. } = signals.interrupt(session.start(Results::Discarded)).await?;
    if session.options.mock {
        console::say(text::MOCK);
    }
    let has_artifacts = |need: &Job| job.needs.contains(&need.id) && !need.artifacts.is_empty();
    if session.plan.jobs.iter().any(has_artifacts) {
        let command = text::command(["ocdock", "run", &job.id, "--shell-on-failure"]);
        console::say(format!(
            "note: a shell runs no other job, so /ocdock/needs is absent; `{command}` has it"
        ));
    }
    let terminal = SharedTerminal::default();
    let in_use = terminal.in_use();
    let opened = signals.interrupt(worker.shell(job, command, &terminal));
    let status = showing_events(&mut events, opened, |event| {
        let routine = matches!(&event, Event::ImageReady(image) if !image.stale);
        if !*in_use.borrow() && !routine {
            narrate(&event);
        }
    });
    let status = status.await;
    signals.interrupt(session::tidy_up(&worker, status.is_err())).await?;
    Ok(u8::try_from(status?).unwrap_or(u8::MAX))
}

fn only_job(plan: &Plan) -> Result<&Job> {
    match plan.goals().as_slice() {
        [job] => Ok(job),
        jobs => {
            let ids: Vec<_> = jobs.iter().take(12).map(|job| text::command([&job.id])).collect();
            bail!(
                UsageError::new(format!("that names {} jobs", jobs.len()))
                    .hint(format!("name one: {}", ids.join(", ")))
            )
        }
    }
}
