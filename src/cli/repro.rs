//! `ocdock repro`: writes a job's last run to a file, or replays such a file.

use anyhow::Result;

use super::args::repro_file;
use super::console;
use crate::exit;
use crate::report::text;
use crate::run::Signals;
use crate::session::RunOptions;
use crate::session::repro::{self, file::Repro};

pub async fn repro(options: RunOptions, words: &[String]) -> Result<u8> {
    if let Some(file) = repro_file(words) {
        return repro::replay(console::caller()?, options, file, &mut Signals::listen()?).await;
    }
    let (repro, path) = repro::record(console::caller()?, options, words)?;
    list_contents(&repro);
    console::print(path.display().to_string());
    Ok(exit::OK)
}

fn list_contents(repro: &Repro) {
    let row = |label: &str, what: String| console::say(format!("{label:>12} {what}"));
    row("Job", format!("{} ({})", repro.job, text::word(repro.verdict)));
    row("Subject", text::subject(&repro.subject));
    row("Platform", format!("{}, {}, ocdock {}", repro.platform, repro.engine, repro.ocdock));
    repro.images.iter().for_each(|image| row("Image", format!("{} {}", image.name, text::short(&image.id))));
    row("Pack", text::count(repro.pack.len() as u64, "file"));
    repro.changes.iter().for_each(|change| row("Changed", format!("{}, as it is now", change.path)));
    row("Log", format!("the last {}, masked", text::count(repro.log.len() as u64, "line")));
    row("Left out", "logins, and the values of variables".to_owned());
}
