//! The shell text that starts a container and enters it. All values in it are quoted.

use std::collections::BTreeMap;

use shell_words::{join, quote};

pub const SCRIPT: &str = include_str!("boot.sh");
/// What the script prints once the logins are in place; the job's output follows.
pub const READY_LINE: &[u8] = b"ocdock: container ready\n";

pub struct Boot<'a> {
    pub home: &'a str,
    pub workdir: &'a str,
    pub env: &'a BTreeMap<String, String>,
    /// For `ready.http`, a line each.
    pub headers: &'a str,
    pub has_logins: bool,
    /// Removed when the container ends.
    pub wipe: &'a [String],
    /// Empty to run nothing, and wait for commands from outside.
    pub command: &'a [String],
}

impl Boot<'_> {
    /// The one line that [`SCRIPT`] reads and evaluates.
    pub fn settings(&self) -> String {
        let mut enter =
            format!("cd -- {} || exit 125\nocdock_headers={}", quote(self.workdir), quote(self.headers));
        for (name, value) in self.env {
            enter += &format!("\nexport {}", quote(&format!("{name}={value}")));
        }
        let wipe =
            if self.wipe.is_empty() { String::new() } else { format!("rm -rf -- {}", join(self.wipe)) };
        let variables = [
            ("home", self.home),
            ("workdir", self.workdir),
            ("enter", &enter),
            ("wipe", &format!("{{ :; {wipe}\n}} 2>/dev/null")),
            ("has_logins", if self.has_logins { "yes" } else { "" }),
        ];
        let variables = variables.map(|(name, value)| format!("ocdock_{name}={}", on_one_line(value)));
        let command: Vec<_> = self.command.iter().map(|word| on_one_line(word)).collect();
        format!("{}; set -- {}\n", variables.join(" "), command.join(" "))
    }
}

fn on_one_line(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\n', "'\"$ocdock_newline\"'"))
}

/// A command that runs `script` in a started container, with the job's variables and folder.
pub fn entering(script: &str, args: impl IntoIterator<Item = String>) -> Vec<String> {
    let script = format!(". /dev/shm/.ocdock-enter\n{script}");
    ["sh".to_owned(), "-c".to_owned(), script, "ocdock".to_owned()].into_iter().chain(args).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_reaches_the_job_as_text(text in r#"[a\n\r\t '"$`\\;#*!é(){}-]{0,24}"#) {
            let env = BTreeMap::from([("VALUE".to_owned(), text.clone())]);
            let command = [text.clone()];
            let boot = Boot { home: "/", workdir: "/", env: &env, headers: &text, has_logins: false, wipe: &[], command: &command };
            let settings = boot.settings();
            prop_assert_eq!(settings.matches('\n').count(), 1);
            let script = format!("ocdock_newline='\n'\n{settings}eval \"$ocdock_enter\"; printf '%s|%s' \"$VALUE\" \"$1\"");
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{text}|{text}"));
        }
    }
}
