//! What a pack may do, but probably does by mistake.

use std::sync::LazyLock;

use regex::Regex;

use super::{Interpreter, Script};
use crate::error::UsageError;
use crate::pack::{Mode, Pack};

/// `| tee`, and not `|| tee`.
static TEE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(^|[^|])\|&?[\s\\]*(sudo\s+)?(\S*/)?tee(\s|$)").expect("a valid pattern"));

/// Each with its place in the pack.
pub fn warnings(pack: &Pack) -> Vec<UsageError> {
    let mut places = Vec::new();
    for recipe in Mode::ALL.into_iter().flat_map(|mode| pack.recipes_in(mode)) {
        for (script, shell) in recipe.scripts() {
            if !places.contains(&script.place) && tee_hides_failure(&Script::new(&script.text, shell)) {
                places.push(script.place);
            }
        }
    }
    let message = "a command that fails before `| tee` does not fail this script";
    let hint = "use `shell: bash` and no `#!` line, or start the script with `set -o pipefail`";
    places.into_iter().map(|place| pack.explain(place.refuse(message, hint))).collect()
}

fn tee_hides_failure(script: &Script) -> bool {
    let Interpreter::Shell(shell) = &script.interpreter else { return false };
    let code: Vec<_> = script.text.lines().filter(|line| !line.trim_start().starts_with('#')).collect();
    let code = code.join("\n");
    let is_guarded = |text: &str| text.contains("pipefail") || text.contains("PIPESTATUS");
    TEE.is_match(&code) && !is_guarded(&code) && !is_guarded(&shell.join(" "))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pack::PackFiles;
    use crate::pack::testing::pack;

    #[test]
    fn a_pipe_into_tee_is_warned_of_unless_it_can_fail() {
        for (recipe, count) in [
            ("run: make 2>&1 | tee log", 1),
            ("run: |\n  #!/bin/bash\n  make |\n    /usr/bin/tee log", 1),
            (
                "run: x\nsetup: { run: a|tee b }\nmock: { services: { s: { ready: { run: c | tee }, run: x } } }",
                2,
            ),
            ("shell: bash\nrun: make | tee log", 0),
            ("run: set -o pipefail; make | tee log", 0),
            ("run: |\n  # make | tee log\n  make || tee log; ls | teem", 0),
            ("run: |\n  #!/usr/bin/env python3\n  a | tee", 0),
        ] {
            assert_eq!(warnings(&pack(&[("a", recipe)])).len(), count, "{recipe}");
        }
        assert!(warnings(&pack(&[("a", "run: make | tee log")]))[0].message.contains("recipes/a.yaml:1:11"));
    }

    #[test]
    fn our_own_packs_have_nothing_to_warn_of() {
        let own = PackFiles::read(concat!(env!("CARGO_MANIFEST_DIR"), "/.ocdock").as_ref()).unwrap();
        for files in [PackFiles::built_in(), own] {
            assert_eq!(warnings(&Pack::load(files).unwrap()), []);
        }
    }
}
