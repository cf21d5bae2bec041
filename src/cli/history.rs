//! `ocdock history`: how the jobs have fared over the runs that the state folder keeps.

use anyhow::{Result, bail};
use serde_json::json;

use super::console;
use super::flags::Flags;
use crate::error::UsageError;
use crate::report::{history, ledger};
use crate::state::State;
use crate::{event, exit, subject};

pub fn history(flags: &Flags, job: Option<&str>) -> Result<u8> {
    let checkout = subject::find_checkout(flags.checkout.as_deref())?.display().to_string();
    let mut runs = history::runs(&State::of_user()?);
    // From a folder in which nothing has run, every checkout's runs are of more use than none.
    if flags.checkout.is_some() || runs.iter().any(|run| run.info.checkout == checkout) {
        runs.retain(|run| run.info.checkout == checkout);
    }
    runs.retain(|run| run.info.mock || !flags.mock);

    let ids: std::collections::BTreeSet<_> =
        runs.iter().flat_map(|run| &run.results).map(|result| result.id.as_str()).collect();
    let mut wanted = ids.clone();
    if let Some(job) = job {
        wanted.retain(|id| exit::names_job(job, id));
        if wanted.is_empty() {
            let refusal = UsageError::new(format!("no past run has a job `{job}`"));
            bail!(refusal.suggest(job, ids, "`ocdock history` lists the jobs that have run"));
        }
    }

    let ledgers = ledger::of(&runs, |id| wanted.contains(id));
    if flags.json {
        console::print_json(&json!({ "format": event::FORMAT, "histories": ledgers }));
    } else if ledgers.is_empty() {
        console::say("no runs yet");
    } else {
        let show = if job.is_some() { ledger::Ledger::in_full } else { ledger::Ledger::overview };
        console::print(ledgers.iter().map(show).collect::<Vec<_>>().join("\n").trim_end());
    }
    Ok(exit::OK)
}
