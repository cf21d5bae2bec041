//! `ocdock shell`.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};

use super::args::ShellArgs;
use super::console;
use super::narration::{narrate, showing_events};
use crate::error::UsageError;
use crate::event::Event;
use crate::plan::{Action, Container, Job, Plan, Ready, ReadyCheck};
use crate::report::text;
use crate::run::Signals;
use crate::session::{Project, RunOptions, Session};
use crate::worker::forward::{Forward, JOB};
use crate::worker::{SharedTerminal, ShellRequest};

pub async fn shell((project, options): (Project, RunOptions), asked: ShellArgs) -> Result<u8> {
    let signals = &mut Signals::listen()?;
    let session = Session::open(project, options, signals).await?;
    // Here what follows `--` is the command, and not for the job's script.
    let command = session.options.args.clone();
    let mut job = Job { args: Vec::new(), ..only_job(&session.plan)?.clone() };
    if job.main.action == Action::ImageDefault {
        job.main.action = Action::Script("echo 'this shell was opened without a job'".into());
    }
    let on_terminal = io::stdin().is_terminal() && io::stdout().is_terminal();
    if command.is_empty() && !on_terminal {
        bail!(
            UsageError::new("a shell needs a terminal")
                .hint("run one command instead: ocdock shell JOB -- COMMAND")
        );
    }
    let container = asked.service.unwrap_or_else(|| JOB.to_owned());
    if !running_container(&job, &container)?.checkout && !session.options.copy_back.is_empty() {
        let message = format!("--copy-back has nothing to copy, as `{container}` has no checkout");
        bail!(UsageError::new(message).hint("set `checkout: true` for it in the recipe"));
    }
    let mut forwards = Vec::new();
    for spec in asked.ports {
        running_container(&job, &spec.container)?;
        forwards.push(Forward::bind(spec).await?);
    }
    let (worker, mut events) = signals.interrupt(session.start_for_shell()).await?;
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
    for Forward { spec, .. } in &forwards {
        console::say(format!(
            "{:>12} localhost:{} to {}:{}",
            "Forwarding", spec.host_port, spec.container, spec.port
        ));
    }
    let terminal = SharedTerminal::default();
    let in_use = terminal.in_use();
    let opened =
        signals.interrupt(worker.shell(job, ShellRequest { command, container, forwards }, &terminal));
    let mut held_back = Vec::new();
    let status = showing_events(&mut events, opened, |event| {
        let routine = matches!(&event, Event::ImageReady(image) if !image.stale);
        held_back.extend((!routine).then_some(event));
        // A line would land in the middle of what the person is typing.
        if !(on_terminal && *in_use.borrow()) {
            held_back.drain(..).for_each(|event| narrate(&event));
        }
    });
    let status = status.await;
    held_back.iter().for_each(narrate);
    signals.interrupt(worker.tidy_up(status.is_err())).await?;
    Ok(u8::try_from(status?).unwrap_or(u8::MAX))
}

/// The job's own container, or a service that is there for as long as a shell is.
fn running_container<'a>(job: &'a Job, name: &str) -> Result<&'a Container, UsageError> {
    let names: Vec<_> = [JOB].into_iter().chain(job.services.iter().map(|it| it.name.as_str())).collect();
    match job.services.iter().find(|service| service.name == name) {
        Some(service) if matches!(service.ready, Some(Ready { check: ReadyCheck::Exit(_), .. })) => {
            let logs = text::command(["ocdock", "logs", &job.id, "--service", name]);
            Err(UsageError::new(format!("the service {name} is meant to end before a shell opens"))
                .hint(format!("after a run, `{logs}` shows its output")))
        }
        Some(service) => Ok(&service.container),
        None if name == JOB => Ok(&job.main),
        None => {
            let (message, known) =
                (format!("{} has no service `{}`", job.id, text::line(name)), names.join(", "));
            Err(UsageError::new(message).suggest(name, names, format!("name one of: {known}")))
        }
    }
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
