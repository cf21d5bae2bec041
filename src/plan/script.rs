//! A script, and the program that runs it.

use crate::digest::Digest;
use crate::pack::Shell;

/// The shells that take `-e` and `-c`.
const SHELLS: [&str; 7] = ["sh", "ash", "bash", "dash", "ksh", "mksh", "zsh"];

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Script {
    pub text: String,
    pub interpreter: Interpreter,
}

/// A program and its options.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Interpreter {
    /// Takes the script after `-ec`.
    Shell(Vec<String>),
    /// Takes the path of a file.
    Program(Vec<String>),
}

impl Script {
    /// A `#!` line wins over `shell`.
    pub fn new(text: &str, shell: Shell) -> Self {
        let text = if text.trim_start().starts_with("#!") { text.trim_start() } else { text };
        let named = text.strip_prefix("#!").and_then(|rest| rest.lines().next()).unwrap_or_default();
        let mut words: Vec<_> = named.split_whitespace().map(str::to_owned).collect();
        let program = (words.iter().filter_map(|word| word.rsplit('/').next())).find(|name| {
            !matches!(*name, "env" | "busybox") && !name.starts_with('-') && !name.contains('=')
        });
        let interpreter = match (program, shell) {
            (None, Shell::Sh) => Interpreter::Shell(vec!["sh".into()]),
            (None, Shell::Bash) => Interpreter::Shell(["bash", "-o", "pipefail"].map(str::to_owned).into()),
            (Some(program), _) if SHELLS.contains(&program) => {
                words.retain(|word| !matches!(word.as_str(), "-" | "--"));
                Interpreter::Shell(words)
            }
            (Some(_), _) => Interpreter::Program(words),
        };
        Self { text: text.into(), interpreter }
    }

    /// The command that runs it in a container. Words added at the end become its arguments.
    pub fn command(&self) -> Vec<String> {
        match &self.interpreter {
            // Without `-e`, adding `#!/bin/sh` to a script would hide every failure but the last.
            Interpreter::Shell(shell) => [shell, &["-ec", &self.text, "sh"].map(str::to_owned)[..]].concat(),
            Interpreter::Program(program) => {
                // Every user can write to /dev/shm, whatever the image.
                let file =
                    format!("/dev/shm/ocdock-script-{}", Digest::new("script").add(&self.text).finish());
                let program = shell_words::join(program);
                let start = format!("printf %s \"$1\" >{file} && shift && exec {program} {file} \"$@\"");
                ["sh", "-c", &start, "sh", &self.text].map(str::to_owned).into()
            }
        }
    }
}

impl From<&str> for Script {
    fn from(text: &str) -> Self {
        Self::new(text, Shell::Sh)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether it passed, and what it printed.
    fn run(text: &str, shell: Shell) -> (bool, String) {
        let mut command = Script::new(text, shell).command();
        let folder = tempfile::tempdir().unwrap();
        command.iter_mut().for_each(|word| *word = word.replace("/dev/shm", folder.path().to_str().unwrap()));
        let output = std::process::Command::new(&command[0]).args(&command[1..]).arg("a b").output().unwrap();
        (output.status.success(), String::from_utf8(output.stdout).unwrap())
    }

    #[test]
    fn every_shell_stops_at_a_failure_and_bash_at_one_in_a_pipe() {
        for first in ["", "#!/bin/sh\n", "#!/bin/sh -\n", "\n#! /usr/bin/env bash -u\n"] {
            let script = format!("{first}false | cat; echo \"$1\"; false; echo late");
            assert_eq!(run(&script, Shell::Sh), (false, "a b\n".into()), "{first}");
        }
        assert_eq!(
            run("[[ -n $1 ]]; echo \"$1\"; false | cat; echo late", Shell::Bash),
            (false, "a b\n".into())
        );
    }

    #[test]
    fn a_first_line_names_the_interpreter() {
        let script = "#!/usr/bin/env awk -f\nBEGIN { print \"'%s \" ARGV[1]; exit 3 }";
        assert_eq!(run(script, Shell::Bash), (false, "'%s a b\n".into()));
    }
}
