//! `ocdock bisect`.

use anyhow::Result;
use serde_json::json;

use super::args::BisectArgs;
use super::console;
use crate::exit;
use crate::run::Signals;
use crate::session::bisect::Bisection;
use crate::session::{Project, RunOptions};
use crate::subject::tarball;

pub async fn bisect((project, options): (Project, RunOptions), range: &BisectArgs) -> Result<u8> {
    let of_releases = options.release.is_some()
        || range.release.is_some()
        || [&range.good, &range.bad].iter().any(|end| tarball::is_file_name(end));
    let bisection = Bisection { project, options, of_releases };
    let suspects = bisection.search(&range.good, &range.bad, &mut Signals::listen()?).await?;

    let noun = if of_releases { "release" } else { "commit" };
    let first_bad = if let [only] = suspects.as_slice() { Some(only) } else { None };
    console::say(match first_bad {
        Some(_) => format!("The first bad {noun} is:"),
        None => format!(
            "Only a range can be named, as some {noun}s cannot be tested. The first bad one is among:"
        ),
    });
    match bisection.options.json {
        true => console::print_json(&json!({ "first_bad": first_bad, "suspects": suspects })),
        false => console::print(suspects.join("\n")),
    }
    Ok(if first_bad.is_some() { exit::OK } else { exit::FAILED })
}
