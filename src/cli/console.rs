//! What commands print: data on stdout, all else on stderr. A closed pipe is not an error.

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::LazyLock;

use anyhow::Result;

use crate::mask::Secrets;
use crate::report::text;
use crate::session::Caller;
use crate::state::State;
use crate::stderr;

/// Sessions add to these, and nothing that is said here shows one.
static SECRETS: LazyLock<Secrets> = LazyLock::new(Secrets::default);

/// This process, as a session sees it.
pub fn caller() -> Result<Caller> {
    let as_text =
        |(name, value): (OsString, OsString)| Some((name.into_string().ok()?, value.into_string().ok()?));
    let env = std::env::vars_os().filter_map(as_text).collect();
    Ok(Caller { state: State::of_user()?, env, secrets: SECRETS.clone(), say: |message| say(message) })
}

pub fn say(message: impl AsRef<str>) {
    stderr::write(&(SECRETS.mask(&harmless(message.as_ref())) + "\n"));
}

pub fn print(data: impl AsRef<str>) {
    stderr::flush();
    let _ = writeln!(io::stdout(), "{}", harmless(data.as_ref()));
}

pub fn print_json(value: &impl serde::Serialize) {
    stderr::flush();
    let _ = writeln!(io::stdout(), "{}", text::json(value));
}

/// Packs and jobs are other people's text, which must not steer the terminal.
fn harmless(message: &str) -> String {
    message.split('\n').map(text::line).collect::<Vec<_>>().join("\n")
}
