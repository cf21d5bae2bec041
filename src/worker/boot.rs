//! The shell text that starts a container. All values in it are quoted.

use std::collections::BTreeMap;

use shell_words::{join, quote};

pub const SCRIPT: &str = include_str!("boot.sh");
/// What the script prints once the logins are in place; the job's output follows.
pub const READY_LINE: &[u8] = b"ocdock: container ready\n";

#[derive(Default)]
pub struct Boot<'a> {
    pub home: &'a str,
    pub workdir: &'a str,
    /// Removed before `env` is set.
    pub unset: &'a [&'a str],
    pub env: BTreeMap<String, String>,
    /// For `ready.http`, a line each.
    pub headers: &'a str,
    pub has_logins: bool,
    /// Removed when the container ends.
    pub wipe: &'a [String],
    /// Empty to run nothing, and wait for commands from outside.
    pub command: &'a [String],
    /// The command takes the script's place as the first process.
    pub is_first_process: bool,
    /// A folder of programs for what the image lacks, to go at the end of `PATH`.
    pub lent: Option<&'a str>,
}

impl Boot<'_> {
    /// The one line that [`SCRIPT`] reads and evaluates.
    pub fn settings(&self) -> String {
        let wipe =
            if self.wipe.is_empty() { String::new() } else { format!("rm -rf -- {}", join(self.wipe)) };
        let variables = [
            ("home", self.home),
            ("workdir", self.workdir),
            ("enter", &self.enter()),
            ("wipe", &format!("{{ :; {wipe}\n}} 2>/dev/null")),
            ("has_logins", if self.has_logins { "yes" } else { "" }),
            ("is_first_process", if self.is_first_process { "yes" } else { "" }),
        ];
        let variables = variables.map(|(name, value)| format!("ocdock_{name}={}", on_one_line(value)));
        format!("{}{}; {}\n", self.lend(), variables.join(" "), set_arguments(self.command))
    }

    /// Sets the folder and the variables, and defines `ocdock_exec`, which starts a program with all of them.
    fn enter(&self) -> String {
        let mut enter =
            format!("cd -- {} || exit 125\nocdock_headers={}\n", quote(self.workdir), quote(self.headers));
        enter.extend(self.unset.iter().map(|name| format!("unset {}\n", quote(name))));
        let mut by_env = String::new();
        for (name, value) in &self.env {
            let pair = format!("{name}={value}");
            match is_shell_name(name) {
                true => enter += &format!("export {}\n", quote(&pair)),
                false => by_env += &format!("{} ", quote(&pair)),
            }
        }
        let env = if by_env.is_empty() { "" } else { "env -- " };
        format!("{enter}{}ocdock_exec() {{ exec {env}{by_env}\"$@\"; }}", self.lend())
    }

    fn lend(&self) -> String {
        self.lent.map(|folder| format!("export PATH=\"$PATH\":{}; ", quote(folder))).unwrap_or_default()
    }
}

/// A shell cannot set a variable of any other name, and dash drops one that it inherits.
pub fn is_shell_name(name: &str) -> bool {
    name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|each| each.is_ascii_alphanumeric() || each == '_')
}

/// One line that makes `words` the shell's arguments. It needs `$ocdock_newline`.
pub fn set_arguments(words: &[String]) -> String {
    words.iter().fold("set --".to_owned(), |line, word| line + " " + &on_one_line(word))
}

fn on_one_line(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''").replace('\n', "'\"$ocdock_newline\"'"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 48, rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_text_reaches_the_job_as_text(text in r#"[a\n\r\t '"$`\\;#*!é(){}-]{0,24}"#) {
            let env = ["VALUE", "a.b-c"].map(|name| (name.to_owned(), text.clone())).into();
            let command = [text.clone()];
            let boot = Boot { home: "/", workdir: "/", env, headers: &text, command: &command, ..Default::default() };
            let settings = boot.settings();
            prop_assert_eq!(settings.matches('\n').count(), 1);
            let show = "printf '%s|%s|' \"$VALUE\" \"$1\"; ocdock_exec printenv a.b-c";
            let script = format!("ocdock_newline='\n'\n{settings}eval \"$ocdock_enter\"; {show}");
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            prop_assert_eq!(String::from_utf8(output.stdout).unwrap(), format!("{text}|{text}|{text}\n"));
        }
    }
}
