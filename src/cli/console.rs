//! What commands print: data on stdout, all else on stderr. A closed pipe is not an error.

use std::ffi::OsString;
use std::sync::{LazyLock, Mutex};

use anyhow::Result;

use crate::mask::Secrets;
use crate::report::text;
use crate::session::Caller;
use crate::state::State;
use crate::{stderr, stdout};

/// Sessions add to these, and nothing that is said here shows one.
static SECRETS: LazyLock<Secrets> = LazyLock::new(Secrets::default);
static PRINT_ERROR: Mutex<Option<anyhow::Error>> = Mutex::new(None);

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
    print_line(harmless(data.as_ref()));
}

pub fn print_json(value: &impl serde::Serialize) {
    print_line(text::json(value));
}

fn print_line(line: String) {
    stderr::flush();
    if let Err(error) = stdout::write((line + "\n").as_bytes()) {
        PRINT_ERROR.lock().expect("no holder panics").get_or_insert(error);
    }
}

/// Fails if any of a command's data could not be printed.
pub fn check_printed() -> Result<()> {
    PRINT_ERROR.lock().expect("no holder panics").take().map_or(Ok(()), Err)
}

/// Packs and jobs are other people's text, which must not steer the terminal.
fn harmless(message: &str) -> String {
    message.split('\n').map(text::line).collect::<Vec<_>>().join("\n")
}
