//! `ocdock shell`.

use std::io::{self, IsTerminal};

use anyhow::{Result, bail};

use super::console;
use super::narration::{narrate, showing_events};
use super::project::Project;
use super::session::{Results, Session, end_quietly, unless_interrupted};
use crate::error::UsageError;
use crate::event::Event;
use crate::plan::{Action, Job, Plan, Selection};
use crate::run::{self, Signals, Terminal};

pub async fn shell(mut project: Project, job: &[String], command: Vec<String>) -> Result<u8> {
    let selection = if job.is_empty() { Selection::DefaultImage } else { project.selection(job) };
    let plan = project.plan(selection, Vec::new())?;
    let mut job = only_job(&plan)?.clone();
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
    let Session { workshop, mut events, .. } =
        unless_interrupted(signals, Session::open(&project, &plan, Results::Discarded)).await?;
    if project.flags.mock {
        console::say(crate::report::text::MOCK);
    }
    let terminal = Terminal::default();
    let in_use = terminal.in_use();
    let opened = unless_interrupted(signals, run::open_shell(&workshop, job, command, &terminal));
    let status = showing_events(&mut events, opened, |event| {
        let routine = matches!(&event, Event::ImageReady(image) if !image.stale);
        if !*in_use.borrow() && !routine {
            narrate(&event);
        }
    });
    let status = status.await;
    end_quietly(&workshop, status.is_err(), signals).await?;
    Ok(u8::try_from(status?).unwrap_or(u8::MAX))
}

fn only_job(plan: &Plan) -> Result<&Job> {
    match plan.goals().as_slice() {
        [job] => Ok(job),
        jobs => {
            let ids: Vec<_> = jobs.iter().take(12).map(|job| job.id.as_str()).collect();
            bail!(
                UsageError::new(format!("that names {} jobs", jobs.len()))
                    .hint(format!("name one: {}", ids.join(", ")))
            )
        }
    }
}
