//! `ocdock rerun`.

use anyhow::Result;

use super::flags::Flags;
use super::{command_line, console};
use crate::error::UsageError;
use crate::exit;
use crate::run::Signals;
use crate::session::{self, Past, RunOptions};

pub async fn rerun(flags: &Flags, typed: RunOptions) -> Result<u8> {
    let caller = console::caller()?;
    let parse = |recorded: Vec<String>| {
        let line = ["ocdock".to_owned(), "all".to_owned()].into_iter().chain(recorded).map(Into::into);
        let (cli, _) =
            command_line::parse(line.collect()).map_err(|error| UsageError::new(error.to_string()))?;
        Ok(cli.flags.over(RunOptions::default()))
    };
    let options = |past| session::rerun::options(&past, &caller.env, typed.args.clone(), parse);
    let earlier = Past::open(&caller, &typed).and_then(options);
    if earlier.is_err() {
        typed.out.as_deref().map_or(Ok(()), crate::report::clear_folder)?;
    }
    let Some(earlier) = earlier? else {
        console::say("Nothing to run again: every job of the last run passed or was skipped");
        return Ok(exit::NOTHING_TESTED);
    };
    session::run(caller, flags.over(earlier), &mut Signals::listen()?).await
}
