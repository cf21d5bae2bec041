//! `ocdock report`: rebuilds a run's reports, or merges its shards.

use std::path::PathBuf;

use anyhow::{Result, bail};

use super::flags::Flags;
use crate::error::UsageError;
use crate::report::{Options, rebuild};
use crate::state::State;

pub fn report(flags: &Flags, folders: &[PathBuf]) -> Result<u8> {
    let folder = match (&flags.out, folders) {
        (Some(folder), _) | (None, [folder]) => folder.clone(),
        (None, _) => bail!(UsageError::new("a merged run needs a folder of its own").hint("add --out DIR")),
    };
    if flags.strict || !flags.require.is_empty() {
        let refusal = UsageError::new("--strict and --require cannot change a run that is over");
        bail!(refusal.hint("give them to the run, or to each of its shards"));
    }
    rebuild::from_folders(
        folders,
        &Options { folder, history: Some(State::of_user()?), verbose: false, json: flags.json },
    )
}
