//! What commands print: data on stdout, all else on stderr. A closed pipe is no error.

use std::io::{self, Write};

use crate::report::text;

pub fn say(message: impl AsRef<str>) {
    let _ = writeln!(io::stderr(), "{}", harmless(message.as_ref()));
}

pub fn print(data: impl AsRef<str>) {
    let _ = writeln!(io::stdout(), "{}", harmless(data.as_ref()));
}

pub fn print_json(value: &impl serde::Serialize) {
    let _ = writeln!(io::stdout(), "{}", text::json(value));
}

/// Packs and jobs are other people's text, which must not steer the terminal.
fn harmless(message: &str) -> String {
    message.split('\n').map(text::line).collect::<Vec<_>>().join("\n")
}
